import { computePercentile } from "../util/percentile.ts";
import type { Metrics } from "../schema/report.ts";
import { computeGroupPercentiles, type GroupedValues } from "./grouped_percentiles.ts";
import { getResponseMs, visitGaps } from "./request_activity.ts";
import { collectSortedValues, type Sample, type SampleAccumulator } from "./sample_accumulator.ts";
import { roundMetric, roundOrNull } from "./statistics.ts";

const MAX_SLICES = 120;
/** The minimum sample count in each third of a step; below it, noise dominates the trend. */
const MIN_TREND_SAMPLES = 5;

/** The request and token counts of an interval that lasts `ms`. */
export interface IntervalTotals {
  ms: number;
  requests: number;
  input: number;
  output: number;
}

export interface StepSpan {
  firstSendMs: number;
  lastSendMs: number;
  /** Of `ok` requests only, so that a timeout does not extend the duration and lower the rates. */
  lastCompletionMs: number;
}

export function computeStepSpan(samples: SampleAccumulator): StepSpan {
  const span = { firstSendMs: Infinity, lastSendMs: -Infinity, lastCompletionMs: -Infinity };
  samples.forEach(({ ok, sentMs, endMs }) => {
    if (sentMs < span.firstSendMs) span.firstSendMs = sentMs;
    if (sentMs > span.lastSendMs) span.lastSendMs = sentMs;
    if (ok && endMs > span.lastCompletionMs) span.lastCompletionMs = endMs;
  });
  return span;
}

/**
 * The fraction of a reply that was generated between `fromMs` and `toMs`, assuming evenly spaced
 * tokens. If `generationStartMs` is unknown, generation takes the `defaultMs` before `endMs`.
 */
function getFractionInInterval(
  sample: Sample,
  fromMs: number,
  toMs: number,
  defaultMs = 0,
): number {
  const { generationStartMs, endMs } = sample;
  const start = Number.isNaN(generationStartMs) ? endMs - defaultMs : generationStartMs;
  if (!(endMs > start)) return Number(endMs >= fromMs && endMs < toMs);
  return Math.max(0, Math.min(endMs, toMs) - Math.max(start, fromMs)) / (endMs - start);
}

/**
 * The totals of the steady-state window, from `medianE2eMs` after the first send to the last send.
 * Null if that window is shorter than `medianE2eMs`.
 */
export function computeSteadyTotals(
  samples: SampleAccumulator,
  medianE2eMs: number,
): IntervalTotals | null {
  const { firstSendMs, lastSendMs } = computeStepSpan(samples);
  const fromMs = firstSendMs + medianE2eMs;
  if (!(lastSendMs - fromMs >= medianE2eMs)) return null;
  return computeIntervalTotals(samples, fromMs, lastSendMs, medianE2eMs);
}

/** The part of each `ok` request that was generated between `fromMs` and `toMs`, summed. */
export function computeIntervalTotals(
  samples: SampleAccumulator,
  fromMs: number,
  toMs: number,
  medianE2eMs: number,
): IntervalTotals {
  const totals = { ms: toMs - fromMs, requests: 0, input: 0, output: 0 };
  samples.forEach((sample) => {
    if (!sample.ok) return;
    // A constant default duration preserves the completion rate, even while the queue grows.
    const fraction = getFractionInInterval(sample, fromMs, toMs, medianE2eMs);
    totals.requests += fraction;
    totals.input += fraction * sample.inputTokens;
    totals.output += fraction * sample.outputTokens;
  });
  return totals;
}

/** The slope of the median `getResponseMs` from due time, between the first and last thirds. */
export function computeQueueGrowth(samples: SampleAccumulator): number {
  const dueTimes = collectSortedValues([samples], ({ ok, dueMs }) => ok ? dueMs : NaN);
  if (dueTimes.length < 3 * MIN_TREND_SAMPLES) return NaN;
  const computeMedianWait = (lowPercentile: number, highPercentile: number): number => {
    const fromMs = computePercentile(dueTimes, lowPercentile);
    const toMs = computePercentile(dueTimes, highPercentile);
    const getWait = (sample: Sample): number =>
      sample.ok && sample.dueMs >= fromMs && sample.dueMs <= toMs
        ? sample.sentMs - sample.dueMs + getResponseMs(samples, sample)
        : NaN;
    return computePercentile(collectSortedValues([samples], getWait), 50);
  };
  return (computeMedianWait(200 / 3, 100) - computeMedianWait(0, 100 / 3)) /
    (computePercentile(dueTimes, 500 / 6) - computePercentile(dueTimes, 100 / 6));
}

