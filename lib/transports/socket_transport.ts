import { Buffer } from "node:buffer";
import type { Bytes } from "../util/hash.ts";
import type { Connection, ConnectionClass } from "./connection.ts";
import { ConnectionPool } from "./connection_pool.ts";
import { type ConnectionTraits, measureSocketTraits } from "./connection_probe.ts";
import { formatRequestHead } from "./raw_connection.ts";
import { SlabAllocator } from "./slab_allocator.ts";
import { SocketConnection } from "./socket_connection.ts";
import { createRequestHeaders } from "./transport.ts";
import type { EncodedRequest, HeaderMap, Transport } from "./transport.ts";

/** A transport on another kind of `RawConnection` extends this and overrides `ConnectionType`. */
export class SocketTransport extends ConnectionPool implements Transport {
  readonly timestampSource: Transport["timestampSource"] = "event_loop";
  readonly maxBurstMs: number = 3;
  readonly eventLoopWaitCount: number = 1;
  protected readonly ConnectionType: ConnectionClass = SocketConnection;
  protected readonly detectsClose = true;
  /** Well below the idle timeout of engines, which is about 5 s. */
  protected idleTimeoutMs = 3000;
  readonly #head: Bytes;
  readonly #allocator = new SlabAllocator();

  constructor(url: URL, headers: HeaderMap) {
    super(url, headers);
    const head = formatRequestHead("POST", url, createRequestHeaders(headers));
    this.#head = Buffer.from(head, "latin1");
  }

  encodeRequest(body: Uint8Array, headers?: HeaderMap): EncodedRequest {
    let headSuffix = `${body.length}\r\n`;
    for (const name in headers) headSuffix += `${name}: ${headers[name]}\r\n`;
    headSuffix += "\r\n";
    const request = this.#allocator.allocate(this.#head.length + headSuffix.length + body.length);
    const { bytes } = request;
    bytes.set(this.#head);
    for (let index = 0; index < headSuffix.length; index++) {
      bytes[this.#head.length + index] = headSuffix.charCodeAt(index);
    }
    bytes.set(body, bytes.length - body.length);
    return request;
  }

  protected createConnection(): Connection {
    return new this.ConnectionType(this.url, this);
  }

  protected async measureTraits(): Promise<ConnectionTraits> {
    if (!this.allowsProbes) return { isPersistent: false, remainingSetupMs: 0 };
    return await measureSocketTraits(this.probe, this.ConnectionType);
  }
}

export function createSocketTransport(url: string, headers: HeaderMap): Transport {
  return new SocketTransport(new URL(url), headers);
}
