import { addAbortListener } from "node:events";
import type { Log } from "../util/log.ts";
import { generateRandomHex } from "../util/random.ts";
import { handleRpcRequest } from "../util/rpc.ts";
import { serveClockRequests } from "./clock_offset.ts";
import { COORDINATOR_ADDRESS, LOAD_METHODS } from "./messages.ts";
import type { CoordinatorMessage, JoinMessage, WorkerMessage } from "./messages.ts";
import { toNatsError } from "./nats_connection.ts";
import { type ChannelListener, OrderedChannel, waitWithTimeout } from "./ordered_channel.ts";
import type { RunNamespace } from "./run_namespace.ts";
import { type WorkerPolicy, WorkerShards } from "./worker_shards.ts";

/** A worker's participation in one run, from its `join` message to its `leave` message. */
export class WorkerSession implements ChannelListener<CoordinatorMessage> {
  readonly #address = generateRandomHex(8);
  readonly #channel: OrderedChannel<CoordinatorMessage, WorkerMessage>;
  readonly #shards: WorkerShards;
  readonly #pendingLoadCalls = new Set<Promise<void>>();
  readonly #endReason = Promise.withResolvers<string>();

  constructor(readonly namespace: RunNamespace, policy: WorkerPolicy, readonly log: Log) {
    this.#channel = new OrderedChannel(namespace, this.#address, COORDINATOR_ADDRESS, this);
    this.#shards = new WorkerShards(namespace, policy);
  }

  /** Serves the run until it ends or `signal` aborts. Returns the reason for leaving. */
  async serveRun(join: JoinMessage, signal: AbortSignal): Promise<string> {
    const readController = new AbortController();
    const getTimeMs = (): number => this.#shards.getEpochMs();
    const clock = serveClockRequests(this.namespace, this.#address, getTimeMs);
    using _listener = addAbortListener(signal, () => this.#endSession("it was shut down"));
    this.#channel.send(join);
    this.#readBatches(readController.signal);

    const reason = await this.#endReason.promise;
    readController.abort();
    clock.unsubscribe();
    // The records measured so far are still sent to the coordinator.
    await waitWithTimeout(Promise.all(this.#pendingLoadCalls));
    this.#channel.send({ kind: "leave", reason });
    await Promise.all([this.#channel.close(), waitWithTimeout(this.#shards.close())]);
    return reason;
  }

  isSendingLoad(): boolean {
    return this.#pendingLoadCalls.size > 0;
  }

  onMessage(message: CoordinatorMessage): void {
    if (this.#shards.isAborted) return;
    if (!("method" in message)) return this.#endSession("dismissed");
    const { method } = message;
    const call = handleRpcRequest(this.#shards.methods, message, (response) => {
      if (response.kind === "error") {
        this.log("error", "call_failed", { method, message: response.error.message });
      }
      // A step that the worker aborted gets no result, which would mark it as complete.
      if (response.kind === "event" || !this.#shards.isAborted) this.#channel.send(response);
    });
    if (!LOAD_METHODS.includes(method)) return;
    this.#pendingLoadCalls.add(call);
    call.then(() => this.#pendingLoadCalls.delete(call));
  }

  onDisconnect(reason: string): void {
    this.#endSession(`it lost the coordinator: ${reason}`);
  }

  #endSession(reason: string): void {
    this.#shards.abort();
    this.#endReason.resolve(reason);
  }

  async #readBatches(signal: AbortSignal): Promise<void> {
    try {
      const batches = this.namespace.readBatches(this.#address, signal);
      for await (const batch of batches) this.#channel.receive(batch);
    } catch (error) {
      this.#endSession(toNatsError(error).message);
    }
  }
}
