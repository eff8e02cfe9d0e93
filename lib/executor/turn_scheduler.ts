import type { LoadProfile } from "../load/load_profile.ts";
import { estimateRequestBytes } from "../plan/request_size.ts";
import type { ActiveBytes } from "./active_bytes.ts";
import { DeferredRequest, DeferredRequests, MIN_DEFERRAL_MS } from "./deferred_requests.ts";
import type { InFlightRequest } from "./in_flight_requests.ts";
import type { RequestBuffer } from "./request_buffer.ts";
import type { BuiltRequest } from "./request_builder.ts";
import type { RequestRecorder } from "./request_recorder.ts";
import type { Scheduler } from "./scheduler.ts";
import type { SessionTracker, UnblockedRequest } from "./session_tracker.ts";
import { countContextTokens } from "./usage_validation.ts";

export type ScheduledRequest = BuiltRequest | DeferredRequest;

/** Schedules the requests of a session after its first, as their dependencies end. */
export class TurnScheduler {
  readonly deferred: DeferredRequests = new DeferredRequests();

  constructor(
    readonly profile: LoadProfile,
    readonly scheduler: Scheduler<ScheduledRequest>,
    readonly buffer: RequestBuffer,
    readonly recorder: RequestRecorder,
    readonly activeBytes: ActiveBytes,
  ) {}

  /** After a planned disconnect, the session continues from the text that had arrived. */
  completeTurn(tracker: SessionTracker, inFlight: InFlightRequest, endMs: number): void {
    const { request, request: { index, planned, history }, response } = inFlight;
    const outcome = inFlight.getFailure()?.outcome;
    const hasFailed = outcome !== undefined && outcome !== "disconnected";
    if (tracker.history.isParent(index) && !hasFailed) {
      // An engine rejects a tool call with incomplete arguments.
      const toolCalls = outcome ? [] : response.getToolCalls();
      const contextTokens = countContextTokens(response, request);
      const entry = { request: planned, reply: response.texts.text, toolCalls, contextTokens };
      tracker.history.setEntries(index, [...history, entry]);
    }
    this.scheduleTurns(tracker, tracker.completeRequest(index, endMs, hasFailed));
  }

  scheduleTurns(tracker: SessionTracker, requests: UnblockedRequest[]): void {
    const { source, builder } = this.buffer;
    for (const { index, dependencyEndMs, unblockedMs, history } of requests) {
      const planned = source.getRequest(index);
      const position = { session: tracker.session, index, planned };
      if (!history) {
        this.recorder.recordUnsent(position, unblockedMs, "an earlier turn of its session failed");
        continue;
      }
      const dueMs = Math.max(this.profile.getDueMs(planned, dependencyEndMs), unblockedMs);
      const isDeferred = dueMs - unblockedMs > MIN_DEFERRAL_MS;
      // Until the body is built, an estimate of its size counts as active.
      const estimatedBytes = isDeferred
        ? estimateRequestBytes(builder.plan.manifest.workload, planned, history)
        : 0;
      this.activeBytes.addBody(estimatedBytes);
      const deferred = new DeferredRequest(position, dueMs, () => {
        const request = builder.buildRequest(position, history, tracker);
        this.activeBytes.addBody(request.encoded.bytes.length - estimatedBytes);
        return request;
      });
      if (isDeferred) this.deferred.push(deferred);
      else deferred.buildOnce();
      this.scheduler.scheduleRequest(deferred, dueMs);
    }
  }
}
