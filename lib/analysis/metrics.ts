import { hashDigestList } from "../util/hash.ts";
import { computePercentile } from "../util/percentile.ts";
import {
  CURVE_PERCENTILES,
  type Metrics,
  type ModelMetrics,
  type Rates,
  type SummaryMetrics,
} from "../schema/report.ts";
import { computeApiMetrics, computeApiRates } from "./api_metrics.ts";
import { computeTurnMetrics, summarizeFailures } from "./breakdowns.ts";
import { DurationTally, SortedDurations } from "./duration_tally.ts";
import { computePercentileBounds } from "./error_bound.ts";
import {
  computePeakInFlight,
  computeQueueGrowth,
  computeSteadyTotals,
  computeStepSpan,
  computeTimeline,
  type IntervalTotals,
} from "./time_series.ts";
import { collectSortedValues, type Sample, type SampleAccumulator } from "./sample_accumulator.ts";
import {
  computeConfidenceInterval,
  computeDistribution,
  computeMean,
  computeSum,
  roundMetric,
  roundOrNull,
} from "./statistics.ts";
import { computeTail } from "./tail.ts";
import { computeSessionMetrics } from "./session_metrics.ts";

/** A request is late if its send delay exceeds both this and 10% of the median TTFT. */
export const LATE_THRESHOLD_MS = 10;

export function getLateThresholdMs(medianTtftMs: number | null): number {
  return Math.max(LATE_THRESHOLD_MS, (medianTtftMs ?? 0) / 10);
}

type CoreMetrics = Pick<
  Metrics,
  "ttft_ms" | "itl_ms" | "tpot_ms" | "e2e_ms" | "curves" | "throughput" | "goodput"
>;

type Repeats = SampleAccumulator[];
type SumKey = keyof SampleAccumulator["sums"];

function sumField(repeats: Repeats, key: SumKey): number {
  return computeSum(repeats.map(({ sums }) => sums[key]));
}

function collectOkValues(repeats: Repeats, getValue: (sample: Sample) => number): Float64Array {
  return collectSortedValues(repeats, (sample) => sample.ok ? getValue(sample) : NaN);
}

function collectSortedGaps(repeats: Repeats): SortedDurations {
  return new SortedDurations(repeats.map(({ gaps }) => gaps));
}

function computeTtftBounds(repeats: Repeats): ReturnType<typeof computePercentileBounds> {
  const sorted = collectOkValues(repeats, ({ ttftMs }) => ttftMs), ttfts = new DurationTally();
  for (const ms of sorted) ttfts.push(ms);
  return computePercentileBounds(
    [ttfts],
    sorted,
    repeats.map(({ uncertainTtfts }) => uncertainTtfts),
  );
}

function computeRates(intervals: IntervalTotals[]): Rates {
  const sumTotal = (key: keyof IntervalTotals): number =>
    computeSum(intervals.map((totals) => totals[key]));
  const seconds = sumTotal("ms") > 0 ? sumTotal("ms") / 1000 : NaN;
  return {
    duration_seconds: roundOrNull(seconds),
    requests_per_second: roundOrNull(sumTotal("requests") / seconds),
    input_tokens_per_second: roundOrNull(sumTotal("input") / seconds),
    output_tokens_per_second: roundOrNull(sumTotal("output") / seconds),
  };
}

function computeStepTotals(samples: SampleAccumulator): IntervalTotals {
  const { firstSendMs, lastCompletionMs } = computeStepSpan(samples);
  const { ok: requests, input, output } = samples.sums;
  return { ms: Math.max(0, lastCompletionMs - firstSendMs), requests, input, output };
}

