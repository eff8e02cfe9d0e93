// The values that are reported, and the goal of each.
import { computeMeanItlMs } from "../../lib/simulator/calibration_stats.ts";
import type { ServerStats } from "../../lib/executor/calibration_server.ts";
import type { ReportedMetrics } from "./tool.ts";
import type { Sample } from "./trial.ts";
import type { WorkloadName } from "./workloads.ts";

/** One tool's samples from one round. */
export type Round = Partial<Record<WorkloadName, Sample>>;

/** A bound on runbind's value: a plain number, or a multiple of the best value among `baselines`. */
export interface Goal {
  bound: number;
  baselines?: "best" | "AIPerf";
}

export interface Row {
  title: string;
  workload: WorkloadName;
  getValue(sample: Sample, round: Round): number | undefined;
  higherIsBetter?: boolean;
  /** The tool reports this value itself, so the table shows how many runs it marked INVALID. */
  isSelfReported?: boolean;
  goals: Goal[];
}

type Metric = Omit<Row, "title" | "workload">;

type ErrorGetter = (reported: ReportedMetrics, server: ServerStats) => number;

/** An error can be negative, so its magnitude is taken before the median. */
function createErrorMetric(getError: ErrorGetter, bound?: number): Metric {
  return {
    getValue: ({ reported, server }) => Math.abs(getError(reported!, server!)),
    isSelfReported: true,
    goals: bound ? [{ bound, baselines: "best" }] : [],
  };
}

const getMeanTtftError: ErrorGetter = (client, server) => client.ttft_ms - server.mean_ttft_ms!;
const TTFT_ERROR = createErrorMetric(getMeanTtftError, 0.1);
const UNBOUNDED_TTFT_ERROR = createErrorMetric(getMeanTtftError);
const TTFT_P99_ERROR = createErrorMetric(
  (client, server) => client.ttft_p99_ms! - server.p99_ttft_ms!,
  0.1,
);
const ITL_P99_ERROR = createErrorMetric(
  (client, server) => client.itl_p99_ms! - server.p99_itl_ms!,
  0.5,
);

const OPEN_STREAMS: Metric = {
  getValue: ({ server }) => server!.peak_streams,
  higherIsBetter: true,
  goals: [{ bound: 1000 }],
};

const CPU: Metric = {
  getValue: ({ cpu_seconds, server }) => 1e6 * cpu_seconds / server!.events,
  goals: [{ bound: 0.8, baselines: "best" }],
};

const CPU_RELATIVE_TO_CHAT: Metric = {
  getValue: ({ cpu_seconds, server }, { api_chat }) =>
    api_chat?.server &&
    cpu_seconds / server!.events / (api_chat.cpu_seconds / api_chat.server.events),
  goals: [{ bound: 1.25 }],
};

const CPU_PER_REQUEST: Metric = {
  getValue: ({ cpu_seconds, server }) => 1e6 * cpu_seconds / server!.requests,
  goals: [{ bound: 0.5, baselines: "best" }],
};

const KILOBYTES_PER_REQUEST: Metric = {
  getValue: ({ server }) => server!.request_bytes / server!.requests / 1000,
  goals: [],
};

const RATE: Metric = {
  getValue: ({ reported }) => reported!.requests_per_second,
  isSelfReported: true,
  higherIsBetter: true,
  goals: [{ bound: 2, baselines: "best" }],
};

// Two checks that the server was not the limit. The ITL should be near its 10 ms.
const SERVER_ITL: Metric = { getValue: ({ server }) => computeMeanItlMs(server!), goals: [] };
const SERVER_RATE: Metric = {
  getValue: ({ server, server_cpu_seconds }) => server!.requests / server_cpu_seconds!,
  goals: [],
};

const LATENESS: Metric = {
  getValue: ({ reported }) => reported!.late_p99_ms,
  isSelfReported: true,
  goals: [{ bound: 0.3 }],
};
const EARLINESS: Metric = {
  getValue: ({ reported }) => Math.max(0, -reported!.late_min_ms!),
  goals: [{ bound: 0 }],
};

const createStartupMetric = (...goals: Goal[]): Metric => ({
  getValue: (sample) => sample.first_request_seconds,
  goals,
});
const createMemoryMetric = (...goals: Goal[]): Metric => ({
  getValue: (sample) => sample.peak_bytes / 1e6,
  goals,
});

/** The growth goal: the memory that a run may add for its size. */
export function computeAllowanceBytes(requestCount: number, eventCount: number): number {
  return 300 * requestCount + 8 * eventCount;
}

function computeBudgetBytes({ reported, server, hash_ids = 0 }: Sample): number {
  return computeAllowanceBytes(reported!.ok, server!.events + hash_ids);
}

function createRow(title: string, workload: WorkloadName, metric: Metric): Row {
  return { title, workload, ...metric };
}

function createThreadRow(threads: 2 | 4 | 8): Row {
  return createRow(`${threads} threads: fraction of linear scaling`, `threads_${threads}`, {
    getValue: ({ reported }, { threads_1 }) =>
      reported!.requests_per_second / threads / (threads_1?.reported?.requests_per_second ?? NaN),
    higherIsBetter: true,
    goals: [{ bound: 0.8 }],
  });
}

