// Tail percentiles that have too few samples for the gate's significance test.
import { GATED_PERCENTILES, LATENCY_NAMES } from "../schema/compare_outcome.ts";
import { CURVE_PERCENTILES, type StepResult } from "../schema/report.ts";

/** One below the report's `too_few_samples`, so that a failure among 500 requests keeps the p99. */
const MIN_TAIL_SAMPLES = 4;
/** An outlier exceeds the baseline's maximum by this factor. */
export const OUTLIER_FACTOR = 2;
/** An unchanged Pareto tail of shape 3 gives this many outliers in about 0.1% of comparisons. */
export const MIN_OUTLIER_COUNT = 3;

export interface UngatedTail {
  name: typeof LATENCY_NAMES[number];
  percentiles: typeof GATED_PERCENTILES[number][];
  sampleCount: number;
  /** Whether the candidate has at least `MIN_OUTLIER_COUNT` outliers. */
  hasOutliers: boolean;
}

export function hasEnoughSamples(sampleCount: number, percentile: number): boolean {
  return percentile === 50 || sampleCount * (100 - percentile) >= 100 * MIN_TAIL_SAMPLES;
}

export function listUngatedTails(baseline: StepResult, candidate: StepResult): UngatedTail[] {
  return LATENCY_NAMES.flatMap((name) => {
    const key = `${name}_ms` as const;
    const sampleCount = Math.min(baseline[key].count, candidate[key].count);
    const percentiles = GATED_PERCENTILES.filter((p) => !hasEnoughSamples(sampleCount, p));
    if (sampleCount === 0 || percentiles.length === 0) return [];
    // Reports store no samples. This curve point is at or below the `MIN_OUTLIER_COUNT`-th largest.
    const index = CURVE_PERCENTILES
      .findLastIndex((p) => (sampleCount - 1) * (100 - p) >= 100 * (MIN_OUTLIER_COUNT - 1));
    const hasOutliers = candidate.curves[key][index] > OUTLIER_FACTOR * baseline[key].max!;
    return { name, percentiles, sampleCount, hasOutliers };
  });
}
