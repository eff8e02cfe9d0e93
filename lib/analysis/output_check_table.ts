// The output check as text, for the terminal, Markdown and the viewer, which bundles this file.
import { describeLoad } from "../load/profiles.ts";
import type { KindCheck, OutputCheck, ProbeCounts, ProbeKind } from "../schema/output_check.ts";
import type { StepResult } from "../schema/report.ts";
import { formatPercent } from "../util/format.ts";

export const PROBE_LABELS: Record<ProbeKind, string> = {
  code: "code",
  tool_call: "tool-call",
  json: "JSON",
};

export type CheckedStep = Pick<StepResult, "engine" | "load"> & { output_check: OutputCheck };

export const CHECK_LEGEND = "Cells give the probes that passed under load, and on the idle " +
  'engine. "Detects" is the lowest fault rate that every tested kind finds in 95% of runs.';

export function listCheckedSteps(results: StepResult[]): CheckedStep[] {
  return results.flatMap(({ engine, load, output_check }) =>
    output_check ? [{ engine, load, output_check }] : []
  );
}

function formatCounts({ passed, checked }: ProbeCounts): string {
  return `${passed}/${checked}`;
}

function formatKind({ state, idle, loaded }: KindCheck): string {
  const idleText = idle.checked > 0 ? ` (idle ${formatCounts(idle)})` : "";
  return (state === "untested" ? state : formatCounts(loaded)) + idleText;
}

function formatDetectableRate({ kinds }: OutputCheck): string {
  const rates = Object.values(kinds).filter(({ state }) => state !== "untested")
    .map(({ detectable_fault_rate }) => detectable_fault_rate);
  const isKnown = rates.length > 0 && !rates.includes(null);
  return formatPercent(isKnown ? Math.max(...rates as number[]) : null);
}

/** The columns between a row's engine and load and its state. */
export const CHECK_COLUMNS: [title: string, format: (check: OutputCheck) => string][] = [
  ["Code", ({ kinds }) => formatKind(kinds.code)],
  ["Tool call", ({ kinds }) => formatKind(kinds.tool_call)],
  ["JSON", ({ kinds }) => formatKind(kinds.json)],
  ["Foreign codes", ({ foreign_codes }) => String(foreign_codes)],
  ["Detects", formatDetectableRate],
];

/**
 * Each distinct reason once per engine, with its load unless several steps have it. It omits those
 * that `verdictReasons` state.
 */
export function listCheckExplanations(
  steps: CheckedStep[],
  verdictReasons: string[] = [],
): string[] {
  const entries = steps.flatMap(({ engine, load, output_check }) =>
    output_check.reasons.filter((reason) => !verdictReasons.some((text) => text.endsWith(reason)))
      .map((reason) => ({ engine, load, reason }))
  );
  return [...Map.groupBy(entries, ({ engine, reason }) => `${engine} ${reason}`).values()]
    .map(([{ engine, load, reason }, ...others]) =>
      `${engine}${others.length > 0 ? "" : ` (${describeLoad(load)})`}: ${reason}`
    );
}
