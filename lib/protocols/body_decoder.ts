import { isObject } from "../util/json.ts";
import { extractErrorMessage } from "./error_message.ts";
import type { ResponseDecoder, ResponseSink } from "./protocol.ts";
import { parseBodyMetadata } from "./response_metadata.ts";

const MAX_BODY_BYTES = 64 * 1024 * 1024;

/** Collects a non-streamed response, and passes its JSON to `decodeBody`. */
export class BodyDecoder implements ResponseDecoder {
  /** The body is one event, whose errors `flush` reports. */
  readonly eventCount = 1;
  #buffer = new Uint8Array(0);
  #byteCount = 0;

  /** `decodeBody` is not called for invalid JSON or an error object. `sink.onEnd` follows it. */
  constructor(
    readonly sink: ResponseSink,
    readonly decodeBody: (body: unknown, sink: ResponseSink, timeMs: number) => void,
  ) {}

  push(bytes: Uint8Array, start: number, end: number): void {
    const byteCount = this.#byteCount + end - start;
    if (byteCount > MAX_BODY_BYTES) {
      return this.sink.onError(`the response exceeded the limit of ${MAX_BODY_BYTES} bytes`);
    }
    if (byteCount > this.#buffer.length) {
      this.#buffer = new Uint8Array(this.#buffer.buffer.transfer(2 * byteCount));
    }
    this.#buffer.set(bytes.subarray(start, end), this.#byteCount);
    this.#byteCount = byteCount;
  }

  flush(timeMs: number): void {
    const { sink } = this;
    if (sink.hasEnded) return;
    const text = new TextDecoder().decode(this.#buffer.subarray(0, this.#byteCount));
    let body: unknown;
    try {
      body = JSON.parse(text);
    } catch {
      return sink.onError("the response is not JSON", text.trim());
    }
    if (isObject(body) && (body.error || body.object === "error")) {
      return sink.onError("the response is an error", extractErrorMessage(text));
    }
    if (isObject(body)) sink.onMetadata(parseBodyMetadata(body));
    this.decodeBody(body, sink, timeMs);
    sink.onEnd();
  }
}
