import { RunbindError } from "../util/error.ts";
import type { Manifest } from "../schema/manifest.ts";
import { hashStepRequests } from "../plan/request_digests.ts";
import type { RunPlan } from "../plan/run_plan.ts";
import type { HeaderMap } from "../transports/transport.ts";
import type { Shard } from "../executor/shard.ts";
import type { ShardUpdate, StepAssignment, StopMode } from "../executor/step_messages.ts";
import { createThreadShard } from "../runner/thread_shard.ts";
import { computeAssignmentDigest } from "./assignment_digest.ts";
import { createThreadEpochClock } from "./clock_offset.ts";
import { type PlanDescriptor, rebuildPlan } from "./plan_transfer.ts";
import type { RunNamespace } from "./run_namespace.ts";

/** The settings of a worker that a coordinator cannot override. */
export interface WorkerPolicy {
  /** Throws if the manifest has an endpoint to which this worker may not send load. */
  checkTargets(manifest: Manifest): void;
  /** Secret headers by engine name. Throws if a credential would be sent to more than one host. */
  getHeaders(manifest: Manifest): Record<string, HeaderMap>;
}

/** The digests are rebuilt by the worker, and must hash to `expectedDigest`. */
type RemoteAssignment = Omit<StepAssignment, "digests"> & { expectedDigest: string | null };

/** A worker's shard threads for one run. The NATS connection stays on the calling thread. */
export class WorkerShards {
  /** The clock of the shard threads. */
  getEpochMs = createThreadEpochClock();
  isAborted = false;
  /** The methods that the coordinator calls. */
  readonly methods = {
    open: this.#openShards.bind(this),
    warmUp: this.#warmUp.bind(this),
    sendProbe: (threadIndex: number, ...args: Parameters<Shard["sendProbe"]>) =>
      this.#shards[threadIndex].sendProbe(...args),
    prepare: this.#prepareStep.bind(this),
    run: this.#runStep.bind(this),
    stop: this.#stopStep.bind(this),
  };
  #plan!: RunPlan;
  #shards: Shard[] = [];
  /** The threads that received `stop` after their last `prepare`. */
  readonly #stoppedIndexes = new Set<number>();

  constructor(readonly namespace: RunNamespace, readonly policy: WorkerPolicy) {}

  /** Stops all load permanently. */
  abort(): void {
    this.isAborted = true;
    const mode = { cause: "the worker left the run" };
    for (const threadIndex of this.#shards.keys()) this.#stopStep(threadIndex, mode);
  }

  async close(): Promise<void> {
    await Promise.all(this.#shards.map((shard) => shard.close()));
  }

  async #openShards(descriptor: PlanDescriptor, threadCount: number): Promise<void> {
    this.#plan = await rebuildPlan(descriptor, this.namespace, this.policy.checkTargets);
    if (this.isAborted) return;
    const headers = this.policy.getHeaders(this.#plan.manifest);
    this.getEpochMs = createThreadEpochClock();
    const createShard = () => createThreadShard(this.#plan, headers);
    this.#shards = Array.from({ length: threadCount }, createShard);
  }

  async #warmUp(threadIndex: number, ...args: Parameters<Shard["warmUp"]>) {
    const failure = await this.#shards[threadIndex].warmUp(...args);
    if (failure) failure.message += ", on a worker, which uses its own keys and network";
    return failure;
  }

  async #prepareStep(threadIndex: number, { step, shard, expectedDigest }: RemoteAssignment) {
    const { requests } = step;
    const stopError = new Error("stopped while hashing");
    const onHashed = (): void => {
      if (this.#stoppedIndexes.has(threadIndex)) throw stopError;
    };
    this.#stoppedIndexes.delete(threadIndex);
    try {
      const digests = requests === null
        ? null
        : await hashStepRequests(this.#plan, { ...step, requests }, { shard, onHashed });
      if (computeAssignmentDigest(this.#plan, { step, shard, digests }) !== expectedDigest) {
        const message = "its request digests differ from those of preflight, so no request was " +
          "sent; use one build of runbind for the whole fleet";
        throw new RunbindError("check", "body_mismatch", message);
      }
      await this.#shards[threadIndex].prepare({ step, shard, digests });
    } catch (error) {
      // The coordinator never runs a step that was stopped during `prepare`.
      if (error !== stopError) throw error;
    }
  }

  /** `startEpochMs` is on the worker's clock. */
  async #runStep(
    threadIndex: number,
    startEpochMs: number,
    onUpdate: (update: ShardUpdate) => void,
  ) {
    const lateMs = this.getEpochMs() - startEpochMs;
    const summary = await this.#shards[threadIndex].run(startEpochMs, onUpdate);
    // A closed loop has no due times that would reveal a late start, so it is recorded as a stall.
    return lateMs > 0
      ? { ...summary, late_start_ms: lateMs, stalls_ms: [lateMs, ...summary.stalls_ms] }
      : summary;
  }

  #stopStep(threadIndex: number, mode: StopMode): void {
    this.#stoppedIndexes.add(threadIndex);
    this.#shards[threadIndex].stop(mode);
  }
}
