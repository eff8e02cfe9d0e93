// The gated metrics of two measurements, each with a test of whether its change exceeds noise.
import { countFinishedRequests } from "../schema/request_counts.ts";
import { getResponseLatencyName, isApplicable } from "../schema/applicability.ts";
import { type GateCheck, GATED_PERCENTILES, LATENCY_NAMES } from "../schema/compare_outcome.ts";
import { CURVE_PERCENTILES, type StepResult, type SummaryMetrics } from "../schema/report.ts";
import { getMeanLength } from "./comparison.ts";
import { hasEnoughSamples } from "./gate_tails.ts";
import { getRepeatValues } from "./metrics.ts";
import type { Measurement } from "./report_pairs.ts";
import { getLoadAxis } from "../load/profiles.ts";
import { computeCriticalValue, computeMean, computeSum, computeVariance } from "./statistics.ts";

/** The baseline's result, then the candidate's. */
type ResultPair = StepResult[];
type MetricName = keyof SummaryMetrics;

/** The one-sided error probability of a test, and the standard normal's critical value for it. */
export interface SignificanceLevel {
  alpha: number;
  z: number;
}

export interface Estimate extends Pick<GateCheck, "metric" | "aggregation"> {
  /** The baseline's, then the candidate's; NaN where a side lacks the metric. */
  values: number[];
  /** Whether the change exceeds noise. Defined only if the candidate's value is the worse. */
  isSignificant(level: SignificanceLevel): boolean;
}

const BATCH_COUNT = 20;
/** Between-run variance is unknown without repeats. At 3%, 99% of log ratios are below this. */
const SINGLE_RUN_LOG_MARGIN = Math.log(1.1);
/** At this many degrees of freedom, Student's t is within 0.5% of the standard normal. */
const NORMAL_DEGREES = 1000;

export function createSignificanceLevel(alpha: number): SignificanceLevel {
  return { alpha, z: computeCriticalValue(alpha, NORMAL_DEGREES) };
}

/**
 * The design effect: the number of requests per independent sample, which exceeds 1 because a stall
 * delays consecutive requests together. It is estimated from batch means of the TTFT timelines.
 * Both runs use one schedule, so schedule-induced queueing cancels in the batch differences.
 */
function estimateDesignEffect(results: ResultPair): number {
  const keys = results.map((result) => `${getResponseLatencyName(result)}_ms` as const);
  const timelines = results.map(({ timeline }, side) =>
    timeline[keys[side]]!.filter((ms) => ms !== null)
  );
  const batchCount = Math.min(BATCH_COUNT, ...timelines.map(({ length }) => length));
  const [baseline, candidate] = timelines.map((slices) =>
    [...Map.groupBy(slices, (_, index) => Math.floor(index * batchCount / slices.length)).values()]
      .map(computeMean)
  );
  const observedVariance = computeVariance(baseline.map((ms, index) => candidate[index] - ms)) /
    batchCount;
  const independentVariance = computeSum(
    results.map((result, side) => {
      const { stddev, count } = result[keys[side]];
      return stddev! ** 2 * result.repeats.length / count;
    }),
  );
  // The ratio is 1 ± 0.3 for independent requests, and about half the length of a stall's cluster.
  const designEffect = 2 * (observedVariance / independentVariance - 1);
  return Number.isFinite(designEffect) ? Math.max(1, designEffect) : 1;
}

/**
 * Wilson's interval around each side's fraction. The widths are scaled so that the two intervals are
 * disjoint when a z-test of the difference would reject.
 */
function computeFractionIntervals(fractions: number[], counts: number[], z: number): number[][] {
  const errors = counts.map((count) => count ** -0.5);
  const scaledZ = z * Math.hypot(...errors) / computeSum(errors);
  return fractions.map((fraction, side) => {
    const weight = scaledZ ** 2 / counts[side];
    const margin = Math.sqrt(weight * fraction * (1 - fraction) + weight ** 2 / 4);
    return [-margin, margin].map((offset) => (fraction + weight / 2 + offset) / (1 + weight));
  });
}

