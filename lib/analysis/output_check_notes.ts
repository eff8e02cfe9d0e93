import { PROBE_KINDS } from "../schema/output_check.ts";
import type { Report, StepResult } from "../schema/report.ts";
import { computeFisherPValue } from "../util/fisher_exact.ts";
import { formatPercent } from "../util/format.ts";
import { type CheckedStep, listCheckedSteps, PROBE_LABELS } from "./output_check_table.ts";
import { computeSum } from "./statistics.ts";

/** The highest probability that two equal engines are reported to differ. */
const SIGNIFICANCE = 0.01;

/** A sentence for each idle pass rate that is significantly different from the first engine's. */
function* describeIdleDifferences(steps: CheckedStep[]): Generator<string> {
  const [baseline, ...others] = new Map(steps.map((step) => [step.engine, step])).values();
  // Each kind is tested in both directions.
  const significance = SIGNIFICANCE / (2 * PROBE_KINDS.length * others.length);
  for (const other of others) {
    for (const kind of PROBE_KINDS) {
      const [worse, better] = [baseline, other]
        .map(({ engine, output_check }) => ({ engine, ...output_check.kinds[kind].idle }))
        .sort((a, b) => a.pass_rate! - b.pass_rate!);
      if (computeFisherPValue(better, worse) >= significance) continue;
      yield `when idle, ${worse.engine} passes significantly fewer ${PROBE_LABELS[kind]} probes ` +
        `than ${better.engine}: ${formatPercent(worse.pass_rate)} against ` +
        formatPercent(better.pass_rate);
    }
  }
}

/** States the load that the probes added, and how the engines differ when idle. */
export function* generateOutputCheckNotes(results: StepResult[]): Generator<string> {
  const checked = results.filter(({ output_check }) => output_check?.added_load.requests);
  const shares = (["input", "output"] as const).flatMap((kind) => {
    const share = computeSum(checked.map(({ output_check }) =>
      output_check!.added_load[`${kind}_tokens`] ?? NaN
    )) /
      computeSum(checked.map(({ tokens }) =>
        tokens[kind] ?? NaN
      ));
    return Number.isFinite(share) ? `${Math.round(100 * share)}% to the ${kind} tokens` : [];
  });
  if (checked.length > 0) {
    yield `the output check's probes added ${shares.join(" and ") || "load"}; no throughput ` +
      "counts them, so a busy engine measures slower and costlier than without the check, and " +
      "its own metrics include them";
  }
  yield* describeIdleDifferences(listCheckedSteps(results));
}

/** The checks of several reports, with each engine named after its report. */
export function compareOutputChecks(
  reports: Report[],
): { output_checks: CheckedStep[]; checkNotes: string[] } {
  const stepsByReport = reports.map(({ results }, index) =>
    listCheckedSteps(results)
      .map((step) => ({ ...step, engine: `${step.engine} (report ${index + 1})` }))
  );
  const output_checks = stepsByReport.flat();
  const uncheckedNotes = stepsByReport.flatMap((steps, index) =>
    steps.length === 0 && output_checks.length > 0
      ? `report ${index + 1} has no output check, so it was measured without the load of probes`
      : []
  );
  return {
    output_checks,
    checkNotes: [...uncheckedNotes, ...describeIdleDifferences(output_checks)],
  };
}
