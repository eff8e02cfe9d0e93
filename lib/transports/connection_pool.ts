import { type Clock, createSystemClock } from "../util/clock.ts";
import { setTimeout as sleep } from "node:timers/promises";
import Denque from "denque";
import { CLOSE_GRACE_MS } from "./connection.ts";
import type { Connection, ConnectionObserver, ControlRequest } from "./connection.ts";
import { type ConnectionTraits, createProbe, PROBE_TIMEOUT_MS } from "./connection_probe.ts";
import { sendOnConnection } from "./control_request.ts";
import { Exchange } from "./exchange.ts";
import type { EncodedRequest, Failure, HeaderMap, ResponseListener } from "./transport.ts";

/** Keeps `reserveConnections` within a server's accept backlog. */
const MAX_CONCURRENT_OPENS = 100;
/** Restarts whenever the number of idle connections reaches a new maximum. */
const RESERVE_TIMEOUT_MS = PROBE_TIMEOUT_MS + 500;

const LOOKUP_ERROR = /^getaddrinfo |failed to lookup address/;

interface PendingRequest {
  request: EncodedRequest;
  exchange: Exchange;
  queuedAtMs?: number;
}

/**
 * The connections of a transport, set up before a request's timing starts. A request that finds no
 * idle connection is queued, and its wait is reported separately from its TTFT.
 */
export abstract class ConnectionPool implements ConnectionObserver {
  isKeepAliveConfirmed = false;
  allowsProbes = true;
  /** Whether an idle connection detects that the server has closed it. */
  protected abstract readonly detectsClose: boolean;
  protected abstract idleTimeoutMs: number;
  protected readonly probe: ControlRequest;
  /** FIFO, because a server with a thread per connection serves them in the order of opening. */
  readonly #unusedConnections = new Denque<Connection>();
  /** LIFO. */
  #usedConnections: Connection[] = [];
  readonly #allConnections = new Set<Connection>();
  readonly #queue = new Denque<PendingRequest>();
  #openingCount = 0;
  #openErrorCount = 0;
  #hasConnected = false;
  #isClosed = false;
  /** Measured by the first `reserveConnections`. Until then no connection is probed. */
  #traits: ConnectionTraits = { isPersistent: false, remainingSetupMs: Infinity };
  #traitsPromise: Promise<unknown> | undefined;

  constructor(readonly url: URL, headers: HeaderMap) {
    this.probe = createProbe(url, headers);
  }

  createClock(): Clock {
    return createSystemClock();
  }

  protected abstract createConnection(): Connection;
  protected abstract measureTraits(): Promise<ConnectionTraits>;

