import { compareLoads, getLoadAxis } from "../load/profiles.ts";
import type { StepResult } from "../schema/report.ts";
import { toCanonicalJson } from "../util/json.ts";

function getSweepKey({ engine, load }: StepResult): string {
  return toCanonicalJson([engine, { ...load, [getLoadAxis(load).field]: 0 }]);
}

/**
 * Groups the steps of one engine whose loads differ only in their level, each group by ascending
 * load. Loads of different groups, such as a concurrency and a rate, have no order.
 */
export function groupSweeps(steps: StepResult[]): StepResult[][] {
  return [...Map.groupBy(steps, getSweepKey).values()]
    .map((sweep) => sweep.toSorted((a, b) => compareLoads(a.load, b.load)));
}
