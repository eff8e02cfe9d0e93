// Totals a run's tokens in preflight, and divides `max_total_tokens` among a step's shards.
import type { LoadProfile } from "../load/load_profile.ts";
import { createLoadProfile, getDurationSeconds, isClosedLoop } from "../load/profiles.ts";
import { listMixModels } from "../plan/model_mix.ts";
import { createRequestSource, type PlannedStep, type RunPlan } from "../plan/run_plan.ts";
import {
  generateSessionSchedule,
  getShardSlotCount,
  type ShardAssignment,
} from "../plan/session_schedule.ts";
import { createStepSource } from "../plan/step_source.ts";
import { createStepEstimator, createTokenEstimator } from "../plan/token_estimate.ts";
import { countWarmUpRequests, estimateWarmUpTokens } from "../plan/warm_up_plan.ts";
import type { PreflightSummary } from "../schema/preflight.ts";
import { createInputError } from "../util/error.ts";

/** The requests that are checked for an output limit if the run's size is unknown. */
const OPEN_ENDED_SAMPLE_COUNT = 1000;

function sumWarmUpTokens(plan: RunPlan): number {
  const { manifest, manifest: { workload, client } } = plan;
  if (workload.warmup === 0) return 0;
  const requestCount = countWarmUpRequests(manifest, client?.threads ?? 1) +
    listMixModels(workload).slice(1).length;
  return Object.keys(plan.targets)
    .reduce((sum, engine) => sum + requestCount * estimateWarmUpTokens(plan, engine), 0);
}

/** Estimates the tokens of `steps`, which is empty for a search. Throws if they exceed the budget. */
export function planTokens(
  plan: RunPlan,
  steps: PlannedStep[],
  probes?: PreflightSummary["probes"],
): PreflightSummary["tokens"] {
  if (plan.data.kind === "audio") {
    return { input: null, output: null, warmup: 0, total: null, budget: null };
  }
  const { max_total_tokens: limit = Infinity, workload, load } = plan.manifest;
  const estimateStep = createStepEstimator(plan);
  const isBounded = steps.length > 0 && steps.every(({ requests }) => requests !== null);
  const sampleCount = Math.min(
    createRequestSource(plan.data).requestCount,
    OPEN_ENDED_SAMPLE_COUNT,
  );
  const estimates = isBounded
    ? steps.map(({ engine, requests }) => estimateStep(engine, requests!))
    : Object.keys(plan.targets).map((engine) => estimateStep(engine, sampleCount));
  const [input, output] = (["input", "output"] as const)
    .map((kind) => estimates.reduce((sum, counts) => sum + counts[kind], 0));
  if (limit < Infinity && output === Infinity) {
    const message = "a token budget needs an output limit in every request, but a row has none";
    throw createInputError("unbounded_output", message)
      .withAdvice({ action: "set", field: "workload.max_output_tokens" });
  }
  const warmup = sumWarmUpTokens(plan);
  const probeTokens = probes?.reduce((sum, { tokens }) => sum + tokens, 0) ?? 0;
  // The duration may end a closed loop before its last request.
  const mayEndEarly = load!.some((step) =>
    isClosedLoop(step) && getDurationSeconds(step, workload)
  );
  const requiredTokens = warmup + probeTokens + (isBounded && !mayEndEarly ? input + output : 0);
  if (requiredTokens > limit) {
    const message = `the run needs up to ${requiredTokens} tokens, ${warmup} of them for the ` +
      `warm-up${
        probes ? ` and ${probeTokens} for the output check` : ""
      }, but the budget is ${limit}`;
    throw createInputError("over_budget", message).withAdvice(
      { action: "increase", field: "max_total_tokens" },
      { action: "decrease", field: "workload.requests" },
    );
  }
  const knownOutput = isBounded && output < Infinity ? output : null;
  return {
    input: isBounded ? input : null,
    output: knownOutput,
    warmup,
    ...probes && { probes: probeTokens },
    total: knownOutput === null ? null : input + knownOutput + warmup + probeTokens,
    budget: plan.manifest.max_total_tokens ?? null,
  };
}

/** A shard's slots, weighted by how long each concurrency limit lasts. */
function computeMeanSlotCount(
  profile: LoadProfile,
  seconds: number,
  shard: ShardAssignment,
): number {
  const durationMs = 1000 * seconds, limits = profile.getConcurrencyLimits(durationMs);
  return limits.reduce((sum, { startMs, limit }, index) => {
    const fraction = ((limits[index + 1]?.startMs ?? durationMs) - startMs) / durationMs;
    return sum + fraction * getShardSlotCount(limit, shard);
  }, 0);
}

/** Divides `tokenCount` in proportion to each shard's planned tokens, or else to its slots. */
export function splitTokenBudget(
  plan: RunPlan,
  step: PlannedStep,
  shardCount: number,
  tokenCount: number,
): number[] {
  if (shardCount === 1) return [tokenCount];
  const source = createStepSource(plan);
  const estimateRequest = createTokenEstimator(source);
  const profile = createLoadProfile(step.load);
  const weights = Array.from({ length: shardCount }, (_, shardIndex) => {
    const shard = { shardIndex, shardCount };
    if (step.requests === null) return computeMeanSlotCount(profile, step.planned_seconds!, shard);
    let weight = 0;
    for (
      const session of generateSessionSchedule(source, step, plan.manifest.workload.seed, shard)
    ) {
      for (let offset = 0; offset < session.requestCount; offset++) {
        const { input, output } = estimateRequest(session.firstRequestIndex + offset);
        weight += input + (output < Infinity ? output : 0);
      }
    }
    return weight;
  });
  const totalWeight = weights.reduce((sum, weight) => sum + weight) || 1;
  return weights.map((weight) => Math.floor(tokenCount * weight / totalWeight));
}
