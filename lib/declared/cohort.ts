// The results of a declared comparison, in the format that szl-engine-bench writes and verifies.
import * as v from "valibot";
import { hashCanonicalJson } from "../util/hash.ts";
import { isObject, type JsonObject, toCanonicalJson } from "../util/json.ts";
import { type DeclaredManifest, isPythonNumber, toNumber } from "./manifest.ts";
import { BaseEndpoint } from "../schema/manifest.ts";
import { Sha256 } from "../schema/parse.ts";
import {
  CLAIM_BOUNDARY,
  type Distribution,
  type StepResult,
  type Verdict,
} from "../schema/report.ts";
import type { RequestRecord } from "../schema/request_record.ts";
import { hashEndpoint } from "../analysis/bindings.ts";
import { computeMean, roundOrNull } from "../analysis/statistics.ts";
import { combineVerdicts } from "../analysis/verdict.ts";

/** The expected values for a cohort: the results of all engines of one declared comparison. */
export interface CohortSpec {
  model: unknown;
  runs: unknown;
  /** The digests of the manifest, its subject and its workload. */
  shared: JsonObject;
  /** Each engine's four digests. */
  engines: Record<string, JsonObject>;
}

export async function createCohortSpec(declared: DeclaredManifest): Promise<CohortSpec> {
  const { subject, workload, engines } = declared;
  const shared = {
    manifest_sha256: await hashCanonicalJson(declared),
    subject_sha256: await hashCanonicalJson(subject),
    workload_sha256: await hashCanonicalJson(workload),
  };
  return { model: subject.model_id, runs: workload.runs, shared, engines };
}

export function createDeclaredBinding(
  spec: CohortSpec,
  engine: string,
  request_sha256: string,
): JsonObject {
  return {
    schema: "szl.engine-run-binding/v1",
    claim_boundary: CLAIM_BOUNDARY,
    engine,
    ...spec.shared,
    request_sha256,
    ...spec.engines[engine],
  };
}

/** A declared comparison requires ITL, so a reply with fewer than two text events is INVALID. */
export function evaluateDeclaredStep(step: StepResult, records: RequestRecord[]): StepResult {
  if (step.state !== "MEASURED" || records.every(({ gaps_ms }) => gaps_ms.length > 0)) return step;
  const reasons = ["a reply had fewer than two text events, so it has no ITL"];
  return { ...step, state: "INVALID", reasons };
}

export function createDeclaredResult(
  { model, runs }: CohortSpec,
  endpoint: string,
  binding: JsonObject,
  step: StepResult,
  records: RequestRecord[],
): JsonObject {
  const pickPercentiles = ({ p50, p95, p99 }: Distribution) => ({ p50, p95, p99 });
  return {
    engine: step.engine,
    state: step.state,
    ...(step.state !== "MEASURED" && { reason: step.reasons.join("; ") }),
    model,
    runs,
    endpoint,
    binding,
    ttft_ms: pickPercentiles(step.ttft_ms),
    itl_ms: pickPercentiles(step.itl_ms),
    total_ms: pickPercentiles(step.e2e_ms),
    run_samples: records.map(({ outcome, gaps_ms, ttft_ms, ...record }) => ({
      state: outcome !== "ok" ? "FAILED" : gaps_ms.length > 0 ? "MEASURED" : "INVALID",
      request_sha256: record.request_sha256,
      ttft_ms,
      total_ms: record.e2e_ms,
      mean_itl_ms: roundOrNull(computeMean(gaps_ms)),
      chunks: ttft_ms === null ? 0 : gaps_ms.length + 1,
      completion_tokens: record.output_tokens,
    })),
  };
}

function hasOrderedPercentiles(value: unknown): boolean {
  if (!isObject(value) || Object.keys(value).length !== 3) return false;
  const values = [value.p50, value.p95, value.p99].map((ms) =>
    isPythonNumber(ms) ? toNumber(ms) : NaN
  );
  return values.every((ms, index) => Number.isFinite(ms) && ms >= (values[index - 1] ?? 0));
}

function getRequestDigest({ binding }: JsonObject): unknown {
  return isObject(binding) ? binding.request_sha256 : undefined;
}

async function listViolations(
  spec: CohortSpec,
  name: string,
  result: JsonObject,
): Promise<string[]> {
  const { binding, model, runs, endpoint, itl_ms, run_samples } = result;
  const requestDigest = getRequestDigest(result);
  const samples = Array.isArray(run_samples) ? run_samples : [];
  const rules: [boolean, string][] = [
    [
      v.is(Sha256, requestDigest) &&
      toCanonicalJson(binding) ===
        toCanonicalJson(createDeclaredBinding(spec, name, requestDigest)),
      "its binding differs from the declaration",
    ],
    [model === spec.model, "its model differs from the declaration"],
    [runs === spec.runs, "its run count differs from the declaration"],
    [
      v.is(BaseEndpoint, endpoint) &&
      await hashEndpoint(endpoint) === spec.engines[name].endpoint_sha256,
      "its endpoint differs from the declaration",
    ],
    [hasOrderedPercentiles(itl_ms), "its ITL percentiles are not finite, non-negative and ordered"],
    [
      samples.length === spec.runs &&
      samples.every((sample) => (sample?.state ?? "MEASURED") === "MEASURED"),
      "its samples are incomplete",
    ],
    [
      samples.every((sample) => sample?.request_sha256 === requestDigest),
      "a sample does not have the bound request digest",
    ],
  ];
  return rules.filter(([isSatisfied]) => !isSatisfied).map(([, message]) => `${name}: ${message}`);
}

/** MEASURED only if every engine in `spec` has exactly one result, and it matches `spec`. */
export async function validateCohort(spec: CohortSpec, results: JsonObject[]): Promise<Verdict> {
  const verdicts: Verdict[] = [];
  const addInvalid = (reason: string): void =>
    void verdicts.push({ state: "INVALID", reasons: [reason] });
  const names: unknown[] = Object.keys(spec.engines);
  if (results.some(({ engine }) => !names.includes(engine))) {
    addInvalid("a result is for an engine that was not declared");
  }
  for (const name in spec.engines) {
    const engineResults = results.filter(({ engine }) => engine === name);
    if (engineResults.length > 1) addInvalid(`${name}: it has more than one result`);
    else if (engineResults[0]?.state === "MEASURED") {
      (await listViolations(spec, name, engineResults[0])).forEach(addInvalid);
    } else {
      const reason = `the cohort is incomplete, because ${name} was not measured`;
      verdicts.push({ state: "BLOCKED", reasons: [reason] });
    }
  }
  if (new Set(results.filter(({ state }) => state === "MEASURED").map(getRequestDigest)).size > 1) {
    addInvalid("the request bytes differ between the engines");
  }
  return combineVerdicts(verdicts);
}

export async function evaluateCohort(
  declared: DeclaredManifest,
  results: JsonObject[],
): Promise<Verdict> {
  return validateCohort(await createCohortSpec(declared), results);
}
