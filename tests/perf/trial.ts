// One tool on one workload, against a new server.
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { getErrorMessage } from "../../lib/util/error.ts";
import { fetchAndResetStats } from "../../lib/simulator/calibration_stats.ts";
import type { ServerStats } from "../../lib/executor/calibration_server.ts";
import { createTemporaryDirectory } from "../support/temporary_directory.ts";
import { generatePromptLines, generateTrace, GROWTH_INPUT_TOKENS, LARGE_TRACE } from "./inputs.ts";
import {
  getOutputTail,
  pinToCores,
  type ProcessResult,
  type RunningProcess,
  startProcess,
} from "./process.ts";
import { BUILT_IN_SERVER_COMMAND, selectServerCommand, startServer } from "./server.ts";
import { PROMPTS_FILE, type ReportedMetrics, type Tool, TRACE_FILE, type Trial } from "./tool.ts";
import type { Workload } from "./workloads.ts";

const POLL_INTERVAL_MS = 10;
/** How much of the large trace is replayed, so that peak memory covers sending too. */
const REPLAY_MS = 1000;

export interface Setup {
  server: string[];
  serverCore: number;
  clientCore: number;
  /** The timeouts of one run, and of the wait for the large trace's first request. */
  timeoutSeconds: number;
  traceTimeoutSeconds: number;
  tracePath?: string;
  agentTracePath?: string;
  coreCount: number;
  full: boolean;
}

export interface Sample extends Pick<ProcessResult, "wall_seconds" | "cpu_seconds" | "peak_bytes"> {
  command: string;
  /** With a failure, no value of the sample is used. */
  failure?: string;
  reported?: ReportedMetrics;
  server?: ServerStats;
  server_cpu_seconds?: number;
  first_request_seconds?: number;
  /** The tool sent nothing before the timeout, so its values are lower bounds. */
  timed_out?: boolean;
  hash_ids?: number;
}

function writeInputs({ directory, trace, input_tokens }: Trial, setup: Setup) {
  if (!trace) {
    return void Deno.writeTextFileSync(
      join(directory, PROMPTS_FILE),
      generatePromptLines(input_tokens),
    );
  }
  const path = { large: setup.tracePath, agents: setup.agentTracePath }[trace];
  if (path) return void Deno.symlinkSync(path, join(directory, TRACE_FILE));
  const { text, hashIdCount } = trace === "large"
    ? generateTrace(LARGE_TRACE.rows, LARGE_TRACE.mean_input_tokens)
    : generateTrace(trace as number, GROWTH_INPUT_TOKENS);
  Deno.writeTextFileSync(join(directory, TRACE_FILE), text);
  return hashIdCount;
}

async function waitForFirstRequest(tool: Tool, trial: Trial, process: RunningProcess) {
  const launchMs = performance.now();
  let failure: unknown = "the tool exited before it sent the trace";
  // The run is stopped long before its result, so only an earlier failure matters.
  tool.readMetrics(trial, process).catch((error) => (failure = error, process.stop()));
  for (
    let requestCount = 0;
    requestCount <= tool.traceWarmUpCount!;
    requestCount += (await fetchAndResetStats(trial.url)).requests
  ) {
    if (process.hasExited()) {
      const { timedOut, wall_seconds } = await process.exited;
      if (timedOut) return { first_request_seconds: wall_seconds, timed_out: true };
      throw failure;
    }
    await sleep(POLL_INTERVAL_MS);
  }
  const first_request_seconds = (performance.now() - launchMs) / 1000;
  await sleep(REPLAY_MS);
  return { first_request_seconds };
}

async function waitForResult(tool: Tool, trial: Trial, process: RunningProcess) {
  const launchMs = Date.now();
  const reported = await tool.readMetrics(trial, process);
  const expectedCount = trial.requests ?? trial.trace ?? reported.ok;
  if (reported.ok !== expectedCount) {
    throw new Error(`${reported.ok} of ${expectedCount} requests succeeded`);
  }
  const server = await fetchAndResetStats(trial.url.replace("https:", "http:"));
  const first = server.first_request_epoch_ms;
  return { reported, server, first_request_seconds: first ? (first - launchMs) / 1000 : undefined };
}

export function supportsWorkload(
  { kind, traceWarmUpCount, supportsAllInputs }: Tool,
  workload: Workload,
  { full, agentTracePath, coreCount, server }: Setup,
): boolean {
  if ((workload.batch_size || workload.images) && !supportsAllInputs) return false;
  if (workload.trace === "agents" && !agentTracePath) return false;
  // The built-in server has one thread.
  if (
    workload.threads && (2 * workload.threads > coreCount || server === BUILT_IN_SERVER_COMMAND)
  ) {
    return false;
  }
  if (workload.trace && traceWarmUpCount === undefined) return false;
  return workload.kinds.includes(full && kind === "slow" ? "fast" : kind);
}

/** With `threads`, the server has the first half of the cores that are used, and the client the rest. */
function selectCores({ threads }: Workload, { serverCore, clientCore }: Setup): number[][] {
  if (!threads) return [[serverCore], [clientCore]];
  return [0, threads].map((first) => Array.from({ length: threads }, (_, index) => first + index));
}

export async function runTrial(tool: Tool, workload: Workload, setup: Setup): Promise<Sample> {
  const isLargeTrace = typeof workload.trace === "string";
  const seconds = isLargeTrace ? setup.traceTimeoutSeconds : setup.timeoutSeconds;
  using directory = createTemporaryDirectory();
  const [serverCores, clientCores] = selectCores(workload, setup);
  const serverCommand = selectServerCommand(workload, setup.server);
  const serverOptions = { cwd: directory.path, seconds: seconds + 30 };
  await using server = await startServer(serverCommand, serverCores, workload, serverOptions);
  const requests = tool.kind === "slow" && workload.slow_requests || workload.requests;
  const url = workload.usesTls ? server.url.replace("http:", "https:") : server.url;
  const trial = { ...workload, requests, url, directory: directory.path };
  const hash_ids = writeInputs(trial, setup);

  const { command, env } = tool.createLaunchOptions(trial);
  const launch = { command: pinToCores(clientCores, command), env };
  const initialServerCpuSeconds = server.getCpuSeconds();
  const process = startProcess(launch, { cwd: directory.path, seconds });
  const measurement = await (isLargeTrace ? waitForFirstRequest : waitForResult)(
    tool,
    trial,
    process,
  )
    .catch(
      async (error) => {
        const ended = await process.stop();
        const cause = `${getErrorMessage(error)}\n${getOutputTail(ended)}`;
        return { failure: ended.timedOut ? `timed out after ${seconds} s` : cause };
      },
    );
  const { wall_seconds, cpu_seconds, peak_bytes } = await process.stop();
  const server_cpu_seconds = server.getCpuSeconds() - initialServerCpuSeconds;
  const usage = { wall_seconds, cpu_seconds, peak_bytes, server_cpu_seconds };
  const settings = Object.entries(env ?? {}).map(([name, value]) => `${name}=${value}`);
  const commandLine = [...settings, ...command].join(" ");
  return { command: commandLine, ...usage, hash_ids, ...measurement };
}
