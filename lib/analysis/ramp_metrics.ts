// The results of a step with stages, by stage and by part of a stage.
import type { LoadProfile, TimedStage } from "../load/load_profile.ts";
import { getLoadAt, splitStage } from "../load/stages.ts";
import type { LoadInterval, RampMetrics } from "../schema/ramp_metrics.ts";
import { collectSortedValues, type Sample, type SampleAccumulator } from "./sample_accumulator.ts";
import { collectGroupValues, type Grouping, sumGroupValues } from "./sample_groups.ts";
import { findFirstSloMiss } from "./slo_miss.ts";
import { computeDistribution, computeSum, roundMetric, roundOrNull } from "./statistics.ts";
import { computeIntervalTotals, computeStepSpan } from "./time_series.ts";

const MAX_PARTS_PER_STAGE = 10;
/** The parts that all changing stages share. */
const MAX_PARTS = 20;

type Part = TimedStage & { stage: number };

/** The time until which a repeat that stopped early has the results of all its requests. */
function getCompletedMs(samples: SampleAccumulator): number {
  const [firstCancelledMs = Infinity] = collectSortedValues(
    [samples],
    ({ cancelled, sentMs }) => cancelled ? sentMs : NaN,
  );
  return Math.min(firstCancelledMs, computeStepSpan(samples).lastSendMs);
}

function summarizeLatency(sorted: Float64Array): LoadInterval["ttft_ms"] {
  const { p50, p90, p99, too_few_samples: tooFew } = computeDistribution(sorted);
  return {
    p50,
    p90: tooFew.includes("p90") ? null : p90,
    p99: tooFew.includes("p99") ? null : p99,
  };
}

/** `parts` are adjacent and start at 0. */
function summarizeParts(
  repeats: SampleAccumulator[],
  parts: Part[],
  isLate: (sample: Sample) => boolean,
): LoadInterval[] {
  const grouping: Grouping = {
    count: parts.length,
    getIndex: ({ dueMs }) => parts.findIndex(({ endMs }) => dueMs < endMs),
  };
  const [ok, failed, scores, late] = [
    (sample: Sample) => Number(sample.ok),
    (sample: Sample) => Number(sample.failed),
    (sample: Sample) => repeats[0].hasSlo ? sample.sloScore : NaN,
    (sample: Sample) => sample.lateMs >= 0 ? Number(isLate(sample)) : NaN,
  ].map((getValue) => sumGroupValues(repeats, grouping, getValue));
  const [ttft, tpot, e2e] = (["ttftMs", "tpotMs", "e2eMs"] as const).map((key) =>
    collectGroupValues(repeats, grouping, (sample) => sample.ok ? sample[key] : NaN)
      .map(summarizeLatency)
  );
  const { hasItems, hasAudio } = repeats[0].api;
  return parts.map(({ stage, startMs, endMs, from, to }, index) => {
    const totals = repeats.map((samples) => computeIntervalTotals(samples, startMs, endMs, 0));
    const seconds = repeats.length * (endMs - startMs) / 1000;
    const getRate = (key: "requests" | "output"): number =>
      computeSum(totals.map((total) => total[key])) / seconds;
    return {
      stage,
      start_seconds: roundMetric(startMs / 1000),
      end_seconds: roundMetric(endMs / 1000),
      load_from: roundMetric(from),
      load_to: roundMetric(to),
      requests: ok[index].count,
      ok: ok[index].sum,
      failed: failed[index].sum,
      goodput_share: roundOrNull(scores[index].sum / scores[index].count),
      late_share: roundOrNull(late[index].sum / late[index].count),
      offered_per_second: roundMetric(ok[index].count / seconds),
      requests_per_second: roundMetric(getRate("requests")),
      output_tokens_per_second: hasItems || hasAudio ? null : roundOrNull(getRate("output")),
      ttft_ms: ttft[index],
      tpot_ms: tpot[index],
      e2e_ms: e2e[index],
    };
  });
}

/** `isLate` tells whether the client delayed a request. `hasStopped` means that the step ended early. */
export function computeRampMetrics(
  repeats: SampleAccumulator[],
  { stages = [], isClosedLoop }: LoadProfile,
  isLate: (sample: Sample) => boolean,
  hasStopped: boolean,
): RampMetrics {
  const untilMs = hasStopped ? Math.min(...repeats.map(getCompletedMs)) : Infinity;
  const changingCount = stages.filter(({ from, to }) => from !== to).length;
  const partCount = Math.min(MAX_PARTS_PER_STAGE, Math.ceil(MAX_PARTS / changingCount));
  const summarizeStages = (maxPartCount: number): LoadInterval[] => {
    const parts = stages.flatMap((timed, stage) =>
      splitStage(timed, maxPartCount, isClosedLoop).map((part) => ({ ...part, stage }))
    );
    return summarizeParts(repeats, parts.filter(({ endMs }) => endMs <= untilMs), isLate);
  };
  return {
    stages: summarizeStages(1),
    intervals: summarizeStages(partCount),
    slo_miss: findFirstSloMiss(repeats, {
      untilMs,
      getLoadAt: (timeMs) => getLoadAt(stages, timeMs, isClosedLoop),
      isLate,
    }),
  };
}
