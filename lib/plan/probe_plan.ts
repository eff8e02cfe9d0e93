// Plans and hashes the probes of the output check. They depend only on the manifest and its salt.
import { PROBE_KINDS } from "../schema/output_check.ts";
import { createSha256, hashDigestList } from "../util/hash.ts";
import { getUniformAt, hashNumber, hashText } from "../util/random.ts";
import { hasSharedOrigin } from "./plan_steps.ts";
import {
  CODE_DIGITS,
  createProbeEncoder,
  getThinkingBudget,
  type ProbeSpec,
} from "./probe_body.ts";
import { countProbes, IDLE_PROBE_FACTOR, MAX_SEARCH_STEPS } from "./probe_counts.ts";
import { createRequestSource, type RunPlan } from "./run_plan.ts";
import { createTokenEstimator, TEMPLATE_MARGIN_TOKENS } from "./token_estimate.ts";

const DEFAULT_MAX_TOKENS = 96;
export const CONTROL_PROBE_COUNT = 16;
/** Upper bounds on a prompt without its filler, if each digit is a token. */
const BASE_TOKENS = { code: 48, control: 48, json: 128, tool_call: 256 };
/** A length that is estimated from characters may be too high by a third. */
const ESTIMATE_FACTOR = 0.75;
/** The allowance for a tokenizer that splits the filler words. */
const MAX_INPUT_RATIO = 1.25;
/** Lengths are sampled from this many requests of a workload that has no end. */
const OPEN_ENDED_SAMPLE_COUNT = 10_000;

export interface PlannedProbe extends ProbeSpec {
  engine: string;
  /** Null on the idle engine. */
  step: number | null;
  index: number;
  inputTokens: number;
  sha256: string;
}

/** In sending order: the kinds alternate, after the idle engine's control probes. */
function listKinds({ manifest, targets }: RunPlan, engine: string, isIdle: boolean) {
  const kinds = targets[engine].api === "completions" ? ["code" as const] : PROBE_KINDS;
  const length = countProbes(manifest) * (isIdle ? IDLE_PROBE_FACTOR : 1);
  return [
    ...Array<"control">(isIdle ? CONTROL_PROBE_COUNT : 0).fill("control"),
    ...Array.from({ length }, () => kinds).flat(),
  ];
}

/** The planned probes of all engines; in a search, up to its first step. 0 without the check. */
export function countRunProbes(plan: RunPlan): number {
  if (!plan.manifest.check_output) return 0;
  return Object.keys(plan.targets).reduce(
    (sum, engine) =>
      sum + listKinds(plan, engine, true).length +
      plan.manifest.load!.length * listKinds(plan, engine, false).length,
    0,
  );
}

/** Returns a function from a probe's index to its code. */
function createCodeSequence({ manifest }: RunPlan, engine: string, step: number | null) {
  // Engines on one origin may share a prefix cache, so each gets its own codes.
  const key = [manifest.workload.salt, step, hasSharedOrigin(manifest, engine) && engine].join("/");
  const [highSeed, lowSeed] = [hashText(0, key), hashText(1, key)];
  const minCode = 10 ** (CODE_DIGITS - 1);
  return (index: number): number => {
    const bits = (hashNumber(highSeed, index) >>> 11) * 2 ** 32 + hashNumber(lowSeed, index);
    return minCode + bits % (9 * minCode);
  };
}

/** Every code that the run can send to any engine. */
export function listRunCodes(plan: RunPlan): Set<number> {
  const { search, load } = plan.manifest, codes = new Set<number>();
  for (const engine in plan.targets) {
    const [idleKinds, stepKinds] = [true, false].map((isIdle) => listKinds(plan, engine, isIdle));
    for (const step of [null, ...Array(search ? MAX_SEARCH_STEPS : load!.length).keys()]) {
      const getCode = createCodeSequence(plan, engine, step);
      (step === null ? idleKinds : stepKinds).forEach((_, index) => codes.add(getCode(index)));
    }
  }
  return codes;
}

/**
 * Returns a function from a code to the length of its filler. The prompt is as long as that of a
 * random request of the workload, less what the probe's reply needs beyond that request's.
 */
function createFillerSampler(plan: RunPlan): (code: number) => number {
  const source = createRequestSource(plan.data), estimateRequest = createTokenEstimator(source);
  const { requests = source.requestCount < Infinity ? Infinity : OPEN_ENDED_SAMPLE_COUNT } =
    plan.manifest.workload;
  // A length from a tokenizer includes the chat template.
  const baseTokens = BASE_TOKENS.code + (plan.tokenizer ? TEMPLATE_MARGIN_TOKENS : 0);
  return (code) => {
    const index = Math.floor(getUniformAt(0, code) * Math.min(source.requestCount, requests));
    const { input, output } = estimateRequest(index);
    const factor = source.getRequest(index).input_tokens === null ? ESTIMATE_FACTOR : 1;
    const excessTokens = Math.max(0, DEFAULT_MAX_TOKENS - (output < Infinity ? output : 0));
    return Math.max(0, Math.floor(input * factor) - excessTokens - baseTokens);
  };
}

/** The probes of one step, with all its repeats, or those of the idle engine if `step` is null. */
export function planProbes(plan: RunPlan, engine: string, step: number | null): PlannedProbe[] {
  const getCode = createCodeSequence(plan, engine, step);
  const sampleFiller = createFillerSampler(plan), encodeProbe = createProbeEncoder(plan, engine);
  const maxTokens = plan.manifest.check_output!.max_tokens ??
    DEFAULT_MAX_TOKENS + getThinkingBudget(plan, engine);
  return listKinds(plan, engine, step === null).map((kind, index) => {
    const code = getCode(index);
    const fillerTokens = kind === "code" || kind === "control" ? sampleFiller(code) : 0;
    const spec = { kind, code, fillerTokens, maxTokens };
    const sha256 = createSha256().update(encodeProbe(spec)).digest("hex");
    return { ...spec, engine, step, index, inputTokens: BASE_TOKENS[kind] + fillerTokens, sha256 };
  });
}

/** One digest over the digests of probe bodies. */
export function hashProbeDigests(digests: string[]): string {
  return hashDigestList(digests.map((digest) => Uint8Array.fromHex(digest)));
}

/** An upper bound on the input and output tokens of `probes`. */
export function sumMaxProbeTokens(probes: PlannedProbe[]): number {
  return probes.reduce(
    (sum, { inputTokens, maxTokens }) =>
      sum + Math.ceil(inputTokens * MAX_INPUT_RATIO) + TEMPLATE_MARGIN_TOKENS + maxTokens,
    0,
  );
}
