// Measures runbind and other load generators against a server whose timing is known. See `--help`.
import { resolve } from "node:path";
import { Command, InvalidArgumentError, Option } from "commander";
import { parseNumberFlag } from "../../lib/cli/flags.ts";
import { formatNumber } from "../../lib/util/format.ts";
import { createExternalTool, findExecutable } from "./external_tool_adapter.ts";
import { EXTERNAL_TOOLS } from "./external_tools.ts";
import { startProcess } from "./process.ts";
import { describeHardware, formatMarkdownReport } from "./report.ts";
import type { Round } from "./rows.ts";
import { CLI_TOOL, createRestTool } from "./runbind.ts";
import { BUILT_IN_SERVER_COMMAND } from "./server.ts";
import type { Tool } from "./tool.ts";
import { runTrial, type Sample, type Setup, supportsWorkload } from "./trial.ts";
import { TESTS, type Workload, type WorkloadName, WORKLOADS } from "./workloads.ts";

const RUNBIND_TOOLS = [CLI_TOOL, createRestTool()];
const TOOL_NAMES = [...RUNBIND_TOOLS.map(({ name }) => name), ...Object.keys(EXTERNAL_TOOLS)];

const HELP = `
It needs Linux, taskset, two idle cores and an open-file limit above 2,000. The table goes to
stdout and progress to stderr. An external tool is run if its program is specified, or is on PATH.

Examples:
  deno task perf --tools runbind --only streams,rate
  deno task perf --tokenizer ./gpt2 --vllm-bench ./vllm-bench --out perf.json > perf.md`;

const resolveUserPath = (path: string): string => resolve(Deno.env.get("INIT_CWD") ?? ".", path);

const createListParser = (choices: string[]) => (text: string): string[] => {
  const names = text.split(",");
  if (names.every((name) => choices.includes(name))) return names;
  throw new InvalidArgumentError(`Choose from ${choices.join(", ")}.`);
};

function createPathOption(name: string, help: string): Option {
  const variable = `PERF_${name.toUpperCase().replaceAll("-", "_")}`;
  return new Option(`--${name} <path>`, help).env(variable).argParser(resolveUserPath);
}

const toolOptions = Object.entries(EXTERNAL_TOOLS).map(([name, { isModule }]) =>
  createPathOption(
    name,
    isModule ? "a Python interpreter with the tool installed" : "the tool's executable",
  )
);
const program = new Command("deno task perf")
  .option("--only <tests>", `some of ${TESTS.join(",")}`, createListParser(TESTS))
  .option("--tools <names>", `some of ${TOOL_NAMES.join(",")}`, createListParser(TOOL_NAMES))
  .option("--runs <n>", "rounds, of which the median is shown", parseNumberFlag, 5)
  .option("--slow-runs <n>", "fewer rounds for Python tools", parseNumberFlag)
  .option("--full", "repeat every test, and run Python tools on all of the Rust tools' tests")
  .option("--limit <seconds>", "timeout of one run", parseNumberFlag, 180)
  .option(
    "--trace-limit <seconds>",
    "timeout for the large trace's first request",
    parseNumberFlag,
    30,
  )
  .option("--server-core <n>", "also runs this program", parseNumberFlag, 0)
  .option("--client-core <n>", "runs each tool", parseNumberFlag, 1)
  .option("--out <file>", "save every sample as JSON, after each run", resolveUserPath)
  .addOption(createPathOption("trace", "the large Mooncake trace (default: generated)"))
  .addOption(createPathOption("agent-trace", "a directory of WEKA traces"))
  .addOption(
    createPathOption(
      "server",
      "another server, run as: PATH PORT TTFT_MS ITL_MS SECONDS PROCESSES",
    ),
  )
  .addOption(
    createPathOption(
      "tokenizer",
      "a Hugging Face tokenizer's directory, which external tools need",
    ),
  )
  .addHelpText("after", HELP);
for (const option of toolOptions) program.addOption(option);
const options = program.parse(Deno.args, { from: "user" }).opts();

async function findTools(): Promise<Tool[]> {
  const isSelected = (name: string): boolean => options.tools?.includes(name) ?? true;
  const tools = RUNBIND_TOOLS.filter(({ name }) => isSelected(name));
  for (const option of toolOptions.filter((option) => isSelected(option.name()))) {
    const name = option.name();
    const path = options[option.attributeName()] ??
      (EXTERNAL_TOOLS[name].isModule ? undefined : findExecutable(name));
    const missingFlag = !path ? `--${name}` : !options.tokenizer && "--tokenizer";
    if (!missingFlag) tools.push(await createExternalTool(name, path, options.tokenizer));
    else if (options.tools) program.error(`${name} needs ${missingFlag}`);
    else console.error(`Skipping ${name}, which needs ${missingFlag}.`);
  }
  return tools;
}

function formatSample({ failure, reported, server, ...usage }: Sample): string {
  return failure ?? [
    `${formatNumber(usage.wall_seconds)} s, CPU ${formatNumber(usage.cpu_seconds)} s`,
    `${formatNumber(usage.peak_bytes / 1e6)} MB`,
    server?.mean_ttft_ms &&
    `TTFT error ${formatNumber(reported!.ttft_ms - server.mean_ttft_ms)} ms`,
    reported?.requests_per_second && `${formatNumber(reported.requests_per_second)} requests/s`,
    reported?.state,
  ].filter(Boolean).join(", ");
}

const setup: Setup = {
  server: options.server ? [options.server] : BUILT_IN_SERVER_COMMAND,
  serverCore: options.serverCore,
  clientCore: options.clientCore,
  timeoutSeconds: options.limit,
  traceTimeoutSeconds: options.traceLimit,
  tracePath: options.trace,
  agentTracePath: options.agentTrace,
  coreCount: navigator.hardwareConcurrency,
  full: Boolean(options.full),
};

// `Deno.exit` dispatches `unload`, which kills the child processes.
for (const signal of ["SIGINT", "SIGTERM"] as const) {
  Deno.addSignalListener(signal, () => Deno.exit(130));
}
const pinCommand = ["taskset", "--all-tasks", "--cpu-list", "--pid", options.serverCore, Deno.pid];
const machine = describeHardware();
await startProcess({ command: pinCommand.map(String) }, { seconds: 10 }).exited;

const tools = await findTools();
const results = tools.map((tool) => ({ ...tool, rounds: [] as Round[] }));
const selectedWorkloads = Object.entries<Workload>(WORKLOADS).filter(([, { test }]) =>
  options.only?.includes(test) ?? true
);
// The tools are interleaved, so that variation in the machine's speed affects all of them.
for (let round = 0; round < options.runs; round++) {
  const activeResults = results.filter(({ kind }) =>
    kind !== "slow" || round < (options.slowRuns ?? Infinity)
  );
  for (const { rounds } of activeResults) rounds.push({});
  for (const [name, workload] of selectedWorkloads) {
    if (round > 0 && workload.isSingleRun && !setup.full) continue;
    for (
      const toolResults of activeResults.filter((tool) => supportsWorkload(tool, workload, setup))
    ) {
      const sample = await runTrial(toolResults, workload, setup);
      toolResults.rounds[round][name as WorkloadName] = sample;
      console.error(
        `${round + 1}/${options.runs} ${name}, ${toolResults.name}: ${formatSample(sample)}`,
      );
      if (sample.failure) Deno.exitCode = 1;
      const output = { machine, setup, workloads: WORKLOADS, results };
      if (options.out) Deno.writeTextFileSync(options.out, JSON.stringify(output, null, 2));
    }
  }
}
console.log(formatMarkdownReport(results, setup, machine));
