import { join } from "node:path";
import type { Command } from "commander";
import { formatStepName } from "../../analysis/verdict.ts";
import { runBenchmark } from "../../library/benchmark.ts";
import { describeLoad } from "../../load/profiles.ts";
import type { Manifest } from "../../schema/manifest.ts";
import type { PreflightSummary } from "../../schema/preflight.ts";
import type { Report, SignedReport } from "../../schema/report.ts";
import { formatRunReference, type Run } from "../../schema/run.ts";
import type { Demo } from "../../simulator/demo.ts";
import type { InputLocations, RunOrigin } from "../../store/run_inputs.ts";
import { applyMetadataPatch } from "../../store/runs.ts";
import { formatDuration, formatPercent } from "../../util/format.ts";
import { formatAdviceLines, printError } from "../advice_flags.ts";
import { type CliContext, resolveUserPath } from "../context.ts";
import { formatCorrectedCommand } from "../corrected_command.ts";
import { toCredentialOptions } from "../engine_headers.ts";
import { isDirectory, readManifestText } from "../files.ts";
import { parseNumberFlag, throwFlagError } from "../flags.ts";
import { addMetadataFlags, parseMetadataFlags } from "../history_flags.ts";
import { createInterruptSignal } from "../interrupt_signal.ts";
import { readNatsAuth } from "../network_environment.ts";
import { OutputDirectory } from "../output_directory.ts";
import { createProgressLine } from "../progress_line.ts";
import { formatReport } from "../report_text.ts";
import { addRunFlags, getExplicitFlags, type RunFlags } from "../run_flags.ts";
import { type ResolvedInput, resolveRunInput } from "../run_input.ts";
import { formatSearchEstimate } from "../search_text.ts";
import { readStoreOptions } from "../store_environment.ts";
import { applyStyle, printJson, printToStderr, sanitizeText } from "../terminal.ts";
import { formatPlannedTokens } from "../token_text.ts";

export const HELP_FOOTER = `
Without --url or a manifest it runs a short demo on two simulated engines. The API key is read from
RUNBIND_API_KEY. Exit status: 0 MEASURED, 1 any other verdict or a failed check, 2 invalid input.

Examples:
  runbind bench --url http://localhost:8000
  runbind bench --url http://localhost:8000 --trace trace.jsonl --speedup 2 --out run
  runbind bench --url http://localhost:8000 --rate 5 --slo ttft=500,tpot=50 --search
  runbind bench --url vllm=http://gpu-1:8000 --url sglang=http://gpu-2:8000 --repeats 5`;

const INTERRUPT_MESSAGE = "Stopping and signing a partial report. Press Ctrl-C again to exit now.";
const DEMO_OVERRIDE_FLAGS = [
  "inputTokens",
  "prefixTokens",
  "duration",
  "search",
  "concurrency",
  "rate",
];

/** A trace, or any of `DEMO_OVERRIDE_FLAGS`, replaces the demo's own workload. */
function createDemoManifest({ manifest }: Demo, flags: RunFlags): string {
  const workload = DEMO_OVERRIDE_FLAGS.some((key) => key in flags)
    ? { synthetic: { input_tokens: 512, output_tokens: 32 } }
    : manifest.workload;
  return JSON.stringify({ ...manifest, load: undefined, workload: flags.trace ? {} : workload });
}

function checkFlags(flags: RunFlags, { slo, client }: Manifest): void {
  if ("minGoodput" in flags && !(slo && flags.minGoodput >= 0 && flags.minGoodput <= 1)) {
    throwFlagError("--min-goodput must be a fraction from 0 to 1, and needs --slo");
  }
  if (client?.workers && !flags.nats) throwFlagError("--workers needs --nats");
}

/** The lines that `bench` prints before its first request: notes, durations and tokens. */
function formatPlan(summary: PreflightSummary): string {
  const { notes, steps } = summary;
  const durations = steps.flatMap(({ engine, load, planned_seconds }) =>
    engine === steps[0].engine && planned_seconds !== null
      ? `Planned duration at ${describeLoad(load)}: ${formatDuration(planned_seconds)}`
      : []
  );
  return [
    ...notes.map((note) => `Note: ${note}`),
    ...durations,
    ...formatSearchEstimate(summary),
    `Tokens: ${formatPlannedTokens(summary)}`,
  ]
    .map((line) => `${sanitizeText(line)}\n`).join("");
}

