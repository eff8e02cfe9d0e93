// Finds the highest load that this machine measures accurately, by running benchmarks against the
// calibration server and comparing their TTFT with the server's own measurement.
import * as v from "valibot";
import { roundMetric, roundOrNull } from "../analysis/statistics.ts";
import {
  type Load,
  MANIFEST_SCHEMA,
  type ManifestInput,
  TRANSPORT_NAMES,
} from "../schema/manifest.ts";
import { createIntegerSchema, createNumberSchema } from "../schema/parse.ts";
import type { Report, VerdictState } from "../schema/report.ts";
import { executeRun } from "../runner/execute_run.ts";
import { prepareRun } from "../runner/prepare_run.ts";
import { findEpollLimitation } from "../transports/epoll/self_test.ts";
import { findLoadLimit } from "./calibration_search.ts";
import {
  CALIBRATION_TIMING,
  type ServerStats,
  type ServerTiming,
} from "../executor/calibration_server.ts";
import { computeMeanItlMs, fetchAndResetStats } from "./calibration_stats.ts";
import { CALIBRATION_MODEL } from "../executor/calibration_frames.ts";
import { startThread } from "./thread.ts";

type Transport = typeof TRANSPORT_NAMES[number];

export const CalibrationSettings = v.strictObject({
  transport: v.optional(v.picklist(TRANSPORT_NAMES)),
  threads: v.optional(createIntegerSchema(1, 256)),
  max_error_ms: v.optional(createNumberSchema(0.001, 1000), 5),
  seconds: v.optional(createNumberSchema(0.001, 3600), 36),
});
export type CalibrationSettings = v.InferOutput<typeof CalibrationSettings>;

const INPUT_TOKENS = 128;
const REQUEST_TIMEOUT_SECONDS = 4;
/** Above this ratio of actual to configured latency, the server is the bottleneck. */
const MAX_SERVER_SLOWDOWN = 1.3;

/** `streams` tests the rate of events read, and `rate` the rate of requests sent. */
const AXES = {
  streams: {
    start: { epoll: 512, socket: 256, fetch: 64 },
    max: 8192,
    timeFraction: 0.6,
    outputTokens: 50,
    createLoad: (concurrency: number): Load => ({ concurrency }),
    getRequestCount: (streams: number): number => 2 * streams,
  },
  rate: {
    start: { epoll: 4000, socket: 2000, fetch: 500 },
    max: 128_000,
    timeFraction: 0.4,
    outputTokens: 1,
    createLoad: (rate: number): Load => ({ rate }),
    getRequestCount: (rate: number): number => Math.ceil(rate * 0.6),
  },
};
type Axis = keyof typeof AXES;

/** One short benchmark. */
export interface CalibrationTrial {
  transport: Transport;
  load: Load;
  threads: number | null;
  state: VerdictState;
  reasons: string[];
  /** The client's mean TTFT minus the server's. */
  ttft_error_ms: number | null;
  /** The same difference for the 99th percentiles. */
  p99_ttft_error_ms: number | null;
  p99_itl_error_ms: number | null;
  events_per_second: number | null;
  /** `server_behind`: the timing was accurate, but the server could not sustain the load. */
  outcome: "truthful" | "mistimed" | "server_behind";
}

/** The highest accurately measured load; a lower bound unless `limited_by` is `client`. */
export interface CalibrationLimit {
  value: number | null;
  limited_by: "client" | "server" | "search";
  trial: CalibrationTrial | null;
}

export interface Calibration {
  cores: number;
  server: ServerTiming;
  max_error_ms: number;
  transports: ({ transport: Transport } & Record<Axis, CalibrationLimit>)[];
  trials: CalibrationTrial[];
}

