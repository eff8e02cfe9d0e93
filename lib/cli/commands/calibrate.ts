import type { Command } from "commander";
import { describeLoad } from "../../load/profiles.ts";
import {
  type Calibration,
  type CalibrationLimit,
  CalibrationSettings,
  type CalibrationTrial,
  runCalibration,
} from "../../simulator/calibrate.ts";
import { formatCountWithNoun, formatNumber } from "../../util/format.ts";
import { parseNumberFlag } from "../flags.ts";
import { parseFlags } from "../parse_flags.ts";
import { applyStyle, formatTable, printJson, printToStderr } from "../terminal.ts";

export const HELP_FOOTER = `
Runs short benchmarks at increasing load against a built-in server that records its own timing. A
load passes if the run is MEASURED and its mean TTFT is close to the server's. It uses only loopback
and stores nothing. It is CPU-intensive, so do not run it during a benchmark.
The exit status is 1 if no load passed.

Examples:
  runbind calibrate
  runbind calibrate --transport epoll --threads 4 --max-error-ms 1 --json`;

const OUTCOME_LABELS = {
  truthful: "accurate",
  mistimed: "inaccurate",
  server_behind: "server overloaded",
};

function formatTrial({ transport, load, ttft_error_ms, state, outcome }: CalibrationTrial): string {
  const errorText = `TTFT error ${ttft_error_ms?.toFixed(3) ?? formatNumber(null)} ms`;
  const label = OUTCOME_LABELS[outcome];
  return `${transport}, ${describeLoad(load)}: ${label} (${errorText}, ${state})\n`;
}

function formatLimit(
  { value, limited_by }: CalibrationLimit,
  displayValue: number | null = value,
): string {
  if (value === null) return "none found";
  const prefix = limited_by === "client" ? "" : "≥ ";
  return prefix + formatNumber(Number(displayValue!.toPrecision(4)));
}

export function formatCalibration(
  { cores, server, max_error_ms, transports }: Calibration,
): string {
  const rows = transports.map(({ transport, streams, rate }) => [
    transport,
    formatLimit(streams),
    formatLimit(streams, streams.trial?.events_per_second),
    formatLimit(rate),
    formatNumber(streams.trial?.threads),
  ]);
  const coreCount = formatCountWithNoun(cores, "core");
  const limits = transports.flatMap(({ streams, rate }) => [streams, rate]);
  return [
    applyStyle(
      "bold",
      `Maximum load at a TTFT error of ${max_error_ms} ms (${coreCount})`,
    ),
    "",
    formatTable([["Transport", "Streams", "Events/s", "Requests/s", "Threads"], ...rows]),
    "",
    `Each stream had one event every ${server.itl_ms} ms; a slower engine allows more streams.`,
    "Keep --concurrency divided by your engine's ITL in seconds below Events/s, and --rate below",
    "Requests/s, with a margin for long prompts and TLS. For more load, use a machine with more idle",
    "cores (--threads), or several machines (--nats, --workers).",
    ...limits.some(({ value, limited_by }) => value !== null && limited_by !== "client")
      ? ["≥: a lower bound, limited by the built-in server or by --seconds, not by the client."]
      : [],
    ...limits.some(({ value }) => value === null)
      ? ["None found: stop other programs and try again, or increase --max-error-ms."]
      : [],
  ].join("\n");
}

async function runCalibrate(flags: Record<string, unknown>): Promise<void> {
  const settings = parseFlags(CalibrationSettings, flags);
  const calibration = await runCalibration(settings, (trial) => printToStderr(formatTrial(trial)));
  if (flags.json) printJson(calibration);
  else console.log(`\n${formatCalibration(calibration)}`);
  if (calibration.trials.every(({ outcome }) => outcome !== "truthful")) Deno.exitCode = 1;
}

export function defineCommand(command: Command): void {
  command
    .option("--transport <kind>", "epoll, socket or fetch (default: those that auto selects)")
    .option("--threads <n>", "sender threads (default: chosen from the load)", parseNumberFlag)
    .option(
      "--max-error-ms <ms>",
      "maximum mean TTFT error (default: 5)",
      parseNumberFlag,
    )
    .option("--seconds <n>", "approximate time limit of the search (default: 36)", parseNumberFlag)
    .option("--json", "print one JSON document, with every trial")
    .action((flags) => runCalibrate(flags));
}
