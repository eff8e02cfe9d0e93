import type { InFlightRequest } from "./in_flight_requests.ts";

// A stream that stays open after its finish reason releases its slot after the first of these times.
// It is closed after the second if it has its final usage, and otherwise after the third.
const SLOT_RELEASE_MS = 10;
const CLOSE_TIMEOUT_MS = 100;
const USAGE_TIMEOUT_MS = 2000;

/** The requests whose stream is still open after its finish reason. */
export class LingeringStreams {
  #requests: InFlightRequest[] = [];

  constructor(
    readonly hasMultipleChoices: (request: InFlightRequest) => boolean,
    readonly releaseSlot: (request: InFlightRequest, nowMs: number) => void,
  ) {}

  add(request: InFlightRequest): void {
    this.#requests.push(request);
  }

  pollRequests(nowMs: number): void {
    if (this.#requests.length === 0) return;
    this.#requests = this.#requests.filter((request) => this.#pollRequest(request, nowMs));
  }

  /** Returns whether the request must be polled again. */
  #pollRequest(request: InFlightRequest, nowMs: number): boolean {
    if (request.endedAt >= 0) return false;
    const { endAt, hasFinalUsage } = request.response;
    if (nowMs - endAt < SLOT_RELEASE_MS) return true;
    if (this.hasMultipleChoices(request)) return false;
    this.releaseSlot(request, nowMs);
    // Usage on the finish event can be a running count, with the total in a later event.
    if (nowMs - endAt < (hasFinalUsage ? CLOSE_TIMEOUT_MS : USAGE_TIMEOUT_MS)) return true;
    request.abort("truncated", "the stream stayed open after its finish reason");
    return false;
  }
}
