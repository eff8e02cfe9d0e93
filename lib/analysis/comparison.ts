import { isApplicable } from "../schema/applicability.ts";
import type { Comparison, Difference, StepResult, SummaryMetrics } from "../schema/report.ts";
import { formatPercent } from "../util/format.ts";
import { getRepeatValues } from "./metrics.ts";
import { describeLowerMeanLoad, LOAD_DEPENDENT_METRIC } from "./ramp_validity.ts";
import { getCachedFraction } from "./notes.ts";
import {
  approximateT975,
  computeConfidenceInterval,
  computeMean,
  computeVariance,
  roundMetric,
  roundOrNull,
} from "./statistics.ts";

/** Mean lengths that differ by more than this fraction confound a comparison. */
const MAX_LENGTH_DIFFERENCE = 0.02;
const LENGTH_DEPENDENT_METRIC = /^(e2e_|session_|requests_per_second)/;

/** A result with its label in a comparison. */
export interface NamedResult {
  name: string;
  result: StepResult;
}

/** Lower bounds on the variance of the mean: the baseline's, then the candidate's. */
type VarianceFloors = number[];

/**
 * The binomial variance of the goodput fraction. Goodput is a count, so repeats often agree exactly
 * and their sample variance is 0. Two pseudo-observations keep the bound positive at 0% and 100%.
 */
function computeGoodputVarianceFloor({ result: { goodput, requests } }: NamedResult): number {
  const count = requests.ok + requests.failed + requests.cancelled + 2;
  const fraction = ((goodput.met ?? 0) + 1) / count;
  return fraction * (1 - fraction) / count;
}

/**
 * Welch's 95% interval for the ratio of two means, by the delta method on its logarithm. There is
 * one value per repeat: samples within a run are correlated, and would understate the variance.
 */
function computeRatioInterval(
  baseline: number[],
  values: number[],
  varianceFloors: VarianceFloors,
): Difference["interval"] {
  // log(0) is undefined, so test whether the baseline's interval excludes 0.
  if (computeMean(values) === 0) {
    return { low: 0, high: computeConfidenceInterval(baseline).low > 0 ? 0 : 1 };
  }
  const sides = [baseline, values].map((side, index) => ({
    variance: Math.max(varianceFloors[index], computeVariance(side) / side.length) /
      computeMean(side) ** 2,
    degrees: side.length - 1,
  }));
  const variance = sides[0].variance + sides[1].variance;
  const degrees = variance ** 2 /
    sides.reduce((sum, side) => sum + side.variance ** 2 / side.degrees, 0);
  const margin = variance > 0 ? Math.exp(approximateT975(degrees) * Math.sqrt(variance)) : 1;
  const ratio = computeMean(values) / computeMean(baseline);
  return { low: roundMetric(ratio / margin), high: roundMetric(ratio * margin) };
}

export function isHigherBetter(metric: string): boolean {
  return !metric.endsWith("_ms") && metric !== "error_rate";
}

/** Whether the mean of `values` differs from a baseline of 0, for which the ratio is undefined. */
function differsFromZero(values: number[], varianceFloors: VarianceFloors): boolean {
  const variance = varianceFloors[0] +
    Math.max(varianceFloors[1], computeVariance(values) / values.length);
  return computeMean(values) > approximateT975(values.length - 1) * Math.sqrt(variance);
}

/** Undefined if both sides lack the metric. */
export function computeDifference(
  metric: keyof SummaryMetrics,
  baseline: number[],
  values: number[],
  varianceFloors: VarianceFloors = [0, 0],
): Difference | undefined {
  if (baseline.length + values.length === 0) return undefined;
  const [baselineValue, candidateValue] = [baseline, values].map(computeMean);
  const isTested = Math.min(baseline.length, values.length) >= 2;
  const interval = isTested && baselineValue > 0
    ? computeRatioInterval(baseline, values, varianceFloors)
    : null;
  const isDifferent = interval
    ? !(interval.low <= 1 && interval.high >= 1)
    : differsFromZero(values, varianceFloors);
  const direction = candidateValue > baselineValue === isHigherBetter(metric) ? "better" : "worse";
  return {
    metric,
    baseline: roundOrNull(baselineValue),
    value: roundOrNull(candidateValue),
    ratio: roundOrNull(candidateValue / baselineValue),
    interval,
    finding: !isTested ? "untested" : isDifferent ? direction : "indistinguishable",
  };
}

