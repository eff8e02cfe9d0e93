import { Command, CommanderError, Help } from "commander";
import { createInputError, type ErrorKind, toErrorData } from "../util/error.ts";
import { VERSION } from "../util/version.ts";
import { formatError, printError } from "./advice_flags.ts";
import type { CliContext } from "./context.ts";
import { printJson, printToStderr } from "./terminal.ts";

interface CommandModule {
  HELP_FOOTER: string;
  defineCommand(command: Command, context: CliContext): void;
}

/** Only the invoked command's module is loaded, to keep start-up short. */
// deno-fmt-ignore
const COMMANDS: Record<string, [description: string, load: () => Promise<CommandModule>]> = {
  bench: ["run a benchmark and sign its report", () => import("./commands/bench.ts")],
  preflight: ["validate and hash a run without sending a request", () => import("./commands/preflight.ts")],
  declare: ["write a manifest that identifies a model and its engines by digest", () => import("./commands/declare.ts")],
  verify: ["check a report's signature, bindings and metrics", () => import("./commands/verify.ts")],
  compare: ["compare signed runs with the first, and fail on a regression", () => import("./commands/compare.ts")],
  runs: ["list, show, edit, rerun, delete and prune stored runs, and show their trends", () => import("./commands/runs.ts")],
  gate: ["run a benchmark, and fail on a regression from the latest baseline with a label", () => import("./commands/gate.ts")],
  explain: ["list a run's slowest requests, and say what distinguishes them", () => import("./commands/explain.ts")],
  export: ["print a report's metrics as CSV, Markdown or `vllm bench serve` results", () => import("./commands/export.ts")],
  inspect: ["show a trace's counts, lengths, arrivals, sessions and ideal prefix reuse", () => import("./commands/inspect.ts")],
  sample: ["sample whole sessions from a timed trace", () => import("./commands/sample.ts")],
  calibrate: ["find the highest load that this machine measures accurately", () => import("./commands/calibrate.ts")],
  serve: ["start the REST API and the web page", () => import("./commands/serve.ts")],
  worker: ["start a fleet worker, which sends load for runs started with --nats", () => import("./commands/worker.ts")],
  simulate: ["start a simulated OpenAI-compatible engine", () => import("./commands/simulate.ts")],
  keygen: ["generate the Ed25519 key that signs reports, and print its public key", () => import("./commands/keygen.ts")],
};

/** Commander stops wrapping descriptions if the longest term leaves them under 40 columns. */
const MAX_TERM_WIDTH = 28;

/** A term longer than `MAX_TERM_WIDTH` has its description on the next line. */
function formatHelpItem(term: string, termWidth: number, text: string, help: Help): string {
  const width = Math.min(termWidth, MAX_TERM_WIDTH);
  const formatItem = (name: string) =>
    Help.prototype.formatItem.call(help, name, width, text, help);
  return term.length > width ? `  ${term}\n${formatItem("")}` : formatItem(term);
}

const INPUT_ERROR_KINDS: ErrorKind[] = ["input", "too_large", "not_found", "forbidden"];

/** Prints `error` and returns its exit status. */
function reportError(error: unknown, args: string[]): number {
  const { kind, code, problems, advice, differences } = toErrorData(error);
  if (args.includes("--json")) {
    printJson({ error: { code, message: formatError(error), problems, advice, differences } });
  }
  printError(error);
  if (kind === "internal" && error instanceof Error) printToStderr(`${error.stack}\n`);
  return INPUT_ERROR_KINDS.includes(kind) ? 2 : Deno.exitCode || 1;
}

/**
 * Runs one command and returns the exit status: 0 success, 1 a failed run or check, 2 invalid input,
 * 3 an inconclusive comparison.
 */
export async function runCli(args: string[], context: CliContext): Promise<number> {
  const program = new Command("runbind")
    .description(
      "Benchmarks LLM inference servers, and signs reports that bind each number to the bytes sent.",
    )
    .version(VERSION)
    .exitOverride()
    .configureHelp({ formatItem: formatHelpItem })
    .configureOutput({ outputError: () => {} });
  const invokedName = args.find((argument) => Object.hasOwn(COMMANDS, argument));
  try {
    for (const [name, [description, load]] of Object.entries(COMMANDS)) {
      const command = program.command(name).description(description);
      if (name !== invokedName) continue;
      const { defineCommand, HELP_FOOTER } = await load();
      defineCommand(command.addHelpText("after", HELP_FOOTER), context);
    }
    await program.parseAsync(args, { from: "user" });
    return Deno.exitCode;
  } catch (error) {
    if (!(error instanceof CommanderError)) return reportError(error, args);
    if (error.exitCode === 0 || error.code === "commander.help") return error.exitCode && 2;
    // The value of an unknown flag may be a credential, so it is not printed.
    const message = error.message.replace(/^error: /, "")
      .replace(/(unknown option '[^=']*)=.*'/s, "$1'");
    return reportError(createInputError("invalid_flag", message), args);
  }
}
