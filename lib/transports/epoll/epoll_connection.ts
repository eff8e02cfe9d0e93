import { Buffer } from "node:buffer";
import dns from "node:dns";
import { isIP } from "node:net";
import process from "node:process";
import { Duplex } from "node:stream";
import type { TLSSocket } from "node:tls";
import { promisify } from "node:util";
import type { Bytes } from "../../util/hash.ts";
import type { ConnectionObserver } from "../connection.ts";
import { RawConnection } from "../raw_connection.ts";
import { getTlsOptions } from "../socket_connection.ts";
import { getHostname } from "../transport.ts";
import { closeDescriptor, connectSocket, createSystemError, getSocketError } from "./libc.ts";
import { PolledSocket } from "./polled_socket.ts";
import { poller } from "./poller.ts";

/** The connection timeout for each address of a host, except the last. */
const ADDRESS_TIMEOUT_MS = 500;
/** `node:tls` encrypts a longer request in several parts. */
const MAX_SINGLE_PART_BYTES = 48 * 1024;

/** FFI is not subject to Deno's network permission, so it is checked here. */
function queryNetPermission(host: string, port: number): Deno.PermissionState {
  const address = `${host.includes(":") ? `[${host}]` : host}:${port}`;
  return Deno.permissions.querySync({ name: "net", host: address }).state;
}

const lastEntriesByHost = new Map<string, dns.LookupAddress[]>();

/**
 * Falls back to the host's last result. Without a free descriptor, a lookup fails as ENOTFOUND, which
 * would be attributed to the engine; the connection then fails with the true cause, EMFILE.
 */
async function lookUpHost(host: string, port: number): Promise<dns.LookupAddress[]> {
  // Deno checks its permission for a lookup against `port`, which `node:dns/promises` ignores.
  const options = { all: true as const, port };
  try {
    lastEntriesByHost.set(host, await poller.waitForThread(promisify(dns.lookup)(host, options)));
  } catch (error) {
    if (!lastEntriesByHost.has(host)) throw error;
  }
  return lastEntriesByHost.get(host)!;
}

async function resolveAddresses(host: string, port: number): Promise<string[]> {
  const createError = (): Error =>
    new Deno.errors.NotCapable(`Requires net access to "${host}:${port}"`);
  if (queryNetPermission(host, port) !== "granted") throw createError();
  if (isIP(host)) return [host];
  const addresses = (await lookUpHost(host, port)).map(({ address }) => address)
    .filter((address) => queryNetPermission(address, port) !== "denied");
  if (addresses.length === 0) throw createError();
  return addresses;
}

/** A connection on a `PolledSocket`, with `node:tls` above it for HTTPS. */
export class EpollConnection extends RawConnection {
  #abortConnect: (() => void) | undefined;
  #socket: PolledSocket | undefined;
  #tlsSocket: TLSSocket | undefined;
  /** A request was passed to `#tlsSocket`, and none of its ciphertext has been written. */
  #isEncrypting = false;
  /** Collects a long request, so that its encryption precedes its send time and is not in its TTFT. */
  #ciphertextParts: Buffer[] | undefined;

  constructor(url: URL, observer: ConnectionObserver) {
    super(observer);
    this.#openSocket(url).catch((error) => this.onDisconnect(error));
  }

