import { setImmediate, setTimeout as sleep } from "node:timers/promises";
import { RunbindError } from "../util/error.ts";
import { RpcClient } from "../util/rpc.ts";
import type { WorkerInfo } from "../schema/report.ts";
import type { RunPlan } from "../plan/run_plan.ts";
import { roundMs } from "../executor/output_events.ts";
import type { Shard } from "../executor/shard.ts";
import type { StepAssignment } from "../executor/step_messages.ts";
import { computeAssignmentDigest } from "./assignment_digest.ts";
import { measureClockOffset } from "./clock_offset.ts";
import { COORDINATOR_ADDRESS, LOAD_METHODS } from "./messages.ts";
import type { CoordinatorMessage, JoinMessage, WorkerMessage } from "./messages.ts";
import { type ChannelListener, OrderedChannel, waitWithTimeout } from "./ordered_channel.ts";
import type { PlanDescriptor } from "./plan_transfer.ts";
import type { RunNamespace } from "./run_namespace.ts";
import type { WorkerShards } from "./worker_shards.ts";

/** Together they cover the longest heartbeat timeout. */
const CLOCK_ATTEMPT_COUNT = 120;
const CLOCK_RETRY_DELAY_MS = 250;

let lastYield: Promise<void> = Promise.resolve();

/** Resumes one caller per event loop iteration, so that heartbeats are sent between callers. */
function yieldToEventLoop(): Promise<void> {
  return lastYield = lastYield.then(() => setImmediate());
}

/** The coordinator's proxy for one worker. */
export class RemoteWorker implements ChannelListener<WorkerMessage> {
  readonly channel: OrderedChannel<WorkerMessage, CoordinatorMessage>;
  /** Its entry in the report. The clock fields are from the measurement with the most uncertainty. */
  readonly info: WorkerInfo;
  readonly #rpc = new RpcClient<WorkerShards["methods"]>((request) => this.channel.send(request));
  readonly #disconnection = Promise.withResolvers<void>();
  #isReleased = false;
  #clockOffsetMs = NaN;
  #preparingCount = 0;
  #stopCount = 0;

  constructor(namespace: RunNamespace, address: string, readonly join: JoinMessage) {
    this.channel = new OrderedChannel(namespace, COORDINATOR_ADDRESS, address, this);
    const { id, version } = join;
    this.info = { id, version, threads: 0, clock_offset_ms: 0, clock_uncertainty_ms: 0 };
  }

  async open(descriptor: PlanDescriptor, threadCount: number): Promise<void> {
    this.info.threads = threadCount;
    await this.#rpc.call("open", descriptor, threadCount);
    await this.#updateClockOffset();
  }

  createShard(plan: RunPlan, threadIndex: number): Omit<Shard, "close"> {
    return {
      warmUp: (...args) => this.#rpc.call("warmUp", threadIndex, ...args),
      sendProbe: (...args) => this.#rpc.call("sendProbe", threadIndex, ...args),
      prepare: (assignment) => this.#prepareStep(plan, threadIndex, assignment),
      run: (startEpochMs, onUpdate) =>
        this.#rpc.call("run", threadIndex, startEpochMs + this.#clockOffsetMs, onUpdate),
      stop: (mode) => {
        this.#stopCount++;
        this.#rpc.notify("stop", threadIndex, mode);
      },
    };
  }

  /** Makes the worker available to other runs. */
  async release(): Promise<void> {
    this.#isReleased = true;
    this.channel.send({ kind: "dismiss" });
    await waitWithTimeout(this.#disconnection.promise);
    this.channel.disconnect("dismissed");
    await this.channel.close();
  }

  isSendingLoad(): boolean {
    return this.#rpc.hasPendingCall(LOAD_METHODS);
  }

  onMessage(message: WorkerMessage): void {
    if (message.kind === "join") return;
    if (message.kind === "leave") return this.channel.disconnect(message.reason);
    if (message.kind === "error") {
      message.error.message = `worker ${this.join.id}: ${message.error.message}`;
    }
    this.#rpc.receive(message);
  }

  onDisconnect(reason: string): void {
    const message = `worker ${this.join.id} was lost: ${reason}`;
    this.#rpc.close(new RunbindError("busy", "worker_lost", message));
    this.#disconnection.resolve();
    if (this.#isReleased) return;
    this.info.lost = reason;
    // After a network partition the worker may still be sending load; this stops it on reconnection.
    this.channel.send({ kind: "dismiss" });
  }

  async #prepareStep(
    plan: RunPlan,
    threadIndex: number,
    assignment: StepAssignment,
  ): Promise<void> {
    const { step, shard } = assignment;
    const initialStopCount = this.#stopCount;
    this.#preparingCount++;
    try {
      await yieldToEventLoop();
      // A `stop` sent before this call would not interrupt the worker's hashing, so skip the call.
      if (this.#stopCount > initialStopCount) return;
      const expectedDigest = computeAssignmentDigest(plan, assignment);
      await this.#rpc.call("prepare", threadIndex, { step, shard, expectedDigest });
    } finally {
      this.#preparingCount--;
    }
    // Clocks drift, so the offset is measured for each step, once the worker is idle.
    if (this.#preparingCount === 0) await this.#updateClockOffset();
  }

  async #updateClockOffset(): Promise<void> {
    const { closeSignal } = this.#rpc;
    for (let attempt = 0; attempt < CLOCK_ATTEMPT_COUNT && !closeSignal.aborted; attempt++) {
      const offset = await measureClockOffset(this.channel.namespace, this.channel.peerAddress)
        .catch(() => sleep(CLOCK_RETRY_DELAY_MS));
      if (!offset) continue;
      this.#clockOffsetMs = offset.offsetMs;
      if (offset.uncertaintyMs < this.info.clock_uncertainty_ms) return;
      this.info.clock_offset_ms = roundMs(offset.offsetMs);
      this.info.clock_uncertainty_ms = roundMs(offset.uncertaintyMs);
      return;
    }
    this.channel.disconnect("no response on runbind.clock.>");
    throw closeSignal.reason;
  }
}
