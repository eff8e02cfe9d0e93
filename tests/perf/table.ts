// The medians of all rounds as a Markdown table, with each goal met or missed.
import { computePercentile } from "../../lib/util/percentile.ts";
import { formatNumber } from "../../lib/util/format.ts";
import { type Goal, type Round, type Row, ROWS } from "./rows.ts";
import type { Tool } from "./tool.ts";

export interface ToolResults extends Pick<Tool, "name" | "kind" | "version"> {
  rounds: Round[];
}

interface Cell {
  toolResults: ToolResults;
  text: string;
  median?: number;
  isLowerBound?: boolean;
}

const isRunbind = ({ kind }: ToolResults): boolean => kind === "cli" || kind === "rest";

const BASELINE_FILTERS: Record<
  NonNullable<Goal["baselines"]>,
  (toolResults: ToolResults) => boolean
> = {
  best: (toolResults) => !isRunbind(toolResults),
  AIPerf: ({ name }) => name === "aiperf",
};

/** `formatNumber` would round the errors of kernel timestamps to 0. */
function formatMeasurement(value: number): string {
  return Math.abs(value) < 1 ? String(Number(value.toPrecision(2))) : formatNumber(value);
}

function createCell(row: Row, toolResults: ToolResults): Cell {
  const { workload } = row;
  const rounds = toolResults.rounds.filter((round) => round[workload]);
  const successfulRounds = rounds.filter((round) => !round[workload]!.failure);
  const values = successfulRounds.map((round) => row.getValue(round[workload]!, round) ?? NaN)
    .filter(Number.isFinite).sort((a, b) => a - b);
  const failed = rounds.length - successfulRounds.length;
  if (values.length === 0) return { toolResults, text: failed > 0 ? "failed" : "–" };

  const samples = successfulRounds.map((round) => round[workload]!);
  const invalidCount =
    samples.filter(({ reported }) => (reported?.state ?? "MEASURED") !== "MEASURED").length;
  const isLowerBound = samples.some(({ timed_out }) => timed_out);
  const median = computePercentile(values, 50);
  const annotations = [
    failed && `${failed} failed`,
    row.isSelfReported && invalidCount && `${invalidCount} INVALID`,
  ]
    .filter(Boolean);
  const text = `${isLowerBound ? "> " : ""}${formatMeasurement(median)}` +
    (annotations.length > 0 ? ` (${annotations.join(", ")})` : "");
  return { toolResults, text, median, isLowerBound };
}

function evaluateGoal({ higherIsBetter }: Row, { bound, baselines }: Goal, cells: Cell[]): string {
  const measured = cells.filter(({ median }) => median !== undefined);
  const [bestBaseline] = measured.filter(({ toolResults }) =>
    baselines && BASELINE_FILTERS[baselines](toolResults)
  )
    .sort((a, b) => higherIsBetter ? b.median! - a.median! : a.median! - b.median!);
  const goal = `${higherIsBetter ? "≥" : "≤"} ${bound}${baselines ? `× ${baselines}` : ""}`;
  const runbindCells = measured.filter(({ toolResults }) => isRunbind(toolResults));
  if (runbindCells.length === 0 || (baselines && !bestBaseline)) return `${goal}: not tested`;
  const verdicts = runbindCells.map((cell) => {
    const value = cell.median! / (bestBaseline?.median ?? 1);
    const met = higherIsBetter ? value >= bound : value <= bound;
    const verdict = met ? "met" : bestBaseline?.isLowerBound ? "unknown" : "**missed**";
    const ratio = `${bestBaseline?.isLowerBound ? "< " : ""}${Number(value.toPrecision(2))}× `;
    return `${cell.toolResults.kind === "rest" ? "REST " : ""}${
      bestBaseline ? ratio : ""
    }${verdict}`;
  });
  return `${goal}: ${verdicts.join(", ")}`;
}

export function formatTable(results: ToolResults[]): string {
  const lines = [
    ["Metric", ...results.map(({ name }) => name), "Goal"],
    ["---", ...results.map(() => "---:"), "---"],
  ];
  for (const row of ROWS) {
    const cells = results.map((toolResults) => createCell(row, toolResults));
    if (cells.every(({ text }) => text === "–")) continue;
    const goals = row.goals.map((goal) => evaluateGoal(row, goal, cells)).join("; ");
    lines.push([row.title, ...cells.map(({ text }) => text), goals]);
  }
  return lines.map((cells) => `| ${cells.join(" | ")} |`).join("\n");
}
