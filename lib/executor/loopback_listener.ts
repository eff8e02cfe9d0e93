// The calibration server's TCP listener, on Deno's sockets or on `epoll`.
import { Buffer } from "node:buffer";
import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { listenOnLoopback, loadLibc } from "../transports/epoll/libc.ts";
import { acceptConnections, PolledSocket } from "../transports/epoll/polled_socket.ts";
import { poller } from "../transports/epoll/poller.ts";
import type { Bytes } from "../util/hash.ts";

export interface ServerSocket {
  isOpen(): boolean;
  write(bytes: Uint8Array): void;
  /** Like `write`, and returns the send timestamp. */
  writeTimed(bytes: Uint8Array): number;
  close(): void;
}

/** `bytes` is valid only during the call. */
export type ReadListener = (bytes: Buffer, arrivedAt: number) => void;
type AcceptListener = (socket: ServerSocket) => ReadListener;

interface Listener {
  port: number;
  /** Also closes the accepted sockets. */
  close(): void;
}

export async function listenWithEventLoop(
  port: number,
  onAccept: AcceptListener,
): Promise<Listener> {
  const sockets = new Set<Socket>();
  const server = createServer((socket) => {
    const closeSocket = (): void => void socket.destroy();
    const onRead = onAccept({
      isOpen: () => socket.writable,
      write: (bytes) => socket.write(bytes),
      writeTimed(bytes) {
        const sentAtMs = performance.now();
        socket.write(bytes);
        return sentAtMs;
      },
      close: closeSocket,
    });
    sockets.add(socket.setNoDelay(true));
    socket.on("close", () => sockets.delete(socket)).on("error", closeSocket)
      .on("data", (bytes: Buffer) => onRead(bytes, performance.now()));
  });
  await once(server.listen({ host: "127.0.0.1", port, backlog: 16_384 }), "listening");
  return {
    port: (server.address() as AddressInfo).port,
    close() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}

/** `requiresTimestamps` gives every `writeTimed` a kernel timestamp, even at a high rate. */
export function listenWithEpoll(
  port: number,
  onAccept: AcceptListener,
  requiresTimestamps = false,
): Listener {
  loadLibc();
  const listener = listenOnLoopback(port);
  const sockets = new Set<PolledSocket>();
  acceptConnections(listener.fd, (fd) => {
    const closeSocket = (): void => (sockets.delete(socket), socket.close());
    const socket: PolledSocket = new PolledSocket(fd, {
      onRead: ({ buffer }, byteCount, timeMs) => onRead(Buffer.from(buffer, 0, byteCount), timeMs),
      onClose: closeSocket,
    });
    sockets.add(socket);
    const onRead = onAccept({
      isOpen: () => socket.isOpen,
      write: (bytes) => socket.write(bytes as Bytes),
      writeTimed(bytes) {
        socket.writeMessage(bytes as Bytes, undefined, requiresTimestamps);
        return socket.sentAtMs;
      },
      close: closeSocket,
    });
  });
  return {
    port: listener.port,
    close() {
      poller.close(listener.fd);
      for (const socket of sockets) socket.close();
    },
  };
}
