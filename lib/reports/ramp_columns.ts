// The CSV cells of ramps, drift and planned disconnects.
import { roundMetric } from "../analysis/statistics.ts";
import { describeLoad } from "../load/profiles.ts";
import { DRIFT_METRICS, type LoadInterval } from "../schema/ramp_metrics.ts";
import type { StepResult } from "../schema/report.ts";

type Cell = string | number | boolean | null | undefined;

/** Only the rows of a stage or of an interval fill these columns. */
const INTERVAL_FIELDS = [
  "stage",
  "start_seconds",
  "end_seconds",
  "load_from",
  "load_to",
  "offered_per_second",
] as const;

export const RAMP_COLUMNS: Record<string, (result: StepResult) => Cell> = {
  load: ({ load }) => describeLoad(load),
  requests_disconnected: ({ requests }) => requests.disconnected,
  slo_miss_load: ({ ramp }) => ramp?.slo_miss?.load,
  slo_miss_onset_load: ({ ramp }) => ramp?.slo_miss?.onset_load,
  slo_miss_seconds: ({ ramp }) => ramp?.slo_miss?.at_seconds,
  ...Object.fromEntries(INTERVAL_FIELDS.map((field) => [field, () => undefined])),
  drifted: ({ drift }) => drift?.metrics.some(({ drifted }) => drifted),
  ...Object.fromEntries(
    DRIFT_METRICS.flatMap((name) =>
      (["start", "end", "drifted"] as const).map((field) => [
        `drift_${name}_${field}`,
        ({ drift }: StepResult) => drift?.metrics.find(({ metric }) => metric === name)?.[field],
      ])
    ),
  ),
};

function createIntervalCells(interval: LoadInterval, scope: string): Record<string, Cell> {
  const { ok, failed, ttft_ms, tpot_ms, e2e_ms, ...cells } = interval;
  const latencies = Object.entries({ ttft: ttft_ms, tpot: tpot_ms, e2e: e2e_ms })
    .flatMap(([name, values]) => Object.entries(values).map(([p, ms]) => [`${name}_${p}_ms`, ms]));
  return {
    ...cells,
    duration_seconds: roundMetric(interval.end_seconds - interval.start_seconds),
    ...Object.fromEntries(latencies),
    requests_ok: ok,
    requests_failed: failed,
    scope,
  };
}

/** By column name: the cells of each stage of a step, then those of each interval. */
export function listRampCells({ ramp }: StepResult): Record<string, Cell>[] {
  return [
    ...(ramp?.stages ?? []).map((stage) => createIntervalCells(stage, "stage")),
    ...(ramp?.intervals ?? []).map((interval) => createIntervalCells(interval, "interval")),
  ];
}
