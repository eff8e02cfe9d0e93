import type { Workload } from "../schema/manifest.ts";
import { getUniformAt, hashNumber } from "../util/random.ts";
import type { RequestSource } from "./request_source.ts";
import type { PlannedSession } from "./session_schedule.ts";

/** The assumed duration of a request, for ordering the requests that have no timestamp. */
const NOMINAL_REQUEST_MS = 1000;
const RANDOM_STREAM_ID = 16;

/** The instant inside a session at which steady-state replay starts it. */
export interface StartPoint {
  /** By plan index: the time from the start point, which is negative for a skipped request. */
  offsetsMs: Map<number, number>;
  /** The earlier requests whose prompts a running session would have left in the cache. */
  warmUpIndexes: Set<number>;
}

/** Depends only on the seed and the session's index. The dependencies of a request precede it. */
export function selectStartPoint(
  source: RequestSource,
  { sessionIndex, firstRequestIndex, requestCount }: PlannedSession,
  { seed, steady_state, max_delay_seconds = Infinity }: Workload,
): StartPoint {
  const dependencyTimesMs = new Map<number, number>();
  let firstMs: number | undefined, lastMs = -Infinity;
  const requests = Array.from({ length: requestCount }, (_, offset) => {
    const index = firstRequestIndex + offset;
    const { at_ms, recorded_ms = at_ms, delay_ms, agent_id } = source.getRequest(index);
    const isTimed = !Number.isNaN(recorded_ms);
    firstMs ??= recorded_ms || 0;
    const dependencyMs = dependencyTimesMs.get(index);
    const nominalMs = dependencyMs === undefined ? firstMs : dependencyMs + NOMINAL_REQUEST_MS;
    const timeMs = isTimed ? Math.max(recorded_ms, dependencyMs ?? firstMs) : nominalMs + delay_ms;
    for (const successor of source.graph.getSuccessorIndexes(index)) {
      dependencyTimesMs.set(successor, Math.max(timeMs, dependencyTimesMs.get(successor) ?? 0));
    }
    lastMs = Math.max(lastMs, timeMs);
    return { index, timeMs, agent_id, maxOffsetMs: isTimed ? max_delay_seconds * 1000 : delay_ms };
  });
  const { start_min = 0, start_max = 1 } = steady_state!;
  const uniform = getUniformAt(hashNumber(seed, RANDOM_STREAM_ID), sessionIndex);
  const fraction = start_min + uniform * (start_max - start_min);
  const startMs = Math.min(lastMs, requests[0].timeMs + fraction * (lastMs - requests[0].timeMs));

  const isSkipped = (index: number): boolean =>
    requests[index - firstRequestIndex].timeMs < startMs;
  const point: StartPoint = { offsetsMs: new Map(), warmUpIndexes: new Set() };
  for (const { index, timeMs, agent_id, maxOffsetMs } of requests) {
    point.offsetsMs.set(index, Math.min(timeMs - startMs, maxOffsetMs));
    if (isSkipped(index)) {
      const isContinued = source.graph.getSuccessorIndexes(index).some((successor) =>
        !isSkipped(successor) && requests[successor - firstRequestIndex].agent_id === agent_id
      );
      if (isContinued) point.warmUpIndexes.add(index);
    } else {
      const parentIndex = source.graph.getHistoryParentIndex(index);
      if (parentIndex !== null && isSkipped(parentIndex)) point.warmUpIndexes.add(parentIndex);
    }
  }
  return point;
}
