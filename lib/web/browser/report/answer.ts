import { type Answer, describeAnswerCriterion } from "../../../analysis/answer.ts";
import type { Report } from "../../../schema/report.ts";
import * as ui from "../ui/components.ts";
import { type Child, createElement as h } from "../ui/dom.ts";
import { listEngineNames } from "./series.ts";
import { describeRequestCounts } from "./summary.ts";

/** Renders each engine's result as a sentence. A run that is not MEASURED has a notice above it. */
export function renderAnswers(report: Report, answers: Answer[]): Child {
  if (answers.length === 0) return null;
  const engines = listEngineNames(report);
  const items = answers.map(({ engine, text, details, severity }) =>
    h(
      `div.answer.${severity}`,
      h("p.headline", ui.renderSwatch(engine, engines.indexOf(engine)), ` ${text}.`),
      details.map((detail) => h("p.muted", detail)),
    )
  );
  const isMeasured = report.verdict.state === "MEASURED";
  const footnote = [
    describeAnswerCriterion(report, answers) || "This run has no SLO.",
    isMeasured && ` The measurement is valid (MEASURED). ${describeRequestCounts(report)}`,
  ];
  return h(
    "div.card.answers",
    { role: "group", "aria-label": "Result" },
    items,
    h("p.footnote", footnote),
  );
}