function areDisjoint([first, second]: number[][]): boolean {
  return first[1] < second[0] || second[1] < first[0];
}

function interpolateCurve(curve: number[], percentile: number): number {
  const upper = CURVE_PERCENTILES.findIndex((p, index) => index > 0 && p >= percentile);
  if (upper < 0) return curve.at(-1)!;
  const [from, to] = [CURVE_PERCENTILES[upper - 1], CURVE_PERCENTILES[upper]];
  return curve[upper - 1] + (curve[upper] - curve[upper - 1]) * (percentile - from) / (to - from);
}

/** An interval for a percentile's rank gives one for its value, whatever the distribution. */
function isPercentileHigher(curves: number[][], counts: number[], p: number, z: number): boolean {
  const [[, baselineHigh], [candidateLow]] = computeFractionIntervals(
    [p / 100, p / 100],
    counts,
    z,
  );
  return interpolateCurve(curves[1], 100 * candidateLow) >
    interpolateCurve(curves[0], 100 * baselineHigh);
}

/** The squared relative standard error of a mean of repeats; 0 with fewer than two. */
function computeRelativeVariance(values: number[]): number {
  return computeVariance(values) / values.length / computeMean(values) ** 2 || 0;
}

function exceedsMargin([baseline, candidate]: number[], logMargin: number): boolean {
  return Math.abs(Math.log(candidate / baseline)) > logMargin;
}

/** Whether pooled `values` differ by more than the variation of `metric` between repeats. */
function exceedsRepeatVariation(
  results: ResultPair,
  metric: MetricName,
  values: number[],
  z: number,
): boolean {
  const variances = results.map(({ repeats }) =>
    computeRelativeVariance(getRepeatValues(repeats, metric))
  );
  return exceedsMargin(values, z * Math.sqrt(computeSum(variances)));
}

function haveRepeats(results: ResultPair): boolean {
  return results.every(({ repeats }) => repeats.length > 1);
}

/** The margin of Student's t-test on the log ratio of the means of repeats, if there are any. */
function computeRepeatMargin(
  results: ResultPair,
  metric: MetricName,
  alpha: number,
): number {
  if (!haveRepeats(results)) return SINGLE_RUN_LOG_MARGIN;
  const counts = results.map(({ repeats }) => repeats.length);
  const degrees = computeSum(counts) - counts.length;
  const squaredDeviations = results.map(({ repeats }, side) =>
    computeRelativeVariance(getRepeatValues(repeats, metric)) * counts[side] * (counts[side] - 1)
  );
  const variance = computeSum(squaredDeviations) / degrees *
    computeSum(counts.map((count) => 1 / count));
  return computeCriticalValue(alpha, degrees) * Math.sqrt(variance);
}

function estimateFromRepeats(
  results: ResultPair,
  metric: MetricName & Estimate["metric"],
): Estimate {
  const values = results.map(({ repeats }) => computeMean(getRepeatValues(repeats, metric)));
  const isSignificant = ({ alpha }: SignificanceLevel): boolean =>
    exceedsMargin(values, computeRepeatMargin(results, metric, alpha));
  return { metric, aggregation: "mean_of_repeats", values, isSignificant };
}

function estimatePercentile(
  results: ResultPair,
  name: typeof LATENCY_NAMES[number],
  p: typeof GATED_PERCENTILES[number],
  designEffect: number,
): Estimate {
  const values = results.map((result) => result[`${name}_ms`][`p${p}`] ?? NaN);
  const counts = results.map((result) => result[`${name}_ms`].count / designEffect);
  const curves = results.map((result) => result.curves[`${name}_ms`]);
  const median = `${name}_p50_ms` as const;
  // Repeats record no p90 or p95, and no tail of TPOT.
  const repeatMetric = p > 50 && name !== "tpot" ? `${name}_p99_ms` as const : median;
  // A slower tail also shows at p97.5, which has 2.5 times as many samples above it as p99.
  const ranks = p === 99 ? [97.5, 99] : [p];
  const isSignificant = ({ alpha, z }: SignificanceLevel): boolean =>
    ranks.some((rank) => isPercentileHigher(curves, counts, rank, z)) &&
    exceedsRepeatVariation(results, repeatMetric, values, z) &&
    exceedsMargin(values, computeRepeatMargin(results, median, alpha));
  return { metric: `${name}_p${p}_ms`, aggregation: "pooled", values, isSignificant };
}

