import Denque from "denque";
import type { LoadProfile } from "../load/load_profile.ts";
import { createLoadProfile, getDurationSeconds } from "../load/profiles.ts";
import { createDisconnectPlan, type DisconnectPlan } from "../plan/disconnects.ts";
import type { RequestSource } from "../plan/request_source.ts";
import type { RunPlan } from "../plan/run_plan.ts";
import { generateSessionSchedule, getShardSlotCount } from "../plan/session_schedule.ts";
import type { Protocol } from "../protocols/protocol.ts";
import { getProtocol } from "../protocols/registry.ts";
import { getEngineWorkload } from "../schema/engine_settings.ts";
import type { Redactor } from "../transports/redactor.ts";
import type { Transport } from "../transports/transport.ts";
import { ActiveBytes } from "./active_bytes.ts";
import { Backoff, TOO_MANY_REQUESTS } from "./backoff.ts";
import { ConnectionReserver } from "./connection_reserver.ts";
import { DeferredRequest } from "./deferred_requests.ts";
import { DisconnectingRequest } from "./disconnecting_request.ts";
import type { ForeignCodeMonitor } from "./code_scanner.ts";
import { InFlightRequest, InFlightRequests } from "./in_flight_requests.ts";
import type { LagProbe } from "./lag_probe.ts";
import { LingeringStreams } from "./lingering_streams.ts";
import { RequestBuffer } from "./request_buffer.ts";
import { type BuiltRequest, RequestBuilder } from "./request_builder.ts";
import { RequestRecorder } from "./request_recorder.ts";
import type { ResponseObserver } from "./response_handler.ts";
import { Scheduler, type SchedulerDelegate } from "./scheduler.ts";
import type { ShardSummary, ShardUpdate, StepAssignment, StopMode } from "./step_messages.ts";
import { TokenBudget } from "./token_budget.ts";
import { type ScheduledRequest, TurnScheduler } from "./turn_scheduler.ts";
import { hasMultipleChoices } from "./usage_validation.ts";
import { createStepSource } from "../plan/step_source.ts";
import { SteadyStateStarter } from "./steady_state.ts";

const UPDATE_INTERVAL_MS = 50;
/** The time budget for building requests in each tick of the lag probe. */
const BUILD_BUDGET_MS = 0.5;

/** Sends one shard's requests of one step, and records their results. */
export class StepExecutor implements SchedulerDelegate<ScheduledRequest>, ResponseObserver {
  /** A shard replaces it with one that outlives the step. */
  backoff = new Backoff();
  foreignCodes: ForeignCodeMonitor | undefined;
  readonly #rateLimit = { sent: 0, limited: 0, max_retry_after_ms: 0 };
  readonly #budget?: TokenBudget;
  readonly #protocol: Protocol;
  readonly #profile: LoadProfile;
  readonly #buffer: RequestBuffer;
  readonly #scheduler: Scheduler<ScheduledRequest>;
  readonly #starter: SteadyStateStarter | undefined;
  readonly #inFlight: InFlightRequests;
  readonly #recorder: RequestRecorder;
  readonly #activeBytes: ActiveBytes;
  readonly #connections: ConnectionReserver;
  readonly #turns: TurnScheduler;
  readonly #disconnects: DisconnectPlan | undefined;
  readonly #unrecorded = new Denque<InFlightRequest>();
  readonly #lingering: LingeringStreams;
  readonly #completion = Promise.withResolvers<void>();
  #backoffMs = 0;
  #isScheduleDrained = false;
  #originMs = NaN;

