import Denque from "denque";
import TinyQueue from "tinyqueue";
import type { ConcurrencyLimit } from "../load/load_profile.ts";
import type { Clock } from "../util/clock.ts";

/** Supplies and sends the scheduler's requests. All times are relative to the step's start. */
export interface SchedulerDelegate<Request> {
  /** NaN in a closed loop; Infinity if no session remains. */
  getNextSessionStartMs(): number;
  /** Returns the next session's first request. */
  takeSession(): Request;
  /** `readyMs` is when the request was due and had a slot; a later send is client delay. */
  sendRequest(request: Request, dueMs: number, readyMs: number): void;
  /** Drops a request that was due within `durationMs`; undefined denotes the next session. */
  dropRequest(request: Request | undefined, dueMs: number): void;
  /** Called when no request is in flight and none will be sent. */
  onDrained(): void;
}

export interface SchedulerOptions {
  isClosedLoop: boolean;
  concurrencyLimits: ConcurrencyLimit[];
  durationMs: number;
  /** Sending pauses after this time, so that responses are read and timestamped without delay. */
  maxBurstMs: number;
  /** In a closed loop, scheduled requests are advanced so that no idle period exceeds this. */
  maxIdleMs?: number;
}

/** Deno polls its sockets only every 61 iterations of an event loop that is never idle. */
const BURST_PAUSE_MS = 0.3;
/** How long after `durationMs` a request that was ready before `durationMs` may still be sent. */
const GRACE_PERIOD_MS = 1000;

/**
 * Sends each request at its due time or when a slot becomes free, whichever is later. In a closed
 * loop a slot belongs to a session; in an open loop, to a request.
 */
