import { connect, type Socket } from "node:net";

/**
 * Opens a TCP socket that calls `onRead` synchronously after each read into `buffer`. A promise per
 * read resolves only after every ready socket has been read, which delays timestamps by about 10 ms
 * at 1,000 streams. Deno 2.5 does not implement the `onread` option; there, `onRead` receives the
 * chunks of `data` events.
 */
export function connectSocket(
  address: { host: string; port: number },
  buffer: Uint8Array,
  onRead: (bytes: Uint8Array, byteCount: number) => void,
): Socket {
  const onReadComplete = (byteCount: number): true => (onRead(buffer, byteCount), true);
  try {
    return connect({ ...address, onread: { buffer, callback: onReadComplete } });
  } catch (error) {
    if (!String(error).includes("Not implemented")) throw error;
    return connect(address).on("data", (bytes: Uint8Array) => onRead(bytes, bytes.length));
  }
}
