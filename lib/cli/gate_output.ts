// The flags and the output that `gate` and `runs gate` share.
import { appendFileSync } from "node:fs";
import { type Command, Option } from "commander";
import { hasFailedGate } from "../analysis/baseline.ts";
import { type GateOutcome, GateRequest } from "../schema/history.ts";
import { formatRunReference, type Run } from "../schema/run.ts";
import { createInputError, getOsErrorCause } from "../util/error.ts";
import { formatError } from "./advice_flags.ts";
import { formatCompareOutcome, GATE_EXIT_CODES } from "./comparison_text.ts";
import { type CliContext, resolveUserPath } from "./context.ts";
import { collectRepeatedFlag, parseNumberFlag } from "./flags.ts";
import { LAYOUTS } from "./layouts.ts";
import { parseFlags } from "./parse_flags.ts";
import type { RunFlags } from "./run_flags.ts";
import { printJson } from "./terminal.ts";

export const GATE_HELP = `
The baseline is the latest MEASURED run that has the --baseline labels and the same workload, load,
SLO, engine names and models. A run that fails its gate is not a baseline until you accept it with
\`runbind runs edit ID --accept\`.

Exit status:
  0  passed, or the first run with the labels, which becomes the baseline
  1  a metric is worse by more than the limit, and by more than noise
  2  invalid input
  3  undecided: the run is not MEASURED, a check is inconclusive, or no baseline is comparable`;

const TITLES = {
  passed: "Passed",
  regressed: "Regressed",
  inconclusive: "Inconclusive",
  no_baseline: "No baseline",
};

export function addGateFlags(command: Command): Command {
  return command.optionsGroup("Gate:")
    .requiredOption(
      "--baseline <key=value>",
      "a label of the baseline; repeatable",
      collectRepeatedFlag,
    )
    .requiredOption(
      "--max-regression <percent>",
      "exit 1 if a metric is worse by more",
      parseNumberFlag,
    )
    .option("--require-baseline", "exit 3 even on the first run with the labels")
    .addOption(new Option("--markdown", "print Markdown").conflicts("json"))
    .option("--summary <file>", "append Markdown to this file, such as $GITHUB_STEP_SUMMARY");
}

function formatGateOutcome(outcome: GateOutcome, layoutName: keyof typeof LAYOUTS): string {
  const { status, reason, run, baseline, next_baseline, comparison } = outcome;
  const { escapeText, formatList, applyStyle } = LAYOUTS[layoutName];
  const describeRun = (item: Run): string =>
    [formatRunReference(item), item.summary?.headline?.text].filter(Boolean).join(", ");
  const title = `${TITLES[status]}: ${escapeText(reason)}`;
  const lines = [
    `Run: ${describeRun(run)}`,
    baseline && `Baseline: ${describeRun(baseline)}`,
    run.summary && `Workload: ${run.summary.workload}; ${run.summary.load}`,
    `Next baseline: ${next_baseline === run.id ? "this run" : next_baseline ?? "none"}`,
    run.verdict === "MEASURED" && hasFailedGate(run) &&
    `To make this run the baseline: runbind runs edit ${run.id} --accept`,
  ];
  return [
    layoutName === "markdown" ? `## ${title}` : applyStyle("bold", title),
    formatList(lines.filter((line) => typeof line === "string")),
    comparison && formatCompareOutcome(comparison, [baseline!.id, run.id], layoutName),
  ].filter(Boolean).join("\n\n");
}

function appendSummary(flags: RunFlags, context: CliContext, text: string): void {
  try {
    if (flags.summary) appendFileSync(resolveUserPath(context, flags.summary), text);
  } catch (error) {
    const message = `--summary cannot be written: ${getOsErrorCause(error)}`;
    throw createInputError("unwritable_file", message);
  }
}

/** Validates the gate's flags, calls `evaluate`, prints its outcome and sets the exit status. */
export async function runGateCommand(
  flags: RunFlags,
  context: CliContext,
  evaluate: (request: GateRequest) => Promise<GateOutcome>,
): Promise<void> {
  const request = parseFlags(GateRequest, flags);
  // An unwritable file is reported before any load is sent.
  appendSummary(flags, context, "");
  const outcome = await evaluate(request).catch((error) => {
    // Exit status 1 is reserved for a regression.
    Deno.exitCode = GATE_EXIT_CODES.inconclusive;
    const message = LAYOUTS.markdown.escapeText(formatError(error));
    appendSummary(flags, context, `## The gate did not run\n\n${message}\n\n`);
    throw error;
  });
  // An exit status that is already set means that the run's files could not be saved.
  const isPassed = outcome.passed && Deno.exitCode === 0;
  const failure = outcome.status === "regressed" ? "regressed" : "inconclusive";
  Deno.exitCode = GATE_EXIT_CODES[isPassed ? "passed" : failure];
  appendSummary(flags, context, `${formatGateOutcome(outcome, "markdown")}\n\n`);
  if (flags.json) printJson(outcome);
  else console.log(formatGateOutcome(outcome, flags.markdown ? "markdown" : "terminal"));
}
