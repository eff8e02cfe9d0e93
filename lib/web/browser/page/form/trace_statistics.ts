import type { StoredTrace } from "../../../../schema/api.ts";
import { formatColumnMapping } from "../../../../schema/column_mapping.ts";
import type { Inspection, TraceDistribution } from "../../../../schema/inspection.ts";
import {
  formatCount,
  formatCountWithNoun,
  formatDuration,
  formatPercent,
} from "../../../../util/format.ts";
import { type ChartSpec, renderCharts } from "../../ui/chart.ts";
import * as ui from "../../ui/components.ts";
import { type Child, createElement as h } from "../../ui/dom.ts";
import { formatSkippedRows } from "../../ui/format.ts";

export type Trace = StoredTrace & Inspection;

/** Charts a histogram as a cumulative distribution, because its bins differ in width. */
function createCdfSpec(title: string, x: ChartSpec["x"], values: TraceDistribution): ChartSpec {
  let cumulativeCount = 0;
  const points = values.histogram.map((bin): [number, number] => [
    Math.min(bin.to, values.max),
    100 * (cumulativeCount += bin.count) / values.count,
  ]);
  const [p50, p99] = [values.p50, values.p99].map(Math.round).map(formatCount);
  const label = `median ${p50}, p99 ${p99} ${x.unit}`;
  return {
    title,
    x,
    y: { label: "Cumulative requests", unit: "%" },
    showPoints: true,
    lines: [{ label, colorIndex: 0, points: [[values.min, 0], ...points] }],
  };
}

function markEstimated(title: string, isEstimated: boolean): string {
  return isEstimated ? `${title} (estimated)` : title;
}

export function renderTraceStatistics(trace: Trace): Child {
  const { input_tokens, output_tokens, arrival_seconds: arrivals } = trace.distributions;
  const sessions = formatCountWithNoun(trace.sessions, "session");
  const reuseLabel = markEstimated("Prefix reuse", trace.prefix_reuse_estimated);
  const warnings = Object.entries({
    "Skipped rows: ": formatSkippedRows(trace.left_out),
    "Unused fields: ": trace.unused_fields?.join(", "),
    "Time unit, inferred from Unix time: ": trace.inferred_time_unit,
  });
  const charts = Object.entries({ Input: input_tokens, Output: output_tokens })
    .flatMap(([label, lengths]) => {
      if (!lengths) return [];
      const title = markEstimated(`${label} length`, lengths.estimated);
      return createCdfSpec(title, { label, unit: "tokens" }, lengths);
    });
  if (arrivals) charts.push(createCdfSpec("Arrivals", { label: "Time", unit: "s" }, arrivals));
  return [
    h(
      "div.tiles",
      ui.renderTile("Requests", formatCount(trace.requests), "", sessions),
      trace.trees &&
        ui.renderTile(
          "Child agents",
          formatCount(trace.trees.children),
          "",
          formatCountWithNoun(trace.trees.child_requests, "request"),
        ),
      ui.renderTile("Input tokens", formatCount(trace.input_tokens)),
      ui.renderTile("Output tokens", formatCount(trace.output_tokens)),
      ui.renderTile(
        "Duration",
        formatDuration(trace.duration_seconds),
        "",
        !arrivals && "no timestamps",
      ),
      ui.renderTile(reuseLabel, formatPercent(trace.prefix_reuse)),
    ),
    trace.columns && h("p.muted", `Columns: ${formatColumnMapping(trace.columns)}`),
    warnings.map(([title, text]) => text && ui.renderNotice("warning", title, text)),
    renderCharts(charts, "small"),
  ];
}
