import type { ResponseMetadata } from "../protocols/response_metadata.ts";
import { ContentDecoder, DECOMPRESSORS } from "./content_decoder.ts";
import {
  type Failure,
  LINGER_MS,
  type ResponseListener,
  type TimingUncertainty,
} from "./transport.ts";

/** Decompression is asynchronous, so its output needs the values from the time of the read. */
function copyUncertainty(source: TimingUncertainty): TimingUncertainty {
  const { sendUncertaintyMs, hasExactReadEnd } = source;
  const readUncertaintyMs = source.getReadUncertaintyMs();
  return { sendUncertaintyMs, hasExactReadEnd, getReadUncertaintyMs: () => readUncertaintyMs };
}

/**
 * One request and its response, between a connection and a `ResponseListener`. It decodes the
 * content encoding, and guarantees that the listener is not called after `end` or `cancel`.
 */
export class Exchange {
  /** Undefined before the request is sent and after the last response byte. */
  connection: { close(): void } | undefined;
  isEnded = false;
  /** Set by a connection with kernel timestamps. */
  uncertainty: TimingUncertainty | undefined;
  #waitedMs = 0;
  #includesHandshake = false;
  /** The listener needs no more bytes, although the response may be incomplete. */
  #isListenerDone = false;
  #decoder: ContentDecoder | undefined;
  #lingerTimer: ReturnType<typeof setTimeout> | undefined;

  constructor(readonly listener: ResponseListener) {}

  onSent(timeMs: number, waitedMs: number, includesHandshake: boolean): void {
    this.#waitedMs = waitedMs;
    this.#includesHandshake = includesHandshake;
    this.listener.onSent(timeMs, waitedMs, includesHandshake);
  }

  /** The request was written at `timeMs`, later than `onSent` reported. */
  correctSendTime(timeMs: number): void {
    if (!this.isEnded) this.listener.onSent(timeMs, this.#waitedMs, this.#includesHandshake);
  }

  /** `encoding` is the response's content coding, or "" if it has none. */
  onHead(status: number, encoding: string, retryAfterMs = 0, metadata?: ResponseMetadata): void {
    if (this.isEnded) return;
    this.listener.onHead(status, retryAfterMs, metadata);
    if (!encoding) return;
    const failExchange = (message: string, engineText?: string): void =>
      this.#notifyEnd(performance.now(), { outcome: "stream_error", message, engineText });
    if (!DECOMPRESSORS.has(encoding)) {
      return failExchange(
        "unsupported Content-Encoding (expected gzip, deflate, br or zstd)",
        encoding,
      );
    }
    this.#decoder = new ContentDecoder(encoding, failExchange, (bytes, { timeMs, uncertainty }) => {
      this.#deliverData(bytes, 0, bytes.length, timeMs, uncertainty);
      this.startLingerIfDone();
    });
  }

  /** `bytes` is valid only during the call. */
  onData(bytes: Uint8Array, start: number, end: number, timeMs: number): void {
    if (!this.#decoder) return this.#deliverData(bytes, start, end, timeMs, this.uncertainty);
    if (this.#isListenerDone) return;
    const uncertainty = this.uncertainty && copyUncertainty(this.uncertainty);
    this.#decoder.write(bytes.subarray(start, end), { timeMs, uncertainty });
  }

  /** Called after each read that does not complete the response. */
  startLingerIfDone(): void {
    if (!this.#isListenerDone || this.isEnded) return;
    this.#lingerTimer ??= setTimeout(() => this.#notifyEnd(performance.now()), LINGER_MS);
  }

  /** Called when the connection has no more bytes for this response. */
  end(timeMs: number, failure?: Failure): void {
    if (!this.#decoder || this.#isListenerDone) this.#notifyEnd(timeMs, failure);
    else this.#decoder.flush(() => this.#notifyEnd(timeMs, failure));
  }

  /** Closes the connection if the response is incomplete. Idempotent. */
  readonly cancel = (): void => {
    this.isEnded = this.#isListenerDone = true;
    if (this.#lingerTimer) clearTimeout(this.#lingerTimer);
    this.#decoder?.destroy();
    this.connection?.close();
    this.connection = undefined;
  };

  #deliverData(
    bytes: Uint8Array,
    start: number,
    end: number,
    timeMs: number,
    uncertainty?: TimingUncertainty,
  ): void {
    if (this.#isListenerDone) return;
    if (this.listener.onData(bytes, start, end, timeMs, uncertainty)) this.#isListenerDone = true;
  }

  #notifyEnd(timeMs: number, failure?: Failure): void {
    if (this.isEnded) return;
    this.cancel();
    this.listener.onEnd(timeMs, failure);
  }
}
