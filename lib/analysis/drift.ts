// Compares the start and the end of a long step at a constant load. Consecutive requests are
// correlated, so the test uses the values of batches of time, not those of single requests.
import { type Drift, DRIFT_METRICS } from "../schema/ramp_metrics.ts";
import { computePercentile } from "../util/percentile.ts";
import type { Sample, SampleAccumulator } from "./sample_accumulator.ts";
import { collectGroupValues, type Grouping, sumGroupValues } from "./sample_groups.ts";
import {
  computeCriticalValue,
  computeMean,
  computeSum,
  computeVariance,
  roundMetric,
  roundOrNull,
} from "./statistics.ts";
import { computeIntervalTotals } from "./time_series.ts";

const MIN_STEP_MS = 30_000;
/** The start-up transient is the longer of this part of the step and this many median E2Es. */
const START_UP_FRACTION = 0.1;
const START_UP_REQUESTS = 3;
/** The rest of the step is divided into equal batches. A window has this many at one end. */
const BATCH_COUNT = 30;
const WINDOW_BATCH_COUNT = 6;
const MIN_BATCH_REQUESTS = 5;
/** The probability that noise alone makes some metric drift. */
const FAMILY_ALPHA = 0.01;
const MIN_CHANGE = 0.05;
/** Smaller differences are within the precision of the client, or without practical meaning. */
const MIN_DIFFERENCES: Partial<Record<DriftMetric, number>> = {
  ttft_p50_ms: 1,
  e2e_p50_ms: 1,
  error_rate: 0.001,
};

type DriftMetric = typeof DRIFT_METRICS[number];

/** The due time of the last session's start, after which the load falls. */
function getLastSessionStartMs(samples: SampleAccumulator): number {
  let lastMs = 0;
  samples.forEach(({ turn, dueMs, sentMs }) => {
    if (turn === 0 && sentMs >= 0) lastMs = Math.max(lastMs, dueMs);
  });
  return lastMs;
}

/**
 * The variance of one batch. A queue near capacity wanders slowly, which the spread within a window
 * understates; the differences between adjacent pairs of batches, over the whole step, include it.
 */
function estimateBatchVariance(batches: number[], windows: number[][]): number {
  const differences = batches.slice(3).map((_, index) =>
    batches[index] + batches[index + 1] - batches[index + 2] - batches[index + 3]
  );
  // The median ignores an abrupt change, and centering removes a steady one.
  const getMedian = (values: number[]) => computePercentile(Float64Array.from(values).sort(), 50);
  const center = getMedian(differences);
  const deviation = 1.4826 * getMedian(differences.map((value) => Math.abs(value - center)));
  return Math.max(computeMean(windows.map(computeVariance)), deviation ** 2 / 4);
}

/** Returns nothing if a batch lacks the metric. */
function testMetric(metric: DriftMetric, batches: number[]): Drift["metrics"] {
  if (batches.some(Number.isNaN)) return [];
  const windows = [batches.slice(0, WINDOW_BATCH_COUNT), batches.slice(-WINDOW_BATCH_COUNT)];
  const [start, end] = windows.map(computeMean);
  const alpha = FAMILY_ALPHA / 2 / DRIFT_METRICS.length;
  const margin = computeCriticalValue(alpha, 2 * WINDOW_BATCH_COUNT - 2) *
    Math.sqrt(2 * estimateBatchVariance(batches, windows) / WINDOW_BATCH_COUNT);
  const threshold = roundMetric(Math.max(margin, MIN_CHANGE * start, MIN_DIFFERENCES[metric] ?? 0));
  return [{
    metric,
    start: roundMetric(start),
    end: roundMetric(end),
    change: roundOrNull(end / start - 1),
    threshold,
    drifted: roundMetric(Math.abs(end - start)) > threshold,
  }];
}

/** Undefined if the step is too short, or has too few requests, for the test. */
export function computeDrift(repeats: SampleAccumulator[], medianE2eMs: number): Drift | undefined {
  const lastStartMs = Math.min(...repeats.map(getLastSessionStartMs));
  const fromMs = Math.max(START_UP_FRACTION * lastStartMs, START_UP_REQUESTS * medianE2eMs);
  // Later requests run in part while the engine drains.
  const toMs = lastStartMs - medianE2eMs, batchMs = (toMs - fromMs) / BATCH_COUNT;
  if (!(lastStartMs + medianE2eMs >= 0.98 * MIN_STEP_MS && 2 * batchMs >= medianE2eMs)) return;
  const grouping: Grouping = {
    count: BATCH_COUNT,
    getIndex: ({ dueMs }) => Math.floor((dueMs - fromMs) / batchMs),
  };
  const failures = sumGroupValues(repeats, grouping, ({ failed }) => Number(failed));
  const requestCount = computeSum(failures.map(({ count }) => count));
  if (requestCount < MIN_BATCH_REQUESTS * BATCH_COUNT) return;

  const selectOk = (key: keyof Sample) => (sample: Sample) => sample.ok ? Number(sample[key]) : NaN;
  const computeMedians = (key: keyof Sample): number[] =>
    collectGroupValues(repeats, grouping, selectOk(key))
      .map((sorted) => computePercentile(sorted, 50));
  const computeMeans = (key: keyof Sample): number[] =>
    sumGroupValues(repeats, grouping, selectOk(key)).map(({ sum, count }) => sum / count);
  const totals = failures.map((_, index) => {
    const startMs = fromMs + index * batchMs;
    return repeats.map((samples) =>
      computeIntervalTotals(samples, startMs, startMs + batchMs, medianE2eMs)
    );
  });
  const computeRates = (key: "requests" | "output"): number[] =>
    totals.map((parts) => computeMean(parts.map((part) => part[key])) * 1000 / batchMs);
  const hasOutput = !repeats[0].api.hasItems && !repeats[0].api.hasAudio;
  const batches: Record<DriftMetric, number[]> = {
    ttft_p50_ms: computeMedians("ttftMs"),
    tpot_p50_ms: computeMedians("tpotMs"),
    e2e_p50_ms: computeMedians("e2eMs"),
    requests_per_second: computeRates("requests"),
    output_tokens_per_second: hasOutput ? computeRates("output") : [NaN],
    error_rate: failures.map(({ sum, count }) => sum / count),
    mean_input_tokens: computeMeans("inputTokens"),
    mean_output_tokens: hasOutput ? computeMeans("outputTokens") : [NaN],
  };
  const createWindow = (startMs: number): Drift["start"] => ({
    from_seconds: roundMetric(startMs / 1000),
    to_seconds: roundMetric((startMs + WINDOW_BATCH_COUNT * batchMs) / 1000),
  });
  return {
    start: createWindow(fromMs),
    end: createWindow(toMs - WINDOW_BATCH_COUNT * batchMs),
    metrics: DRIFT_METRICS.flatMap((metric) => testMetric(metric, batches[metric])),
  };
}
