import { Buffer } from "node:buffer";
import type { Bytes } from "../util/hash.ts";
import { getErrorMessage } from "../util/error.ts";
import { CLOSE_GRACE_MS, Connection, type ControlRequest } from "./connection.ts";
import { ResponseParser } from "./response_parser.ts";
import { createConnectFailure, TRUNCATION_FAILURE } from "./transport.ts";
import type { EncodedRequest, Failure, HeaderMap } from "./transport.ts";

/** The request line and header fields, up to the value of Content-Length. */
export function formatRequestHead(method: string, url: URL, headers: HeaderMap): string {
  const fields = Object.entries({ host: url.host, ...headers })
    .map(([name, value]) => `${name}: ${value}\r\n`).join("");
  return `${method} ${url.pathname}${url.search} HTTP/1.1\r\n${fields}content-length: `;
}

/**
 * HTTP/1.1 on a byte stream. A subclass does the I/O, and reports it through `onConnect`, `onRead`
 * and `onDisconnect`.
 */
export abstract class RawConnection extends Connection {
  #parser: ResponseParser | undefined;
  #sentAtMs = NaN;
  /** About one round trip, or three with TLS. */
  #handshakeMs = NaN;

  /** Returns the send timestamp, and calls `onWritten` when `bytes` can be reused. */
  protected abstract writeBytes(bytes: Bytes, onWritten?: () => void): number;
  protected abstract hasUnwrittenBytes(): boolean;

  protected writeRequest(request: EncodedRequest | ControlRequest): number {
    this.#parser = new ResponseParser(this.exchange!);
    if ("bytes" in request) return this.#sentAtMs = this.writeBytes(request.bytes, request.release);
    const head = formatRequestHead(request.method, request.url, request.headers);
    return this.#sentAtMs = this.writeBytes(Buffer.from(`${head}0\r\n\r\n`, "latin1"));
  }

  /** `startMs` is the time at which the handshake began. */
  protected onConnect(startMs: number): void {
    this.idleSinceMs = performance.now();
    this.#handshakeMs = this.idleSinceMs - startMs;
    if (!this.isClosed) this.observer.onOpen(this);
  }

  /** The first `byteCount` bytes of `bytes` were received at `timeMs`. */
  protected onRead(bytes: Uint8Array, byteCount: number, timeMs: number): void {
    const parser = this.#parser;
    if (!parser || this.isClosed) return this.onDisconnect();
    try {
      parser.push(bytes, byteCount, timeMs);
    } catch (error) {
      const message = getErrorMessage(error);
      return this.endExchange(timeMs, false, { outcome: "stream_error", message });
    }
    if (!parser.isComplete) return this.exchange?.startLingerIfDone();
    this.#parser = undefined;
    // A server may respond before it has read the whole request; the rest would corrupt the next one.
    this.endExchange(timeMs, parser.keepAlive && !this.hasUnwrittenBytes());
  }

  protected onDisconnect(error?: Error): void {
    if (this.isClosed) return;
    const nowMs = performance.now();
    if (this.#parser) {
      return this.endExchange(nowMs, false, this.#classifyDisconnect(this.#parser, nowMs, error));
    }
    this.close();
    const { observer, idleSinceMs } = this;
    if (!Number.isNaN(idleSinceMs)) observer.onIdleClose(this, nowMs - idleSinceMs);
    else observer.onOpenError(createConnectFailure(error ?? "the server closed the connection"));
  }

  #classifyDisconnect(parser: ResponseParser, nowMs: number, error?: Error): Failure | undefined {
    if (parser.isCloseDelimited && !error) return undefined;
    if (parser.hasStarted) return TRUNCATION_FAILURE;
    // A close within two round trips of the send was probably initiated before the request arrived.
    if (this.isEstablished && nowMs - this.#sentAtMs < 2 * this.#handshakeMs + 5) {
      const idleMs = this.#sentAtMs - this.idleSinceMs;
      this.observer.onIdleClose(this, idleMs);
      const message = "sent on an idle connection just as the server closed it";
      if (idleMs >= CLOSE_GRACE_MS) return { outcome: "client_error", message };
    }
    return createConnectFailure(error ?? "the server closed the connection without a response");
  }
}
