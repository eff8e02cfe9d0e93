import { getErrorMessage, RunbindError } from "../util/error.ts";
import { VERSION } from "../util/version.ts";
import { formatCountWithNoun } from "../util/format.ts";
import { COORDINATOR_ADDRESS, type JoinMessage } from "./messages.ts";
import { waitWithTimeout } from "./ordered_channel.ts";
import { RemoteWorker } from "./remote_worker.ts";
import type { MessageBatch, RunNamespace } from "./run_namespace.ts";
import { JOIN_TIMEOUT_MS, publishWorkItems } from "./work_queue.ts";

/** The workers that have joined a run. Routes each incoming batch to its sender's channel. */
export class WorkerRegistry {
  /** By address, in the order of joining. */
  readonly #workers = new Map<string, RemoteWorker>();
  readonly #joinCompletion = Promise.withResolvers<void>();
  readonly #readController = new AbortController();

  constructor(readonly namespace: RunNamespace, readonly requiredCount: number) {}

  async waitForWorkers(): Promise<RemoteWorker[]> {
    await publishWorkItems(this.namespace.nats, this.namespace.runId, this.requiredCount);
    this.#routeBatches();
    await waitWithTimeout(this.#joinCompletion.promise, JOIN_TIMEOUT_MS);
    const workers = [...this.#workers.values()].slice(0, this.requiredCount);
    const mismatch = workers.find(({ join }) => join.version !== VERSION)?.join;
    if (mismatch) {
      const message = `worker ${mismatch.id} runs runbind ${mismatch.version}, but the ` +
        `coordinator runs ${VERSION}; use one version for the whole fleet`;
      throw new RunbindError("conflict", "worker_version", message);
    }
    if (workers.length === this.requiredCount) return workers;
    const message =
      `the run needs ${formatCountWithNoun(this.requiredCount, "worker")}, but ${workers.length} ` +
      `joined within ${JOIN_TIMEOUT_MS / 1000} s; start more workers or wait for busy ones`;
    throw new RunbindError("busy", "too_few_workers", message)
      .withAdvice({ action: "decrease", field: "client.workers", purpose: "to use fewer" });
  }

  async close(): Promise<void> {
    await Promise.all(this.#workers.values().map((worker) => worker.release()));
    this.#readController.abort();
    // Includes any worker that joined while the others were being released.
    await Promise.all(this.#workers.values().map(({ channel }) => channel.close()));
  }

  async #routeBatches(): Promise<void> {
    try {
      const { signal } = this.#readController;
      for await (const batch of this.namespace.readBatches(COORDINATOR_ADDRESS, signal)) {
        (this.#workers.get(batch.from) ?? this.#registerWorker(batch))?.channel.receive(batch);
      }
    } catch (error) {
      this.#joinCompletion.reject(error);
      const reason = `NATS failed: ${getErrorMessage(error)}`;
      for (const { channel } of this.#workers.values()) channel.disconnect(reason);
    }
  }

  #registerWorker(batch: MessageBatch): RemoteWorker | undefined {
    const join = batch.letters[0] as JoinMessage | undefined;
    if (join?.kind !== "join" || this.#readController.signal.aborted) return undefined;
    const worker = new RemoteWorker(this.namespace, batch.from, join);
    const { size } = this.#workers.set(batch.from, worker);
    // A work item is delivered twice if its acknowledgement is late.
    if (size > this.requiredCount) worker.channel.disconnect("not needed");
    else if (size === this.requiredCount || join.version !== VERSION) {
      this.#joinCompletion.resolve();
    }
    return worker;
  }
}
