import type { ServerTiming } from "../../lib/executor/calibration_server.ts";

/** `slow` tools take tens of seconds per run, mostly for start-up. */
export type ToolKind = "cli" | "rest" | "fast" | "slow";

export interface Workload extends ServerTiming {
  /** The name that selects it in `--only`. */
  test: string;
  /** The tools that run it. With `--full`, slow tools count as fast. */
  kinds: ToolKind[];
  input_tokens: number;
  output_tokens: number;
  /** Selects the embeddings API, with this many inputs per request. */
  batch_size?: number;
  api?: "chat" | "responses" | "messages";
  /** Images of 512 × 512 pixels per request. */
  images?: number;
  requests?: number;
  /** Overrides `requests` for a slow tool. */
  slow_requests?: number;
  seconds?: number;
  streams?: number;
  rate?: number;
  transport?: "fetch" | "socket";
  usesTls?: boolean;
  /** The client's threads and cores, and the server's processes and cores. */
  threads?: number;
  /** It runs only in the first round, unless `--full` is given. */
  isSingleRun?: boolean;
  /** A large trace, stopped soon after its first request; or a generated one of that many rows. */
  trace?: "large" | "agents" | number;
}

const CLI_KINDS: ToolKind[] = ["cli"];
const RUNBIND_KINDS: ToolKind[] = ["cli", "rest"];
const FAST_KINDS: ToolKind[] = [...RUNBIND_KINDS, "fast"];
const ALL_KINDS: ToolKind[] = [...FAST_KINDS, "slow"];

const PACED = { ttft_ms: 50, itl_ms: 10, input_tokens: 128, output_tokens: 100 };
const INSTANT = { ...PACED, ttft_ms: 0, itl_ms: 0, output_tokens: 1 };
const LONG_PROMPTS = { test: "long", input_tokens: 12_000 };

const HIGH_CONCURRENCY = {
  ...PACED,
  test: "streams",
  kinds: ALL_KINDS,
  streams: 1000,
  requests: 3000,
};
const LOW_CONCURRENCY = { ...PACED, test: "few", isSingleRun: true, streams: 64, requests: 128 };
const RATE = {
  ...INSTANT,
  test: "rate",
  kinds: ALL_KINDS,
  streams: 256,
  slow_requests: HIGH_CONCURRENCY.requests,
};
const PACING = {
  ...PACED,
  test: "pacing",
  kinds: RUNBIND_KINDS,
  isSingleRun: true,
  output_tokens: 1,
  rate: 2000,
};
const PROTOCOL_COST = { ...HIGH_CONCURRENCY, test: "apis", kinds: CLI_KINDS, isSingleRun: true };
const GROWTH = { ...INSTANT, test: "growth", kinds: CLI_KINDS, isSingleRun: true, streams: 256 };
const TRANSPORT = { test: "transports", kinds: CLI_KINDS, isSingleRun: true };
const TRACE = { ...INSTANT, test: "trace", isSingleRun: true };

function createThreadWorkload(threads: number): Workload {
  const size = { streams: 256 * threads, requests: 100_000 * threads };
  return { ...INSTANT, ...size, test: "threads", kinds: CLI_KINDS, threads };
}

export const WORKLOADS = {
  streams: HIGH_CONCURRENCY,
  streams_long: { ...HIGH_CONCURRENCY, ...LONG_PROMPTS, kinds: FAST_KINDS },
  streams_socket: { ...HIGH_CONCURRENCY, ...TRANSPORT, transport: "socket" },
  few: { ...LOW_CONCURRENCY, kinds: ["cli", "fast"] },
  few_socket: { ...LOW_CONCURRENCY, ...TRANSPORT, transport: "socket" },
  few_fetch: { ...LOW_CONCURRENCY, ...TRANSPORT, transport: "fetch" },
  tls: { ...LOW_CONCURRENCY, test: "tls", kinds: ["cli", "fast"], requests: 256, usesTls: true },
  rate_socket: { ...RATE, ...TRANSPORT, requests: 100_000, transport: "socket" },
  rate: { ...RATE, requests: 100_000 },
  rate_long: { ...RATE, ...LONG_PROMPTS, kinds: FAST_KINDS, requests: 20_000 },
  embeddings: {
    ...INSTANT,
    test: "embeddings",
    isSingleRun: true,
    kinds: ["cli", "fast", "slow"],
    batch_size: 64,
    // Short inputs keep the generation of prompts from dominating the CPU time.
    input_tokens: 8,
    streams: 8,
    requests: 3000,
    slow_requests: 100,
  },
  images: {
    ...RATE,
    test: "images",
    isSingleRun: true,
    kinds: ["cli", "fast", "slow"],
    images: 1,
    streams: 64,
    // vllm-bench encodes every image before it starts.
    requests: 1000,
    slow_requests: 200,
  },
  api_chat: { ...PROTOCOL_COST, api: "chat" },
  api_responses: { ...PROTOCOL_COST, api: "responses" },
  api_messages: { ...PROTOCOL_COST, api: "messages" },
  pacing: { ...PACING, requests: 6000 },
  pacing_long: { ...PACING, ...LONG_PROMPTS, kinds: ["cli"], requests: 4000 },
  trace: { ...TRACE, kinds: ALL_KINDS, trace: "large" },
  agent_trace: { ...TRACE, kinds: ["cli", "slow"], trace: "agents" },
  requests_1: { ...GROWTH, requests: 100_000 },
  requests_10: { ...GROWTH, requests: 1_000_000 },
  rows_1: { ...GROWTH, trace: 100_000 },
  rows_10: { ...GROWTH, trace: 1_000_000 },
  threads_1: createThreadWorkload(1),
  threads_2: createThreadWorkload(2),
  threads_4: createThreadWorkload(4),
  threads_8: createThreadWorkload(8),
} satisfies Record<string, Workload>;

export type WorkloadName = keyof typeof WORKLOADS;

export const TESTS: string[] = [...new Set(Object.values(WORKLOADS).map(({ test }) => test))];