function* estimateLatencies(results: ResultPair, designEffect: number): Generator<Estimate> {
  for (const name of LATENCY_NAMES) {
    // A workload of one-token replies has no TPOT by definition.
    if (name === "tpot" && results.every((side) => getMeanLength(side, "output") <= 1)) continue;
    const sampleCount = Math.min(...results.map((result) => result[`${name}_ms`].count));
    for (const p of GATED_PERCENTILES) {
      if (p === 50 && haveRepeats(results)) yield estimateFromRepeats(results, `${name}_p50_ms`);
      else if (hasEnoughSamples(sampleCount, p)) {
        yield estimatePercentile(results, name, p, designEffect);
      }
    }
  }
}

function* estimateThroughputs(results: ResultPair, designEffect: number): Generator<Estimate> {
  // A step's duration varies with the mean E2E in a closed loop, and with the last request's E2E.
  const variances = results.map(({ e2e_ms: { mean, stddev, count }, throughput, repeats }) =>
    (stddev! / mean!) ** 2 * designEffect / count +
    (stddev! / 1000 / throughput.duration_seconds!) ** 2 * repeats.length
  );
  const standardError = Math.sqrt(computeSum(variances));
  for (const metric of ["requests_per_second", "output_tokens_per_second"] as const) {
    const values = results.map(({ throughput }) => throughput[metric] ?? NaN);
    const isSignificant = ({ z }: SignificanceLevel): boolean =>
      exceedsMargin(values, Math.max(SINGLE_RUN_LOG_MARGIN, z * standardError)) &&
      exceedsRepeatVariation(results, metric, values, z);
    yield haveRepeats(results)
      ? estimateFromRepeats(results, metric)
      : { metric, aggregation: "pooled", values, isSignificant };
  }
}

function* estimateFractions(results: ResultPair, designEffect: number): Generator<Estimate> {
  const finishedCounts = results.map(({ requests }) => countFinishedRequests(requests));
  const errorRates = results.map(({ requests }, side) => requests.failed / finishedCounts[side]);
  yield {
    metric: "error_rate",
    aggregation: "pooled",
    values: errorRates,
    isSignificant: ({ z }) => areDisjoint(computeFractionIntervals(errorRates, finishedCounts, z)),
  };
  if (results.every(({ goodput }) => goodput.share === null)) return;
  const values = results.map(({ goodput }) => goodput.share ?? NaN);
  const counts = results.map(({ requests: { ok, failed, cancelled } }) =>
    (ok + failed + cancelled) / designEffect
  );
  yield {
    metric: "goodput_share",
    aggregation: "pooled",
    values,
    isSignificant: ({ z }) =>
      areDisjoint(computeFractionIntervals(values, counts, z)) &&
      exceedsRepeatVariation(results, "goodput_share", values, z),
  };
}

/** The estimates of every metric that the gate checks for these two measurements. */
export function estimateMetrics(baseline: Measurement, candidate: Measurement): Estimate[] {
  const results = [baseline.result, candidate.result];
  if (candidate.capacity) {
    const axis = getLoadAxis(baseline.result.load).field;
    const values = results.map(({ load }) => load[axis]!);
    const failingLoad = candidate.capacity.bracket.high?.[axis] ?? Infinity;
    const isSignificant = (): boolean => failingLoad <= values[0];
    return [{ metric: "capacity", aggregation: "pooled", values, isSignificant }];
  }
  const designEffect = estimateDesignEffect(results);
  return [estimateLatencies, estimateThroughputs, estimateFractions]
    .flatMap((estimate) => [...estimate(results, designEffect)])
    .filter(({ metric }) => results.every((result) => isApplicable(result, metric)));
}
