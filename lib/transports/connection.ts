import type { Exchange } from "./exchange.ts";
import type { EncodedRequest, Failure, HeaderMap } from "./transport.ts";

/** A server that closes connections after each response is assumed to do so within this time. */
export const CLOSE_GRACE_MS = 50;

/** Receives the state changes of a connection. */
export interface ConnectionObserver {
  onOpen(connection: Connection): void;
  onOpenError(failure: Failure): void;
  /** `connection` has completed a response and can send another request. */
  onIdle(connection: Connection): void;
  /** The server closed `connection` after `idleMs` without a request. */
  onIdleClose(connection: Connection, idleMs: number): void;
}

export type ConnectionClass = new (url: URL, observer: ConnectionObserver) => Connection;

/** A request without a body, such as `GET /v1/models`. */
export interface ControlRequest {
  method: string;
  url: URL;
  headers: HeaderMap;
}

/** One HTTP/1.1 connection, with at most one request in flight. */
export abstract class Connection {
  /** Whether it has sent a benchmark request. */
  isUsed = false;
  isClosed = false;
  /** Whether it has received a complete response, which proves that its setup is finished. */
  isEstablished = false;
  /** NaN until it is open. */
  idleSinceMs = NaN;
  protected exchange: Exchange | undefined;

  constructor(readonly observer: ConnectionObserver) {}

  /** Returns the send timestamp. */
  send(request: EncodedRequest | ControlRequest, exchange: Exchange): number {
    this.exchange = exchange;
    exchange.connection = this;
    return this.writeRequest(request);
  }

  /** Notifies neither the response listener nor the observer. */
  close(): void {
    if (this.isClosed) return;
    this.isClosed = true;
    this.exchange = undefined;
    this.destroy();
  }

  /** Ends the current exchange. The connection becomes idle if `isReusable`, and closes otherwise. */
  protected endExchange(timeMs: number, isReusable: boolean, failure?: Failure): void {
    const { exchange } = this;
    if (!exchange) return;
    this.exchange = exchange.connection = undefined;
    if (isReusable) {
      this.isEstablished = true;
      this.idleSinceMs = timeMs;
      this.observer.onIdle(this);
    } else {
      this.close();
    }
    exchange.end(timeMs, failure);
  }

  /** Returns the send timestamp. */
  protected abstract writeRequest(request: EncodedRequest | ControlRequest): number;
  protected abstract destroy(): void;
}
