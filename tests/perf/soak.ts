// A soak test through the command line: resident memory over time, and the size of the report. As
// in the growth rows, the memory added is relative to a run of a tenth of the size. Linux only.
//
//   deno run -A tests/perf/soak.ts [--seconds 1800] [--streams 100]
import { join, resolve } from "node:path";
import { Command } from "commander";
import { parseNumberFlag } from "../../lib/cli/flags.ts";
import { formatTable } from "../../lib/cli/terminal.ts";
import { CALIBRATION_MODEL } from "../../lib/executor/calibration_frames.ts";
import type { SignedReport } from "../../lib/schema/report.ts";
import { formatCount, formatNumber } from "../../lib/util/format.ts";
import { createTemporaryDirectory } from "../support/temporary_directory.ts";
import { getOutputTail, pinToCores, startProcess } from "./process.ts";
import { computeAllowanceBytes } from "./rows.ts";
import { RUNBIND_COMMAND } from "./runbind.ts";
import { BUILT_IN_SERVER_COMMAND, startServer } from "./server.ts";
import { formatFlags } from "./tool.ts";

const MAX_REPORT_BYTES = 3e6;
const MEMORY_SAMPLE_COUNT = 10;
const [SERVER_CORE, CLIENT_CORE] = [0, 1];

const options = new Command("soak.ts")
  .option("--seconds <n>", "the duration of the long run", parseNumberFlag, 1800)
  .option("--streams <n>", "the concurrency", parseNumberFlag, 100)
  .option("--ttft-ms <ms>", "the server's TTFT", parseNumberFlag, 50)
  .option("--itl-ms <ms>", "the server's ITL; a lower one compresses time", parseNumberFlag, 10)
  .option("--server <path>", "another server, run as: PATH PORT TTFT_MS ITL_MS SECONDS PROCESSES")
  .parse(Deno.args, { from: "user" }).opts();

// `Deno.exit` dispatches `unload`, which kills the child processes.
for (const signal of ["SIGINT", "SIGTERM"] as const) {
  Deno.addSignalListener(signal, () => Deno.exit(130));
}

const formatMegabytes = (bytes: number): string => formatNumber(bytes / 1e6);

/** Runs `bench` for `seconds`, and then `verify` on its output. */
async function runSoak(seconds: number) {
  using directory = createTemporaryDirectory();
  const limits = { cwd: directory.path, seconds: 2 * seconds + 300 };
  const timing = { ttft_ms: options.ttftMs, itl_ms: options.itlMs };
  const serverCommand = options.server ? [resolve(options.server)] : BUILT_IN_SERVER_COMMAND;
  await using server = await startServer(serverCommand, [SERVER_CORE], timing, limits);
  const startCommand = (...args: string[]) =>
    startProcess({
      command: pinToCores([CLIENT_CORE], [...RUNBIND_COMMAND, ...args]),
      env: { RUNBIND_DATA: "data" },
    }, limits);
  await using bench = startCommand(
    "bench",
    ...formatFlags({ url: server.url, model: CALIBRATION_MODEL, out: "out", json: true }),
    ...formatFlags({ concurrency: options.streams, duration: seconds, slo: "ttft=1000" }),
    ...formatFlags({ "input-tokens": 128, "output-tokens": 100 }),
  );
  const residentBytes: number[] = [];
  const sampler = setInterval(
    () => residentBytes.push(bench.getResidentBytes()),
    1000 * seconds / MEMORY_SAMPLE_COUNT,
  );
  const usage = await bench.exited.finally(() => clearInterval(sampler));
  if (!usage.stdout) throw new Error(`bench printed no report: ${getOutputTail(usage)}`);
  const [result] = (JSON.parse(usage.stdout) as SignedReport).report.results;
  const verification = await startCommand("verify", "out", "--json").exited;
  if (!JSON.parse(verification.stdout).checks?.includes("metrics")) {
    throw new Error(`verify failed: ${getOutputTail(verification)}`);
  }
  const getFileBytes = (name: string) => Deno.statSync(join(directory.path, "out", name)).size;
  const eventCount = result.itl_ms.count + result.ttft_ms.count;
  return {
    seconds,
    result,
    eventCount,
    residentBytes: residentBytes.slice(0, MEMORY_SAMPLE_COUNT),
    allowanceBytes: computeAllowanceBytes(result.requests.ok, eventCount),
    usage,
    verification,
    reportBytes: ["report.json", "report.html"].map(getFileBytes),
    resultsBytes: getFileBytes("results.jsonl"),
  };
}

const runs = [await runSoak(options.seconds / 10), await runSoak(options.seconds)];
const [short, long] = runs;
const createRow = (
  title: string,
  format: (run: typeof long) => string,
) => [title, ...runs.map(format)];
console.log(formatTable([
  createRow("Duration (s)", ({ seconds }) => formatCount(seconds)),
  createRow("Verdict", ({ result }) => result.state),
  createRow("Requests", ({ result }) => formatCount(result.requests.ok)),
  createRow("Events", ({ eventCount }) => formatCount(eventCount)),
  createRow("Allowance (MB)", ({ allowanceBytes }) => formatMegabytes(allowanceBytes)),
  createRow("Peak memory of bench (MB)", ({ usage }) => formatMegabytes(usage.peak_bytes)),
  createRow("Peak memory of verify (MB)", (run) => formatMegabytes(run.verification.peak_bytes)),
  createRow(
    "Start-up and analysis (s)",
    (run) => formatNumber(run.usage.wall_seconds - run.seconds),
  ),
  createRow("report.json (MB)", ({ reportBytes }) => formatMegabytes(reportBytes[0])),
  createRow("report.html (MB)", ({ reportBytes }) => formatMegabytes(reportBytes[1])),
  createRow("results.jsonl (MB)", ({ resultsBytes }) => formatMegabytes(resultsBytes)),
]));
const drifted = long.result.drift?.metrics.flatMap(({ metric, drifted }) => drifted ? metric : []);
console.log(`\nMemory at each tenth (MB): ${long.residentBytes.map(formatMegabytes).join(" ")}`);
console.log(`Drift: ${drifted ? drifted.join(", ") || "none" : "not tested"}`);
const ratios = (["usage", "verification"] as const).map((key) =>
  (long[key].peak_bytes - short[key].peak_bytes) / (long.allowanceBytes - short.allowanceBytes)
);
const [benchRatio, verifyRatio] = ratios.map(formatNumber);
console.log(`Memory added, relative to the allowance: bench ${benchRatio}, verify ${verifyRatio}`);
const meetsGoals = Math.max(...ratios) <= 1 && Math.max(...long.reportBytes) < MAX_REPORT_BYTES;
console.log(meetsGoals ? "The goals are met." : "A goal is missed.");
Deno.exitCode = meetsGoals ? 0 : 1;
