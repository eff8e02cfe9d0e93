import type { Shard } from "../executor/shard.ts";
import type { ShardSummary, ShardUpdate } from "../executor/step_messages.ts";
import { REQUESTS_PER_PROBE } from "../plan/probe_counts.ts";
import { type PlannedProbe, sumMaxProbeTokens } from "../plan/probe_plan.ts";
import type { PlannedStep } from "../plan/run_plan.ts";
import { getEpochMs } from "../util/clock.ts";
import type { OutputChecker } from "./output_checker.ts";

/** The last probe is due at this fraction of the step. */
const LAST_PROBE_PROGRESS = 0.95;

/** Spreads one repeat's probes over its workload, following the progress that the shards report. */
export class ProbePacer {
  readonly isOverBudget: boolean;
  readonly #probes: PlannedProbe[];
  readonly #updates: (ShardUpdate | undefined)[] = [];
  readonly #pending = new Set<Promise<void>>();
  #sentCount = 0;
  #maxInFlightCount = 0;
  #startEpochMs = NaN;
  #isStopped = false;
  #error: unknown;

  /** Reserves the probes' tokens. If they exceed the budget, the run is interrupted. */
  constructor(
    readonly checker: OutputChecker,
    readonly step: PlannedStep,
    readonly shards: Shard[],
  ) {
    this.#probes = checker.listStepProbes(step);
    this.isOverBudget = !checker.reserveTokens(this.#probes);
  }

  addUpdate(shardIndex: number, update: ShardUpdate, startEpochMs: number): void {
    this.#updates[shardIndex] = update;
    this.#startEpochMs = startEpochMs;
    this.#sendDueProbes();
  }

  stop(): void {
    this.#isStopped = true;
  }

  /** Waits for the probes in flight, and records the workload replies that held a code. */
  async finish(summaries: ShardSummary[]): Promise<void> {
    this.stop();
    await Promise.all(this.#pending);
    this.checker.run.usedTokens -= sumMaxProbeTokens(this.#probes.slice(this.#sentCount));
    const { engine, step, repeat } = this.step;
    for (const index of summaries.flatMap((summary) => summary.foreign_code_indexes ?? [])) {
      const result = "foreign_code";
      this.checker.addRecord({ engine, step, repeat, index, probe: "workload", result });
    }
    if (this.#error) throw this.#error;
  }

  #sumUpdates(getValue: (update: ShardUpdate) => number): number {
    return this.#updates.reduce((sum, update) => sum + getValue(update!), 0);
  }

  #sendDueProbes(): void {
    const { requests, planned_seconds, repeat } = this.step;
    const inFlightCount = this.#sumUpdates(({ in_flight }) => in_flight);
    const requestFraction = this.#sumUpdates(({ rate_limit }) => rate_limit.sent) /
      (requests ?? Infinity);
    const timeFraction = (getEpochMs() - this.#startEpochMs) / 1000 / (planned_seconds || Infinity);
    const progress = Math.max(requestFraction, timeFraction);
    this.#maxInFlightCount = Math.max(this.#maxInFlightCount, inFlightCount);
    // A probe that is sent while the step drains would not test its load.
    if (this.#isStopped || progress >= 1 && inFlightCount <= this.#maxInFlightCount / 2) return;
    const dueCount = this.#probes.length * Math.min(1, progress / LAST_PROBE_PROGRESS);
    const maxPendingCount = Math.max(1, inFlightCount / REQUESTS_PER_PROBE);
    while (this.#sentCount < dueCount && this.#pending.size < maxPendingCount) {
      const shard = this.shards[this.#sentCount % this.shards.length];
      const fields = { repeat, in_flight: inFlightCount };
      const call = this.checker.sendProbe(shard, this.#probes[this.#sentCount++], fields)
        .catch((error) => {
          this.#error ??= error;
          this.stop();
        })
        .then(() => {
          this.#pending.delete(call);
          this.#sendDueProbes();
        });
      this.#pending.add(call);
    }
  }
}
