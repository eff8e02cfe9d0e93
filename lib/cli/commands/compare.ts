import { type Command, Option } from "commander";
import { compareReports } from "../../library/reports.ts";
import { formatCompareOutcome, GATE_EXIT_CODES } from "../comparison_text.ts";
import type { CliContext } from "../context.ts";
import { addKeyFlag, attributeProblems, parseNumberFlag } from "../flags.ts";
import { loadTrustedKeys, readReportFile } from "../report_files.ts";
import { printJson } from "../terminal.ts";

export const HELP_FOOTER = `
Every report is verified first, must be MEASURED, and must have the baseline's workload. With
--max-regression, the gate checks TTFT, TPOT and E2E (the median, and each of p90, p95 and p99 that
has enough samples), throughput, goodput, error rate and a searched capacity.

Exit status:
  0  passed
  1  a metric is worse by more than the limit, and by more than noise
  2  invalid input
  3  undecided: a check is inconclusive, or a report is not MEASURED or not verified

Examples:
  runbind compare before after
  runbind compare main.json branch.json --key ci.pem --max-regression 5 --markdown`;

async function runCompare(
  paths: string[],
  flags: { key?: string[]; maxRegression?: number; markdown?: boolean; json?: boolean },
  context: CliContext,
): Promise<void> {
  // Exit status 1 is reserved for a regression, so a failure from here on is inconclusive.
  Deno.exitCode = GATE_EXIT_CODES.inconclusive;
  const texts = await Promise.all(
    paths.map(async (path) => (await readReportFile(path, context)).text),
  );
  const trustedKeys = await loadTrustedKeys(flags.key, context);
  const outcome = await compareReports(texts, {
    trustedKeys,
    maxRegression: flags.maxRegression,
    names: paths,
  })
    .catch((error) => {
      if (error.code !== "invalid_option") throw error;
      throw attributeProblems(error, () => "--max-regression");
    });
  if (flags.json) printJson(outcome);
  else console.log(formatCompareOutcome(outcome, paths, flags.markdown ? "markdown" : "terminal"));
  Deno.exitCode = GATE_EXIT_CODES[outcome.status ?? "passed"];
}

export function defineCommand(command: Command, context: CliContext): void {
  addKeyFlag(command)
    .argument("<baseline>", "report.json, report.html, or a run's directory or id")
    .argument("<reports...>", "the runs to compare with it")
    .option("--max-regression <percent>", "exit 1 if a metric is worse by more", parseNumberFlag)
    .addOption(new Option("--markdown", "print Markdown, for a pull request").conflicts("json"))
    .option("--json", "print one JSON document on stdout")
    .action((baseline, reports, flags) => runCompare([baseline, ...reports], flags, context));
}
