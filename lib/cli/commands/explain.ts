import { dirname, join } from "node:path";
import type { Command } from "commander";
import { createExplanation } from "../../reports/explain_report.ts";
import { verifyReportText } from "../../reports/verify_document.ts";
import { type CliContext, resolveUserPath } from "../context.ts";
import { isDirectory } from "../files.ts";
import { addKeyFlag, attributeProblems, parseNumberFlag } from "../flags.ts";
import { loadTrustedKeys, readReportFile } from "../report_files.ts";
import { formatExplanation } from "../tail_text.ts";
import { printJson } from "../terminal.ts";

export const HELP_FOOTER = `
For TTFT, ITL and E2E in each step, it lists the slowest requests and says what distinguishes them:
longer prompts, cache misses, queueing, a stall of all streams, the client, or nothing. The report
is verified first.

Examples:
  runbind explain run
  runbind explain run --top 20 --json`;

async function runExplain(
  location: string,
  { key, results, top, json }: { key?: string[]; results?: string; top?: number; json?: boolean },
  context: CliContext,
): Promise<void> {
  const { text, path } = await readReportFile(location, context);
  const { report } = await verifyReportText(text, await loadTrustedKeys(key, context));
  const resultsPath = results
    ? resolveUserPath(context, results)
    : join(dirname(path), "results.jsonl");
  const hasResults = results || await isDirectory(resultsPath) === false;
  const explanation = await createExplanation(
    report,
    hasResults ? { path: resultsPath } : undefined,
    { top },
  ).catch((error) => {
    throw attributeProblems(error, (field) => `--${field}`);
  });
  if (json) printJson(explanation);
  else console.log(formatExplanation(explanation));
}

export function defineCommand(command: Command, context: CliContext): void {
  addKeyFlag(command)
    .argument("<run>", "a run's id or directory, report.json or report.html")
    .option("--top <count>", "the requests to list for each latency; default: 5", parseNumberFlag)
    .option("--results <file>", "the run's results.jsonl, if it is not beside the report")
    .option("--json", "print one JSON document on stdout")
    .action((location, flags) => runExplain(location, flags, context));
}
