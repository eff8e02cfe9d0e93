import { describeAnswerCriterion, describeAnswers, formatAnswer } from "../analysis/answer.ts";
import { listCheckedSteps } from "../analysis/output_check_table.ts";
import { hasSlo } from "../analysis/slo.ts";
import { describeLoad } from "../load/profiles.ts";
import { isApplicableToAny } from "../schema/applicability.ts";
import { describeModels } from "../schema/engine_models.ts";
import type { Report, StepResult } from "../schema/report.ts";
import { formatNumber, formatPercent } from "../util/format.ts";
import { formatSloStatus } from "./answer_text.ts";
import { formatComparison, isTestedComparison } from "./comparison_text.ts";
import { LAYOUTS } from "./layouts.ts";
import { formatOutputCheck } from "./output_check_text.ts";
import { formatRampsAndDrift } from "./ramp_text.ts";
import { formatEfficiency } from "./cost_text.ts";
import { listTailSummaries } from "./tail_text.ts";

const { applyStyle, escapeText, formatList, formatSection } = LAYOUTS.markdown;

type Column = [heading: string, formatCell: (step: StepResult) => string];

function createColumns(report: Report): Column[] {
  const isApplicable = (metric: string): boolean => isApplicableToAny(report.results, metric);
  const sloColumns: Column[] = [
    ["SLO", (step) => formatSloStatus(step, report, applyStyle)],
    ["goodput", ({ goodput }) => formatPercent(goodput.share)],
  ];
  const tokenRateColumn: Column = [
    "output tokens/s",
    ({ throughput }) => formatNumber(throughput.output_tokens_per_second),
  ];
  return [
    ["step", ({ engine, load }) => escapeText(`${engine}, ${describeLoad(load)}`)],
    ["state", ({ state }) => state === "MEASURED" ? state : applyStyle("red", state)],
    ...hasSlo(report) ? sloColumns : [],
    ["requests/s", ({ throughput }) => formatNumber(throughput.requests_per_second)],
    ...isApplicable("output_tokens") ? [tokenRateColumn] : [],
    ...(["ttft", "tpot", "e2e"] as const).filter(isApplicable).map((metric): Column => [
      `${metric.toUpperCase()} p50 (ms)`,
      (step) => formatNumber(step[`${metric}_ms`].p50),
    ]),
  ];
}

/** A summary for a pull request or a CI job: the answers, the verdict and a row per step. */
export function formatMarkdownReport(report: Report): string {
  const { results, verdict, simulated, notes, started_at } = report;
  const columns = createColumns(report);
  const answers = describeAnswers(report);
  const paragraphs = answers.map((answer) =>
    [`**${escapeText(formatAnswer(answer))}**`, ...answer.details.map(escapeText)].join(" ")
  );
  return [
    `## ${escapeText(describeModels(report))}, ${escapeText(started_at)}`,
    verdict.state !== "MEASURED" && `**The run is ${verdict.state}: do not rely on its metrics.**`,
    formatList(verdict.reasons),
    ...paragraphs,
    describeAnswerCriterion(report, answers),
    simulated && "**SIMULATED** engines: these are not hardware results.",
    results.length > 0 && formatSection(
      "Steps",
      columns.map(([heading]) => heading),
      results.map((step) => columns.map(([, formatCell]) => formatCell(step))),
      "",
    ),
    ...report.comparisons.filter(isTestedComparison)
      .map((comparison) => formatComparison(comparison, LAYOUTS.markdown)),
    formatList(listTailSummaries(report)),
    formatRampsAndDrift(report, LAYOUTS.markdown),
    formatEfficiency(report, LAYOUTS.markdown),
    formatOutputCheck(listCheckedSteps(results), LAYOUTS.markdown, verdict.reasons),
    formatList(notes.map((note) => `Note: ${note}`)),
  ].filter(Boolean).join("\n\n");
}
