import { Buffer } from "node:buffer";
import { getErrorMessage } from "../util/error.ts";
import { readPinnedCertificates } from "./certificates.ts";
import type { Connection, ConnectionClass, ControlRequest } from "./connection.ts";
import { Exchange } from "./exchange.ts";
import { FetchConnection } from "./fetch_connection.ts";
import { canUseSockets } from "./runtime_settings.ts";
import { SocketConnection } from "./socket_connection.ts";
import { createRequestHeaders, type Failure, type HeaderMap } from "./transport.ts";

/** The limit on a response body, after decompression. */
const MAX_BODY_BYTES = 4 * 1024 * 1024;
const BODY_LIMIT_MESSAGE = `the response exceeds ${MAX_BODY_BYTES} bytes`;

export interface ControlResponse {
  /** 0 if no response began. */
  status: number;
  text: string;
  failure?: Failure;
  /** False if no connection could be opened. */
  wasSent: boolean;
  /** From sending the request to reading the response's head. */
  latencyMs: number;
}

export function createControlRequest(method: string, url: URL, headers: HeaderMap): ControlRequest {
  return { method, url, headers: createRequestHeaders({ accept: "*/*", ...headers }) };
}

function createAbortFailure({ reason }: AbortSignal): Failure {
  return { outcome: "timeout", message: getErrorMessage(reason) };
}

/** Sends `request` on an open connection, which is closed if `signal` aborts. Never rejects. */
export function sendOnConnection(
  connection: Connection,
  request: ControlRequest,
  signal: AbortSignal,
): Promise<ControlResponse> {
  const { promise, resolve } = Promise.withResolvers<ControlResponse>();
  const response = { status: 0, wasSent: true, latencyMs: NaN };
  const chunks: Uint8Array[] = [];
  let byteCount = 0;
  const finishRequest = (failure?: Failure): void => {
    signal.removeEventListener("abort", onAbort);
    exchange.cancel();
    resolve({ ...response, text: new TextDecoder().decode(Buffer.concat(chunks)), failure });
  };
  const onAbort = (): void => finishRequest(createAbortFailure(signal));
  const exchange: Exchange = new Exchange({
    onSent: (timeMs) => response.wasSent = timeMs !== null,
    onHead: (status) =>
      Object.assign(response, { status, latencyMs: performance.now() - sentAtMs }),
    onData(bytes, start, end) {
      byteCount += end - start;
      if (byteCount <= MAX_BODY_BYTES) chunks.push(Buffer.copyBytesFrom(bytes, start, end - start));
      else finishRequest({ outcome: "stream_error", message: BODY_LIMIT_MESSAGE });
      return false;
    },
    onEnd: (_timeMs, failure) => finishRequest(failure),
  });
  const sentAtMs = connection.send(request, exchange);
  if (signal.aborted) onAbort();
  else signal.addEventListener("abort", onAbort);
  return promise;
}

/** Opens a connection outside any pool. The caller closes it. Never rejects. */
export function openConnection(
  ConnectionType: ConnectionClass,
  url: URL,
  signal: AbortSignal,
): Promise<Connection | Failure> {
  const { promise, resolve } = Promise.withResolvers<Connection | Failure>();
  const observer = { onOpen: resolve, onOpenError: resolve, onIdle() {}, onIdleClose() {} };
  const connection = new ConnectionType(url, observer);
  const onAbort = (): void => (connection.close(), resolve(createAbortFailure(signal)));
  if (signal.aborted) onAbort();
  else signal.addEventListener("abort", onAbort);
  return promise.finally(() => signal.removeEventListener("abort", onAbort));
}

/** Sends one request on a dedicated connection. Follows no redirect, and never rejects. */
export async function sendControlRequest(
  request: ControlRequest,
  signal: AbortSignal,
): Promise<ControlResponse> {
  const { url } = request;
  const needsSocket = readPinnedCertificates(url) && canUseSockets(url.href);
  const ConnectionType = needsSocket ? SocketConnection : FetchConnection;
  const opened = await openConnection(ConnectionType, url, signal);
  if ("outcome" in opened) {
    return { status: 0, text: "", failure: opened, wasSent: false, latencyMs: NaN };
  }
  return await sendOnConnection(opened, request, signal).finally(() => opened.close());
}
