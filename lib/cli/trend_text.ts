import { MIN_SEGMENT_LENGTH } from "../analysis/change_points.ts";
import type { Trend, TrendChange, TrendSeries } from "../schema/history.ts";
import { formatCountWithNoun, formatNumber } from "../util/format.ts";
import { truncateCell } from "./history_text.ts";
import { type Layout, LAYOUTS } from "./layouts.ts";

const MAX_POINT_ROWS = 20;
const BAR_WIDTH = 20;

function describeChange(change: TrendChange, unit: string): string {
  const { run, before, after, change_percent: percent, direction, setup_changes } = change;
  const size = percent === null ? "" : ` (${percent > 0 ? "+" : ""}${percent.toFixed(1)}%)`;
  const medians = `median ${formatNumber(before)} to ${formatNumber(after)} ${unit}${size}`;
  return `Changed for the ${direction} at ${run}: ${[medians, ...setup_changes].join("; ")}`;
}

function formatSeries({ title, unit, points, changes }: TrendSeries, layout: Layout): string {
  const firstIndex = Math.max(0, points.length - MAX_POINT_ROWS);
  const shownPoints = points.slice(firstIndex);
  const maximum = Math.max(...shownPoints.map(({ value }) => value));
  const rows = shownPoints.map(({ run, name, value }, offset) => {
    const { direction } = changes.find(({ index }) => index === firstIndex + offset) ?? {};
    return [
      `${run} ${layout.escapeText(truncateCell(name ?? ""))}`,
      formatNumber(value),
      "█".repeat(Math.round(BAR_WIDTH * value / maximum) || 0).padEnd(BAR_WIDTH, "░"),
      direction ? layout.applyStyle(direction === "worse" ? "red" : "green", direction) : "",
    ];
  });
  const count = formatCountWithNoun(points.length, "run");
  const isTested = points.length >= 2 * MIN_SEGMENT_LENGTH;
  const notes = [
    ...firstIndex > 0 ? [`Shown: the newest ${MAX_POINT_ROWS} of ${count}; --json has all`] : [],
    ...changes.map((change) => describeChange(change, unit)),
    ...isTested && changes.length === 0 ? [`No change detected in ${count}`] : [],
  ];
  const headings = ["run", unit, "", "change"];
  return layout.formatSection(layout.escapeText(title), headings, rows, layout.formatList(notes));
}

export function formatTrend(trend: Trend, layoutName: keyof typeof LAYOUTS): string {
  const { metric, is_higher_better, series, notes } = trend;
  const layout = LAYOUTS[layoutName];
  const title = `Trend of ${metric} (${is_higher_better ? "higher" : "lower"} is better)`;
  return [
    layoutName === "markdown" ? `## ${layout.escapeText(title)}` : title,
    ...series.map((item) => formatSeries(item, layout)),
    layout.formatList(notes.map((note) => `Note: ${note}`)),
  ].filter(Boolean).join("\n\n");
}