  constructor(
    readonly plan: RunPlan,
    assignment: StepAssignment,
    readonly transport: Transport,
    readonly lagProbe: LagProbe,
    redactor: Redactor,
    readonly source: RequestSource = createStepSource(plan),
  ) {
    const { step, shard } = assignment;
    const { seed, timeout_seconds } = plan.manifest.workload;
    const durationMs = (getDurationSeconds(step.load, plan.manifest.workload) ?? Infinity) * 1000;
    this.#protocol = getProtocol(plan.targets[step.engine].api, plan.manifest.workload);
    if (shard.tokenBudget !== undefined) {
      this.#budget = new TokenBudget(shard.tokenBudget, this.#protocol.capabilities.outputTokens);
    }
    const profile = this.#profile = createLoadProfile(step.load);
    const sessions = generateSessionSchedule(source, step, seed, shard);
    const builder = new RequestBuilder(plan, assignment, transport);
    const maxSlotCount = getShardSlotCount(profile.getPeakLoad().concurrency ?? Infinity, shard);
    const concurrencyLimits = profile.getConcurrencyLimits(durationMs)
      .map(({ startMs, limit }) => ({ startMs, limit: getShardSlotCount(limit, shard) }));
    const { steady_state, max_idle_seconds = Infinity } = plan.manifest.workload;
    if (steady_state) {
      const length = concurrencyLimits[0].limit;
      const initialSessions = Array.from({ length }, () => sessions.next().value!);
      this.#starter = new SteadyStateStarter(source, builder, initialSessions, this.#budget);
    }
    this.#buffer = new RequestBuffer(source, sessions, builder, maxSlotCount);
    this.#scheduler = new Scheduler(transport.createClock(), {
      isClosedLoop: profile.isClosedLoop,
      concurrencyLimits,
      maxBurstMs: transport.maxBurstMs,
      maxIdleMs: max_idle_seconds * 1000,
      durationMs,
    }, this);
    this.#inFlight = new InFlightRequests(timeout_seconds);
    this.#recorder = new RequestRecorder(plan, step, redactor, lagProbe);
    this.#activeBytes = new ActiveBytes(plan, shard.shardIndex);
    this.#turns = new TurnScheduler(
      profile,
      this.#scheduler,
      this.#buffer,
      this.#recorder,
      this.#activeBytes,
    );
    const { extra } = getEngineWorkload(plan.manifest, step.engine);
    this.#lingering = new LingeringStreams(
      ({ request }) => hasMultipleChoices(this.#protocol, extra, request.planned),
      (request, nowMs) => this.#releaseSlot(request, nowMs),
    );
    this.#disconnects = createDisconnectPlan(plan.manifest.workload);
    this.#connections = new ConnectionReserver(
      transport,
      profile,
      this.#scheduler,
      this.#buffer,
      Boolean(this.#disconnects),
    );
  }

  /** Builds the first requests and opens their connections. */
  async prepare(): Promise<void> {
    for (const requests of await this.#starter?.resumeSessions() ?? []) {
      for (const [request] of requests) this.#activeBytes.addBody(request.encoded.bytes.length);
      this.#scheduler.addSession(requests);
    }
    this.#buffer.fill(0);
    await this.#connections.reserveInitialConnections();
  }

  /** `originMs` is the step's start on the `performance.now()` clock. */
  async run(originMs: number, onUpdate: (update: ShardUpdate) => void): Promise<ShardSummary> {
    const sendUpdate = (): void =>
      onUpdate({
        lines: this.#recorder.takeLines(),
        in_flight: this.#inFlight.size,
        engine_down: this.#inFlight.isEngineDown(),
        rate_limit: { ...this.#rateLimit },
        over_budget: this.#budget?.isExhausted,
      });
    let nextUpdateMs = this.#originMs = originMs;
    this.lagProbe.start((nowMs) => {
      this.#onTick(nowMs);
      if (nowMs < nextUpdateMs) return;
      nextUpdateMs = nowMs + UPDATE_INTERVAL_MS;
      this.#connections.reserveConnections(nowMs - originMs, this.#inFlight.size);
      sendUpdate();
    });
    const warmUpFailure = this.#starter?.failure;
    if (warmUpFailure) this.#scheduler.stop();
    this.#scheduler.start(originMs);
    const warm_up_error = warmUpFailure && this.#recorder.describeFailure(warmUpFailure);
    await this.#completion.promise;
    const duration_ms = performance.now() - originMs;
    this.lagProbe.stop();
    this.#recordEndedRequests();
    await this.#recorder.flushRecords();
    sendUpdate();
    const { recordCount: results, engineMessages: [...engine_messages] } = this.#recorder;
    const { stallDurationsMs: stalls_ms, cpuWaitMs: cpu_wait_ms } = this.lagProbe;
    const used_tokens = this.#budget?.usedTokens;
    return {
      results,
      duration_ms,
      stalls_ms,
      cpu_wait_ms,
      engine_messages,
      warm_up_error,
      used_tokens,
      foreign_code_indexes: this.foreignCodes?.listRequestIndexes(),
      backoff_ms: this.#backoffMs,
      sessions_ended_ms: this.#scheduler.sessionsEndedMs,
    };
  }

  stop(mode: StopMode): void {
    this.#starter?.abort();
    this.#scheduler.stop();
    if (mode !== "drain") this.#inFlight.cancelAll(mode.cause);
  }

  getNextSessionStartMs(): number {
    return this.#buffer.getNextStartMs();
  }

  takeSession(): BuiltRequest {
    const request = this.#buffer.takeRequest();
    this.#activeBytes.addBody(request.encoded.bytes.length);
    return request;
  }

  sendRequest(scheduled: ScheduledRequest, dueMs: number, readyMs: number): void {
    const request = scheduled instanceof DeferredRequest ? scheduled.takeRequest() : scheduled;
    const reservedTokens = this.#budget ? this.#budget.reserveTokens(request) : 0;
    if (reservedTokens === undefined) {
      this.#scheduler.stop();
      return this.#scheduler.completeRequest(readyMs, true);
    }
    this.#rateLimit.sent++;
    const { tracker, index } = request;
    const retainsText = tracker?.history.isParent(index) || request.text !== undefined ||
      this.plan.tokenizer !== undefined;
    if (tracker && index === request.session.firstRequestIndex) {
      this.#turns.scheduleTurns(tracker, tracker.getOtherRoots(dueMs));
    }
    const inFlight = this.#createInFlightRequest(request, retainsText);
    inFlight.response.codeScanner = this.foreignCodes?.createScanner(index);
    inFlight.request = request;
    inFlight.reservedTokens = reservedTokens;
    inFlight.dueMs = dueMs;
    inFlight.readyMs = readyMs;
    this.#inFlight.add(inFlight);
    inFlight.abortTransfer = this.transport.sendRequest(request.encoded, inFlight);
  }

  dropRequest(request: ScheduledRequest | undefined, dueMs: number): void {
    const position = request instanceof DeferredRequest
      ? request.position
      : request ?? this.#buffer.skipRequest();
    this.#recorder.recordUnsent(position, dueMs, "still queued when the step's duration ended");
  }

  onDrained(): void {
    this.#isScheduleDrained = true;
    if (this.#inFlight.size > 0) return;
    // This also releases the requests that were scheduled but never sent.
    this.#activeBytes.clear();
    this.#completion.resolve();
  }

  getLagMs(nowMs: number): number {
    return this.transport.eventLoopWaitCount * this.lagProbe.getLagMs(nowMs);
  }

  onFinishReason(inFlight: InFlightRequest): void {
    this.#lingering.add(inFlight);
  }

  onEnd(inFlight: InFlightRequest, timeMs: number): void {
    this.#inFlight.remove(inFlight);
    // Recording is deferred to the next tick, so that the slot's next request is sent first.
    this.#unrecorded.push(inFlight);
    this.#activeBytes.removeBody(inFlight.request.encoded.bytes.length);
    this.#budget?.settleTokens(inFlight.request, inFlight, inFlight.reservedTokens);
    const counts = this.#rateLimit, delayMs = this.backoff.addResponse(inFlight, timeMs);
    if (inFlight.status === TOO_MANY_REQUESTS) counts.limited++;
    counts.max_retry_after_ms = Math.max(counts.max_retry_after_ms, inFlight.retryAfterMs);
    // An open loop keeps its schedule.
    const idleMs = this.#profile.isClosedLoop ? delayMs : 0;
    this.#backoffMs += idleMs;
    this.#releaseSlot(inFlight, timeMs + idleMs);
    if (this.#isScheduleDrained) this.onDrained();
  }

  #releaseSlot(inFlight: InFlightRequest, timeMs: number): void {
    if (inFlight.hasReleasedSlot) return;
    inFlight.hasReleasedSlot = true;
    const endMs = timeMs - this.#originMs;
    const { tracker } = inFlight.request;
    if (tracker) this.#turns.completeTurn(tracker, inFlight, endMs);
    this.#scheduler.completeRequest(endMs, tracker?.isComplete ?? true);
  }

  #createInFlightRequest(
    { index, outputTokens }: BuiltRequest,
    retainsText: boolean,
  ): InFlightRequest {
    if (!this.#disconnects?.isSelected(index)) {
      return new InFlightRequest(this, this.#protocol, retainsText, outputTokens);
    }
    const request = new DisconnectingRequest(this, this.#protocol, retainsText, outputTokens);
    request.disconnectTokenCount = this.#disconnects.getTokenCount(index, outputTokens);
    return request;
  }

  #onTick(nowMs: number): void {
    this.#lingering.pollRequests(nowMs);
    this.#inFlight.abortExpired(nowMs);
    this.#recordEndedRequests();
    this.#recorder.serializeBatch(nowMs);
    this.#turns.deferred.buildDueRequests(
      nowMs - this.#originMs,
      performance.now() + BUILD_BUDGET_MS,
    );
    this.#buffer.fill(nowMs - this.#originMs, nowMs + BUILD_BUDGET_MS);
  }

  #recordEndedRequests(): void {
    for (let ended; (ended = this.#unrecorded.shift());) {
      this.#inFlight.updateLiveness(this.#recorder.recordResponse(ended, ended, this.#originMs));
    }
  }
}
