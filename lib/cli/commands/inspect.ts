import type { Command } from "commander";
import { inspectTrace } from "../../library/inspect_trace.ts";
import { ReadOptions } from "../../schema/trace_options.ts";
import { type CliContext, resolveUserPath } from "../context.ts";
import { parseFlags } from "../parse_flags.ts";
import { addTraceFlags } from "../run_flags.ts";
import { printJson } from "../terminal.ts";
import { formatInspection } from "../trace_text.ts";

export const HELP_FOOTER = `
Examples:
  runbind inspect examples/traces/bailian.jsonl
  runbind inspect trace.jsonl.gz --block-size 64 --json`;

export function defineCommand(command: Command, context: CliContext): void {
  addTraceFlags(command)
    .argument("<trace>", "a trace file, plain or gzipped, or a directory")
    .option("--json", "print one JSON document")
    .action(async (trace: string, flags) => {
      const options = parseFlags(ReadOptions, flags);
      const inspection = await inspectTrace(resolveUserPath(context, trace), options);
      if (flags.json) printJson(inspection);
      else console.log(formatInspection(inspection));
    });
}
