import type { Command } from "commander";
import { ReadOptions, SampleOptions } from "../../schema/trace_options.ts";
import { sampleFile } from "../../traces/sample_file.ts";
import { type CliContext, resolveUserPath } from "../context.ts";
import { addFlags } from "../flags.ts";
import { createInterruptSignal } from "../interrupt_signal.ts";
import { parseFlags } from "../parse_flags.ts";
import { addTraceFlags } from "../run_flags.ts";
import { printJson } from "../terminal.ts";
import { formatSampleSummary } from "../trace_text.ts";

const NUMBER_FLAGS = {
  "--target-duration-s <seconds>": "maximum duration of the sample (default: 600)",
  "--start-time-s <seconds>": "skip sessions that begin earlier (default: 0)",
  "--session-sample-rate <fraction>": "fraction of sessions to keep, chosen by id (default: 1)",
  "--max-requests <count>": "maximum request count",
  "--min-turns <count>": "minimum turns per session (default: 1)",
  "--min-initial-input-tokens <tokens>": "minimum length of the first prompt",
  "--max-initial-input-tokens <tokens>": "maximum length of the first prompt",
  "--max-append-input-tokens <tokens>": "each later turn adds 1 to this many tokens",
  "--max-output-tokens <tokens>": "maximum reply length",
  "--min-overlap-ratio <fraction>": "minimum fraction of hash ids from the previous turn",
};

export const HELP_FOOTER = `
The small-append profile keeps sessions of 2 or more turns that start with 2,048 to 16,000 tokens,
append and generate at most 2,048 per turn, and overlap by 0.75. Flags override its bounds.

Examples:
  runbind sample examples/traces/bailian.jsonl --out short.jsonl --target-duration-s 2
  runbind sample trace.jsonl.gz --out chats.jsonl --profile small-append --session-sample-rate 0.1`;

export function defineCommand(command: Command, context: CliContext): void {
  command
    .argument("<trace>", "a trace file, plain or gzipped, or a directory")
    .requiredOption("--out <file>", "the sample; its summary is written to <file>.summary.json")
    .option("--profile <name>", "default or small-append");
  addTraceFlags(addFlags(command, NUMBER_FLAGS))
    .option("--json", "print the summary as one JSON document")
    .action(async (trace: string, flags) => {
      const summary = await sampleFile(
        resolveUserPath(context, trace),
        resolveUserPath(context, flags.out),
        parseFlags(ReadOptions, flags),
        parseFlags(SampleOptions, flags),
        // Until there is a file to delete, a signal's default action is the quickest exit.
        (deleteTemporaryFiles) =>
          createInterruptSignal().addEventListener("abort", () => {
            deleteTemporaryFiles();
            Deno.exit(130);
          }),
      );
      if (flags.json) printJson(summary);
      else console.log(formatSampleSummary(summary));
    });
}
