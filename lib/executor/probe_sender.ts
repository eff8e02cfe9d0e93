import { createProbeEncoder } from "../plan/probe_body.ts";
import type { PlannedProbe } from "../plan/probe_plan.ts";
import type { RunPlan } from "../plan/run_plan.ts";
import { getProtocol } from "../protocols/registry.ts";
import type { ProbeRecord } from "../schema/output_check.ts";
import { getRedactor } from "../transports/redactor.ts";
import { RunbindError } from "../util/error.ts";
import { createSha256 } from "../util/hash.ts";
import { CodeScanner } from "./code_scanner.ts";
import { describeFailure } from "./engine_message.ts";
import { type EngineTarget, sendWarmUpRequest } from "./engine_warm_up.ts";
import { classifyReply, hasReasoning, isUnanswered, type ProbeReply } from "./probe_reply.ts";
import type { ResponseAccumulator } from "./response_accumulator.ts";

export interface ProbeOutcome {
  record: ProbeRecord;
  hasReasoning: boolean;
}

/** Sends one engine's probes, on connections that the workload does not use. */
export class ProbeSender {
  readonly #encodeProbe: ReturnType<typeof createProbeEncoder>;

  constructor(readonly plan: RunPlan, readonly target: EngineTarget, readonly codes: Set<number>) {
    this.#encodeProbe = createProbeEncoder(plan, target.engine);
  }

  /**
   * `maxTokens` replaces the planned limit. A probe that a rate limit delays until `stepEndSignal`
   * aborts is not sent, since it would test an idle engine. Throws `body_mismatch` for an unplanned
   * body.
   */
  async sendProbe(
    probe: PlannedProbe,
    maxTokens: number,
    stopSignal: AbortSignal,
    stepEndSignal: AbortSignal,
  ): Promise<ProbeOutcome> {
    const { plan, plan: { manifest }, target: { engine, transport, backoff, headers } } = this;
    const { step, index, kind, code, sha256 } = probe;
    const plannedBody = this.#encodeProbe(probe);
    if (createSha256().update(plannedBody).digest("hex") !== sha256) {
      const message = `probe ${index} was not sent: its body differs from its preflight digest`;
      throw new RunbindError("check", "body_mismatch", message);
    }
    const isRaised = maxTokens !== probe.maxTokens;
    const body = isRaised ? this.#encodeProbe({ ...probe, maxTokens }) : plannedBody;
    const record: ProbeRecord = { engine, step, repeat: 0, index, probe: kind, result: "error" };
    await backoff.waitUntilExpired(AbortSignal.any([stopSignal, stepEndSignal]));
    if (stopSignal.aborted || stepEndSignal.aborted && backoff.getRemainingMs() > 0) {
      const error = stopSignal.aborted ? "cancelled" : "rate limited until the step ended";
      return { record: { ...record, error }, hasReasoning: false };
    }

    let response!: ResponseAccumulator, hasForeignCode = false;
    const timeout = AbortSignal.timeout(Math.ceil(manifest.workload.timeout_seconds * 1000));
    const failure = await sendWarmUpRequest(
      transport,
      getProtocol(plan.targets[engine].api, manifest.workload),
      body,
      AbortSignal.any([stopSignal, timeout]),
      {
        backoff,
        retainsText: true,
        codeScanner: new CodeScanner(this.codes, (found) => hasForeignCode ||= found !== code),
        onResponse: (value) => response = value,
      },
    );
    const reply: ProbeReply = {
      ...response.texts,
      toolCalls: response.getToolCalls(),
      hasReasoningTokens: response.reasoningTokens! > 0,
      isAtLimit: response.finishStatus === "token_limit" || response.outputTokens! >= maxTokens,
      hasForeignCode,
    };
    const redactor = getRedactor(headers), error = failure ?? response.error;
    if (!error || hasForeignCode) record.result = classifyReply(probe, reply);
    // vLLM ends a reply with this reason if it detects a loop.
    else if (response.finishReason === "repetition") record.result = "loop";
    else if (stopSignal.aborted) record.error = "cancelled";
    else record.error = describeFailure(error, plan, redactor).recorded;
    Object.assign(record, {
      finish_reason: response.finishStatus === "unknown" ? "unknown" : response.finishReason,
      planned_input_tokens: probe.inputTokens,
      max_tokens: maxTokens,
      input_tokens: response.inputTokens,
      output_tokens: response.outputTokens,
      request_sha256: isRaised ? createSha256().update(body).digest("hex") : sha256,
    });
    if (record.result === "missing_code" && isUnanswered(reply)) record.is_unanswered = true;
    if (isRaised) record.planned_sha256 = sha256;
    if (manifest.client?.store_text) {
      record.request_text = new TextDecoder().decode(body);
      record.reply_text = redactor.redactText(Object.values(response.texts).join(""));
    }
    return { record, hasReasoning: hasReasoning(reply) };
  }
}
