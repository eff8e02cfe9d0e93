import { type ChartSpec, renderCharts } from "../ui/chart.ts";
import type { Child } from "../ui/dom.ts";
import { formatCount, formatNumber } from "../../../util/format.ts";
import * as ui from "../ui/components.ts";
import { createLines, ENGINE_COLUMN, hasMetric, type Series } from "./series.ts";

type TurnSelector = (row: Series["result"]["by_turn"][number]) => number | null;

const MAX_TURN_INDEX = 31;
const getTtft: TurnSelector = (row) => row.ttft_ms.p50;
const getE2e: TurnSelector = (row) => row.e2e_ms.p50;
const getInputTokens: TurnSelector = (row) => row.mean_input_tokens;

export function renderTurnsSection(series: Series[]): Child {
  const turns = series.flatMap(({ result }) => result.by_turn.map(({ turn }) => turn));
  if (turns.length === 0) return null;
  const createSpec = (title: string, y: ChartSpec["y"], getValue: TurnSelector) => ({
    title,
    x: { label: "", unit: "Turn", min: Math.min(...turns) - 0.2, isInteger: true },
    y,
    showPoints: true,
    lines: createLines(series, ({ by_turn }) => by_turn.map((row) => [row.turn, getValue(row)]))
      .map((line) => ({ ...line, pointLabels: line.points.map(([turn]) => `turn ${turn}`) })),
  });
  const rows = series.flatMap((entry) => entry.result.by_turn.map((row) => ({ ...entry, ...row })));
  return ui.renderSection(
    "By turn",
    [
      "A conversation's prompt grows with each turn, numbered from 0. ",
      series.some(({ result }) => result.sessions?.child) &&
      "In a session tree, the requests of sub-agents are numbered too. ",
      turns.includes(MAX_TURN_INDEX) && `Turn ${MAX_TURN_INDEX} includes all later turns.`,
    ],
    renderCharts([
      hasMetric(series, "ttft")
        ? createSpec("Time to first token", { label: "Median TTFT", unit: "ms" }, getTtft)
        : createSpec("End-to-end latency", { label: "Median E2E", unit: "ms" }, getE2e),
      createSpec("Prompt length", { label: "Mean input", unit: "tokens" }, getInputTokens),
    ]),
    ui.renderDetails(
      "Turns as a table",
      ui.renderTable("Metrics by turn", rows, [
        ENGINE_COLUMN,
        ["Turn", (row) => `turn ${row.turn}`, "key"],
        ["Succeeded", (row) => formatCount(row.ok)],
        ["Failed", (row) => formatCount(row.failed)],
        ["Mean input (tokens)", (row) => formatNumber(row.mean_input_tokens)],
        ["Mean cached (tokens)", (row) => formatNumber(row.mean_cached_tokens)],
        hasMetric(series, "ttft") && ["p50 TTFT (ms)", (row) => formatNumber(row.ttft_ms.p50)],
        hasMetric(series, "tpot") && ["p50 TPOT (ms)", (row) => formatNumber(row.tpot_ms.p50)],
        ["p50 E2E (ms)", (row) => formatNumber(row.e2e_ms.p50)],
      ]),
    ),
  );
}
