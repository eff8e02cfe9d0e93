import { isIP, type Socket } from "node:net";
import process from "node:process";
import type { ConnectionOptions } from "node:tls";
import { connectSocket } from "../util/connect_socket.ts";
import { readPinnedCertificates } from "./certificates.ts";
import type { ConnectionObserver } from "./connection.ts";
import { RawConnection } from "./raw_connection.ts";
import { getHostname } from "./transport.ts";

/** Shared by all connections without TLS: each read is parsed before the next one starts. */
const readBuffer = new Uint8Array(64 * 1024);

export function getTlsOptions(url: URL): ConnectionOptions {
  const host = getHostname(url);
  const servername = isIP(host) ? undefined : host;
  return { host, servername, ca: readPinnedCertificates(url), ALPNProtocols: ["http/1.1"] };
}

/** A connection on a `node:net` or `node:tls` socket. The constructor starts the handshake. */
export class SocketConnection extends RawConnection {
  readonly #socket: Socket;

  constructor(url: URL, observer: ConnectionObserver) {
    super(observer);
    // Loaded on first use, and before the handshake is timed.
    const tls = url.protocol === "https:" ? process.getBuiltinModule("node:tls") : undefined;
    const startMs = performance.now();
    const host = getHostname(url);
    const address = { host, port: Number(url.port || (tls ? 443 : 80)) };
    const onConnect = (): void => this.onConnect(startMs);
    if (tls) {
      this.#socket = tls.connect({ ...address, ...getTlsOptions(url) }, onConnect)
        .on("data", (bytes: Uint8Array) => this.onRead(bytes, bytes.length, performance.now()));
    } else {
      this.#socket = connectSocket(
        address,
        readBuffer,
        (bytes, byteCount) => this.onRead(bytes, byteCount, performance.now()),
      ).once("connect", onConnect);
    }
    this.#socket.setNoDelay(true)
      .on("end", () => this.onDisconnect())
      .on("error", (error: Error) => this.onDisconnect(error));
  }

  protected writeBytes(bytes: Uint8Array, onWritten?: () => void): number {
    const sentAtMs = performance.now();
    this.#socket.write(bytes, onWritten);
    return sentAtMs;
  }

  protected hasUnwrittenBytes(): boolean {
    return this.#socket.writableLength > 0;
  }

  protected destroy(): void {
    this.#socket.destroy();
  }
}
