import { describeAnswerCriterion, describeAnswers, formatAnswer } from "../analysis/answer.ts";
import { getSloStatus } from "../analysis/slo.ts";
import type { Report, StepResult } from "../schema/report.ts";
import { applyStyle, sanitizeText } from "./terminal.ts";

const SEVERITY_STYLES = {
  success: "green",
  warning: "yellow",
  error: "red",
  info: "bold",
} as const;

/** The paragraph that leads a report in the terminal. */
export function formatAnswers(report: Report): string {
  const answers = describeAnswers(report);
  const lines = answers.flatMap((answer) => [
    applyStyle(SEVERITY_STYLES[answer.severity], sanitizeText(formatAnswer(answer))),
    ...answer.details.map((line) => `  ${sanitizeText(line)}`),
  ]);
  const criterion = lines.length > 0 && describeAnswerCriterion(report, answers);
  const { state } = report.verdict;
  if (lines.length > 0 && state !== "MEASURED") {
    lines.unshift(applyStyle("red", `The run is ${state}; see the verdict below.`));
  }
  return [...lines, ...criterion ? [applyStyle("dim", criterion)] : []].join("\n");
}

/** The cell of the SLO column. A step that is not MEASURED has no SLO result. */
export function formatSloStatus(
  step: StepResult,
  report: Report,
  style: typeof applyStyle,
): string {
  const status = getSloStatus(step, report);
  if (status === "met") return style("green", "met");
  if (status === "missed") return style("red", "missed");
  return status === "unsustained" ? style("red", "not sustained") : "–";
}