  async #openSocket(url: URL): Promise<void> {
    const tls = url.protocol === "https:" ? process.getBuiltinModule("node:tls") : undefined;
    const [host, port] = [getHostname(url), Number(url.port || (tls ? 443 : 80))];
    const addresses = await resolveAddresses(host, port);
    let [fd, startMs] = [-1, NaN];
    for (let index = 0; fd < 0; index++) {
      if (this.isClosed) return;
      const isLast = index === addresses.length - 1;
      startMs = performance.now();
      fd = await this.#connectToAddress(addresses[index], port, isLast).catch(({ message }) => {
        if (isLast) throw new Error(`${message} ${addresses[index]}:${port}`);
        return -1;
      });
    }
    if (this.isClosed) return closeDescriptor(fd);
    const onClose = (error?: Error): void => this.onDisconnect(error);
    if (!tls) {
      this.#socket = new PolledSocket(fd, { onRead: this.onRead.bind(this), onClose });
      return this.onConnect(startMs);
    }
    // `node:tls` delivers plaintext synchronously from `push`, so it has the ciphertext's timestamp.
    let readAtMs = NaN;
    const ciphertext = new Duplex({
      read() {},
      write: (bytes, _encoding, onWritten) => this.#writeCiphertext(bytes, onWritten),
    });
    this.#socket = new PolledSocket(fd, {
      onRead(bytes, byteCount, timeMs) {
        readAtMs = timeMs;
        ciphertext.push(Buffer.copyBytesFrom(bytes, 0, byteCount));
        poller.endSlice();
      },
      onClose: (error) => error ? onClose(error) : ciphertext.push(null),
    });
    this.#tlsSocket = tls.connect(
      { socket: ciphertext, ...getTlsOptions(url) },
      () => this.onConnect(startMs),
    )
      .on("data", (bytes: Uint8Array) => this.onRead(bytes, bytes.length, readAtMs))
      .on("end", onClose)
      .on("error", onClose);
  }

  /** Resolves with a connected socket that is not polled. */
  #connectToAddress(address: string, port: number, isLastAddress: boolean): Promise<number> {
    return new Promise((resolve, reject) => {
      const fd = connectSocket(address, port);
      const finishConnect = (error?: Error): void => {
        clearTimeout(timer);
        this.#abortConnect = undefined;
        poller.endSlice();
        if (error) poller.close(fd), reject(error);
        else poller.remove(fd), resolve(fd);
      };
      const onReady = (): void => {
        const result = getSocketError(fd);
        finishConnect(result === 0 ? undefined : createSystemError("connect", result));
      };
      poller.add(fd, { onReady }, true);
      const abort = this.#abortConnect = (): void => finishConnect(new Error("connect ETIMEDOUT"));
      const timer = isLastAddress ? undefined : setTimeout(abort, ADDRESS_TIMEOUT_MS);
    });
  }

  protected writeBytes(bytes: Bytes, onWritten?: () => void): number {
    this.exchange!.uncertainty = this.#socket;
    if (!this.#tlsSocket) {
      this.#socket!.writeMessage(bytes, onWritten);
      return this.#socket!.sentAtMs;
    }
    const startMs = performance.now();
    this.#isEncrypting = true;
    const parts = this.#ciphertextParts = bytes.length > MAX_SINGLE_PART_BYTES ? [] : undefined;
    const writeParts = (): void => {
      this.#ciphertextParts = undefined;
      this.#writeCiphertext(Buffer.concat(parts!), onWritten);
    };
    this.#tlsSocket.write(bytes, parts ? writeParts : onWritten);
    if (!this.#isEncrypting) return this.#socket!.sentAtMs;
    // Encryption runs in a later callback, which corrects the send time.
    poller.endSlice();
    return startMs;
  }

  #writeCiphertext(bytes: Bytes, onWritten?: () => void): void {
    if (this.#ciphertextParts) {
      this.#ciphertextParts.push(Buffer.from(bytes));
      return onWritten?.();
    }
    if (!this.#isEncrypting) return this.#socket!.continueMessage(bytes, onWritten);
    this.#isEncrypting = false;
    this.#socket!.writeMessage(bytes, onWritten);
    this.exchange?.correctSendTime(this.#socket!.sentAtMs);
  }

  protected hasUnwrittenBytes(): boolean {
    return this.#socket!.hasUnwrittenBytes || this.#tlsSocket?.writableLength! > 0;
  }

  protected destroy(): void {
    this.#abortConnect?.();
    this.#socket?.close();
    this.#tlsSocket?.destroy();
  }
}
