import Denque from "denque";
import type { RequestRecord } from "../schema/request_record.ts";
import { createDisconnectPlan, type DisconnectPlan } from "../plan/disconnects.ts";
import { createModelSelector } from "../plan/model_mix.ts";
import type { PlannedStep, RunPlan } from "../plan/run_plan.ts";
import type { ResponseAccumulator } from "./response_accumulator.ts";
import type { ResponseHandler } from "./response_handler.ts";
import { canRecordEngineText, describeFailure, MAX_ENGINE_MESSAGES } from "./engine_message.ts";
import { findItemFailure } from "./item_validation.ts";
import { roundMs } from "./output_events.ts";
import type { Redactor } from "../transports/redactor.ts";
import type { BuiltRequest, RequestPosition } from "./request_builder.ts";
import type { LagProbe } from "./lag_probe.ts";
import { setGapLag, setServerFields } from "./tail_fields.ts";
import { computeTpotMs } from "./tpot.ts";
import type { Failure } from "../transports/transport.ts";
import { findUsageMismatch, getPromptTokens } from "./usage_validation.ts";
import { SessionReuse } from "./session_reuse.ts";

/** A request that was passed to a transport. Its times are relative to the step's start. */
export interface DispatchedRequest {
  request: BuiltRequest;
  dueMs: number;
  readyMs: number;
}

/** Serialization is spread over this interval, unless over `MAX_PENDING` records are queued. */
const SERIALIZE_INTERVAL_MS = 1000;
const MAX_PENDING_RECORDS = 1024;

function roundMsOrNull(ms: number): number | null {
  return Number.isNaN(ms) ? null : roundMs(ms);
}

/** The output of a non-streamed response arrives with its last byte, so it has only an E2E. */
function markNonStreamed(record: RequestRecord, { lagMs }: ResponseHandler): void {
  record.streamed = false;
  record.ttft_ms = record.first_answer_ms = null;
  record.gaps_ms = [];
  record.lag_ms = roundMsOrNull(Math.min(lagMs, record.e2e_ms ?? NaN));
}

function setTpot(record: RequestRecord, { response, sentAt }: ResponseHandler): void {
  if (record.streamed === false) return;
  const tpotMs = computeTpotMs(response, record.output_tokens ?? NaN, sentAt!);
  record.tpot_ms = Number.isNaN(tpotMs) ? null : Math.round(tpotMs * 1e6) / 1e6;
}

/** Creates the record of each request and serializes it as a line of `results.jsonl`. */
export class RequestRecorder {
  recordCount = 0;
  #lines = "";
  readonly #pending = new Denque<RequestRecord>();
  #lastBatchMs = performance.now();
  /** Records without usage. The tokenizer is too slow to count them during the step. */
  readonly #uncounted: { record: RequestRecord; handler: ResponseHandler }[] = [];
  /** Distinct engine messages that the records do not hold in full. */
  readonly engineMessages: Set<string> = new Set();

  readonly #disconnects?: DisconnectPlan;
  readonly #selectModel?: (sessionIndex: number) => string;

  constructor(
    readonly plan: RunPlan,
    readonly step: PlannedStep,
    readonly redactor: Redactor,
    readonly lagProbe?: LagProbe,
  ) {
    this.#disconnects = createDisconnectPlan(plan.manifest.workload);
    this.#selectModel = createModelSelector(plan.manifest.workload);
  }

  /** `originMs` is the step's start, on the same clock as the times in `handler`. */
  recordResponse(
    { request, dueMs, readyMs }: DispatchedRequest,
    handler: ResponseHandler,
    originMs: number,
  ): RequestRecord {
    const { response, sentAt } = handler;
    const { firstAt, gapsMs } = response.output;
    const sendMs = sentAt ?? NaN;
    let failure = handler.getFailure() ?? findItemFailure(request, response);
    const mismatch = !failure && findUsageMismatch(request, response, sendMs);
    if (mismatch) failure = { outcome: "usage_mismatch", message: mismatch };
    const record = this.#createRecord(request, dueMs);
    record.outcome = failure?.outcome ?? "ok";
    record.error = failure ? this.describeFailure(failure) : null;
    record.finish_reason = this.#getFinishReason(response);
    record.sent_ms = roundMsOrNull(sendMs - originMs);
    record.ended_ms = roundMs(handler.endedAt - originMs);
    record.held_ms = roundMs(readyMs - dueMs + handler.connectionWaitMs);
    record.ttft_ms = roundMsOrNull(firstAt - sendMs);
    record.first_answer_ms = roundMsOrNull(response.answerAt - sendMs);
    record.e2e_ms = roundMsOrNull((response.endAt || (failure ? NaN : handler.endedAt)) - sendMs);
    record.lag_ms = roundMsOrNull(Math.min(handler.lagMs, firstAt - sendMs));
    record.gaps_ms = gapsMs;
    if (handler.uncertainty && record.ttft_ms !== null) {
      const { ttftMs, ranges } = handler.uncertainty;
      record.lag_ms = record.ttft_uncertainty_ms = Math.min(ttftMs, record.ttft_ms);
      if (ranges.length > 0) record.uncertain_events = ranges;
    }
    record.input_tokens = getPromptTokens(response, request);
    // A count of 0 for a response with output means that the engine does not count tokens.
    record.output_tokens = response.outputTokens ||
      (record.ttft_ms === null ? response.outputTokens : null);
    // A disconnected reply has no end, and its token count is only an estimate from its text.
    if (record.outcome === "disconnected") record.output_tokens = record.e2e_ms = null;
    record.reasoning_tokens = response.reasoningTokens;
    record.cached_tokens = response.cachedTokens;
    record.planned_input_tokens = request.inputTokens;
    record.planned_output_tokens = request.outputTokens;
    if (sentAt !== null) record.request_sha256 = request.sha256;
    if (sentAt !== null && request.plannedSha256) record.planned_sha256 = request.plannedSha256;
    if (request.planned.prompt.kind !== "blocks") record.request_bytes = request.byteCount;
    if (!handler.protocol.capabilities.streaming) markNonStreamed(record, handler);
    setServerFields(record, response.metadata, this.redactor, canRecordEngineText(this.plan));
    if (!handler.uncertainty && this.lagProbe) setGapLag(record, firstAt, this.lagProbe);
    if (request.items) record.items = request.items.sentCount;
    if (request.planned.audio) record.audio_seconds = request.planned.audio.clip.seconds;
    if (request.imageCount > 0) record.images = request.imageCount;
    if (record.session_requests && !failure) {
      record.reusable_tokens = (request.tracker?.reuse ?? new SessionReuse()).countReusableTokens(
        request,
        record.input_tokens ?? request.inputTokens,
      );
    }
    if (handler.includesHandshake) record.includes_handshake = true;
    if (request.text !== undefined) {
      record.request_text = request.text;
      record.reply_text = this.redactor.redactText(Object.values(response.texts).join(""));
    }
    const lacksUsage = record.output_tokens === null && handler.protocol.capabilities.outputTokens;
    if (this.plan.tokenizer && !failure && lacksUsage) {
      this.#uncounted.push({ record, handler });
    } else {
      if (!failure && record.output_tokens !== null) setTpot(record, handler);
      this.#pending.push(record);
    }
    return record;
  }

