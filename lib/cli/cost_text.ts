import { describeCheapest } from "../analysis/cheapest.ts";
import { createEfficiencyTables } from "../analysis/efficiency_tables.ts";
import { describeLoad } from "../load/profiles.ts";
import type { Report } from "../schema/report.ts";
import { LAYOUTS } from "./layouts.ts";

/** The cost, energy and speculative decoding of each step; empty if the run has none of them. */
export function formatEfficiency(report: Report, layout = LAYOUTS.terminal): string {
  const sections = createEfficiencyTables(report).map(({ title, columns, footnotes }) => {
    if (columns.length === 0) return layout.formatList(footnotes);
    const rows = report.results.map((step) => [
      layout.escapeText(`${step.engine}, ${describeLoad(step.load)}`),
      ...columns.map(({ formatCell }) => formatCell(step)),
    ]);
    const headings = ["Step", ...columns.map(({ title }) => title)];
    return layout.formatSection(title, headings, rows, layout.formatList(footnotes));
  });
  return [...sections, layout.formatList(describeCheapest([report]))].filter(Boolean).join("\n\n");
}