export function evaluateTrial(
  { verdict, results: [result] }: Pick<Report, "verdict" | "results">,
  server: ServerStats,
  maxErrorMs: number,
): Omit<CalibrationTrial, "transport" | "load"> {
  const errorMs = (result?.ttft_ms.mean ?? NaN) - (server.mean_ttft_ms ?? NaN);
  const ttft_error_ms = Number.isNaN(errorMs) ? null : roundMetric(errorMs);
  const isAccurate = verdict.state === "MEASURED" &&
    Math.abs(ttft_error_ms ?? Infinity) <= maxErrorMs;
  const { ttft_ms, itl_ms } = CALIBRATION_TIMING;
  const isBehind = server.mean_ttft_ms! > MAX_SERVER_SLOWDOWN * ttft_ms ||
    computeMeanItlMs(server) > MAX_SERVER_SLOWDOWN * itl_ms;
  return {
    ...verdict,
    threads: result?.client.threads ?? null,
    ttft_error_ms,
    p99_ttft_error_ms: roundOrNull((result?.ttft_ms.p99 ?? NaN) - (server.p99_ttft_ms ?? NaN)),
    p99_itl_error_ms: roundOrNull((result?.itl_ms?.p99 ?? NaN) - (server.p99_itl_ms ?? NaN)),
    events_per_second: result?.throughput.output_tokens_per_second ?? null,
    outcome: !isAccurate ? "mistimed" : isBehind ? "server_behind" : "truthful",
  };
}

async function runTrial(
  endpoint: string,
  settings: CalibrationSettings & { transport: Transport },
  axis: Axis,
  value: number,
): Promise<CalibrationTrial> {
  const { transport, threads, max_error_ms } = settings;
  const { outputTokens, getRequestCount, createLoad } = AXES[axis];
  const manifest: ManifestInput = {
    schema: MANIFEST_SCHEMA,
    subject: { model_id: CALIBRATION_MODEL },
    workload: {
      synthetic: { input_tokens: INPUT_TOKENS, output_tokens: outputTokens },
      requests: getRequestCount(value),
      timeout_seconds: REQUEST_TIMEOUT_SECONDS,
    },
    load: [createLoad(value)],
    max_error_rate: 0,
    client: { transport, threads, server_metrics: false },
    engines: { calibration: { endpoint } },
  };
  const report = await executeRun(await prepareRun({ manifest: JSON.stringify(manifest) }));
  const server = await fetchAndResetStats(endpoint);
  return { transport, load: createLoad(value), ...evaluateTrial(report, server, max_error_ms) };
}

export async function runCalibration(
  settings: CalibrationSettings,
  onTrial?: (trial: CalibrationTrial) => void,
): Promise<Calibration> {
  const thread = await startThread<string>(import.meta.resolve("./calibration_thread.ts"));
  const selectedTransports: Transport[] = settings.transport
    ? [settings.transport]
    : [await findEpollLimitation() ? "socket" : "epoll", "fetch"];
  const trials: CalibrationTrial[] = [];

  async function findLimit(transport: Transport, axis: Axis): Promise<CalibrationLimit> {
    const { start, max, timeFraction } = AXES[axis];
    const deadlineMs = performance.now() +
      1000 * settings.seconds * timeFraction / selectedTransports.length;
    const trialsByLoad = new Map<number | null, CalibrationTrial>();
    const { passed, failed } = await findLoadLimit(async (value) => {
      const trial = await runTrial(thread.message, { ...settings, transport }, axis, value);
      trials.push(trial);
      trialsByLoad.set(value, trial);
      onTrial?.(trial);
      return trial.outcome === "truthful";
    }, { start: start[transport], max, isOutOfTime: () => performance.now() > deadlineMs });
    const failedOutcome = trialsByLoad.get(failed)?.outcome;
    const bottleneck = failedOutcome === "server_behind" ? "server" : "client";
    const limited_by = failedOutcome ? bottleneck : "search";
    return { value: passed, limited_by, trial: trialsByLoad.get(passed) ?? null };
  }

  try {
    const transports: Calibration["transports"] = [];
    for (const transport of selectedTransports) {
      const streams = await findLimit(transport, "streams");
      transports.push({ transport, streams, rate: await findLimit(transport, "rate") });
    }
    const [cores, { max_error_ms }] = [navigator.hardwareConcurrency, settings];
    return { cores, server: CALIBRATION_TIMING, max_error_ms, transports, trials };
  } finally {
    thread.close();
  }
}
