import type { Command } from "commander";
import { createInputError, RunbindError } from "../../util/error.ts";
import type { CliContext } from "../context.ts";
import { throwFlagError } from "../flags.ts";
import { addGateFlags, GATE_HELP, runGateCommand } from "../gate_output.ts";
import { openHistoryFromEnvironment } from "../history_environment.ts";
import { addRunFlags, type RunFlags } from "../run_flags.ts";
import { readStoreOptions } from "../store_environment.ts";
import { addOutputFlags, getBenchFlags, runBench } from "./bench.ts";

export const HELP_FOOTER = `${GATE_HELP}

Examples:
  runbind gate --url vllm=http://gpu-1:8000 --repeats 3 \\
    --label suite=nightly --baseline suite=nightly --max-regression 5
  runbind gate nightly.json --label branch=pr-42 --baseline branch=main --max-regression 5 --markdown`;

function runGate(path: string | undefined, flags: RunFlags, context: CliContext): Promise<void> {
  if (flags.printManifest) return runBench(path, flags, context).then(() => {});
  // `bench` would run its demo, and the gate would pass without measuring any real engine.
  if (!path && !flags.url) throwFlagError("a gate needs --url or a manifest");
  if (!readStoreOptions(context).directory) {
    throw createInputError("no_store", "a gate needs a store on disk for its baseline")
      .withAdvice({ action: "set", field: "store.directory", purpose: "to a directory" });
  }
  return runGateCommand(flags, context, async (request) => {
    // The run is stored as pending, so it cannot become a baseline if this process is killed.
    const origin = { gate: { status: "pending", baseline: null } } as const;
    const id = await runBench(path, flags, context, { origin, printsToStderr: true });
    if (!id) throw new RunbindError("storage", "store_unusable", "the run was not stored");
    using history = await openHistoryFromEnvironment(context);
    return await history.gateRun(id, request);
  });
}

export function defineCommand(command: Command, context: CliContext): void {
  addGateFlags(addOutputFlags(addRunFlags(command)))
    .action((manifest, _flags, command) => runGate(manifest, getBenchFlags(command), context));
}
