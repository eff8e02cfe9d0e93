import { createInputError } from "../util/error.ts";
import type { Load } from "../schema/manifest.ts";
import { getBounds } from "../schema/workload_values.ts";
import type { WorkerInfo } from "../schema/report.ts";
import { createLoadProfile } from "../load/profiles.ts";
import { createRequestSource, type RunPlan } from "../plan/run_plan.ts";
import type { HeaderMap } from "../transports/transport.ts";
import type { Shard } from "../executor/shard.ts";
import type { PreparedRun } from "./prepare_run.ts";
import { createThreadShard, type SpawnThread } from "./thread_shard.ts";

/** The planned load per thread: about a third of what one core can time accurately. */
const STREAMS_PER_THREAD = 400;
const EVENTS_PER_THREAD = 30_000;
/** Sending a request costs about as much CPU time as reading this many events. */
const EVENTS_PER_REQUEST = 5;
/** A search may raise its initial load by this factor. */
const SEARCH_HEADROOM = 16;

/** The shards of a run. */
export interface ShardPool {
  shards: Shard[];
  /** How far ahead a step's start must be scheduled for every shard to receive it in time. */
  startDelayMs: number;
  workers?: WorkerInfo[];
}

export type ShardPoolFactory = (
  prepared: PreparedRun,
  options: Pick<ShardPoolOptions, "headers" | "signal">,
) => Promise<ShardPool>;

export interface ShardPoolOptions {
  /** By engine name. Secret: sent only to that engine, and never stored. */
  headers?: Record<string, HeaderMap>;
  /** Opens the shards on fleet workers instead of local threads. */
  fleet?: ShardPoolFactory;
  /** Ends the run early, with a report of what was measured until then. */
  signal?: AbortSignal;
  spawn?: SpawnThread;
}

/** The fractional number of threads that a step needs. */
function estimateThreadCount({ data }: RunPlan, load: Load): number {
  const source = createRequestSource(data);
  const { concurrency = Infinity, rate } = createLoadProfile(load).getPeakLoad(source);
  let outputTokens = Infinity;
  if (data.kind === "synthetic") {
    outputTokens = getBounds(data.lengths.output_tokens).max;
  } else if (data.kind === "trace" && rate) {
    const stride = Math.ceil(source.requestCount / 100);
    const sample = Array.from(
      { length: Math.floor(source.requestCount / stride) },
      (_, index) => source.getRequest(index * stride).output_tokens ?? 256,
    );
    outputTokens = sample.reduce((sum, tokens) => sum + tokens, 0) / sample.length;
  }
  const eventsPerSecond = rate ? rate * (outputTokens + EVENTS_PER_REQUEST) : Infinity;
  return Math.min(concurrency / STREAMS_PER_THREAD, eventsPerSecond / EVENTS_PER_THREAD);
}

/** The number of threads for the run's highest load. One of `coreCount` is left for other work. */
export function computeThreadCount(plan: RunPlan, coreCount: number): number {
  const { client, load, search } = plan.manifest;
  const peakCount = Math.max(...load!.map((step) => estimateThreadCount(plan, step))) *
    (search ? SEARCH_HEADROOM : 1);
  return client?.threads ?? Math.max(1, Math.min(Math.ceil(peakCount), coreCount - 1));
}

/** Concurrency slots are partitioned among shards and never shared, so a light step uses few. */
export function selectStepShards(
  { shards, workers }: ShardPool,
  plan: RunPlan,
  load: Load,
): Shard[] {
  if (workers || plan.manifest.client?.threads) return shards;
  return shards.slice(0, Math.max(1, Math.ceil(estimateThreadCount(plan, load))));
}

export async function openShardPool(
  prepared: PreparedRun,
  { headers = {}, fleet, signal, spawn }: ShardPoolOptions,
): Promise<ShardPool> {
  if (fleet) return await fleet(prepared, { headers, signal });
  const { runPlan: plan, manifest } = prepared;
  if (manifest.client?.workers) {
    throw createInputError("no_fleet", "client.workers requires a fleet")
      .withAdvice({ action: "set", field: "fleet.url" });
  }
  const length = computeThreadCount(plan, navigator.hardwareConcurrency);
  const shards = Array.from({ length }, () => createThreadShard(plan, headers, spawn));
  return { shards, startDelayMs: 10 };
}