function findGoodputFailures({ results, capacity }: Report, minimum = 0): string[] {
  return results
    .filter(({ load }) => capacity?.some((entry) => entry.load === load) ?? true)
    .filter(({ goodput }) => (goodput.share ?? 0) < minimum)
    .map((result) => {
      const [actual, expected] = [result.goodput.share, minimum].map(formatPercent);
      return `${formatStepName(result)}: goodput ${actual} is below --min-goodput ${expected}`;
    });
}

/** Sets the exit status without throwing, since stdout may receive the report's only copy. */
function printSaveError(error: unknown, suffix = ""): void {
  printError(error, suffix);
  Deno.exitCode = 1;
}

/** Writes the files of `--out`, and returns the lines that give the report's location. */
async function saveRun(
  signed: SignedReport,
  output: OutputDirectory | undefined,
  runDirectory: string | null,
): Promise<string> {
  const storedPath = runDirectory && sanitizeText(join(runDirectory, "report.json"));
  try {
    const archive = await output?.publishReport(signed);
    if (archive) printToStderr(`The earlier run was moved to ${sanitizeText(archive)}\n`);
    if (output) {
      const basePath = sanitizeText(join(output.path, "report"));
      return `Report:  ${basePath}.json\nPage:    ${basePath}.html`;
    }
  } catch (error) {
    printSaveError(error, storedPath ? `; the report is in the store, at ${storedPath}` : "");
  }
  return storedPath
    ? `Report:  ${storedPath}`
    : applyStyle("dim", "Nothing was saved; use --out DIR.");
}

/** The messages may quote the trace, so a redirected stderr receives them only on request. */
function printEngineMessages(lines: string[], isRequested: boolean): void {
  if (lines.length === 0) return;
  printToStderr(
    isRequested || Deno.stderr.isTerminal()
      ? `Full engine messages (not saved):\n  ${lines.map(sanitizeText).join("\n  ")}\n`
      : "To print the engine's full messages, which may quote the trace, add --show-engine-messages.\n",
  );
}

/** What `gate` and `runs rerun` change in `bench`. */
interface BenchOptions {
  /** Replaces the manifest file. */
  manifestText?: string;
  /** The name and labels that the flags modify. */
  metadata?: Pick<Run, "name" | "labels">;
  origin?: RunOrigin;
  /** May throw to reject the run before preflight. */
  checkInput?: (input: ResolvedInput) => void;
  /** Prints the report as text on stderr, and leaves stdout to the caller. */
  printsToStderr?: boolean;
}

function printWaiting(activeRun: Run | null): void {
  const name = activeRun ? `run ${sanitizeText(formatRunReference(activeRun))}` : "another run";
  printToStderr(`Waiting for ${name}, which uses this store, to finish.\n`);
}

