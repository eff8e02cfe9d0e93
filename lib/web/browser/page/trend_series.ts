import { MIN_SEGMENT_LENGTH } from "../../../analysis/change_points.ts";
import { getMetricLabel } from "../../../analysis/describe_comparison.ts";
import type { Trend, TrendChange, TrendMetric, TrendSeries } from "../../../schema/history.ts";
import { formatCountWithNoun, formatNumber } from "../../../util/format.ts";
import { type ChartSpec, createChart } from "../ui/chart.ts";
import { type Child, createElement as h } from "../ui/dom.ts";
import { capitalizeText, formatTimestamp } from "../ui/format.ts";
import * as ui from "../ui/components.ts";
import { renderLazyDetails } from "./lazy_details.ts";
import { formatCompareUrl, formatRunUrl } from "./run_links.ts";

type TrendPoint = TrendSeries["points"][number];

const CHANGE_SEVERITIES = { better: "success", worse: "error" } as const;
const DAY_MS = 86_400_000;

export function formatMetricName(metric: TrendMetric): string {
  return capitalizeText(getMetricLabel(metric));
}

/** A fraction is displayed in percent. */
function getDisplayUnit({ unit }: TrendSeries): [unit: string, factor: number] {
  return unit === "fraction" ? ["%", 100] : [unit, 1];
}

function formatValue(series: TrendSeries, value: number): string {
  const [unit, factor] = getDisplayUnit(series);
  return `${formatNumber(value * factor)} ${unit}`;
}

function renderChangeBadge({ direction, change_percent }: TrendChange): HTMLElement {
  const amount = change_percent === null ? "" : `${formatNumber(Math.abs(change_percent))}% `;
  return ui.renderBadge(`${amount}${direction}`, CHANGE_SEVERITIES[direction]);
}

/** The x axis is the run's index, so that runs which are minutes apart remain distinguishable. */
function createChartSpec({ metric, is_higher_better }: Trend, series: TrendSeries): ChartSpec {
  const { points, changes, engine } = series;
  const [unit, factor] = getDisplayUnit(series);
  const spanMs = Date.parse(points.at(-1)!.created_at) - Date.parse(points[0].created_at);
  const tickFormat = new Intl.DateTimeFormat(
    "en-GB",
    spanMs < DAY_MS ? { timeStyle: "short" } : { day: "numeric", month: "short" },
  );
  return {
    title: `${formatMetricName(metric)}, ${is_higher_better ? "higher" : "lower"} is better`,
    x: {
      label: "",
      unit: "Runs, oldest first",
      min: -0.5,
      max: points.length - 0.5,
      isInteger: true,
      formatTick: (index) =>
        points[index] ? tickFormat.format(new Date(points[index].created_at)) : "",
    },
    y: { label: "", unit, isFitted: true },
    lines: [{
      label: engine,
      colorIndex: 0,
      points: points.map(({ value }, index) => [index, value * factor]),
      pointLabels: points.map(({ name, run, created_at }) =>
        `${formatTimestamp(created_at)}, ${name ?? run}`
      ),
    }],
    markers: changes.map(({ index, direction }) => (
      {
        x: index - 0.5,
        label: `Change for the ${direction}`,
        severity: CHANGE_SEVERITIES[direction],
      }
    )),
    showPoints: true,
    onSelect: (x) => {
      location.hash = formatRunUrl(
        points[Math.max(0, Math.min(points.length - 1, Math.round(x)))].run,
      );
    },
  };
}

function renderChangeTable(series: TrendSeries): Child {
  const { points, changes } = series;
  const renderCompareLink = ({ index, run }: TrendChange): Child =>
    h("a", { href: formatCompareUrl([points[index - 1].run, run]) }, "Compare");
  return changes.length > 0 && ui.renderTable("Changes", changes.toReversed(), [
    ["Changed at", ({ index, run }) => points[index].name ?? run, "key"],
    ["Change", renderChangeBadge, "status"],
    ["Created", ({ index }) => formatTimestamp(points[index].created_at), "text"],
    ["Median before", ({ before }) => formatValue(series, before)],
    ["Median after", ({ after }) => formatValue(series, after)],
    ["Previous run", renderCompareLink, "text"],
    changes.some(({ setup_changes }) => setup_changes.length > 0) &&
    ["Also changed", ({ setup_changes }) => setup_changes.join("; "), "multiline"],
  ], { getHref: ({ run }) => formatRunUrl(run) });
}

function renderPointTable(series: TrendSeries): Child {
  const renderChange = ({ run }: TrendPoint): Child =>
    series.changes.filter((change) => change.run === run).map(renderChangeBadge);
  return ui.renderTable("Values", series.points.toReversed(), [
    ["Run", ({ name, run }) => name ?? run, "key"],
    series.changes.length > 0 && ["Change", renderChange, "status"],
    ["Created", ({ created_at }) => formatTimestamp(created_at), "text"],
    ["Value", ({ value }) => formatValue(series, value)],
  ], { getHref: ({ run }) => formatRunUrl(run) });
}

export function renderTrendSeries(trend: Trend, series: TrendSeries, action: Child): HTMLElement {
  const { points, changes } = series;
  const runCountText = formatCountWithNoun(points.length, "run");
  const finding = changes.length > 0
    ? `${formatCountWithNoun(changes.length, "change")} detected`
    : points.length < 2 * MIN_SEGMENT_LENGTH
    ? "too few to detect a change"
    : "no change detected";
  const summary = `Latest ${
    formatValue(series, points.at(-1)!.value)
  }. ${runCountText}, ${finding}. `;
  const section = ui.renderSection(
    series.title,
    [summary, action],
    createChart(createChartSpec(trend, series)).element,
    renderChangeTable(series),
    renderLazyDetails(`Values of ${runCountText}`, () => renderPointTable(series)),
  );
  section.classList.add("trend");
  return section;
}