  sendRequest(request: EncodedRequest, listener: ResponseListener): () => void {
    const nowMs = performance.now();
    const exchange = new Exchange(listener);
    const connection = this.#acquireConnection(nowMs);
    if (connection) {
      this.#dispatchRequest(connection, { request, exchange });
    } else {
      this.#queue.push({ request, exchange, queuedAtMs: nowMs });
      if (this.#openingCount < this.#queue.length) this.#openConnection();
    }
    return exchange.cancel;
  }

  async reserveConnections(count: number): Promise<void> {
    await (this.#traitsPromise ??= this.measureTraits().then((traits) => this.#traits = traits));
    const initialErrorCount = this.#openErrorCount;
    let maxIdleCount = 0;
    let deadlineMs = performance.now() + RESERVE_TIMEOUT_MS;
    while (!this.#isClosed && this.#openErrorCount === initialErrorCount) {
      const nowMs = performance.now();
      if (nowMs >= deadlineMs) return;
      this.#pruneConnections(nowMs);
      const pooledCount = this.#unusedConnections.length + this.#usedConnections.length;
      const idleCount = this.isKeepAliveConfirmed ? pooledCount : this.#unusedConnections.length;
      if (idleCount >= count) return;
      if (idleCount > maxIdleCount) {
        maxIdleCount = idleCount;
        deadlineMs = nowMs + RESERVE_TIMEOUT_MS;
      }
      const missingCount = Math.min(count - pooledCount, MAX_CONCURRENT_OPENS);
      for (let index = this.#openingCount; index < missingCount; index++) this.#openConnection();
      await sleep(2);
    }
  }

  close(): void {
    this.#isClosed = true;
    for (const connection of this.#allConnections) connection.close();
  }

  async onOpen(connection: Connection): Promise<void> {
    const { isPersistent, remainingSetupMs } = this.#traits;
    if (!isPersistent || remainingSetupMs === 0) return this.onIdle(connection);
    const signal = AbortSignal.timeout(PROBE_TIMEOUT_MS);
    const { wasSent, failure, status } = await sendOnConnection(connection, this.probe, signal);
    // Further probes would count against the engine's rate limit.
    if (status === 429) this.#traits.isPersistent = false;
    // A connection that stayed open after its probe has already called `onIdle`.
    if (connection.isEstablished || this.#isClosed) return;
    if (!wasSent) return this.onOpenError(failure!);
    this.#traits.isPersistent = false;
    this.#openingCount--;
    this.#openConnection();
  }

  onIdle(connection: Connection): void {
    this.#hasConnected = true;
    if (!connection.isUsed) this.#openingCount--;
    const queued = !connection.isUsed || this.isKeepAliveConfirmed
      ? this.#dequeueRequest()
      : undefined;
    if (queued) this.#dispatchRequest(connection, queued);
    else if (connection.isUsed) this.#usedConnections.push(connection);
    else this.#unusedConnections.push(connection);
  }

  onOpenError(failure: Failure): void {
    this.#openingCount--;
    this.#openErrorCount++;
    // A lookup without a free descriptor fails as if the host did not exist.
    if (this.#hasConnected && LOOKUP_ERROR.test(failure.message)) {
      const message = `${failure.message}, although it resolved earlier; check ulimit -n and DNS`;
      failure = { outcome: "client_error", message };
    }
    if (this.#openingCount < this.#queue.length) {
      this.#dequeueRequest()?.exchange.end(performance.now(), failure);
    }
  }

  onIdleClose(connection: Connection, idleMs: number): void {
    if (idleMs >= CLOSE_GRACE_MS) {
      this.idleTimeoutMs = Math.min(this.idleTimeoutMs, Math.max(CLOSE_GRACE_MS, idleMs / 2));
    } else if (connection.isUsed) this.isKeepAliveConfirmed = false;
  }

  #dispatchRequest(
    connection: Connection,
    { request, exchange, queuedAtMs }: PendingRequest,
  ): void {
    connection.isUsed = true;
    const sentAtMs = connection.send(request, exchange);
    const includesHandshake = !connection.isEstablished &&
      sentAtMs - connection.idleSinceMs < this.#traits.remainingSetupMs;
    exchange.onSent(sentAtMs, sentAtMs - (queuedAtMs ?? sentAtMs), includesHandshake);
  }

  #openConnection(): void {
    this.#openingCount++;
    this.#allConnections.add(this.createConnection());
  }

  /** Skips cancelled requests. */
  #dequeueRequest(): PendingRequest | undefined {
    while (this.#queue.peekFront()?.exchange.isEnded) this.#queue.shift();
    return this.#queue.shift();
  }

  /** Closes `connection` if its idle timeout has expired. */
  #isUsable(connection: Connection, nowMs: number): boolean {
    if (nowMs - connection.idleSinceMs >= this.idleTimeoutMs) connection.close();
    return !connection.isClosed;
  }

  #acquireConnection(nowMs: number): Connection | undefined {
    let connection: Connection | undefined;
    while (this.isKeepAliveConfirmed && (connection = this.#usedConnections.pop())) {
      if (this.#isUsable(connection, nowMs)) return connection;
    }
    while ((connection = this.#unusedConnections.shift())) {
      if (this.#isUsable(connection, nowMs)) return connection;
    }
  }

  /** Removes closed and expired connections, and confirms keep-alive if a used one is still open. */
  #pruneConnections(nowMs: number): void {
    const used = this.#usedConnections, unused = this.#unusedConnections;
    if (!this.isKeepAliveConfirmed && !this.detectsClose) {
      for (const connection of used) connection.close();
    }
    this.isKeepAliveConfirmed ||= used.some(({ isClosed, idleSinceMs }) =>
      !isClosed && nowMs - idleSinceMs >= CLOSE_GRACE_MS
    );
    this.#usedConnections = used.filter((connection) => this.#isUsable(connection, nowMs));
    while (unused.length > 0 && !this.#isUsable(unused.peekFront()!, nowMs)) unused.shift();
    for (const connection of this.#allConnections) {
      if (connection.isClosed) this.#allConnections.delete(connection);
    }
  }
}
