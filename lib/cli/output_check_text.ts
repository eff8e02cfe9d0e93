import {
  CHECK_COLUMNS,
  CHECK_LEGEND,
  type CheckedStep,
  listCheckExplanations,
} from "../analysis/output_check_table.ts";
import { describeLoad } from "../load/profiles.ts";
import type { Layout } from "./layouts.ts";

const STATE_STYLES = {
  passed: "green",
  failed: "red",
  untested: "yellow",
  inconclusive: "yellow",
} as const;

/** The output check of each step; empty for a run without one. */
export function formatOutputCheck(
  steps: CheckedStep[],
  layout: Layout,
  verdictReasons?: string[],
): string {
  if (steps.length === 0) return "";
  return layout.formatSection(
    "Output check",
    ["engine", "load", ...CHECK_COLUMNS.map(([title]) => title), "result"],
    steps.map(({ engine, load, output_check }) => [
      layout.escapeText(engine),
      describeLoad(load),
      ...CHECK_COLUMNS.map(([, format]) => format(output_check)),
      layout.applyStyle(STATE_STYLES[output_check.state], output_check.state),
    ]),
    layout.formatList([CHECK_LEGEND, ...listCheckExplanations(steps, verdictReasons)]),
  );
}
