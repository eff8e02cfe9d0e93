import { describeCheapest } from "../../../analysis/cheapest.ts";
import { createEfficiencyTables } from "../../../analysis/efficiency_tables.ts";
import { findParetoFrontier } from "../../../analysis/pareto.ts";
import { hasSlo } from "../../../analysis/slo.ts";
import { compareLoads, describeLoad } from "../../../load/profiles.ts";
import type { Report } from "../../../schema/report.ts";
import { formatNumber } from "../../../util/format.ts";
import { type ChartLine, type ChartSpec, renderCharts } from "../ui/chart.ts";
import * as ui from "../ui/components.ts";
import { type Child, createElement as h } from "../ui/dom.ts";
import {
  ENGINE_COLUMN,
  getMissSeverity,
  listEngineNames,
  LOAD_COLUMN,
  renderStepBadge,
  type Series,
} from "./series.ts";

/** A line through the engine's Pareto frontier, and unconnected points for its dominated steps. */
function createEngineLines(report: Report, engine: string, colorIndex: number): ChartLine[] {
  const points = report.results.flatMap((step) => {
    const x = step.cost?.output_tokens_per_second_per_user;
    const y = step.cost?.output_tokens_per_second_per_gpu;
    // The throughput of a step that stopped early is underestimated, and a ramp has no single load.
    return step.engine === engine && !step.stopped && !step.load.stages && x && y
      ? { x, y, step }
      : [];
  });
  const frontier = findParetoFrontier(points);
  const dominated = points.filter((point) => !frontier.includes(point)).sort((a, b) => a.x - b.x);
  return [frontier, dominated].filter((group) => group.length > 0).map((group) => ({
    label: group === frontier ? engine : `${engine}, off the frontier`,
    colorIndex,
    isScatter: group === dominated,
    points: group.map(({ x, y }) => [x, y]),
    pointLabels: group.map(({ x, step }) =>
      `${formatNumber(x)} tokens/s per user (${describeLoad(step.load)})`
    ),
    missedIndexes: group.flatMap(({ step }, index) => getMissSeverity(step, report) ? index : []),
  }));
}

function renderParetoChart(report: Report): Child {
  const lines = listEngineNames(report)
    .flatMap((engine, colorIndex) => createEngineLines(report, engine, colorIndex));
  const spec: ChartSpec = {
    title: "Pareto frontier: throughput per declared GPU vs. speed per user",
    x: { label: "Speed per user", unit: "tokens/s" },
    y: { label: "Output per GPU", unit: "tokens/s" },
    showPoints: true,
    lines,
  };
  return lines.length > 0 && renderCharts([spec]);
}

export function renderCostSection(report: Report, series: Series[]): Child {
  const tables = createEfficiencyTables(report);
  if (tables.length === 0) return null;
  const rows = series.toSorted((a, b) =>
    a.colorIndex - b.colorIndex || compareLoads(a.result.load, b.result.load)
  );
  const [cheapest, ...details] = describeCheapest([report]);
  return ui.renderSection(
    "Cost and efficiency",
    null,
    cheapest && ui.renderNotice("info", cheapest, details.length > 0 && h("p", details.join(" "))),
    renderParetoChart(report),
    tables.map(({ title, columns, footnotes }) => [
      h("h3.table-title", title),
      columns.length > 0 && ui.renderTable<Series>(title, rows, [
        ENGINE_COLUMN,
        LOAD_COLUMN,
        hasSlo(report) && ["Result", ({ result }) => renderStepBadge(result, report), "status"],
        ...columns.map(({ title, formatCell }): ui.Column<Series> => [
          title,
          ({ result }) => formatCell(result),
        ]),
      ]),
      footnotes.length > 0 && h("p.footnote", footnotes.join(" ")),
    ]),
  );
}
