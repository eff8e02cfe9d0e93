import Denque from "denque";
import type { RequestSource } from "../plan/request_source.ts";
import { EMPTY_HISTORY } from "../plan/session_history.ts";
import type { PlannedSession } from "../plan/session_schedule.ts";
import type { BuiltRequest, RequestBuilder, RequestPosition } from "./request_builder.ts";
import { SessionTracker } from "./session_tracker.ts";

// The buffer is limited to about one burst: a request that stays longer is promoted to the old
// generation, whose garbage collection is slow.
const MAX_BUFFER_BYTES = 64 << 20;
const MAX_BUFFER_REQUESTS = 16_384;
const MAX_LOOKAHEAD_MS = 1000;

/** Builds the first request of each session before it is due. */
export class RequestBuffer {
  readonly #requests = new Denque<BuiltRequest>();
  readonly #capacity: number;
  #byteCount = 0;
  #nextUnbuilt: PlannedSession | undefined;

  constructor(
    readonly source: RequestSource,
    readonly sessions: Iterator<PlannedSession, undefined>,
    readonly builder: RequestBuilder,
    maxSlotCount: number,
  ) {
    this.#nextUnbuilt = sessions.next().value;
    this.#capacity = Math.min(MAX_BUFFER_REQUESTS, maxSlotCount);
  }

  /** Builds requests until the buffer is full or `performance.now()` reaches `deadlineMs`. */
  fill(elapsedMs: number, deadlineMs = Infinity): void {
    const requests = this.#requests;
    while (
      this.#nextUnbuilt && this.#byteCount < MAX_BUFFER_BYTES && requests.length < this.#capacity &&
      !(requests.peekBack()?.session.startMs! > elapsedMs + MAX_LOOKAHEAD_MS) &&
      performance.now() < deadlineMs
    ) {
      const request = this.#buildNextRequest();
      requests.push(request);
      this.#byteCount += request.encoded.bytes.length;
    }
  }

  getNextStartMs(): number {
    return (this.#requests.peekFront()?.session ?? this.#nextUnbuilt)?.startMs ?? Infinity;
  }

  /** Estimates how many sessions start by `timeMs`, up to `maxCount`. In a closed loop, all do. */
  countSessionsDueBy(timeMs: number, maxCount: number): number {
    const requests = this.#requests;
    const limit = Math.min(maxCount, requests.length);
    let count = 0;
    while (count < limit && !(requests.peekAt(count)!.session.startMs > timeMs)) count++;
    return count === requests.length && this.#nextUnbuilt && maxCount < Infinity ? maxCount : count;
  }

  takeRequest(): BuiltRequest {
    const request = this.#requests.shift();
    this.#byteCount -= request?.encoded.bytes.length ?? 0;
    return request ?? this.#buildNextRequest();
  }

  /** Removes the next session without building its request. */
  skipRequest(): RequestPosition {
    return this.#requests.length > 0 ? this.takeRequest() : this.#takeUnbuilt();
  }

  #buildNextRequest(): BuiltRequest {
    const position = this.#takeUnbuilt();
    const { session } = position;
    const tracker = session.requestCount > 1
      ? new SessionTracker(this.source.graph, session)
      : undefined;
    return this.builder.buildRequest(position, EMPTY_HISTORY, tracker);
  }

  #takeUnbuilt(): RequestPosition {
    const session = this.#nextUnbuilt!;
    const index = session.firstRequestIndex;
    this.#nextUnbuilt = this.sessions.next().value;
    return { session, index, planned: this.source.getRequest(index) };
  }
}
