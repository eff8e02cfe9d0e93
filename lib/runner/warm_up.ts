import { listMixModels } from "../plan/model_mix.ts";
import {
  countWarmUpRequests,
  type EngineOverrides,
  estimateWarmUpTokens,
} from "../plan/warm_up_plan.ts";
import type { RunPlan } from "../plan/run_plan.ts";
import { PROTOCOLS } from "../protocols/registry.ts";
import { diagnoseCertificateError } from "../transports/certificates.ts";
import type { Failure } from "../transports/transport.ts";
import type { Advice } from "../util/advice.ts";
import { createRejectionAdvice, findRejectedFields, type SendProbe } from "./rejected_fields.ts";
import type { RunState } from "./run_state.ts";

interface Diagnosis {
  explanation?: string;
  advice: Advice[];
}

function adviseCheck(explanation: string | undefined, ...fields: string[]): Diagnosis {
  return { explanation, advice: fields.map((field) => ({ action: "check", field })) };
}

function diagnoseFailure(
  failure: Failure,
  { api, model, url }: RunPlan["targets"][string],
  listedModels: string[],
): Diagnosis {
  const { outcome, engineText: message = failure.message } = failure;
  if (outcome === "client_error") return { advice: [] };
  if (outcome === "timeout") {
    const advice: Advice[] = [{ action: "increase", field: "workload.timeout_seconds" }];
    return { explanation: "the engine may still be starting", advice };
  }
  if (outcome === "connect_error") {
    return diagnoseCertificateError(message, url) ??
      adviseCheck("the engine may not be running", "engines.endpoint");
  }
  if (/^HTTP 40[13]/.test(message)) {
    return { advice: ["api_key", "headers"].map((field) => ({ action: "set", field })) };
  }
  if (/^HTTP 429/.test(message)) {
    return { explanation: "its rate limit or quota is exhausted", advice: [] };
  }
  if (/^HTTP 3/.test(message)) return adviseCheck("redirects are not followed", "engines.endpoint");
  const protocolAdvice = PROTOCOLS[api].getRejectionAdvice(message);
  if (protocolAdvice) return { advice: [protocolAdvice] };
  if (listedModels.length > 0 && !listedModels.includes(model)) {
    const explanation = `the engine lists only ${listedModels.join(", ")}`;
    return { explanation, advice: [{ action: "set", field: "subject.model_id" }] };
  }
  return /^HTTP 40[45]/.test(message)
    ? adviseCheck(undefined, "engines.endpoint", "subject.model_id", "workload.api")
    : adviseCheck(undefined, "subject.model_id", "workload.extra");
}

/** Sends `requestCount` requests across the shards. Undefined if the run is interrupted. */
async function sendRequests(
  run: RunState,
  engine: string,
  requestCount: number,
  overrides?: EngineOverrides,
): Promise<Failure | null | undefined> {
  const { pool: { shards }, prepared: { runPlan: plan } } = run;
  const tokenCount = requestCount * estimateWarmUpTokens(plan, engine);
  if (tokenCount > run.getRemainingTokens()) run.interruptForBudget();
  if (run.isInterrupted()) return undefined;
  run.usedTokens += tokenCount;
  const failures = await Promise.all(
    shards.slice(0, requestCount).map((shard, index) =>
      shard.warmUp(engine, Math.ceil((requestCount - index) / shards.length), overrides)
    ),
  );
  // A 429 counts only if no shard has another result.
  const others = failures.filter((failure) => !failure?.message.startsWith("HTTP 429"));
  return others.length > 0 ? others.find(Boolean) ?? null : failures[0];
}

async function diagnoseRejection(
  run: RunState,
  engine: string,
  failure: Failure,
  model: string,
): Promise<Diagnosis | undefined> {
  const plan = run.prepared.runPlan;
  const sendProbe: SendProbe = (overrides) => sendRequests(run, engine, 1, { ...overrides, model });
  const fields = await findRejectedFields(plan, engine, failure, sendProbe);
  return fields && {
    explanation: `it rejects ${
      fields.join(", ")
    }, and accepted a request with the advised settings`,
    advice: createRejectionAdvice(plan, engine, fields),
  };
}

/**
 * Sends one short request per stream, and one to each further model of a mix. Adds a BLOCKED verdict
 * if all of a shard's requests fail.
 */
export async function warmUpEngine(run: RunState, engine: string): Promise<void> {
  const { prepared: { runPlan: { manifest, targets } }, pool, results } = run;
  const models = [targets[engine].model, ...listMixModels(manifest.workload).slice(1)];
  for (const [index, model] of models.entries()) {
    const requestCount = index === 0 ? countWarmUpRequests(manifest, pool.shards.length) : 1;
    const failure = await sendRequests(run, engine, requestCount, { model });
    if (!failure || index > 0 && failure.message.startsWith("HTTP 429")) continue;
    if (failure.engineText) run.emitEngineMessage(engine, failure.engineText);
    const { explanation, advice } = await diagnoseRejection(run, engine, failure, model) ??
      diagnoseFailure(
        failure,
        { ...targets[engine], model },
        results.engines[engine].claims.models,
      );
    if (run.isInterrupted()) return;
    const subject = models.length > 1 ? `the warm-up of ${model}` : "the warm-up";
    const reason = [`${engine} failed ${subject} (${failure.message})`, explanation ?? []].flat();
    results.verdicts.push({ state: "BLOCKED", reasons: [reason.join("; ")], advice });
    return;
  }
}
