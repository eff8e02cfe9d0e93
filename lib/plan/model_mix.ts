import type { Workload } from "../schema/manifest.ts";
import { getUniformAt, hashNumber } from "../util/random.ts";

/** Distinct from the random streams of a synthetic workload's lengths. */
const STREAM_ID = 0x6d6978;

/** Sorted, because the manifest's digest does not depend on the order of the keys. */
export function listMixModels({ model_mix = {} }: Workload): string[] {
  return Object.keys(model_mix).sort();
}

/** Returns a function from a session's index to its model; undefined without a mix. */
export function createModelSelector(
  workload: Workload,
): ((sessionIndex: number) => string) | undefined {
  const { model_mix, seed } = workload;
  if (!model_mix) return undefined;
  const models = listMixModels(workload);
  let totalWeight = 0;
  const upperBounds = models.map((model) => totalWeight += model_mix[model]);
  const streamSeed = hashNumber(seed, STREAM_ID);
  return (sessionIndex) => {
    const point = getUniformAt(streamSeed, sessionIndex) * totalWeight;
    return models[upperBounds.findIndex((bound) => point <= bound)];
  };
}