/** Mean token count per `ok` request; NaN without usage. */
export function getMeanLength({ tokens, requests }: StepResult, kind: "input" | "output"): number {
  return (tokens[kind] ?? NaN) / requests.ok;
}

/** Whether two results have the planned output lengths, or else the same mean length. */
function hasComparableLengths(results: StepResult[]): boolean {
  if (!results.every((result) => isApplicable(result, "output_tokens"))) return true;
  const [expected, actual] = results.map((result) => getMeanLength(result, "output"));
  return Math.abs(actual / expected - 1) <= MAX_LENGTH_DIFFERENCE ||
    results.every(({ tokens }) =>
      tokens.output !== null && tokens.output === tokens.planned_output
    );
}

function* describeConfounders(baseline: StepResult, result: StepResult): Generator<string> {
  for (const [kind, noun] of [["input", "prompts"], ["output", "replies"]] as const) {
    if (!isApplicable(result, `${kind}_tokens`)) continue;
    const [expected, actual] = [baseline, result].map((side) => getMeanLength(side, kind));
    if (Number.isNaN(actual + expected)) {
      yield `${kind} lengths are unknown, because an engine reported no token counts`;
    } else if (Math.abs(actual / expected - 1) > MAX_LENGTH_DIFFERENCE) {
      const lengths = `${actual.toFixed(1)} tokens against ${expected.toFixed(1)}`;
      yield `${kind} lengths differ: ${noun} averaged ${lengths}`;
    }
  }
  const [baselineValue, candidateValue] = [baseline, result].map(getCachedFraction);
  if (Math.abs((candidateValue ?? 0) - (baselineValue ?? 0)) > 0.02) {
    const [candidateText, baselineText] = [candidateValue, baselineValue].map((fraction) =>
      fraction === null ? "not reported" : formatPercent(fraction)
    );
    yield `cache hits differ: ${candidateText} against ${baselineText}`;
  }
}

/** Compares two results of one workload, metric by metric. */
export function compareResults(baseline: NamedResult, candidate: NamedResult): Comparison {
  const sides = [baseline, candidate];
  const names = Object.keys(baseline.result.repeats[0]) as (keyof SummaryMetrics)[];
  const isRanked = hasComparableLengths([baseline.result, candidate.result]);
  const loadDifference = describeLowerMeanLoad(baseline.result, candidate.result) ??
    describeLowerMeanLoad(candidate.result, baseline.result);
  const metrics = names.flatMap((metric): Difference | [] => {
    if (!sides.every(({ result }) => isApplicable(result, metric))) return [];
    const [baselineValues, values] = sides.map(({ result }) =>
      getRepeatValues(result.repeats, metric)
    );
    const floors = metric === "goodput_share" ? sides.map(computeGoodputVarianceFloor) : undefined;
    const difference = computeDifference(metric, baselineValues, values, floors);
    const isConfounded = (!isRanked && LENGTH_DEPENDENT_METRIC.test(metric)) ||
      (loadDifference && LOAD_DEPENDENT_METRIC.test(metric));
    if (!difference || !isConfounded) return difference ?? [];
    return { ...difference, ratio: null, interval: null, finding: "incomparable" };
  });
  return {
    baseline: baseline.name,
    engine: candidate.name,
    load: candidate.result.load,
    repeat_counts: {
      baseline: baseline.result.repeats.length,
      engine: candidate.result.repeats.length,
    },
    metrics,
    notes: [
      ...describeConfounders(baseline.result, candidate.result),
      ...isRanked ? [] : ["E2E and requests/s depend on the output length, so they are not ranked"],
      ...loadDifference ? [`${loadDifference}, so latency and goodput are not ranked`] : [],
    ],
  };
}

/** Compares each engine with `baselineName`, at every step where both are MEASURED. */
export function compareEngines(results: StepResult[], baselineName: string): Comparison[] {
  const measured = results.filter(({ state }) => state === "MEASURED");
  return measured.flatMap((result) => {
    const baseline = measured.find(({ engine, step }) =>
      engine === baselineName && step === result.step
    );
    if (!baseline || baseline === result) return [];
    const candidate = { name: result.engine, result };
    return compareResults({ name: baselineName, result: baseline }, candidate);
  });
}
