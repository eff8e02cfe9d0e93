// The regression gate, applied when a comparison has `max_regression`.
import type { GateCheck, GateStatus } from "../schema/compare_outcome.ts";
import { isHigherBetter } from "./comparison.ts";
import { findBiases } from "./gate_biases.ts";
import {
  createSignificanceLevel,
  type Estimate,
  estimateMetrics,
  type SignificanceLevel,
} from "./gate_estimates.ts";
import {
  listUngatedTails,
  MIN_OUTLIER_COUNT,
  OUTLIER_FACTOR,
  type UngatedTail,
} from "./gate_tails.ts";
import { describeLoad } from "../load/profiles.ts";
import { isSameValue, type Measurement, type MeasurementPair } from "./report_pairs.ts";
import { roundOrNull } from "./statistics.ts";

/** The probability of reporting any regression for an unchanged engine, divided among the checks. */
const FAMILY_ALPHA = 0.05;
/**
 * Tail percentiles and error rates depend on a few requests, and exceed a typical limit by chance
 * in most runs. A change that is not significant is inconclusive only above these sizes.
 */
const TAIL_NOISE_PERCENT = 50;
const ERROR_RATE_NOISE = 0.01;

type MetricValues = Omit<Estimate, "isSignificant">;
type Decision = Pick<GateCheck, "status" | "reason">;

function computeWorseByPercent({ metric, values: [baseline, candidate] }: MetricValues): number {
  if (baseline === candidate) return 0;
  return 100 * (isHigherBetter(metric) ? baseline - candidate : candidate - baseline) / baseline;
}

function isWithinNoiseAllowance(estimate: Estimate): boolean {
  const { metric, values: [baselineValue, candidateValue] } = estimate;
  if (metric === "error_rate") return candidateValue - baselineValue <= ERROR_RATE_NOISE;
  return /_p9\d_/.test(metric) && computeWorseByPercent(estimate) <= TAIL_NOISE_PERCENT;
}

function createInconclusive(reason: string): Decision {
  return { status: "inconclusive", reason };
}

function decideCheck(
  estimate: Estimate,
  sides: Measurement[],
  limitPercent: number,
  level: SignificanceLevel,
): Decision {
  const [baseline, candidate] = sides;
  const { metric, values } = estimate;
  const missing = sides.filter((_, side) => Number.isNaN(values[side])).map(({ name }) => name);
  if (missing.length > 0) return createInconclusive(`not measured in ${missing.join(" or ")}`);
  if (metric === "goodput_share" && !isSameValue(baseline.report.slo, candidate.report.slo)) {
    return createInconclusive("the SLOs differ");
  }
  const worseByPercent = computeWorseByPercent(estimate);
  const isOverLimit = (roundOrNull(worseByPercent) ?? worseByPercent) > limitPercent;
  const isRegression = isOverLimit && estimate.isSignificant(level);
  // A bias invalidates only the decision that it could have caused.
  const bias = (isRegression ? findBiases(baseline, candidate) : findBiases(candidate, baseline))
    .find(({ metrics }) => metrics.test(metric));
  if (bias) return createInconclusive(bias.reason);
  if (isRegression) return { status: "regressed", reason: null };
  if (!isOverLimit) return { status: "passed", reason: null };
  return isWithinNoiseAllowance(estimate)
    ? { status: "passed", reason: "beyond the limit, but within sampling noise" }
    : createInconclusive("beyond the limit, but not significant; use more requests or repeats");
}

function createCheck(sides: Measurement[], estimate: MetricValues, decision: Decision): GateCheck {
  const [baseline, candidate] = sides;
  return {
    baseline: baseline.name,
    engine: candidate.name,
    load: candidate.result.load,
    metric: estimate.metric,
    aggregation: estimate.aggregation,
    baseline_value: roundOrNull(estimate.values[0]),
    value: roundOrNull(estimate.values[1]),
    worse_by_percent: roundOrNull(computeWorseByPercent(estimate)),
    ...decision,
  };
}

/** An inconclusive check for each ungated p99 that has outliers and exceeds `limitPercent`. */
function* checkOutliers(sides: Measurement[], tails: UngatedTail[], limitPercent: number) {
  for (const { name, sampleCount, hasOutliers } of tails) {
    const values = sides.map(({ result }) => result[`${name}_ms`].p99!);
    const estimate = { metric: `${name}_p99_ms`, aggregation: "pooled", values } as const;
    if (!hasOutliers || computeWorseByPercent(estimate) <= limitPercent) continue;
    const reason = `${MIN_OUTLIER_COUNT} or more requests exceed ${OUTLIER_FACTOR} times the ` +
      `baseline's maximum, but ${sampleCount} samples are too few to test p99; use more requests`;
    yield createCheck(sides, estimate, createInconclusive(reason));
  }
}

/** Checks every gated metric of every pair against `limitPercent`. */
export function evaluateGate(
  pairs: MeasurementPair[],
  limitPercent: number,
): { status: GateStatus; checks: GateCheck[]; notes: string[] } {
  const estimates = pairs.map(({ baseline, candidate }) =>
    "result" in candidate
      ? estimateMetrics(baseline, candidate)
      : estimateMetrics(baseline, baseline)
        .map((estimate) => ({ ...estimate, values: [estimate.values[0], NaN] }))
  );
  const level = createSignificanceLevel(FAMILY_ALPHA / estimates.flat().length);
  const notes: string[] = [];
  const checks = pairs.flatMap(({ baseline, candidate }, index) => {
    const sides = [baseline, { ...baseline, ...candidate }];
    const tested = estimates[index].map((estimate) =>
      createCheck(sides, estimate, decideCheck(estimate, sides, limitPercent, level))
    );
    if (!("result" in candidate) || candidate.capacity) return tested;
    const tails = listUngatedTails(baseline.result, candidate.result);
    const names = tails.map((tail) =>
      `${tail.name.toUpperCase()} p${tail.percentiles.join(", p")}`
    );
    const label = `${candidate.name} at ${describeLoad(candidate.result.load)}`;
    if (tails.length > 0) notes.push(`${label}: too few samples to gate ${names.join("; ")}`);
    return [...tested, ...checkOutliers(sides, tails, limitPercent)];
  });
  const status = (["regressed", "inconclusive"] as const)
    .find((status) => checks.some((check) => check.status === status));
  return { status: status ?? "passed", checks, notes };
}
