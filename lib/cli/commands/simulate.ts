import type { Command, OptionValues } from "commander";
import type { RecordedTokenIds } from "../../simulator/completions.ts";
import { startSimulator } from "../../simulator/server.ts";
import { OUTPUT_FAULTS, SimulatorSettings } from "../../simulator/settings.ts";
import { readTrace } from "../../traces/read.ts";
import { createInputError, getErrorMessage } from "../../util/error.ts";
import { type CliContext, resolveUserPath } from "../context.ts";
import { addFlags, parseNumberFlag } from "../flags.ts";
import { parseFlags } from "../parse_flags.ts";
import { sanitizeText } from "../terminal.ts";

export const HELP_FOOTER = `
Each word is one token. The first token is sent after --ttft-ms plus --prefill-ms-per-token for each
prompt token that is not cached; each later one after --itl-ms plus --itl-ms-per-request for each
other request in the batch.

Examples:
  runbind simulate --port 8000
  runbind simulate --fault swap --fault-above 16
  runbind simulate --slots 4 --ttft-ms 100 --prefill-ms-per-token 0 --itl-ms-per-request 0`;

const NUMBER_FLAGS = {
  "--ttft-ms <ms>": "the fixed cost of prefill (default: 20)",
  "--prefill-ms-per-token <ms>": "prefill for each uncached token (default: 0.05)",
  "--itl-ms <ms>": "a decode step for one request (default: 5)",
  "--itl-ms-per-request <ms>": "added for each other request (default: 0.1)",
  "--slots <count>": "concurrency limit; further requests are queued (default: 256)",
  "--cache-tokens <count>": "prefix cache size; 0 for none (default: 1000000)",
  "--context-length <tokens>": "maximum tokens per request (default: 262144)",
  "--context-window <tokens>": "silently ignore all but this many tokens at a prompt's end",
  "--fault-rate <fraction>": "of the replies that get a --fault (default: 0.25)",
  "--fault-above <count>": "faults occur above this many requests; 0 for always (default: 1)",
  "--fault-seed <n>": "selects the faulty replies (default: 0)",
  "--wrong-answer-rate <fraction>": "of the probes that the model fails at any load (default: 0)",
};

async function readRecordedReplies(path: string): Promise<RecordedTokenIds> {
  const recorded: RecordedTokenIds = new Map();
  await readTrace({ path }, {}, ({ replay }) => {
    if (replay) recorded.set(replay.key, replay.token_ids);
  });
  if (recorded.size === 0) {
    throw createInputError("nothing_to_replay", "no row of the trace has output_token_ids");
  }
  return recorded;
}

async function runSimulator(flags: OptionValues, context: CliContext): Promise<void> {
  const { host: hostname, port, replayTrace } = flags;
  const settings = parseFlags(SimulatorSettings, flags);
  const recorded = replayTrace && await readRecordedReplies(resolveUserPath(context, replayTrace));
  let server;
  try {
    server = startSimulator(settings, { hostname, port, recorded });
  } catch (error) {
    const message = `cannot listen on ${hostname}:${port}: ${getErrorMessage(error)}`;
    throw createInputError("cannot_listen", message);
  }
  const host = hostname.includes(":") ? `[${hostname}]` : hostname;
  console.log(sanitizeText(`Simulating ${settings.model} at http://${host}:${server.addr.port}`));
  await server.finished;
}

export function defineCommand(command: Command, context: CliContext): void {
  command
    .option("--host <address>", "the address to listen on", "127.0.0.1")
    .option("--port <number>", "0 selects a free port", parseNumberFlag, 8000)
    .option("--model <name>", "the model it serves (default: runbind-sim)")
    .option("--adapters <name,…>", "further models that it serves", (text) => text.split(","))
    .option(
      "--fault <kind,…>",
      `corrupt replies: ${OUTPUT_FAULTS.join(", ")}`,
      (text) => text.split(","),
    );
  addFlags(command, NUMBER_FLAGS)
    .option("--replay-trace <file>", "emit the output_token_ids that this trace recorded")
    .action((flags) => runSimulator(flags, context));
}