/** Returns the run's id, if it was stored on disk. */
async function runAndPrintReport(
  { manifestText, options, headers, manifest }: ResolvedInput,
  inputPaths: string[],
  flags: RunFlags,
  context: CliContext,
  { origin: { name, labels, ...origin } = {}, printsToStderr }: BenchOptions,
): Promise<string | undefined> {
  checkFlags(flags, manifest);
  using cleanup = new DisposableStack();
  const { directory: storeDirectory, signingKey } = readStoreOptions(context);
  const line = createProgressLine();
  const engineMessages: string[] = [];
  const controller = new AbortController();
  let output: OutputDirectory | undefined;
  let stored: { id?: string; directory: string | null; error?: unknown } = { directory: null };
  const signed = await runBenchmark(manifestText, {
    ...options,
    ...toCredentialOptions(headers),
    name,
    labels,
    origin,
    storeDirectory,
    signingKey,
    fleet: flags.nats &&
      { url: flags.nats, workers: manifest.client?.workers ?? 1, auth: readNatsAuth(context.env) },
    signal: controller.signal,
    onProgress: line.show,
    onPreflight(summary) {
      line.clear();
      printToStderr(formatPlan(summary));
      if (flags.out) {
        output = cleanup.use(new OutputDirectory(resolveUserPath(context, flags.out), inputPaths));
      }
      // During preflight there is nothing to sign, so Ctrl-C keeps its default action until now.
      const interrupt = createInterruptSignal(INTERRUPT_MESSAGE);
      interrupt.onabort = () => controller.abort(interrupt.reason);
    },
    onWaiting: printWaiting,
    onResults: (lines) => output?.writeResults(lines),
    onEngineMessage: ({ engine, message }) => engineMessages.push(`${engine}: ${message}`),
    onStored: (outcome) => stored = outcome,
  }).finally(line.clear);

  // Files are written first, because printing can fail or block.
  const locations = await saveRun(signed, output, stored.directory);
  if (stored.error) printSaveError(stored.error);
  const { report, report: { verdict } } = signed;
  const id = stored.directory ? stored.id : undefined;
  const idLine = id ? `Run:     ${id}\n` : "";
  if (printsToStderr) printToStderr(`${formatReport(report)}\n${idLine}${locations}\n\n`);
  else if (!flags.json) console.log(`${formatReport(report)}\n${idLine}${locations}`);
  else {
    printJson(signed);
    printToStderr(idLine);
  }
  printEngineMessages(engineMessages, flags.showEngineMessages);
  const failures = findGoodputFailures(report, flags.minGoodput);
  const verdictLines = flags.json ? [...verdict.reasons, ...formatAdviceLines(verdict.advice)] : [];
  for (const text of [...verdictLines, ...failures]) printToStderr(`${sanitizeText(text)}\n`);
  const corrected = formatCorrectedCommand(flags.commandArguments, verdict.advice);
  if (corrected) printToStderr(`\nRun this instead:\n  ${sanitizeText(corrected)}\n`);
  if (verdict.state !== "MEASURED" || failures.length > 0) Deno.exitCode = 1;
  return id;
}

/** A tokenizer that is not a file or a directory is a model's name. */
async function resolveLocations(flags: RunFlags, context: CliContext): Promise<InputLocations> {
  const [audio, tokenizer] = [flags.audio, flags.tokenizer]
    .map((path) => path && resolveUserPath(context, path));
  const isModelName = tokenizer && await isDirectory(tokenizer) === undefined;
  return { audio, tokenizer: isModelName ? flags.tokenizer : tokenizer };
}

/** Returns the run's id, if it was stored on disk. */
export async function runBench(
  path: string | undefined,
  flags: RunFlags,
  context: CliContext,
  options: BenchOptions = {},
): Promise<string | undefined> {
  using cleanup = new DisposableStack();
  const { metadata = { name: null, labels: {} } } = options;
  const origin = {
    ...options.origin,
    ...applyMetadataPatch(metadata, parseMetadataFlags(flags)),
    locations: await resolveLocations(flags, context),
  };
  let manifestText = path
    ? await readManifestText(resolveUserPath(context, path))
    : options.manifestText;
  if (manifestText === undefined && !flags.url) {
    const demo = await (await import("../../simulator/demo.ts")).startDemo();
    cleanup.defer(() => demo.close());
    manifestText = createDemoManifest(demo, flags);
  }
  const input = await resolveRunInput(manifestText, flags, context, "bench");
  const inputPaths = [path, flags.trace, flags.tokenizer, context.env.RUNBIND_SIGNING_KEY]
    .flatMap((inputPath) => inputPath ? [resolveUserPath(context, inputPath)] : []);
  options.checkInput?.(input);
  if (flags.printManifest) return void printJson(input.document);
  return await runAndPrintReport(input, inputPaths, flags, context, { ...options, origin });
}

export function addOutputFlags(command: Command): Command {
  return addMetadataFlags(command)
    .option("--out <directory>", "write report.json, results.jsonl and report.html there");
}

export function addBenchFlags(command: Command): Command {
  return addOutputFlags(command)
    .option(
      "--min-goodput <fraction>",
      "exit with 1 if a step's goodput is lower",
      parseNumberFlag,
    );
}

export function getBenchFlags(command: Command): RunFlags {
  const program = command.parent!.parent ?? command.parent!;
  return { ...getExplicitFlags(command), commandArguments: program.args };
}

export function defineCommand(command: Command, context: CliContext): void {
  addBenchFlags(addRunFlags(command))
    .action(async (manifest) => void await runBench(manifest, getBenchFlags(command), context));
}
