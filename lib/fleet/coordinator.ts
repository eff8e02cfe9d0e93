import { addAbortListener } from "node:events";
import { createInputError, RunbindError } from "../util/error.ts";
import { generateRandomHex } from "../util/random.ts";
import { isSecretKey } from "../transports/secrets.ts";
import type { PreparedRun } from "../runner/prepare_run.ts";
import { selectTransport } from "../runner/select_transport.ts";
import { computeThreadCount, type ShardPool, type ShardPoolOptions } from "../runner/shard_pool.ts";
import type { JoinMessage } from "./messages.ts";
import { connectNats, type NatsAuth, toNatsError } from "./nats_connection.ts";
import { waitWithTimeout } from "./ordered_channel.ts";
import { countUploadBytes, uploadPlan } from "./plan_transfer.ts";
import { RunNamespace } from "./run_namespace.ts";
import { WorkerRegistry } from "./worker_registry.ts";

/** A step starts after this delay plus this many round trips to the slowest worker. */
const START_DELAY_MS = 300;
const START_DELAY_ROUND_TRIPS = 4;

export interface FleetOptions {
  /** One NATS URL, or a cluster's separated by commas. */
  url: string;
  /** The number of workers, unless the manifest sets `client.workers`. */
  workers: number;
  auth?: NatsAuth;
}

type CoordinatorOptions = FleetOptions & Pick<ShardPoolOptions, "headers" | "signal">;

/** A missing key fails the warm-up, but a missing routing header could measure another backend. */
function checkHeaders({ id, header_names }: JoinMessage, headers: ShardPoolOptions["headers"]) {
  for (const [engine, engineHeaders] of Object.entries(headers ?? {})) {
    for (const name of Object.keys(engineHeaders)) {
      if (name === "authorization" || isSecretKey(name)) continue;
      if (header_names.includes(name) || header_names.includes(`${engine}=${name}`)) continue;
      const message = `worker ${id} lacks the header ${name}, and headers are never sent over NATS`;
      throw createInputError("worker_header", message)
        .withAdvice({ action: "set", field: "headers", purpose: "on each worker" });
    }
  }
}

async function openWorkers(prepared: PreparedRun, registry: WorkerRegistry, headers = {}) {
  const workers = await registry.waitForWorkers();
  for (const { join } of workers) checkHeaders(join, headers);
  const { runPlan: plan, manifest } = prepared;
  // The workers send the load, and a run has one transport, so `epoll` needs all of them.
  const limited = workers.find(({ join }) => join.epoll_limitation)?.join;
  const limitation = limited && `on worker ${limited.id}, ${limited.epoll_limitation}`;
  plan.transport = await selectTransport(manifest, () => limitation);
  const descriptor = await uploadPlan(prepared, registry.namespace);
  const threadsPerWorker = manifest.client?.threads ??
    Math.ceil(computeThreadCount(plan, Infinity) / workers.length);
  await Promise.all(workers.map((worker) => {
    const threadLimit = computeThreadCount(plan, worker.join.cores);
    return worker.open(descriptor, Math.min(threadsPerWorker, threadLimit));
  }));
  return workers;
}

/** Takes workers from the work queue, and has each rebuild the plan. Each worker thread is a shard. */
export async function openFleet(
  prepared: PreparedRun,
  options: CoordinatorOptions,
): Promise<ShardPool> {
  const cleanup = new AsyncDisposableStack();
  try {
    const nats = await connectNats(options.url, options.auth ?? {}, "runbind coordinator");
    cleanup.defer(() => nats.close());
    const namespace = await RunNamespace.open(nats, generateRandomHex(12));
    cleanup.defer(() => waitWithTimeout(namespace.remove()));
    await namespace.create(await countUploadBytes(prepared));
    // The manifest is signed, so its worker count takes precedence.
    const workerCount = prepared.manifest.client?.workers ?? options.workers;
    const registry = new WorkerRegistry(namespace, workerCount);
    cleanup.defer(() => registry.close());
    const { promise: cancellation, reject } = Promise.withResolvers<never>();
    const onAbort = (): void =>
      reject(new RunbindError("conflict", "cancelled", "cancelled before the fleet was ready"));
    using _listener = options.signal && addAbortListener(options.signal, onAbort);
    const opening = openWorkers(prepared, registry, options.headers);
    const workers = await Promise.race([opening, cancellation]);

    let closePromise: Promise<void> | undefined;
    const closeFleet = (): Promise<void> => closePromise ??= cleanup.disposeAsync();
    // Ordered by thread index, so that a low concurrency is distributed over the workers.
    const shards = workers
      .flatMap((worker) =>
        Array.from({ length: worker.info.threads }, (_, index) => ({ worker, index }))
      )
      .sort((a, b) => a.index - b.index)
      .map(({ worker, index }) => ({
        ...worker.createShard(prepared.runPlan, index),
        close: closeFleet,
      }));
    const roundTripMs = 2 * Math.max(...workers.map(({ info }) => info.clock_uncertainty_ms));
    const startDelayMs = START_DELAY_MS + START_DELAY_ROUND_TRIPS * roundTripMs;
    return { shards, startDelayMs, workers: workers.map(({ info }) => info) };
  } catch (error) {
    await cleanup.disposeAsync();
    throw toNatsError(error);
  }
}
