import type { Answer } from "../../../analysis/answer.ts";
import { hasRepeatMeans } from "../../../analysis/describe_comparison.ts";
import { describeLoad } from "../../../load/profiles.ts";
import type { Comparison, Difference, Report, SummaryMetrics } from "../../../schema/report.ts";
import { type Child, createElement as h } from "../ui/dom.ts";
import { formatNumber, formatPercent, formatRatio } from "../../../util/format.ts";
import * as ui from "../ui/components.ts";
import { renderLoadSelect } from "./load_select.ts";
import { isSameLoad, selectInitialGroup, type SeriesGroup } from "./series.ts";

type Ratio = Pick<Difference, "ratio" | "interval" | "finding">;

export const COMPARISON_DESCRIPTION =
  "Each metric relative to the baseline. Their importance depends on the workload, so engines are not ranked.";

const METRICS: Record<keyof SummaryMetrics, [label: string, unit: string]> = {
  ttft_p50_ms: ["Median TTFT", "ms"],
  ttft_p99_ms: ["p99 TTFT", "ms"],
  itl_p50_ms: ["Median ITL", "ms"],
  tpot_p50_ms: ["Median TPOT", "ms"],
  e2e_p50_ms: ["Median E2E", "ms"],
  e2e_p99_ms: ["p99 E2E", "ms"],
  requests_per_second: ["Throughput", "requests/s"],
  output_tokens_per_second: ["Output", "tokens/s"],
  items_per_second: ["Items", "items/s"],
  audio_seconds_per_second: ["Audio", "s/s"],
  goodput_share: ["Goodput", ""],
  session_p50_ms: ["Median session completion", "ms"],
};

const FINDING_SEVERITIES: Record<Difference["finding"], ui.Severity> = {
  better: "success",
  worse: "error",
  indistinguishable: "info",
  untested: "info",
  incomparable: "warning",
};

/** Renders the ratio and its interval on a logarithmic scale from 1/`maxRatio` to `maxRatio`. */
function renderErrorBar({ ratio, interval, finding }: Ratio, maxRatio: number): Child {
  if (ratio === null) return null;
  const toPercent = (value: number): number =>
    50 + 50 * Math.max(-1, Math.min(1, Math.log(Math.max(value, 0)) / Math.log(maxRatio)));
  // The Content-Security-Policy forbids the `style` attribute, but allows the `style` property.
  const [line, marker] = [h("b", { hidden: !interval }), h("i")];
  if (interval) line.style.left = `${toPercent(interval.low)}%`;
  if (interval) line.style.right = `${100 - toPercent(interval.high)}%`;
  marker.style.left = `${toPercent(ratio)}%`;
  return h(`div.error-bar.${FINDING_SEVERITIES[finding]}`, { "aria-hidden": "true" }, line, marker);
}

/** Creates the ratio, interval, error bar and finding columns of a comparison table. */
export function createRatioColumns(rows: Ratio[], title: string): (ui.Column<Ratio> | false)[] {
  const bounds = rows.flatMap(({ ratio, interval }) => [ratio, interval?.low, interval?.high])
    .flatMap((bound) => bound && bound > 0 ? [bound, 1 / bound] : []);
  const maxRatio = 1.05 * Math.max(1.5, ...bounds);
  return [
    ["Ratio", ({ ratio }) => ratio === null ? "–" : `${formatRatio(ratio)}×`],
    rows.some(({ interval }) => interval) &&
    [
      title,
      ({ interval }) =>
        interval && `${formatRatio(interval.low)} to ${formatRatio(interval.high)}×`,
    ],
    ["lower · same · higher", (row) => renderErrorBar(row, maxRatio), "center"],
    ["Finding", ({ finding }) => ui.renderBadge(finding, FINDING_SEVERITIES[finding]), "status"],
  ];
}

function renderMetricValue(metric: keyof SummaryMetrics, value: number | null): Child {
  if (value === null || metric === "goodput_share") return formatPercent(value);
  return [formatNumber(value), h("small", ` ${METRICS[metric][1]}`)];
}

export function renderComparisonCard(comparison: Comparison): HTMLElement {
  const { baseline, engine, load, metrics, notes } = comparison;
  const isMean = hasRepeatMeans(comparison);
  const rows = Object.keys(METRICS).flatMap((name) => metrics.filter((row) => row.metric === name));
  return h(
    "div.card.comparison",
    h("h3", `${engine} vs. ${baseline}`, h("span.muted", describeLoad(load))),
    ui.renderTable(`${engine} vs. ${baseline}`, rows, [
      [isMean ? "Mean of repeats" : "Metric", ({ metric }) => METRICS[metric][0], "key"],
      [baseline, (row) => renderMetricValue(row.metric, row.baseline)],
      [engine, (row) => renderMetricValue(row.metric, row.value)],
      ...createRatioColumns(metrics, "95% interval"),
    ]),
    h(
      "div.footnote",
      isMean &&
        h("p", "Each value is the mean of its repeats, which can differ from the pooled value."),
      metrics.every(({ finding }) => finding === "untested" || finding === "incomparable") &&
        h("p", "Untested: estimating the variance requires repeats; use 5."),
      ui.renderList(notes),
    ),
  );
}

/** Renders the comparisons at one load, initially the load that `answers` are about. */
export function renderComparisonSection(
  report: Report,
  groups: SeriesGroup[],
  answers: Answer[],
): Child {
  const listComparisons = ({ series }: SeriesGroup): Comparison[] =>
    report.comparisons.filter(({ load }) =>
      series.every(({ result }) => isSameLoad(result.load, load))
    );
  const comparedGroups = groups.filter((group) => listComparisons(group).length > 0);
  return comparedGroups.length > 0 && ui.renderSection(
    "Comparison",
    COMPARISON_DESCRIPTION,
    renderLoadSelect(
      "Load compared",
      comparedGroups,
      selectInitialGroup(report, comparedGroups, answers),
      (group) => listComparisons(group).map(renderComparisonCard),
    ),
  );
}
