/**
 * The dependencies between the requests of each session. Waiting and history are separate edges.
 * A session's requests have consecutive indexes in topological order, so its first request is a
 * root, and cutting a plan at any index leaves every remaining dependency intact.
 */
export interface SessionGraph {
  /** The requests that wait for no other request, in ascending order. */
  getRootIndexes(sessionIndex: number): readonly number[];
  /** The requests that wait for this request to end. */
  getSuccessorIndexes(requestIndex: number): readonly number[];
  /** The number of requests that this request waits for. */
  getDependencyCount(requestIndex: number): number;
  /** The request whose history and reply precede this prompt: a direct or indirect dependency. */
  getHistoryParentIndex(requestIndex: number): number | null;
  /** Whether a request's delay does not follow this dependency. If absent, it follows all. */
  isJoin?(dependencyIndex: number, requestIndex: number): boolean;
  /** If absent, a failure cancels only the requests that need its reply, and their successors. */
  failureCancelsSuccessors?: boolean;
}

export interface ChainLayout {
  getFirstRequestIndex(sessionIndex: number): number;
  /** Also true for the index after the last request. */
  isSessionStart(requestIndex: number): boolean;
  appendsToHistory(requestIndex: number): boolean;
}

/** The graph of linear sessions, in which each request waits for the previous one. */
export function createChainGraph(
  { getFirstRequestIndex, isSessionStart, appendsToHistory }: ChainLayout,
): SessionGraph {
  return {
    getRootIndexes: (sessionIndex) => [getFirstRequestIndex(sessionIndex)],
    getSuccessorIndexes: (index) => isSessionStart(index + 1) ? [] : [index + 1],
    getDependencyCount: (index) => isSessionStart(index) ? 0 : 1,
    getHistoryParentIndex: (index) =>
      appendsToHistory(index) && !isSessionStart(index) ? index - 1 : null,
  };
}