export function computePeakInFlight(samples: SampleAccumulator): number {
  const starts = collectSortedValues([samples], ({ sentMs }) => sentMs);
  const ends = collectSortedValues([samples], ({ sentMs, endMs }) => sentMs >= 0 ? endMs : NaN);
  let peak = 0;
  for (let started = 0, ended = 0; started < starts.length; started++) {
    // Times are rounded to 1 µs, so a request may appear to end after its successor was sent.
    while (ended < started && ends[ended] <= starts[started] + 0.002) ended++;
    peak = Math.max(peak, started + 1 - ended);
  }
  return peak;
}

function computeSlicePercentiles(
  samples: SampleAccumulator,
  sliceMs: number,
  sliceCount: number,
): Metrics["timeline"]["percentiles"] {
  const groupBySendTime = (getMs: (sample: Sample) => number): GroupedValues => (visit) =>
    samples.forEach((sample) => visit(Math.floor(sample.sentMs / sliceMs), getMs(sample)));
  const sources: Record<string, GroupedValues> = {
    ttft_ms: groupBySendTime(({ ok, ttftMs }) => ok ? ttftMs : NaN),
    // The sum of a request's rounded gaps may exceed the step's end.
    itl_ms: (visit) =>
      visitGaps(
        samples,
        (endMs, gapMs) => visit(Math.min(sliceCount - 1, Math.floor(endMs / sliceMs)), gapMs),
      ),
    e2e_ms: groupBySendTime(({ ok, e2eMs }) => ok ? e2eMs : NaN),
    late_ms: groupBySendTime(({ lateMs }) => lateMs),
  };
  return Object.fromEntries(
    Object.entries(sources).flatMap(([name, visitValues]) => {
      const slices = computeGroupPercentiles(sliceCount, visitValues);
      const [p50, p99, max] = (["p50", "p99", "max"] as const)
        .map((statistic) => slices.map((slice) => roundOrNull(slice[statistic])));
      return slices.some(({ count }) => count > 0) ? [[name, { p50, p99, max }]] : [];
    }),
  );
}

export function computeTimeline(samples: SampleAccumulator): Metrics["timeline"] {
  const { lastSendMs, lastCompletionMs } = computeStepSpan(samples);
  const lastEndMs = Math.max(0, lastSendMs, lastCompletionMs);
  const sliceMs = Math.max(10, Math.ceil(lastEndMs / MAX_SLICES));
  const count = lastEndMs > 0 ? Math.floor(lastEndMs / sliceMs) + 1 : 0;
  const [inFlightMs, tokens, ttft, ttftCounts, late, sendCounts] = Array.from(
    { length: 6 },
    () => new Float64Array(count),
  );
  samples.forEach((sample) => {
    const { ok, sentMs, endMs } = sample;
    if (!(sentMs >= 0)) return;
    const firstSlice = Math.floor(sentMs / sliceMs);
    late[firstSlice] += sample.lateMs;
    sendCounts[firstSlice]++;
    if (ok && getResponseMs(samples, sample) >= 0) {
      ttft[firstSlice] += getResponseMs(samples, sample);
      ttftCounts[firstSlice]++;
    }
    for (
      let slice = firstSlice, fromMs = firstSlice * sliceMs;
      fromMs <= endMs && slice < count;
      slice++, fromMs += sliceMs
    ) {
      inFlightMs[slice] += Math.min(endMs, fromMs + sliceMs) - Math.max(sentMs, fromMs);
      if (ok) {
        tokens[slice] += sample.outputTokens *
          getFractionInInterval(sample, fromMs, fromMs + sliceMs);
      }
    }
  });
  // The last slice is partial and would understate the rates, so it is omitted.
  const createSeries = (getValue: (slice: number) => number): (number | null)[] =>
    Array.from(
      { length: Math.max(0, count - 1) },
      (_, slice) => roundOrNull(Math.round(getValue(slice) * 1e3) / 1e3),
    );
  const latencies = createSeries((slice) => ttft[slice] / ttftCounts[slice]);
  const { isStreamed, hasItems, hasAudio } = samples.api;
  return {
    slice_seconds: roundMetric(sliceMs / 1000),
    in_flight: createSeries((slice) => inFlightMs[slice] / sliceMs) as number[],
    output_tokens_per_second: createSeries((slice) =>
      hasItems || hasAudio ? NaN : tokens[slice] * 1000 / sliceMs
    ),
    ttft_ms: isStreamed ? latencies : createSeries(() => NaN),
    ...(!isStreamed && { e2e_ms: latencies }),
    late_ms: createSeries((slice) => late[slice] / sendCounts[slice]),
    percentiles: computeSlicePercentiles(samples, sliceMs, count),
  };
}
