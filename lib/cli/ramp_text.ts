import {
  describeDrift,
  DRIFT_COLUMNS,
  listIntervalColumns,
  listRampTables,
  type TextColumn,
} from "../analysis/describe_ramp.ts";
import { formatStepName } from "../analysis/verdict.ts";
import type { Report, StepResult } from "../schema/report.ts";
import { LAYOUTS } from "./layouts.ts";

type Layout = typeof LAYOUTS.terminal;

function formatStep(result: StepResult, layout: Layout): string[] {
  const name = formatStepName(result);
  const formatSection = <Row>(
    title: string,
    columns: TextColumn<Row>[],
    rows: Row[],
    footer: string,
  ) =>
    layout.formatSection(
      layout.escapeText(`${title}: ${name}`),
      columns.map(([heading]) => heading),
      rows.map((row) => columns.map(([, format]) => format(row))),
      footer,
    );
  const sections = listRampTables(result).map(([title, rows]) =>
    formatSection(title, listIntervalColumns(result), rows, "Latencies are in ms, by due time.")
  );
  const drift = describeDrift(result);
  if (!drift) return sections;
  const { metrics } = result.drift!;
  return metrics.some(({ drifted }) => drifted)
    ? [formatSection("Drift", DRIFT_COLUMNS, metrics, layout.escapeText(drift))]
    : [layout.escapeText(`${name}: ${drift}`)];
}

/** The stages and intervals of each ramp, and the drift of each long step; empty without either. */
export function formatRampsAndDrift(
  { results, capacity }: Report,
  layout = LAYOUTS.terminal,
): string {
  // A search overloads the engine by design, which would appear as drift.
  return capacity ? "" : results.flatMap((result) => formatStep(result, layout)).join("\n\n");
}
