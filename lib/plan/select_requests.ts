import { createLoadProfile, getDurationSeconds, isClosedLoop } from "../load/profiles.ts";
import { PrefixSelector } from "../util/prefix_selector.ts";
import type { Manifest } from "../schema/manifest.ts";

/** One request of a trace, with its sort keys. In an untimed trace, the times are row indexes. */
export interface SelectedRequest {
  rowIndex: number;
  line: number;
  /** The length of the whole prompt. */
  input_tokens: number;
  /** The later of its timestamp and the previous turn's `earliestMs`. */
  earliestMs: number;
  sessionStartMs: number;
  /** The `rowIndex` of its session's first row in the file. */
  sessionIndex: number;
}

/** Sorting is stable, so a session's turns stay in order and together. */
export function comparePlanOrder(a: SelectedRequest, b: SelectedRequest): number {
  return a.sessionStartMs - b.sessionStartMs || a.sessionIndex - b.sessionIndex;
}

/**
 * Whether `requests` or `duration_seconds` bounds the requests of every step. A duration bounds no
 * closed loop, whose rate depends on the engine, and no search, whose loads are not known in advance.
 */
export function hasRequestBound({ workload, load = [], search }: Manifest): boolean {
  if (workload.requests !== undefined) return true;
  const durations = (load.length > 0 ? load : [{}]).map((entry) =>
    getDurationSeconds(entry, workload)
  );
  return !durations.includes(undefined) && !search && !load.some(isClosedLoop);
}

/** Selects the requests that any step can send; without a bound, the first `maxUnboundedCount`. */
export function createRequestSelector(
  manifest: Manifest,
  maxUnboundedCount: number,
): PrefixSelector<SelectedRequest> {
  const { workload: { requests, duration_seconds = 0 }, load = [] } = manifest;
  if (requests !== undefined) {
    return new PrefixSelector(
      (a, b) => a.earliestMs - b.earliestMs || a.sessionIndex - b.sessionIndex,
      () => requests - 1,
    );
  }
  if (!hasRequestBound(manifest)) {
    return new PrefixSelector(comparePlanOrder, () => maxUnboundedCount - 1);
  }
  const profiles = load.map(createLoadProfile);
  return new PrefixSelector(
    comparePlanOrder,
    (sorted) =>
      sorted.findIndex(({ sessionStartMs }, index) => {
        const spanMs = sessionStartMs - sorted[0].sessionStartMs;
        return profiles.every((profile) =>
          profile.coversDuration(duration_seconds, index + 1, spanMs)
        );
      }),
  );
}
