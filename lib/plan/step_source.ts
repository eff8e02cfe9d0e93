import { hashNumber } from "../util/random.ts";
import type { PlannedRequest, RequestSource } from "./request_source.ts";
import { createRequestSource, type RunPlan } from "./run_plan.ts";

/** Equal block ids stay equal within a play, and differ between plays. */
function saltRequest(request: PlannedRequest, playIndex: number): PlannedRequest {
  const { prompt } = request;
  if (playIndex === 0) return request;
  if (prompt.kind !== "blocks") return { ...request, play_index: playIndex };
  const ids = prompt.blocks.ids.map((id) =>
    hashNumber(playIndex, id) * 2 ** 20 + (hashNumber(-playIndex, id) >>> 12)
  );
  return { ...request, prompt: { ...prompt, blocks: { ...prompt.blocks, ids } } };
}

/** Repeats the sessions of `base` without end. Play n of request i has index n · requestCount + i. */
function createRepeatingSource(base: RequestSource): RequestSource {
  const { requestCount, sessionCount, graph } = base;
  const getSessionOffset = (sessionIndex: number): number =>
    Math.floor(sessionIndex / sessionCount) * requestCount;
  const getRequestOffset = (index: number): number => index - index % requestCount;
  return {
    requestCount: Infinity,
    sessionCount: Infinity,
    graph: {
      failureCancelsSuccessors: graph.failureCancelsSuccessors,
      isJoin: (dependencyIndex, index) =>
        graph.isJoin?.(dependencyIndex % requestCount, index % requestCount) ?? false,
      getRootIndexes: (sessionIndex) =>
        graph.getRootIndexes(sessionIndex % sessionCount)
          .map((index) => index + getSessionOffset(sessionIndex)),
      getSuccessorIndexes: (index) =>
        graph.getSuccessorIndexes(index % requestCount)
          .map((successor) => successor + getRequestOffset(index)),
      getDependencyCount: (index) => graph.getDependencyCount(index % requestCount),
      getHistoryParentIndex(index) {
        const parentIndex = graph.getHistoryParentIndex(index % requestCount);
        return parentIndex === null ? null : parentIndex + getRequestOffset(index);
      },
    },
    getFirstRequestIndex: (sessionIndex) =>
      base.getFirstRequestIndex(sessionIndex % sessionCount) + getSessionOffset(sessionIndex),
    getSessionStartMs: () => NaN,
    getRequest: (index) =>
      saltRequest(base.getRequest(index % requestCount), Math.floor(index / requestCount)),
  };
}

/** The requests as a step sends them: repeated in steady-state replay, and with capped delays. */
export function createStepSource({ data, manifest: { workload } }: RunPlan): RequestSource {
  const base = createRequestSource(data);
  const isRepeated = workload.steady_state && base.requestCount < Infinity;
  const source = isRepeated ? createRepeatingSource(base) : base;
  if (workload.max_delay_seconds === undefined) return source;
  const maxDelayMs = workload.max_delay_seconds * 1000;
  return {
    ...source,
    getRequest(index) {
      const request = source.getRequest(index);
      return { ...request, delay_ms: Math.min(request.delay_ms, maxDelayMs) };
    },
  };
}
