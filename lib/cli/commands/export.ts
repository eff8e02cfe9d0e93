import { mkdirSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { type Command, Option } from "commander";
import { toCsv, toVllmResults } from "../../reports/exporters.ts";
import { toTimelineCsv } from "../../reports/timeline_csv.ts";
import { verifyReportText } from "../../reports/verify_document.ts";
import type { Report } from "../../schema/report.ts";
import { createFile, getTemporaryPath, rejectInputOverwrite } from "../../util/output_files.ts";
import { type CliContext, resolveUserPath } from "../context.ts";
import { createOutputError } from "../files.ts";
import { addKeyFlag } from "../flags.ts";
import { loadTrustedKeys, readReportFile } from "../report_files.ts";
import { formatMarkdownReport } from "../report_markdown.ts";
import { printJson, printToStderr, sanitizeText } from "../terminal.ts";

export const HELP_FOOTER = `
The report is verified first; the export is unsigned. The exit status is 1 if the run is not
MEASURED, and each result includes its state.

Examples:
  runbind export run > run.csv
  runbind export run --format markdown > summary.md
  runbind export run --format timeline > timeline.csv
  runbind export run --format vllm --out results`;

/** File names identify the run, so that the exports of many runs can share a directory. */
function createExportFiles(report: Report, format: string): [name: string, text: string][] {
  const runPrefix = `${report.started_at.replace(/\D/g, "")}-${report.manifest_sha256.slice(0, 8)}`;
  if (format === "csv") return [[`${runPrefix}.csv`, toCsv(report)]];
  if (format === "timeline") return [[`${runPrefix}-timeline.csv`, toTimelineCsv(report)]];
  if (format === "markdown") return [[`${runPrefix}.md`, `${formatMarkdownReport(report)}\n`]];
  return toVllmResults(report).map((result, index) => [
    `${runPrefix}-${index}-${report.results[index].engine}.json`.replace(/[^\w.-]/g, "_"),
    `${JSON.stringify(result)}\n`,
  ]);
}

/** Writes every file before it renames any, so a full disk leaves the directory unchanged. */
function writeFiles(
  directory: string,
  files: [name: string, text: string][],
  inputPaths: string[],
): void {
  const paths = files.map(([name]) => join(directory, name));
  rejectInputOverwrite(paths, inputPaths);
  const temporaryPaths = paths.map(getTemporaryPath);
  try {
    mkdirSync(directory, { recursive: true });
    using cleanup = new DisposableStack();
    for (const [index, [, text]] of files.entries()) {
      createFile(temporaryPaths[index], text);
      cleanup.defer(() => rmSync(temporaryPaths[index], { force: true }));
    }
    for (const [index, path] of paths.entries()) renameSync(temporaryPaths[index], path);
  } catch (error) {
    throw createOutputError(error);
  }
  for (const path of paths) console.log(sanitizeText(path));
}

async function runExport(
  path: string,
  { format = "csv", out, key }: { format?: string; out?: string; key?: string[] },
  context: CliContext,
): Promise<void> {
  const { text, path: reportPath } = await readReportFile(path, context);
  const { report } = await verifyReportText(text, await loadTrustedKeys(key, context));
  const inputPaths = [reportPath, ...key ?? []].map((input) => resolveUserPath(context, input));
  if (out) writeFiles(resolveUserPath(context, out), createExportFiles(report, format), inputPaths);
  else if (format === "csv") console.log(toCsv(report).replace(/\n$/, ""));
  else if (format === "timeline") console.log(toTimelineCsv(report).replace(/\n$/, ""));
  else if (format === "markdown") console.log(formatMarkdownReport(report));
  else printJson(toVllmResults(report));
  if (report.verdict.state === "MEASURED") return;
  printToStderr(
    `runbind: the run is ${report.verdict.state}; do not rely on these metrics\n`,
  );
  Deno.exitCode = 1;
}

export function defineCommand(command: Command, context: CliContext): void {
  addKeyFlag(command)
    .argument("<report>", "report.json, report.html, or a run's directory or id")
    .addOption(
      new Option("--format <name>", "default: csv").choices([
        "csv",
        "markdown",
        "timeline",
        "vllm",
      ]),
    )
    .option(
      "--out <directory>",
      "write files there: one CSV or Markdown file, or one vLLM result for each step",
    )
    .action((path, flags) => runExport(path, flags, context));
}
