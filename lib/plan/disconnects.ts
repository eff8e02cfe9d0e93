// Which requests `workload.cancel_share` disconnects, and when. Both depend only on the seed and the
// plan index, so they are the same for every engine, repeat and shard count.
import type { Workload } from "../schema/manifest.ts";
import { getUniformAt, hashText } from "../util/random.ts";

/** The assumed output limit of a request that has none. It is low, so that few replies end sooner. */
const DEFAULT_OUTPUT_TOKENS = 16;

export interface DisconnectPlan {
  isSelected(requestIndex: number): boolean;
  /** The output tokens after which a selected request is disconnected; Infinity for one token. */
  getTokenCount(requestIndex: number, outputLimit: number | null): number;
}

/** Undefined without a `cancel_share`. */
export function createDisconnectPlan(
  { cancel_share: share, seed }: Pick<Workload, "cancel_share" | "seed">,
): DisconnectPlan | undefined {
  if (!share) return undefined;
  const [selectionSeed, tokenSeed] = [hashText(seed, "selection"), hashText(seed, "tokens")];
  const getStratumStart = (stratum: number): number => Math.ceil(stratum / share - 1e-6);
  return {
    // One random request of every 1 / share is selected, so that a short step also has the share.
    isSelected(index) {
      const stratum = Math.floor((index + 1e-6) * share);
      const [start, end] = [getStratumStart(stratum), getStratumStart(stratum + 1)];
      return index === start + Math.floor(getUniformAt(selectionSeed, stratum) * (end - start));
    },
    getTokenCount(index, outputLimit) {
      const maxCount = (outputLimit ?? DEFAULT_OUTPUT_TOKENS) - 1;
      return maxCount < 1 ? Infinity : Math.ceil(getUniformAt(tokenSeed, index) * maxCount);
    },
  };
}
