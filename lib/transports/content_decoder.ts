import type { Transform } from "node:stream";
import { createBrotliDecompress, createUnzip, createZstdDecompress } from "node:zlib";
import Denque from "denque";
import type { TimingUncertainty } from "./transport.ts";

/** The limit on encoded bytes queued for the decompressor, which is asynchronous. */
const MAX_PENDING_BYTES = 8 * 1024 * 1024;

export const DECOMPRESSORS = new Map<string, () => Transform>([
  ["gzip", createUnzip],
  ["x-gzip", createUnzip],
  ["deflate", createUnzip],
  ["br", createBrotliDecompress],
  ["zstd", createZstdDecompress],
]);

interface Arrival {
  timeMs: number;
  uncertainty?: TimingUncertainty;
}

/**
 * Decompresses a response body incrementally. Each output chunk carries the arrival time of the
 * input that completed it, so decompression time is not part of any latency.
 */
export class ContentDecoder {
  readonly #stream: Transform;
  readonly #pending = new Denque<{ bytes: Uint8Array; arrival: Arrival }>();
  #pendingBytes = 0;
  #onFlushed: (() => void) | undefined;

  /** `encoding` is a key of `DECOMPRESSORS`. */
  constructor(
    readonly encoding: string,
    readonly onError: (message: string) => void,
    onData: (bytes: Uint8Array, arrival: Arrival) => void,
  ) {
    let lastArrival: Arrival;
    this.#stream = DECOMPRESSORS.get(encoding)!()
      .on(
        "data",
        (bytes) => onData(bytes, lastArrival = this.#pending.peekFront()?.arrival ?? lastArrival),
      )
      .on("error", ({ message }) => onError(`invalid ${encoding} body: ${message}`));
  }

  /** Copies `bytes`. */
  write(bytes: Uint8Array, arrival: Arrival): void {
    if ((this.#pendingBytes += bytes.length) > MAX_PENDING_BYTES) {
      const limit = `${MAX_PENDING_BYTES} bytes`;
      return this.onError(`over ${limit} of ${this.encoding} data are queued for decoding`);
    }
    this.#pending.push({ bytes: new Uint8Array(bytes), arrival });
    if (this.#pending.length === 1) this.#decodeNext();
  }

  /** Calls `onFlushed` once all written bytes are decoded. Does not detect a truncated body. */
  flush(onFlushed: () => void): void {
    if (this.#pending.length === 0) onFlushed();
    else this.#onFlushed = onFlushed;
  }

  destroy(): void {
    this.#stream.destroy();
  }

  #decodeNext(): void {
    this.#stream.write(this.#pending.peekFront()!.bytes, (error) => {
      if (error || this.#stream.destroyed) return;
      // Output can still be buffered in the stream, and belongs to this input's arrival time.
      while (this.#stream.read() !== null);
      this.#pendingBytes -= this.#pending.shift()!.bytes.length;
      if (this.#pending.length > 0) this.#decodeNext();
      else this.#onFlushed?.();
    });
  }
}
