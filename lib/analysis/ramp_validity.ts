// What makes a ramp's result invalid, or incomparable with another, although its totals look sound.
import { isClosedLoop } from "../load/profiles.ts";
import type { Load } from "../schema/manifest.ts";
import type { StepResult, Verdict } from "../schema/report.ts";
import { sumStageSeconds } from "../schema/stages.ts";
import { formatCountWithNoun, formatNumber, formatPercent } from "../util/format.ts";
import { computeSum } from "./statistics.ts";

/** Higher than the limit for a whole step, since one stall is a large part of an interval. */
const MAX_LATE_SHARE = 0.25;
const MIN_INTERVAL_REQUESTS = 100;
const MAX_MEAN_LOAD_RATIO = 1.05;

/** The metrics that depend on how a step's requests are distributed over its loads. */
export const LOAD_DEPENDENT_METRIC = /_ms$|^goodput|^error_rate/;

/** Completes "the client …" if it fell behind in a part of the ramp, which totals would hide. */
export function describeRampOverload({ ramp }: Pick<StepResult, "ramp">): string[] {
  const late = ramp?.intervals.find(({ requests, late_share }) =>
    requests >= MIN_INTERVAL_REQUESTS && late_share! > MAX_LATE_SHARE
  );
  if (late) {
    const share = formatPercent(late.late_share), seconds = formatNumber(late.start_seconds);
    return [
      `sent ${share} of ${formatCountWithNoun(late.requests, "request")} late after ${seconds} s`,
    ];
  }
  return ramp?.slo_miss?.late_share! > 0.5
    ? ["was late with most of the requests that first missed the SLO"]
    : [];
}

/** INVALID if a closed loop's trace ended before its stages, which preflight cannot foresee. */
export function evaluateRampCoverage(
  load: Load,
  shards: { sessions_ended_ms?: number }[],
): Verdict[] {
  const endedMs = Math.min(...shards.map(({ sessions_ended_ms = Infinity }) => sessions_ended_ms));
  const seconds = sumStageSeconds(load.stages ?? []);
  if (endedMs >= 1000 * seconds) return [];
  const reason = `the trace ran out of sessions after ${formatNumber(endedMs / 1000)} s of the ` +
    `${seconds} s of the stages, so the concurrency fell below the plan`;
  const advice = [{
    action: "decrease" as const,
    field: "workload.duration_seconds",
    purpose: "or use a longer trace",
  }];
  return [{ state: "INVALID", reasons: [reason], advice }];
}

function computeMeanLoad({ ramp }: StepResult): number {
  const rows = ramp?.intervals ?? [];
  return computeSum(rows.map((row) => row.requests * (row.load_from + row.load_to) / 2)) /
    computeSum(rows.map((row) => row.requests));
}

/**
 * In a closed loop an engine's speed sets its request count at each concurrency, so two engines'
 * pooled latencies can be of different loads. Defined if `result` had the lower load.
 */
export function describeLowerMeanLoad(result: StepResult, other: StepResult): string | undefined {
  if (!result.ramp || !isClosedLoop(result.load)) return undefined;
  const loads = [result, other].map(computeMeanLoad);
  if (!(loads[1] > MAX_MEAN_LOAD_RATIO * loads[0])) return undefined;
  return `the requests of the ramp ran at a mean concurrency of ${
    loads.map(formatNumber).join(" on one side and ")
  } on the other`;
}
