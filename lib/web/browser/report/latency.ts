import { CURVE_PERCENTILES } from "../../../schema/curve_percentiles.ts";
import type { Distribution } from "../../../schema/report.ts";
import { renderCharts } from "../ui/chart.ts";
import { type Child, createElement as h } from "../ui/dom.ts";
import { formatCount, formatNumber } from "../../../util/format.ts";
import * as ui from "../ui/components.ts";
import { createLines, ENGINE_COLUMN, hasMetric, LATENCY_METRICS, type Series } from "./series.ts";

const TABLE_METRICS = [
  ...LATENCY_METRICS,
  { key: "first_answer_ms", label: "First answer token" },
  { key: "ttft_from_due_ms", label: "TTFT from due" },
  { key: "e2e_from_due_ms", label: "E2E from due" },
] as const;

const STATISTICS = ["mean", "min", "p50", "p90", "p95", "p99", "max"] as const;

export const FEW_SAMPLES_FOOTNOTE = "* Fewer than five samples lie above this percentile.";

/** Renders a statistic, with an asterisk if the sample count is too low for it. */
export function renderStatistic(values: Distribution, name: typeof STATISTICS[number]): Child {
  const hasFewSamples = values[name] !== null && values.too_few_samples.some((p) => p === name);
  return h(hasFewSamples ? "span.few-samples" : "span", formatNumber(values[name]));
}

export function renderLatencySection(series: Series[]): HTMLElement {
  const pointLabels = CURVE_PERCENTILES.map((percentile) => `p${percentile}`);
  const isShown = ({ key }: { key: string }): boolean => hasMetric(series, key);
  const charts = renderCharts(
    LATENCY_METRICS.filter(isShown).map(({ key, label, title }) => ({
      title: `${title} (${label})`,
      x: { label: "Percentile", unit: "%", max: 100 },
      y: { label, unit: "ms" },
      lines: createLines(
        series,
        ({ curves }) => curves[key].map((y, i) => [CURVE_PERCENTILES[i], y]),
      )
        .map((line) => ({ ...line, pointLabels })),
    })),
  );
  const rows = TABLE_METRICS.filter(isShown).flatMap(({ key, label: metric }) =>
    series.map((entry) => ({ ...entry, metric, values: entry.result[key] }))
  );
  const table = ui.renderTable("Latency percentiles", rows, [
    ["Metric", ({ metric }) => metric, "key"],
    ENGINE_COLUMN,
    ["Samples", ({ values }) => formatCount(values.count)],
    ...STATISTICS.map((name): ui.Column<typeof rows[number]> => [
      `${name} (ms)`,
      ({ values }) => renderStatistic(values, name),
    ]),
  ]);
  const footnote = `${FEW_SAMPLES_FOOTNOTE} "From due" is measured from the scheduled send time.`;
  const details = ui.renderDetails("Percentiles as a table", table, h("p.footnote", footnote));
  return ui.renderSection("Latency", "Successful requests, by percentile.", charts, details);
}
