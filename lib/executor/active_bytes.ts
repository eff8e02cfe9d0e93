import { getBodyCopyCount, type RunPlan } from "../plan/run_plan.ts";

/** One shard's entry of `RunPlan.activeRequestBytes`, which the service's memory limit reads. */
export class ActiveBytes {
  /** Element 0 is the shard's total. */
  readonly #totals: Float64Array;
  readonly #copyCount: number;

  constructor(plan: RunPlan, shardIndex: number) {
    this.#totals = plan.activeRequestBytes?.subarray(shardIndex) ?? new Float64Array(1);
    this.#copyCount = getBodyCopyCount(plan);
  }

  addBody(byteCount: number): void {
    this.#totals[0] += byteCount * this.#copyCount;
  }

  removeBody(byteCount: number): void {
    this.addBody(-byteCount);
  }

  clear(): void {
    this.#totals[0] = 0;
  }
}