export class Scheduler<Request> {
  /** When a closed loop first had a free slot but no session left to start. */
  sessionsEndedMs: number | undefined;
  /** The current concurrency limit. */
  #slotCount = 0;
  #originMs = 0;
  #inFlightCount = 0;
  /** The slots that a limit added and no request has used; negative while the limit is exceeded. */
  #unusedSlotCount = 0;
  #limitIndex = -1;
  /** The release time of each other free slot. */
  readonly #slotReleasesMs = new Denque<number>();
  readonly #scheduled = new TinyQueue<{ request: Request; dueMs: number }>(
    [],
    (a, b) => a.dueMs - b.dueMs,
  );
  #pausedUntilMs = 0;
  #lastEndMs = 0;
  #isStopped = false;
  #isDispatching = false;

  constructor(
    readonly clock: Clock,
    readonly options: SchedulerOptions,
    readonly delegate: SchedulerDelegate<Request>,
  ) {
    this.#applyLimitChanges(0);
  }

  /** `originMs` is the step's start on `clock`. */
  start(originMs: number): void {
    this.#originMs = originMs;
    this.#dispatch();
  }

  /** Stops sending. `onDrained` is called once the requests in flight have completed. */
  stop(): void {
    this.#isStopped = true;
    this.#dispatch();
  }

  /** The highest concurrency limit from the current one until `timeMs`. */
  getMaxSlotCountUntil(timeMs: number): number {
    const limits = this.options.concurrencyLimits;
    let count = this.#slotCount;
    for (let index = this.#limitIndex + 1; limits[index]?.startMs <= timeMs; index++) {
      count = Math.max(count, limits[index].limit);
    }
    return count;
  }

  /** Adds a request of a started session. Call it from `sendRequest` or before `completeRequest`. */
  scheduleRequest(request: Request, dueMs: number): void {
    this.#scheduled.push({ request, dueMs });
  }

  /** Before `start`: gives a closed-loop slot to a session whose first `requests` have due times. */
  addSession(requests: [request: Request, dueMs: number][]): void {
    this.#acquireSlot();
    for (const [request, dueMs] of requests) this.scheduleRequest(request, dueMs);
  }

  /** `endMs` may be in the future, which keeps the slot idle until then. */
  completeRequest(endMs: number, isSessionComplete: boolean): void {
    this.#lastEndMs = Math.max(this.#lastEndMs, endMs);
    this.#inFlightCount--;
    if (isSessionComplete || !this.options.isClosedLoop) {
      if (this.#unusedSlotCount < 0) this.#unusedSlotCount++;
      else if (this.#slotCount < Infinity) this.#addFreeSlot(endMs);
    }
    this.#dispatch();
  }

  #addFreeSlot(releaseMs: number): void {
    const releasesMs = this.#slotReleasesMs;
    let index = releasesMs.length;
    while (index > 0 && releasesMs.peekAt(index - 1)! > releaseMs) index--;
    if (index === releasesMs.length) releasesMs.push(releaseMs);
    else releasesMs.splice(index, 0, releaseMs);
  }

  readonly #dispatch = (): void => {
    // A request that fails synchronously calls `completeRequest` from within `sendRequest`.
    if (this.#isDispatching) return;
    this.#isDispatching = true;
    const wakeMs = this.#isStopped ? Infinity : this.#sendDueRequests();
    this.#isDispatching = false;
    this.clock.setTimer(this.#originMs + wakeMs, this.#dispatch);
    if (wakeMs === Infinity && this.#inFlightCount === 0) this.delegate.onDrained();
  };

  /** Returns the next wake-up time; Infinity if only a completion can make a request ready. */
  #sendDueRequests(): number {
    const { isClosedLoop, durationMs, maxBurstMs } = this.options;
    const burstStartMs = this.clock.now() - this.#originMs;
    if (burstStartMs < this.#pausedUntilMs) return this.#pausedUntilMs;
    for (let nowMs = burstStartMs;; nowMs = this.clock.now() - this.#originMs) {
      if (nowMs - burstStartMs > maxBurstMs) return this.#pausedUntilMs = nowMs + BURST_PAUSE_MS;
      const nextLimitMs = this.#applyLimitChanges(nowMs);
      const slotFreeMs = this.#getSlotFreeMs(nowMs, nextLimitMs);
      const startMs = this.delegate.getNextSessionStartMs();
      const sessionDueMs = isClosedLoop && startMs !== Infinity ? slotFreeMs : startMs;
      if (isClosedLoop && startMs === Infinity && slotFreeMs <= nowMs) {
        this.sessionsEndedMs ??= nowMs;
      }
      if (this.#inFlightCount === 0 && sessionDueMs === Infinity) this.#capIdleTime();
      const scheduledDueMs = this.#scheduled.peek()?.dueMs ?? Infinity;
      const isNewSession = sessionDueMs < scheduledDueMs;
      const dueMs = isNewSession ? sessionDueMs : scheduledDueMs;
      const readyMs = isClosedLoop ? dueMs : Math.max(dueMs, slotFreeMs);
      if (nowMs >= durationMs && (readyMs >= durationMs || nowMs >= durationMs + GRACE_PERIOD_MS)) {
        this.#dropBacklog();
        return Infinity;
      }
      if (dueMs >= durationMs) return Infinity;
      if (readyMs > nowMs) return Math.min(readyMs, durationMs);

      if (isNewSession || !isClosedLoop) this.#acquireSlot();
      this.#inFlightCount++;
      const request = isNewSession ? this.delegate.takeSession() : this.#scheduled.pop()!.request;
      this.delegate.sendRequest(request, dueMs, readyMs);
      if (this.#isStopped) return Infinity;
    }
  }

  /** Advances all scheduled requests equally, which preserves their order and their spacing. */
  #capIdleTime(): void {
    const { maxIdleMs = Infinity } = this.options;
    const excessMs = (this.#scheduled.peek()?.dueMs ?? 0) - this.#lastEndMs - maxIdleMs;
    if (excessMs > 0) { for (const entry of this.#scheduled.data) entry.dueMs -= excessMs; }
  }

  /** Applies the concurrency limit for `nowMs`, and returns the start time of the next limit. */
  #applyLimitChanges(nowMs: number): number {
    const limits = this.options.concurrencyLimits;
    while (this.#limitIndex + 1 < limits.length) {
      const { startMs, limit } = limits[this.#limitIndex + 1];
      if (startMs > nowMs) return startMs;
      this.#limitIndex++;
      this.#unusedSlotCount += limit - this.#slotCount;
      this.#slotCount = limit;
      while (this.#unusedSlotCount < 0 && this.#slotReleasesMs.pop() !== undefined) {
        this.#unusedSlotCount++;
      }
    }
    return Infinity;
  }

  /** Returns when a slot became free, or `nextLimitMs` if none is free. */
  #getSlotFreeMs(nowMs: number, nextLimitMs: number): number {
    const releaseMs = this.#slotReleasesMs.peekFront() ?? Infinity;
    if (this.#unusedSlotCount <= 0) return Math.min(releaseMs, nextLimitMs);
    // The time that a closed loop takes to fill its unused slots does not count as client delay.
    const { isClosedLoop, concurrencyLimits } = this.options;
    return isClosedLoop ? nowMs : concurrencyLimits[this.#limitIndex].startMs;
  }

  #acquireSlot(): void {
    if (this.#unusedSlotCount > 0) this.#unusedSlotCount--;
    else this.#slotReleasesMs.shift();
  }

  /** Reports the backlog, since omitting it would exclude the longest waits from the results. */
  #dropBacklog(): void {
    const { isClosedLoop, durationMs } = this.options;
    this.#isStopped = true;
    for (let entry; !isClosedLoop && (entry = this.#scheduled.pop());) {
      if (entry.dueMs < durationMs) this.delegate.dropRequest(entry.request, entry.dueMs);
    }
    for (let startMs; (startMs = this.delegate.getNextSessionStartMs()) < durationMs;) {
      this.delegate.dropRequest(undefined, startMs);
    }
  }
}
