// The size and the settings of an engine's warm-up.
import { createLoadProfile } from "../load/profiles.ts";
import type { Manifest } from "../schema/manifest.ts";
import type { Bytes } from "../util/hash.ts";
import { BodyBuilder } from "./body_builder.ts";
import { parseJsonBody } from "./body_overrides.ts";
import { getImageCount, IMAGE_TOKEN_ALLOWANCE } from "./images.ts";
import { createRequestSource, type RunPlan } from "./run_plan.ts";

const MAX_DEFAULT_REQUEST_COUNT = 64;
/** A 16-token prompt, a chat template and an 8-token reply. */
const REQUEST_TOKENS = 88;
/** The highest output limit that `REQUEST_TOKENS` covers. */
const MAX_PLAIN_OUTPUT_TOKENS = 16;
/** The size of a warm-up body without tools or other recorded fields. */
const PLAIN_BODY_BYTES = 400;

export type EngineOverrides = Pick<
  Manifest["engines"][string],
  "model" | "extra" | "max_tokens_field"
>;

/** A copy of `plan` in which `engine` has the `overrides`. Their `extra` is merged. */
export function applyEngineOverrides(
  plan: RunPlan,
  engine: string,
  overrides: EngineOverrides = {},
): RunPlan {
  const { manifest, targets } = plan;
  const { model = targets[engine].model } = overrides;
  const extra = { ...manifest.engines[engine].extra, ...overrides.extra };
  const settings = { ...manifest.engines[engine], ...overrides, extra };
  return {
    ...plan,
    manifest: { ...manifest, engines: { ...manifest.engines, [engine]: settings } },
    targets: { ...targets, [engine]: { ...targets[engine], model } },
  };
}

/** By default one request per stream. */
export function countWarmUpRequests({ load, workload }: Manifest, shardCount: number): number {
  const streamCounts = load!.map((step) => createLoadProfile(step).getPeakLoad().concurrency ?? 1);
  return workload.warmup ??
    Math.min(MAX_DEFAULT_REQUEST_COUNT, Math.max(shardCount, ...streamCounts));
}

/** A body with the fields that the warm-up sends to `engine`. */
export function buildSampleBody(plan: RunPlan, engine: string): Bytes {
  const sample = createRequestSource(plan.data).getRequest(0);
  return new BodyBuilder(plan, { engine, salt: "" }).buildWarmUpBody(sample, 0);
}

/** An upper bound on the tokens of one warm-up request. Any further byte counts as a token. */
export function estimateWarmUpTokens(plan: RunPlan, engine: string): number {
  const { manifest, manifest: { workload } } = plan;
  const imageCount = getImageCount(workload, createRequestSource(plan.data).getRequest(0));
  const textPlan = { ...plan, manifest: { ...manifest, workload: { ...workload, images: 0 } } };
  const body = buildSampleBody(textPlan, engine);
  const { max_tokens, max_completion_tokens, max_output_tokens } = parseJsonBody(body) ?? {};
  const outputLimit = Number(max_tokens ?? max_completion_tokens ?? max_output_tokens) || 0;
  return REQUEST_TOKENS + imageCount * IMAGE_TOKEN_ALLOWANCE +
    Math.max(0, body.length - PLAIN_BODY_BYTES) +
    (outputLimit > MAX_PLAIN_OUTPUT_TOKENS ? outputLimit : 0);
}
