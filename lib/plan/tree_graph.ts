import type { SessionGraph } from "../traces/session_graph.ts";
import type { TreeEdges } from "../schema/trace_row.ts";

export interface TreeLayout {
  getFirstRequestIndex(sessionIndex: number): number;
  getSessionIndex(requestIndex: number): number;
  getEdges(requestIndex: number): TreeEdges;
  appendsToHistory(requestIndex: number): boolean;
}

/** The edges of one request, as plan indexes. */
interface RequestEdges {
  /** For each dependency, whether it is a join. */
  dependencies: Map<number, boolean>;
  successors: number[];
  historyParent: number | null;
}

/** The edges of this many requests are cached; then the cache is cleared. */
const MAX_CACHED_REQUESTS = 500_000;

/** Converts a tree's positions to plan indexes. The plan includes every dependency of a request. */
function resolveEdges(layout: TreeLayout, sessionIndex: number): RequestEdges[] {
  const firstIndex = layout.getFirstRequestIndex(sessionIndex);
  const endIndex = layout.getFirstRequestIndex(sessionIndex + 1);
  const indexes = new Map<number, number>();
  const edges: RequestEdges[] = [];
  for (let index = firstIndex; index < endIndex; index++) {
    const { position, waits_for, joins = [], previous } = layout.getEdges(index);
    const dependencies = new Map<number, boolean>();
    for (const join of joins) dependencies.set(indexes.get(join)!, true);
    for (const dependency of waits_for) dependencies.set(indexes.get(dependency)!, false);
    for (const dependency of dependencies.keys()) {
      edges[dependency - firstIndex].successors.push(index);
    }
    const historyParent = layout.appendsToHistory(index) ? indexes.get(previous!) ?? null : null;
    edges.push({ dependencies, successors: [], historyParent });
    indexes.set(position, index);
  }
  return edges;
}

/** The graph of session trees. Each tree's edges are resolved when it is first used. */
export function createTreeGraph(layout: TreeLayout): SessionGraph {
  const cache = new Map<number, RequestEdges[]>();
  let cachedCount = 0;
  const getTreeEdges = (sessionIndex: number): RequestEdges[] => {
    let edges = cache.get(sessionIndex);
    if (edges) return edges;
    if (cachedCount > MAX_CACHED_REQUESTS) {
      cache.clear();
      cachedCount = 0;
    }
    cache.set(sessionIndex, edges = resolveEdges(layout, sessionIndex));
    cachedCount += edges.length;
    return edges;
  };
  const getEdges = (index: number): RequestEdges => {
    const sessionIndex = layout.getSessionIndex(index);
    return getTreeEdges(sessionIndex)[index - layout.getFirstRequestIndex(sessionIndex)];
  };
  return {
    failureCancelsSuccessors: true,
    getRootIndexes: (sessionIndex) =>
      getTreeEdges(sessionIndex).flatMap(({ dependencies }, offset) =>
        dependencies.size === 0 ? layout.getFirstRequestIndex(sessionIndex) + offset : []
      ),
    getSuccessorIndexes: (index) => getEdges(index).successors,
    getDependencyCount: (index) => getEdges(index).dependencies.size,
    getHistoryParentIndex: (index) => getEdges(index).historyParent,
    isJoin: (dependencyIndex, index) => getEdges(index).dependencies.get(dependencyIndex)!,
  };
}
