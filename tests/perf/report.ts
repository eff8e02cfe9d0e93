import { cpus, release, totalmem } from "node:os";
import { basename } from "node:path";
import { formatCountWithNoun } from "../../lib/util/format.ts";
import { formatTable, type ToolResults } from "./table.ts";
import type { Setup } from "./trial.ts";
import { type Workload, type WorkloadName, WORKLOADS } from "./workloads.ts";

export function describeHardware(): string {
  const memory = `${Math.round(totalmem() / 2 ** 30)} GiB`;
  return `${cpus()[0].model}, ${
    formatCountWithNoun(cpus().length, "core")
  }, ${memory}, Linux ${release()}`;
}

function describeWorkload(workload: Workload, { tracePath, full }: Setup): string {
  const { trace, streams, rate, requests, slow_requests, seconds, transport } = workload;
  if (trace === "large") {
    return tracePath ? basename(tracePath) : "a generated Mooncake-shaped trace";
  }
  if (trace === "agents") return "a WEKA corpus";
  if (trace) return `preflight of a generated trace of ${trace} rows`;
  return [
    streams ? `${streams} streams` : `Poisson at ${rate}/s`,
    requests ? `${requests} requests` : `${seconds} s`,
    slow_requests && slow_requests !== requests && `${slow_requests} for Python tools`,
    `${workload.input_tokens} tokens in and ${workload.output_tokens} out`,
    `TTFT ${workload.ttft_ms} ms, ITL ${workload.itl_ms} ms`,
    transport,
    workload.usesTls && "TLS",
    workload.isSingleRun && !full && "one run",
  ].filter(Boolean).join(", ");
}

/** Removes directories and ports, which differ between machines. */
function normalizeCommand(command: string): string {
  return command.replace(/(?<=^|[ =])\/(?!v1\/)\S*\//g, "").replace(
    /(127\.0\.0\.1:|--port )\d+/,
    "$1PORT",
  );
}

export function formatMarkdownReport(
  results: ToolResults[],
  setup: Setup,
  machine: string,
): string {
  const samples = results.flatMap(({ name, rounds }) =>
    rounds.flatMap(Object.entries).map(([workload, sample]) => ({ name, workload, ...sample }))
  );
  const workloadNames = [...new Set(samples.map(({ workload }) => workload as WorkloadName))];
  const server = basename(setup.server.at(-1)!);
  const runs = formatCountWithNoun(results[0].rounds.length, "run");
  const slowRoundCount = results.find(({ kind }) => kind === "slow")?.rounds.length;
  const slowRoundNote = slowRoundCount && slowRoundCount !== results[0].rounds.length
    ? ` (${slowRoundCount} for Python tools)`
    : "";
  const commands = results.flatMap(({ name }) => {
    const toolSamples = samples.filter((sample) => sample.name === name);
    const examples = new Set([
      toolSamples[0],
      toolSamples.find(({ workload }) => workload === "trace"),
    ]);
    return [...examples].flatMap((sample) =>
      sample ? `# ${name}, ${sample.workload}\n${normalizeCommand(sample.command)}` : []
    );
  });
  const failures = samples.filter(({ failure }) => failure)
    .map(({ name, workload, failure }) => `- ${name}, ${workload}: ${failure.split("\n")[0]}`);
  return [
    formatTable(results),
    `Medians of ${runs}${slowRoundNote}. ${machine}. ` +
    `The server (${server}) had one core and each client another. ` +
    "CPU and memory include child processes; tokens are those the server sent, warm-up included. " +
    'A ratio is the value of runbind over the best of the named tools; ">" marks a run stopped at its time limit.',
    `Versions: ${results.map(({ name, version }) => `${name} ${version}`).join(", ")}.`,
    workloadNames.map((name) => `- \`${name}\`: ${describeWorkload(WORKLOADS[name], setup)}`).join(
      "\n",
    ),
    `\`\`\`sh\n${commands.join("\n")}\n\`\`\``,
    ...failures.length > 0 ? [`Failed runs:\n\n${[...new Set(failures)].join("\n")}`] : [],
  ].join("\n\n");
}
