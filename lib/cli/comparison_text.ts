import type { CapacityComparison, CompareOutcome } from "../schema/compare_outcome.ts";
import {
  describeDefinitionChanges,
  describeGate,
  getMetricLabel,
  hasRepeatMeans,
} from "../analysis/describe_comparison.ts";
import { describeLoad } from "../load/profiles.ts";
import type { Comparison, Difference } from "../schema/report.ts";
import { formatNumber, formatRatio } from "../util/format.ts";
import { type Layout, LAYOUTS } from "./layouts.ts";
import { formatOutputCheck } from "./output_check_text.ts";

export const GATE_EXIT_CODES = { passed: 0, regressed: 1, inconclusive: 3 };

const FINDING_COLORS = {
  better: "green",
  worse: "red",
  indistinguishable: "dim",
  untested: "dim",
  incomparable: "yellow",
  passed: "green",
  regressed: "red",
  inconclusive: "yellow",
} as const;

function formatFindingCells(
  { ratio, interval, finding }: Pick<Difference, "ratio" | "interval" | "finding">,
  layout: Layout,
): string[] {
  const intervalText = interval
    ? `${formatRatio(interval.low)} to ${formatRatio(interval.high)}`
    : "–";
  return [
    ratio === null ? "–" : `${formatRatio(ratio)}×`,
    intervalText,
    layout.applyStyle(FINDING_COLORS[finding], finding),
  ];
}

function formatNotes(notes: string[], layout: Layout): string {
  return layout.formatList(notes.map((note) => `Note: ${note}`));
}

/** Whether repeats gave the comparison a confidence interval. */
export function isTestedComparison({ metrics }: Comparison): boolean {
  return metrics.some(({ interval }) => interval);
}

export function formatComparison(comparison: Comparison, layout = LAYOUTS.terminal): string {
  const { engine, baseline, load, metrics, notes } = comparison;
  const metricHeading = hasRepeatMeans(comparison) ? "mean of repeats" : "metric";
  return layout.formatSection(
    layout.escapeText(`${engine} against ${baseline}, ${describeLoad(load)}`),
    [metricHeading, "baseline", "value", "ratio", "95% interval", "finding"],
    metrics.map((difference) => [
      getMetricLabel(difference.metric),
      formatNumber(difference.baseline),
      formatNumber(difference.value),
      ...formatFindingCells(difference, layout),
    ]),
    formatNotes(notes, layout),
  );
}

function formatCapacitySection(capacity: CapacityComparison, layout: Layout): string {
  const loads = [capacity.baseline_load, capacity.load].map(describeLoad);
  return layout.formatSection(
    layout.escapeText(`${capacity.engine} against ${capacity.baseline}`),
    ["metric", "baseline", "value", "ratio", "bracket range", "finding"],
    [["capacity", ...loads, ...formatFindingCells(capacity, layout)]],
    formatNotes(capacity.notes, layout),
  );
}

/** Formats the output of `compare`. `paths` are the command's arguments. */
export function formatCompareOutcome(
  outcome: CompareOutcome,
  paths: string[],
  layoutName: keyof typeof LAYOUTS,
): string {
  const layout = LAYOUTS[layoutName];
  const { reports, comparisons, capacities, notes } = outcome;
  const hasUntested = !comparisons.every(isTestedComparison);
  return [
    layout.formatList(
      reports.flatMap(({ model, started_at, answers = [] }, index) => [
        `Report ${index + 1}: ${paths[index]} (${model}, ${started_at})`,
        ...answers.map((answer) => `In report ${index + 1}, ${answer}`),
      ]),
    ),
    ...comparisons.map((comparison) => formatComparison(comparison, layout)),
    ...capacities.map((capacity) => formatCapacitySection(capacity, layout)),
    formatOutputCheck(outcome.output_checks ?? [], layout),
    layout.formatList(outcome.cost_summary ?? []),
    formatNotes([...notes, ...describeDefinitionChanges(outcome)], layout),
    hasUntested &&
    layout.applyStyle("dim", "Use --repeats 5 to measure the variance between runs."),
    ...describeGate(outcome).map(({ status, title, summary, lines }) =>
      `${layout.applyStyle(FINDING_COLORS[status], title)}${summary}\n${layout.formatList(lines)}`
        .trimEnd()
    ),
  ].filter(Boolean).join("\n\n");
}