/** The metrics that are computed both per repeat and pooled. */
function computeCoreMetrics(
  repeats: Repeats,
  sortedGaps = collectSortedGaps(repeats),
): CoreMetrics {
  const curves = {} as Metrics["curves"];
  const summarizeValues = (name: keyof typeof curves, sorted: Float64Array | SortedDurations) => {
    curves[name] = sorted.length
      ? CURVE_PERCENTILES.map((p) => roundMetric(computePercentile(sorted, p)))
      : [];
    return computeDistribution(sorted);
  };
  const e2e_ms = summarizeValues("e2e_ms", collectOkValues(repeats, ({ e2eMs }) => e2eMs));
  const stepRates = computeRates(repeats.map(computeStepTotals));
  const steadyTotals = repeats.map((samples) => computeSteadyTotals(samples, e2e_ms.p50 ?? NaN));
  const steady = steadyTotals.every((totals) => totals !== null)
    ? computeRates(steadyTotals)
    : null;
  const met = repeats[0].hasSlo ? sumField(repeats, "met") : NaN;
  return {
    ttft_ms: summarizeValues("ttft_ms", collectOkValues(repeats, ({ ttftMs }) => ttftMs)),
    itl_ms: summarizeValues("itl_ms", sortedGaps),
    tpot_ms: summarizeValues("tpot_ms", collectOkValues(repeats, ({ tpotMs }) => tpotMs)),
    e2e_ms,
    curves,
    throughput: { ...stepRates, ...computeApiRates(repeats, stepRates.duration_seconds), steady },
    goodput: {
      met: roundOrNull(met),
      share: roundOrNull(met / sumField(repeats, "scored")),
      per_second: roundOrNull(met / (stepRates.duration_seconds ?? NaN)),
      unmeasured: [...new Set(repeats.flatMap(({ unmeasured }) => [...unmeasured]))].sort(),
    },
  };
}

function getSummaryMetrics(core: CoreMetrics): SummaryMetrics {
  const { ttft_ms, itl_ms, tpot_ms, e2e_ms, throughput, goodput } = core;
  const { items_per_second, audio_seconds_per_second } = throughput;
  return {
    ttft_p50_ms: ttft_ms.p50,
    ttft_p99_ms: ttft_ms.p99,
    itl_p50_ms: itl_ms.p50,
    tpot_p50_ms: tpot_ms.p50,
    e2e_p50_ms: e2e_ms.p50,
    e2e_p99_ms: e2e_ms.p99,
    requests_per_second: throughput.requests_per_second,
    output_tokens_per_second: throughput.output_tokens_per_second,
    ...(items_per_second !== undefined && { items_per_second }),
    ...(audio_seconds_per_second !== undefined && { audio_seconds_per_second }),
    goodput_share: goodput.share,
  };
}

/** The value of metric `name` in each repeat; empty if it is null in any. */
export function getRepeatValues(repeats: SummaryMetrics[], name: keyof SummaryMetrics): number[] {
  const values = repeats.map((summary) => summary[name] ?? null);
  return values.includes(null) ? [] : values as number[];
}

function computeRepeatIntervals(repeats: SummaryMetrics[]): Metrics["intervals"] {
  if (repeats.length < 2) return null;
  const names = Object.keys(repeats[0]) as (keyof SummaryMetrics)[];
  return Object.fromEntries(names.flatMap((name) => {
    const values = getRepeatValues(repeats, name);
    return values.length > 0 ? [[name, computeConfidenceInterval(values)]] : [];
  }));
}

function computeTokenTotals(repeats: Repeats): Metrics["tokens"] {
  const sumTotal = (key: SumKey): number => sumField(repeats, key);
  const getTotal = (key: SumKey) => sumTotal("ok") > 0 ? roundOrNull(sumTotal(key)) : null;
  // Some engines omit `cached_tokens` when it is 0, so a missing value does not null the total.
  const cached = collectOkValues(repeats, ({ cachedTokens }) => cachedTokens);
  return {
    input: getTotal("input"),
    output: getTotal("output"),
    reasoning: sumTotal("withReasoning") > 0 ? sumTotal("reasoning") : null,
    cached: cached.length > 0 ? computeSum(cached) : null,
    planned_input: getTotal("plannedInput"),
    planned_output: getTotal("plannedOutput"),
    short_replies: sumTotal("shortReplies"),
    counted_by_tokenizer: sumTotal("countedByTokenizer"),
  };
}

function computeClientMetrics(
  repeats: Repeats,
  medianTtft: number | null,
  sortedGaps: SortedDurations,
): Metrics["client"] {
  const late = collectSortedValues(repeats, ({ lateMs }) => lateMs);
  const thresholdMs = getLateThresholdMs(medianTtft);
  const withTtft = sumField(repeats, "withTtft");
  const meanLagMs = roundOrNull(sumField(repeats, "lagMs") / withTtft);
  const hasBound = withTtft > 0 && sumField(repeats, "withUncertainty") === withTtft;
  return {
    late_ms: computeDistribution(late),
    late_share: roundOrNull(1 - (late.findLastIndex((ms) => ms <= thresholdMs) + 1) / late.length),
    ttft_lag_ms: roundOrNull(
      sumField(repeats, "lagMs") / sumField(repeats, repeats[0].api.isStreamed ? "withTtft" : "ok"),
    ),
    peak_in_flight: Math.max(...repeats.map(computePeakInFlight)),
    handshakes_in_ttft: sumField(repeats, "handshakes"),
    ...(hasBound && {
      error_bound: {
        ttft_ms: {
          mean: meanLagMs,
          ...computeTtftBounds(repeats),
        },
        itl_ms: computePercentileBounds(
          repeats.map(({ gaps }) => gaps),
          sortedGaps,
          repeats.map(({ uncertainGaps }) => uncertainGaps),
        ),
      },
    }),
  };
}

