import type { Load } from "../schema/manifest.ts";
import { createProfileDefaults, type LoadProfile } from "./load_profile.ts";

/** An open loop that follows the trace's timestamps and delays, divided by `speedup`. */
export function createTraceTimingProfile(load: Load): LoadProfile {
  const { concurrency } = load;
  const speedup = load.speedup!;
  const getDueMs: LoadProfile["getDueMs"] = ({ at_ms, delay_ms }, dependencyEndMs) =>
    Math.max(at_ms / speedup || 0, dependencyEndMs + delay_ms / speedup);
  return {
    ...createProfileDefaults(load),
    description: `${speedup}× trace speed`,
    axis: { field: "speedup", value: speedup, min: 0.001, max: 1e6, isInteger: false },
    isClosedLoop: false,
    requiresTimestamps: true,
    queueGrowthTolerance: 0.02,
    getPeakLoad(timeline) {
      if (!timeline) return { concurrency };
      const seconds = timeline.getSessionStartMs(timeline.sessionCount - 1) / 1000 / speedup;
      return { rate: timeline.requestCount / Math.max(1, seconds), concurrency };
    },
    *createArrivalTimes(timeline) {
      for (let index = 0; index < timeline.sessionCount; index++) {
        yield timeline.getSessionStartMs(index) / speedup;
      }
    },
    getDueMs,
    getStepSize(timeline, maxRequestCount, durationSeconds = Infinity) {
      const dependencyEndsMs = new Map<number, number>();
      const joinEndsMs = new Map<number, number>();
      let index = 0, lastDueMs = 0;
      for (let sessionIndex = 0; index < maxRequestCount; sessionIndex++) {
        const startMs = timeline.getSessionStartMs(sessionIndex) / speedup;
        if (startMs >= durationSeconds * 1000) break;
        const firstIndex = index;
        const endIndex = Math.min(timeline.getFirstRequestIndex(sessionIndex + 1), maxRequestCount);
        for (; index < endIndex; index++) {
          const dueMs = index === firstIndex ? startMs : Math.max(
            getDueMs(timeline.getRequest(index), dependencyEndsMs.get(index) ?? startMs),
            joinEndsMs.get(index) ?? 0,
          );
          lastDueMs = Math.max(lastDueMs, dueMs);
          dependencyEndsMs.delete(index);
          joinEndsMs.delete(index);
          if (index === endIndex - 1) continue;
          for (const successor of timeline.graph.getSuccessorIndexes(index)) {
            const endsMs = timeline.graph.isJoin?.(index, successor)
              ? joinEndsMs
              : dependencyEndsMs;
            endsMs.set(successor, Math.max(dueMs, endsMs.get(successor) ?? 0));
          }
        }
      }
      return { requestCount: index, plannedSeconds: Math.min(lastDueMs / 1000, durationSeconds) };
    },
    coversDuration: (durationSeconds, _requestCount, traceSpanMs) =>
      traceSpanMs / speedup >= durationSeconds * 1000,
  };
}
