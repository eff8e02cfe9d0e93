import type { RequestRecord } from "../schema/request_record.ts";
import type { Failure } from "../transports/transport.ts";
import type { BuiltRequest } from "./request_builder.ts";
import type { DispatchedRequest } from "./request_recorder.ts";
import { ResponseHandler } from "./response_handler.ts";

/** The number of consecutive requests without a response that indicates an unreachable engine. */
const ENGINE_DOWN_THRESHOLD = 32;

export class InFlightRequest extends ResponseHandler implements DispatchedRequest {
  request!: BuiltRequest;
  dueMs = 0;
  readyMs = 0;
  deadlineMs = 0;
  /** Its index in the array of `InFlightRequests`. */
  arrayIndex = 0;
  reservedTokens = 0;
  hasReleasedSlot = false;
  abortTransfer!: () => void;

  abort(outcome: Failure["outcome"], message: string): void {
    this.abortTransfer();
    this.onEnd(performance.now(), { outcome, message });
  }
}

/** The requests that have not ended, with their timeouts and the engine's liveness. */
export class InFlightRequests {
  /** Not a Set, whose discarded hash tables would keep ended requests alive past a minor GC. */
  readonly #requests: InFlightRequest[] = [];
  /** A lower bound on the deadlines, which avoids a scan on most ticks. */
  #earliestDeadlineMs = 0;
  #consecutiveNoResponseCount = 0;
  #isLastOutcomeTimeout = false;

  constructor(readonly timeoutSeconds: number) {}

  get size(): number {
    return this.#requests.length;
  }

  add(request: InFlightRequest): void {
    request.deadlineMs = performance.now() + this.timeoutSeconds * 1000;
    request.arrayIndex = this.#requests.push(request) - 1;
  }

  remove(request: InFlightRequest): void {
    const last = this.#requests.pop()!;
    if (last !== request) this.#requests[last.arrayIndex = request.arrayIndex] = last;
  }

  cancelAll(cause: string): void {
    for (const request of [...this.#requests]) request.abort("cancelled", cause);
  }

  abortExpired(nowMs: number): void {
    if (nowMs < this.#earliestDeadlineMs) return;
    const timeout = `${this.timeoutSeconds} s`;
    this.#earliestDeadlineMs = nowMs + this.timeoutSeconds * 1000;
    for (const request of [...this.#requests]) {
      if (request.deadlineMs > nowMs) {
        this.#earliestDeadlineMs = Math.min(this.#earliestDeadlineMs, request.deadlineMs);
      } else if (request.sentAt !== null) {
        request.abort("timeout", `not finished within ${timeout}`);
      } else request.abort("connect_error", `no connection within ${timeout}`);
    }
  }

  updateLiveness({ outcome, ttft_ms }: RequestRecord): void {
    this.#isLastOutcomeTimeout = outcome === "timeout";
    if (outcome === "connect_error" || (outcome === "timeout" && ttft_ms === null)) {
      this.#consecutiveNoResponseCount++;
    } else if (outcome !== "cancelled") this.#consecutiveNoResponseCount = 0;
  }

  /** Failures end sooner than replies, so consecutive failures count only if no stream is active. */
  isEngineDown(): boolean {
    if (this.#consecutiveNoResponseCount < ENGINE_DOWN_THRESHOLD) return false;
    // A hung engine still sends response headers, so after a timeout only output counts.
    return !this.#requests.some(({ status, response }) =>
      this.#isLastOutcomeTimeout ? response.output.firstAt >= 0 : status
    );
  }
}
