import {
  CHECK_COLUMNS,
  CHECK_LEGEND,
  type CheckedStep,
  listCheckExplanations,
} from "../../../analysis/output_check_table.ts";
import { describeLoad } from "../../../load/profiles.ts";
import type { CheckState } from "../../../schema/output_check.ts";
import * as ui from "../ui/components.ts";
import { type Child, createElement as h } from "../ui/dom.ts";

const SEVERITIES: Record<CheckState, ui.Severity> = {
  passed: "success",
  failed: "error",
  untested: "warning",
  inconclusive: "warning",
};

export function renderOutputCheckSection(steps: CheckedStep[]): Child {
  if (steps.length === 0) return null;
  const explanations = listCheckExplanations(steps);
  return ui.renderSection(
    "Output check",
    CHECK_LEGEND,
    ui.renderTable("Output check by step", steps, [
      ["Engine", ({ engine }) => engine, "key"],
      ["Load", ({ load }) => describeLoad(load), "key"],
      ...CHECK_COLUMNS.map(([title, format]): ui.Column<CheckedStep> => [
        title,
        ({ output_check }) => format(output_check),
      ]),
      [
        "Result",
        ({ output_check: { state } }) => ui.renderBadge(state, SEVERITIES[state]),
        "status",
      ],
    ], {
      getSeverity: ({ output_check }) => output_check.state === "failed" ? "error" : undefined,
    }),
    explanations.length > 0 && h("div.footnote", ui.renderList(explanations)),
  );
}
