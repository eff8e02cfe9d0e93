// Finds the request at which a step with stages first missed the SLO.
import type { SloMiss } from "../schema/ramp_metrics.ts";
import { countAtMost } from "../util/percentile.ts";
import { collectSortedValues, type Sample, type SampleAccumulator } from "./sample_accumulator.ts";
import { DEFAULT_SLO_SHARE } from "./slo.ts";
import { roundMetric, roundOrNull } from "./statistics.ts";

/** Per repeat. It takes 5 misses to exceed 1% of it, so up to 4 outliers are no miss of the SLO. */
const MIN_WINDOW_REQUESTS = 400;
/** A long step has a longer window, or misses at an acceptable rate would fill one by chance. */
const WINDOW_FRACTION = 0.05;

export interface SloMissOptions {
  /** Later requests are ignored. */
  untilMs: number;
  getLoadAt(timeMs: number): number;
  isLate(sample: Sample): boolean;
}

/** Slides a window over the requests in order of due time, with the repeats merged. */
export function findFirstSloMiss(
  repeats: SampleAccumulator[],
  { untilMs, getLoadAt, isLate }: SloMissOptions,
): SloMiss | null {
  if (!repeats[0].hasSlo) return null;
  const collectDueTimes = (isIncluded: (sample: Sample) => boolean): Float64Array =>
    collectSortedValues(
      repeats,
      (sample) => sample.dueMs < untilMs && isIncluded(sample) ? sample.dueMs : NaN,
    );
  const dueTimesMs = collectDueTimes(({ sloScore }) => sloScore >= 0);
  const missTimesMs = collectDueTimes(({ sloScore }) => sloScore === 0);
  const windowSize = Math.max(
    MIN_WINDOW_REQUESTS * repeats.length,
    Math.ceil(WINDOW_FRACTION * dueTimesMs.length),
  );
  const missCount = Math.floor((1 - DEFAULT_SLO_SHARE) * windowSize + 1e-9) + 1;
  for (let index = missCount - 1; index < missTimesMs.length; index++) {
    const [onsetMs, atMs] = [missTimesMs[index - missCount + 1], missTimesMs[index]];
    const rank = countAtMost(dueTimesMs, atMs);
    if (rank - countAtMost(dueTimesMs, onsetMs) >= windowSize) continue;
    const countWindowMisses = (isIncluded: (sample: Sample) => boolean): number =>
      collectDueTimes((sample) =>
        sample.sloScore === 0 && sample.dueMs >= onsetMs && sample.dueMs <= atMs &&
        isIncluded(sample)
      ).length;
    const windowMissCount = countWindowMisses(() => true);
    const laterMissCount = missTimesMs.length - countAtMost(missTimesMs, atMs);
    return {
      at_seconds: roundMetric(atMs / 1000),
      load: roundMetric(getLoadAt(atMs)),
      onset_load: roundMetric(getLoadAt(onsetMs)),
      window_requests: Math.min(windowSize, rank),
      window_misses: windowMissCount,
      late_share: roundMetric(countWindowMisses(isLate) / windowMissCount),
      later_goodput_share: roundOrNull(1 - laterMissCount / (dueTimesMs.length - rank)),
    };
  }
  return null;
}