function createGrowthRows(dimension: "requests" | "rows"): Row[] {
  const createRatioMetric = (
    bound: number,
    ratio: (large: Sample, small: Sample) => number,
  ): Metric => ({
    getValue(large, round) {
      const small = round[`${dimension}_1`];
      return small?.reported && ratio(large, small);
    },
    goals: [{ bound }],
  });
  const time = createRatioMetric(11, (large, small) => large.wall_seconds / small.wall_seconds);
  const bytes = createRatioMetric(
    1,
    (large, small) =>
      (large.peak_bytes - small.peak_bytes) /
      (computeBudgetBytes(large) - computeBudgetBytes(small)),
  );
  return [
    createRow(`10× the ${dimension}: time (×)`, `${dimension}_10`, time),
    createRow(
      `10× the ${dimension}: memory added, relative to the budget`,
      `${dimension}_10`,
      bytes,
    ),
  ];
}

// deno-fmt-ignore
export const ROWS: Row[] = [
  createRow("Mean TTFT error, 1,000 streams (ms)", "streams", TTFT_ERROR),
  createRow("p99 TTFT error, 1,000 streams (ms)", "streams", TTFT_P99_ERROR),
  createRow("p99 ITL error, 1,000 streams (ms)", "streams", ITL_P99_ERROR),
  createRow("Mean TTFT error, 1,000 streams, long prompts (ms)", "streams_long", TTFT_ERROR),
  createRow("Mean TTFT error, 1,000 streams, `socket` (ms)", "streams_socket", UNBOUNDED_TTFT_ERROR),
  createRow("Mean TTFT error, 64 streams (ms)", "few", UNBOUNDED_TTFT_ERROR),
  createRow("Mean TTFT error, 64 streams, `socket` (ms)", "few_socket", UNBOUNDED_TTFT_ERROR),
  createRow("Mean TTFT error, 64 streams, `fetch` (ms)", "few_fetch", UNBOUNDED_TTFT_ERROR),
  createRow("Mean TTFT error, 64 streams, TLS (ms)", "tls", UNBOUNDED_TTFT_ERROR),
  createRow("Streams open concurrently", "streams", OPEN_STREAMS),
  createRow("CPU per event, whole process (µs)", "streams", CPU),
  createRow("CPU per event, long prompts (µs)", "streams_long", { ...CPU, goals: [] }),
  createRow("CPU per event, `socket` (µs)", "streams_socket", { ...CPU, goals: [] }),
  createRow("CPU per event, 64 streams, TLS (µs)", "tls", { ...CPU, goals: [] }),
  createRow("Launch to first request, 1,000 streams (s)", "streams", createStartupMetric()),
  createRow("Peak memory, 1,000 streams (MB)", "streams", createMemoryMetric()),
  createRow("Requests a second", "rate", RATE),
  createRow("Requests a second, long prompts", "rate_long", RATE),
  createRow("Requests a second, 64 × 1,024 embeddings", "embeddings", RATE),
  createRow("CPU per request, 64 × 1,024 embeddings, whole process (µs)", "embeddings", { ...CPU, goals: [{ bound: 0.5, baselines: "best" }] }),
  createRow("Requests a second, one 512 × 512 image", "images", RATE),
  createRow("Request size, one 512 × 512 image (kB)", "images", KILOBYTES_PER_REQUEST),
  createRow("CPU per request, one 512 × 512 image, whole process (µs)", "images", CPU_PER_REQUEST),
  createRow("CPU per token, Responses relative to chat (×)", "api_responses", CPU_RELATIVE_TO_CHAT),
  createRow("CPU per token, Messages relative to chat (×)", "api_messages", CPU_RELATIVE_TO_CHAT),
  createRow("Requests a second, `socket`", "rate_socket", { ...RATE, goals: [] }),
  createRow("Pacing: p99 lateness (ms)", "pacing", LATENESS),
  createRow("Pacing: maximum earliness (ms)", "pacing", EARLINESS),
  createRow("Pacing: p99 lateness, long prompts (ms)", "pacing_long", LATENESS),
  createRow("Pacing: maximum earliness, long prompts (ms)", "pacing_long", EARLINESS),
  createRow("Large trace: launch to first request (s)", "trace", createStartupMetric({ bound: 0.1, baselines: "AIPerf" })),
  createRow("Large trace: peak memory (MB)", "trace", createMemoryMetric({ bound: 300 })),
  createRow("Agent corpus: launch to first request (s)", "agent_trace", createStartupMetric({ bound: 0.1, baselines: "AIPerf" })),
  createRow("Agent corpus: peak memory (MB)", "agent_trace", createMemoryMetric({ bound: 1000 })),
  ...createGrowthRows("requests"),
  ...([2, 4, 8] as const).map(createThreadRow),
  ...createGrowthRows("rows"),
  createRow("Server's own ITL, 1,000 streams (ms)", "streams", SERVER_ITL),
  createRow("Server's requests per second of its CPU", "rate", SERVER_RATE),
];