function computeModelMetrics(repeats: Repeats, durationSeconds: number | null): ModelMetrics[] {
  const models = new Set(repeats.flatMap(({ byModel }) => [...byModel.keys()]));
  return [...models].sort().map((model) => {
    const parts = repeats.flatMap(({ byModel }) => byModel.get(model) ?? []);
    const { ttft_ms, itl_ms, tpot_ms, e2e_ms, goodput } = computeCoreMetrics(parts);
    const { input, output } = computeTokenTotals(parts);
    const ok = sumField(parts, "ok");
    const failures = summarizeFailures(parts).filter(({ outcome }) => outcome !== "cancelled");
    return {
      model,
      ok,
      failed: computeSum(failures.map(({ count }) => count)),
      input_tokens: input,
      output_tokens: output,
      requests_per_second: roundOrNull(ok / (durationSeconds ?? NaN)),
      output_tokens_per_second: roundOrNull((output ?? NaN) / (durationSeconds ?? NaN)),
      goodput_share: goodput.share,
      ttft_ms,
      itl_ms,
      tpot_ms,
      e2e_ms,
    };
  });
}

function* iterateSentDigests(repeats: Repeats): Generator<Uint8Array> {
  for (const samples of repeats) for (const [, digest] of samples.iterateDigests()) yield digest;
}

/** Computes a step's pooled metrics. Runs and report verification both use this function. */
export function computeMetrics(repeats: Repeats): Metrics {
  const sortedGaps = collectSortedGaps(repeats);
  const core = computeCoreMetrics(repeats, sortedGaps);
  const summaries = repeats.map((samples) => {
    const sessions = computeSessionMetrics([samples.sessions]);
    return {
      ...getSummaryMetrics(repeats.length > 1 ? computeCoreMetrics([samples]) : core),
      ...(sessions && { session_p50_ms: sessions.completion_ms.p50 }),
    };
  });
  const by_model = computeModelMetrics(repeats, core.throughput.duration_seconds);
  const failures = summarizeFailures(repeats);
  const ok = sumField(repeats, "ok");
  const disconnected = sumField(repeats, "disconnected");
  const plannedDisconnects = sumField(repeats, "plannedDisconnects");
  const cancelled = failures.find(({ outcome }) => outcome === "cancelled")?.count ?? 0;
  const summarizeValues = (getValue: (sample: Sample) => number) =>
    computeDistribution(collectOkValues(repeats, getValue));
  return {
    requests: {
      sent: sumField(repeats, "sent"),
      ok,
      failed: computeSum(repeats.map(({ count }) => count)) - ok - cancelled - disconnected,
      cancelled,
      ...plannedDisconnects > 0 && { disconnected, planned_disconnects: plannedDisconnects },
      live: sumField(repeats, "live"),
    },
    failures,
    tokens: computeTokenTotals(repeats),
    ...core,
    ...computeApiMetrics(repeats),
    first_answer_ms: summarizeValues(({ firstAnswerMs }) => firstAnswerMs),
    ttft_from_due_ms: summarizeValues(({ sentMs, dueMs, ttftMs }) => sentMs - dueMs + ttftMs),
    e2e_from_due_ms: summarizeValues(({ sentMs, dueMs, e2eMs }) => sentMs - dueMs + e2eMs),
    queue_growth: roundOrNull(computeMean(repeats.map(computeQueueGrowth))),
    client: computeClientMetrics(
      repeats,
      (repeats[0].api.isStreamed ? core.ttft_ms : core.e2e_ms).p50,
      sortedGaps,
    ),
    by_turn: computeTurnMetrics(repeats),
    ...(by_model.length > 0 && { by_model }),
    sessions: computeSessionMetrics(repeats.map(({ sessions }) => sessions)),
    timeline: computeTimeline(repeats[0]),
    tail: computeTail(repeats, core),
    repeats: summaries,
    intervals: computeRepeatIntervals(summaries),
    sent_sha256: hashDigestList(iterateSentDigests(repeats)),
  };
}
