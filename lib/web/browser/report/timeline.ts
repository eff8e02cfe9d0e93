import type { StepResult } from "../../../schema/report.ts";
import { type ChartLine, type ChartSpec, renderCharts } from "../ui/chart.ts";
import * as ui from "../ui/components.ts";
import { createLines, hasMetric, type Series } from "./series.ts";

type Timeline = StepResult["timeline"];
type TimelineKey = Exclude<keyof Timeline, "slice_seconds" | "percentiles">;
type PointSelector = (result: StepResult) => ChartLine["points"];

function selectSlices(
  getValues: (timeline: Timeline) => (number | null)[] | undefined,
): PointSelector {
  return ({ timeline }) =>
    // A slice without requests is null; omitting it keeps the line continuous.
    (getValues(timeline) ?? []).flatMap((value, index) =>
      value === null ? [] : [[(index + 0.5) * timeline.slice_seconds, value]]
    );
}

function selectTimeline(key: TimelineKey): PointSelector {
  return selectSlices((timeline) => timeline[key]);
}

function selectServerSamples(key: "queue" | "kv_usage", scale: number): PointSelector {
  return ({ server }) =>
    (server?.samples ?? []).map((row) => [row.at_seconds, row[key] && row[key] * scale]);
}

const CHARTS: [title: string, label: string, unit: string, PointSelector, metric?: string][] = [
  ["Requests in flight", "In flight", "requests", selectTimeline("in_flight")],
  [
    "Output rate",
    "Output",
    "tokens/s",
    selectTimeline("output_tokens_per_second"),
    "output_tokens",
  ],
  ["Time to first token, by send time", "Mean TTFT", "ms", selectTimeline("ttft_ms"), "ttft"],
  ["End-to-end latency, by send time", "Mean E2E", "ms", selectTimeline("e2e_ms"), "e2e"],
  ["Client send delay", "Mean delay", "ms", selectTimeline("late_ms")],
  ["Queue length (engine metric)", "Waiting", "requests", selectServerSamples("queue", 1)],
  ["KV cache usage (engine metric)", "In use", "%", selectServerSamples("kv_usage", 100)],
];

const PERCENTILE_CHARTS = [
  ["ttft_ms", "TTFT", "Time to first token, by send time"],
  ["itl_ms", "ITL", "Inter-token latency"],
  ["e2e_ms", "E2E", "End-to-end latency, by send time"],
  ["late_ms", "Send delay", "Client send delay"],
] as const;
const STATISTICS = ["p50", "p99", "max"] as const;

/** One series gets a chart per latency. Several get one per statistic, and keep their colors. */
function createPercentileCharts(series: Series[], x: ChartSpec["x"]): ChartSpec[] {
  return PERCENTILE_CHARTS.flatMap(([key, label, title]) => {
    if (!series.some(({ result }) => result.timeline.percentiles?.[key])) return [];
    const y = { label, unit: "ms" };
    const lineGroups = STATISTICS.map((statistic) =>
      createLines(series, selectSlices(({ percentiles }) => percentiles?.[key]?.[statistic]))
    );
    if (series.length > 1) {
      return lineGroups.map((lines, index) => ({
        title: `${label} ${STATISTICS[index]}`,
        x,
        y,
        lines,
      }));
    }
    const lines = lineGroups
      .map(([line], index) => ({ ...line, label: STATISTICS[index], colorIndex: index }));
    // Where the statistics coincide, the lowest is drawn last.
    return [{ title, x, y, lines: lines.reverse() }];
  });
}

export function renderTimelineSection(series: Series[]): HTMLElement {
  const timelines = series.map(({ result }) => result.timeline);
  const durations = timelines.map((row) => (row.in_flight.length + 1) * row.slice_seconds);
  const x = { label: "Time", unit: "s", max: Math.max(...durations) || 1 };
  const hasServerSamples = series.some(({ result }) => result.server?.samples.length);
  const charts = CHARTS.slice(0, hasServerSamples ? undefined : -2).filter((
    [, , , , metric = ""],
  ) => metric === "e2e" ? timelines.some(({ e2e_ms }) => e2e_ms) : hasMetric(series, metric));
  const percentileSpecs = createPercentileCharts(series, x);
  // A report that predates the percentiles has only means.
  const specs = charts.filter(([, , unit]) => unit !== "ms" || percentileSpecs.length === 0).map(
    ([title, label, unit, select]) => {
      const y = { label, unit, isInteger: unit === "requests" };
      return { title, x, y, lines: createLines(series, select) };
    },
  );
  return ui.renderSection(
    "Timeline",
    [
      "Time is relative to the start of each engine's step",
      series.some(({ result }) => result.repeats.length > 1) ? " (first repeat)." : ".",
      !hasServerSamples && " No engine reported its queue length.",
    ],
    renderCharts(specs),
    percentileSpecs.length > 0 &&
      renderCharts(percentileSpecs, series.length > 1 ? "small" : "two-column"),
  );
}
