import { computePercentile } from "../util/percentile.ts";
import type { Distribution } from "../schema/report.ts";
import type { SortedDurations } from "./duration_tally.ts";

/** Rounds to six decimals, so that summation order does not affect a report. */
export function roundMetric(value: number): number {
  return Math.round(value * 1e6) / 1e6;
}

/** Returns null for NaN and infinities, so that an unmeasured metric is never reported as 0. */
export function roundOrNull(value: number): number | null {
  return Number.isFinite(value) ? roundMetric(value) : null;
}

export function computeSum(values: ArrayLike<number>): number {
  let sum = 0;
  for (let index = 0; index < values.length; index++) sum += values[index];
  return sum;
}

export function computeMean(values: ArrayLike<number>): number {
  return computeSum(values) / values.length;
}

/** The sample variance; NaN for fewer than two values. */
export function computeVariance(values: ArrayLike<number>): number {
  const mean = computeMean(values);
  let sum = 0;
  for (let index = 0; index < values.length; index++) sum += (values[index] - mean) ** 2;
  return values.length > 1 ? sum / (values.length - 1) : NaN;
}

const MIN_SAMPLES_ABOVE = 5;
const REPORTED_PERCENTILES = [50, 90, 95, 99] as const;

export function computeDistribution(
  sorted: Float64Array | number[] | SortedDurations,
): Distribution {
  const { mean, variance } = "computeMoments" in sorted
    ? sorted.computeMoments()
    : { mean: computeMean(sorted), variance: computeVariance(sorted) };
  const count = sorted.length;
  const [min, p50, p90, p95, p99, max] = [0, ...REPORTED_PERCENTILES, 100]
    .map((p) => roundOrNull(computePercentile(sorted, p)));
  const too_few_samples = REPORTED_PERCENTILES
    .filter((p) => count > 0 && count * (100 - p) < 100 * MIN_SAMPLES_ABOVE)
    .map((p) => `p${p}` as const);
  const stddev = roundOrNull(Math.sqrt(variance));
  return { count, mean: roundOrNull(mean), stddev, min, p50, p90, p95, p99, max, too_few_samples };
}

const T_975 = [12.706205, 4.302653, 3.182446, 2.776445];

/**
 * The 97.5th percentile of Student's t. Fractional `degrees` are rounded down, which widens an
 * interval. From 5 degrees on, a Cornish-Fisher series is within 0.02% of the tables.
 */
export function approximateT975(degrees: number): number {
  const n = Math.max(1, Math.floor(degrees + 1e-9));
  return T_975[n - 1] ??
    1.959964 + 2.372271 / n + 2.822499 / n ** 2 + 2.55585 / n ** 3 + 1.589534 / n ** 4;
}

/** P(|T| ≤ √degrees · tan(angle)) for Student's t: a finite series for integer `degrees`. */
function computeCentralProbability(angle: number, degrees: number): number {
  const isOdd = degrees % 2 === 1;
  let [sum, term] = [0, isOdd ? Math.cos(angle) : 1];
  for (let power = isOdd ? 1 : 0; power <= degrees - 2; power += 2) {
    sum += term;
    term *= Math.cos(angle) ** 2 * (power + 1) / (power + 2);
  }
  return isOdd ? 2 / Math.PI * (angle + Math.sin(angle) * sum) : Math.sin(angle) * sum;
}

/** The value that Student's t exceeds with probability `alpha` < 0.5, for integer `degrees`. */
export function computeCriticalValue(alpha: number, degrees: number): number {
  let [low, high] = [0, Math.PI / 2];
  while (high - low > 1e-12) {
    const angle = (low + high) / 2;
    if (computeCentralProbability(angle, degrees) < 1 - 2 * alpha) low = angle;
    else high = angle;
  }
  return Math.sqrt(degrees) * Math.tan(low);
}

/** The 95% confidence interval of the mean of two or more values. */
export function computeConfidenceInterval(
  values: number[],
): { mean: number; low: number; high: number } {
  const mean = computeMean(values);
  const margin = approximateT975(values.length - 1) *
    Math.sqrt(computeVariance(values) / values.length);
  return {
    mean: roundMetric(mean),
    low: roundMetric(mean - margin),
    high: roundMetric(mean + margin),
  };
}
