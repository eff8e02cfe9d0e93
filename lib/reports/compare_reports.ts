import { describeAnswers, formatAnswer } from "../analysis/answer.ts";
import { listDefinitionChanges } from "../analysis/definition_changes.ts";
import { describeCheapest } from "../analysis/cheapest.ts";
import { evaluateGate } from "../analysis/gate.ts";
import { compareOutputChecks } from "../analysis/output_check_notes.ts";
import { pairReports } from "../analysis/report_pairs.ts";
import { hasSlo } from "../analysis/slo.ts";
import { createInputError, type FieldDifference, RunbindError } from "../util/error.ts";
import type { CompareOutcome } from "../schema/compare_outcome.ts";
import type { PublicKey, Report } from "../schema/report.ts";
import { createCheckError } from "../signing/envelope.ts";
import { verifyReportText } from "./verify_document.ts";

/** Identifies a report by its 1-based number and, if it has one, its name. */
function describeReport(index: number, names: string[]): string {
  return `report ${index + 1}${names[index] ? ` (${names[index]})` : ""}`;
}

/** Pairs each report with the first. One error lists the differences of all mismatched reports. */
function pairWithBaseline([baseline, ...candidates]: Report[], names: string[]) {
  const [messages, differences]: [string[], FieldDifference[]] = [[], []];
  const pairings = candidates.flatMap((candidate, index) => {
    try {
      return [pairReports(baseline, candidate, index + 2)];
    } catch (error) {
      if (!(error instanceof RunbindError && error.differences)) throw error;
      messages.push(`${describeReport(index + 1, names)}: ${error.message}`);
      differences.push(...error.differences);
      return [];
    }
  });
  if (messages.length === 0) return pairings;
  if (names[0]) messages.push(`the baseline is ${names[0]}`);
  throw Object.assign(createInputError("workload_mismatch", messages.join("; ")), { differences });
}

async function readMeasuredReport(
  text: string,
  trustedKeys: PublicKey[],
) {
  const { report, verification } = await verifyReportText(text, trustedKeys);
  const { state, reasons } = report.verdict;
  if (state !== "MEASURED") {
    const message = `the run is ${state} (${reasons.join("; ")}); only MEASURED runs are compared`;
    throw createCheckError("not_measured", message);
  }
  return { report, key_fingerprint: verification.key_fingerprint! };
}

/**
 * Verifies each report, as JSON or HTML text, and compares the others with the first. `names`
 * identifies the reports in error messages.
 */
export async function compareReports(
  texts: string[],
  trustedKeys: PublicKey[],
  { max_regression, names = [] }: { max_regression?: number; names?: string[] } = {},
): Promise<CompareOutcome> {
  if (texts.length < 2) {
    throw createInputError("too_few_reports", "a comparison needs two reports or more");
  }
  const verified = [];
  for (const [index, text] of texts.entries()) {
    verified.push(
      await readMeasuredReport(text, trustedKeys).catch((error) => {
        if (error instanceof RunbindError) {
          error.message = `${describeReport(index, names)}: ${error.message}`;
        }
        throw error;
      }),
    );
  }
  const reports = verified.map(({ report }) => report);
  const pairings = pairWithBaseline(reports, names);
  const { status, checks, notes } = max_regression === undefined
    ? { status: null, checks: [], notes: [] }
    : evaluateGate(pairings.flatMap(({ pairs }) => pairs), max_regression);
  const cost_summary = describeCheapest(reports);
  const { output_checks, checkNotes } = compareOutputChecks(reports);
  return {
    passed: status === null || status === "passed",
    status,
    max_regression: max_regression ?? null,
    checks,
    regressions: checks.filter(({ status }) => status === "regressed"),
    definition_changes: listDefinitionChanges(reports),
    reports: verified.map(({ report, key_fingerprint }) => {
      const { schema, model, started_at, simulated, manifest_sha256 } = report;
      return {
        schema,
        model,
        started_at,
        simulated,
        manifest_sha256,
        key_fingerprint,
        ...hasSlo(report) && { answers: describeAnswers(report).map(formatAnswer) },
      };
    }),
    comparisons: pairings.flatMap(({ comparisons }) => comparisons),
    capacities: pairings.flatMap(({ capacities }) => capacities),
    ...cost_summary.length > 0 && { cost_summary },
    notes: [...pairings.flatMap(({ notes }) => notes), ...notes, ...checkNotes],
    ...output_checks.length > 0 && { output_checks },
  };
}
