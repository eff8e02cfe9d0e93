import type { Report, StepResult } from "../schema/report.ts";
import { roundMetric } from "../analysis/statistics.ts";
import { formatCsv } from "./exporters.ts";

type Timeline = StepResult["timeline"];
type SeriesGetter = (timeline: Timeline) => (number | null)[] | undefined;

const SERIES: Record<string, SeriesGetter> = {
  in_flight: ({ in_flight }) => in_flight,
  output_tokens_per_second: ({ output_tokens_per_second }) => output_tokens_per_second,
  ttft_mean_ms: ({ ttft_ms }) => ttft_ms,
  e2e_mean_ms: ({ e2e_ms }) => e2e_ms,
  late_mean_ms: ({ late_ms }) => late_ms,
  ...Object.fromEntries(
    (["ttft", "itl", "e2e", "late"] as const).flatMap((latency) =>
      (["p50", "p99", "max"] as const).map((statistic) => [
        `${latency}_${statistic}_ms`,
        ({ percentiles }: Timeline) => percentiles?.[`${latency}_ms`]?.[statistic],
      ])
    ),
  ),
};

/** RFC 4180 CSV with one row per step and slice of its timeline. Null is an empty cell. */
export function toTimelineCsv({ results }: Report): string {
  const rows = results.flatMap(({ engine, step, state, timeline }) => {
    const columns = Object.values(SERIES).map((getSeries) => getSeries(timeline) ?? []);
    return Array.from({ length: Math.max(...columns.map(({ length }) => length)) }, (_, slice) => [
      engine,
      step,
      state,
      roundMetric(slice * timeline.slice_seconds),
      timeline.slice_seconds,
      ...columns.map((values) => values[slice]),
    ]);
  });
  const headings = ["engine", "step", "state", "start_seconds", "slice_seconds"];
  return formatCsv([[...headings, ...Object.keys(SERIES)], ...rows]);
}
