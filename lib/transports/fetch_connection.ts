import { setImmediate } from "node:timers/promises";
import type { Bytes } from "../util/hash.ts";
import { parseHeaderMetadata } from "../protocols/response_metadata.ts";
import { Connection, type ConnectionObserver, type ControlRequest } from "./connection.ts";
import type { Exchange } from "./exchange.ts";
import { parseBodyHeaders } from "./response_parser.ts";
import { parseRetryAfterMs } from "./retry_after.ts";
import { createHttpClient } from "./runtime_settings.ts";
import { createConnectFailure, TRUNCATION_FAILURE } from "./transport.ts";
import type { EncodedRequest, HeaderMap } from "./transport.ts";

const READ_BUFFER_BYTES = 8192;
const MAX_READ_BUFFER_BYTES = 65_536;
/**
 * The client releases its connection two event loop iterations after the body ends; the third is a
 * margin. A request sent sooner can open a second connection, whose setup would be part of its TTFT.
 */
const RELEASE_ITERATIONS = 3;

/** Reads into one reused buffer: the default reader, or a pipeline, costs several times more. */
async function readBody(body: ReadableStream<Bytes>, exchange: Exchange): Promise<void> {
  const reader = body.getReader({ mode: "byob" });
  for (let buffer = new ArrayBuffer(READ_BUFFER_BYTES);;) {
    const { value, done } = await reader.read(new Uint8Array(buffer));
    if (done) return;
    exchange.onData(value, 0, value.length, performance.now());
    exchange.startLingerIfDone();
    // A full buffer indicates a large body, such as embeddings.
    const isFull = value.length === value.buffer.byteLength && value.length < MAX_READ_BUFFER_BYTES;
    buffer = isFull ? new ArrayBuffer(MAX_READ_BUFFER_BYTES) : value.buffer;
  }
}

/**
 * A `fetch` client with a single connection, since `fetch` does not expose which connection it uses.
 * It connects during its first request, and cannot detect that the server closed it while idle.
 */
export class FetchConnection extends Connection {
  readonly #client: Deno.HttpClient;
  #abortController: AbortController | undefined;

  /** Benchmark requests are posted to `url` with `headers`. */
  constructor(readonly url: URL, observer: ConnectionObserver, readonly headers?: HeaderMap) {
    super(observer);
    this.#client = createHttpClient(url);
    this.idleSinceMs = performance.now();
    queueMicrotask(() => this.isClosed || observer.onOpen(this));
  }

  protected writeRequest(request: EncodedRequest | ControlRequest): number {
    this.#fetchResponse(request, this.exchange!);
    // The body is sent in a later event loop iteration, so the timestamp excludes the call above.
    return performance.now();
  }

  protected destroy(): void {
    this.#abortController?.abort();
    this.#client.close();
  }

  async #fetchResponse(
    request: EncodedRequest | ControlRequest,
    exchange: Exchange,
  ): Promise<void> {
    const { signal } = this.#abortController = new AbortController();
    // When a reused connection closes, `fetch` resends a byte array body. It cannot resend a Blob,
    // which unlike a stream still gets a Content-Length.
    const { url, ...init } = "bytes" in request
      ? {
        url: this.url,
        method: "POST",
        headers: { ...this.headers, ...request.headers },
        body: new Blob([request.bytes]),
      }
      : request;
    let response: Response | undefined;
    let keepAlive: boolean;
    try {
      response = await fetch(url, { ...init, client: this.#client, signal, redirect: "manual" });
      const { status, headers, body } = response;
      const getField = (name: string): string => headers.get(name) ?? "";
      const bodyHeaders = parseBodyHeaders(status, getField);
      keepAlive = bodyHeaders.keepAlive;
      const retryAfterMs = parseRetryAfterMs(status, getField);
      exchange.onHead(status, bodyHeaders.encoding, retryAfterMs, parseHeaderMetadata(getField));
      if (body) await readBody(body, exchange);
    } catch (error) {
      if (this.isClosed) return;
      if (response) return this.endExchange(performance.now(), false, TRUNCATION_FAILURE);
      const { cause, message } = error as Error;
      if (`${message} ${cause}`.includes("(Connect)")) exchange.listener.onSent(null, 0);
      return this.endExchange(performance.now(), false, createConnectFailure(error));
    }
    this.#abortController = undefined;
    const endMs = performance.now();
    for (let count = 0; keepAlive && count < RELEASE_ITERATIONS; count++) await setImmediate();
    this.endExchange(endMs, keepAlive);
  }
}