  describeFailure(failure: Failure): string {
    const { recorded, full } = describeFailure(failure, this.plan, this.redactor);
    if (full && this.engineMessages.size < MAX_ENGINE_MESSAGES) this.engineMessages.add(full);
    return recorded;
  }

  #getFinishReason({ finishReason, finishStatus }: ResponseAccumulator): string | null {
    if (finishStatus !== "unknown") return finishReason;
    return canRecordEngineText(this.plan) ? this.redactor.redactName(finishReason!) : "unknown";
  }

  recordUnsent(position: RequestPosition, dueMs: number, error: string): void {
    this.#pending.push({ ...this.#createRecord(position, dueMs), error });
  }

  /**
   * Serializes part of the pending records. Requests often end in bursts, and serializing a whole
   * burst would delay reading the first tokens of the requests that replace them.
   */
  serializeBatch(nowMs: number): void {
    const { length } = this.#pending;
    const dueFraction = Math.min(1, (nowMs - this.#lastBatchMs) / SERIALIZE_INTERVAL_MS);
    this.#serializeRecords(Math.max(Math.ceil(length * dueFraction), length - MAX_PENDING_RECORDS));
    this.#lastBatchMs = nowMs;
  }

  /** Serializes all remaining records, after the step has ended. */
  async flushRecords(): Promise<void> {
    if (this.#uncounted.length > 0) await this.#countTokens();
    this.#serializeRecords(this.#pending.length);
  }

  async #countTokens(): Promise<void> {
    const { loadTokenizer } = await import("../plan/tokenizer.ts");
    const tokenizer = await loadTokenizer(this.plan.tokenizer!);
    for (const { record, handler } of this.#uncounted.splice(0)) {
      record.output_tokens = Object.values(handler.response.texts)
        .reduce((sum, text) => sum + tokenizer.countTokens(text), 0);
      setTpot(record, handler);
      record.input_tokens ??= record.planned_input_tokens;
      this.#pending.push({ ...record, counted_by: "tokenizer" });
    }
  }

  /** The lines serialized since the last call. */
  takeLines(): string {
    const lines = this.#lines;
    this.#lines = "";
    return lines;
  }

  #serializeRecords(count: number): void {
    this.recordCount += count;
    while (count-- > 0) this.#lines += `${JSON.stringify(this.#pending.shift())}\n`;
  }

  #createRecord({ session, index, planned }: RequestPosition, dueMs: number): RequestRecord {
    const record: RequestRecord = {
      engine: this.step.engine,
      step: this.step.step,
      repeat: this.step.repeat,
      index,
      request_id: planned.request_id ?? String(index),
      session_id: planned.session_id ?? null,
      turn: index - session.firstRequestIndex,
      agent_id: planned.agent_id,
      agent_role: planned.agent_role,
      outcome: "cancelled",
      error: null,
      finish_reason: null,
      due_ms: roundMs(dueMs),
      sent_ms: null,
      ended_ms: null,
      held_ms: 0,
      ttft_ms: null,
      first_answer_ms: null,
      e2e_ms: null,
      tpot_ms: null,
      lag_ms: null,
      gaps_ms: [],
      input_tokens: null,
      output_tokens: null,
      reasoning_tokens: null,
      cached_tokens: null,
      planned_input_tokens: planned.input_tokens,
      planned_output_tokens: planned.output_tokens,
      request_sha256: null,
      model: this.#selectModel?.(session.sessionIndex),
    };
    if (this.#disconnects?.isSelected(index)) record.planned_disconnect = true;
    if (session.totalRequestCount > 1) record.session_requests = session.totalRequestCount;
    return record;
  }
}
