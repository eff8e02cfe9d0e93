import type { Connection } from "./connection.ts";
import { ConnectionPool } from "./connection_pool.ts";
import { type ConnectionTraits, runProbeTrial } from "./connection_probe.ts";
import { FetchConnection } from "./fetch_connection.ts";
import { canUseSockets } from "./runtime_settings.ts";
import { createRequestHeaders } from "./transport.ts";
import type { EncodedRequest, HeaderMap, Transport } from "./transport.ts";

class FetchTransport extends ConnectionPool implements Transport {
  readonly timestampSource = "event_loop";
  /** A request is written only in the next event loop iteration, after its send timestamp. */
  readonly maxBurstMs = 0.3;
  /** One before the request is written, and one before the response is read. */
  readonly eventLoopWaitCount = 2;
  protected readonly detectsClose = false;
  /** Below 2 s, the shortest idle timeout of common servers, which `fetch` cannot measure. */
  protected idleTimeoutMs = 1800;
  readonly #headers: HeaderMap;

  constructor(url: URL, headers: HeaderMap) {
    super(url, headers);
    this.#headers = createRequestHeaders(headers);
  }

  encodeRequest(body: Uint8Array, headers?: HeaderMap): EncodedRequest {
    return { bytes: new Uint8Array(body), headers };
  }

  protected createConnection(): Connection {
    return new FetchConnection(this.url, this, this.#headers);
  }

  protected async measureTraits(): Promise<ConnectionTraits> {
    // A thread's first POST loads code, which would add to the first request's TTFT.
    await (await fetch("data:,x", { method: "POST", body: new Blob(["x"]) })).body!
      .getReader({ mode: "byob" }).read(new Uint8Array(1));
    // The trial uses a socket, as `fetch` exposes neither the HTTP version nor an unannounced close.
    const isPersistent = this.allowsProbes && (!canUseSockets(this.url.href) ||
      (await runProbeTrial(this.probe)).isPersistent);
    return { isPersistent, remainingSetupMs: Infinity };
  }
}

export function createFetchTransport(url: string, headers: HeaderMap): Transport {
  return new FetchTransport(new URL(url), headers);
}
