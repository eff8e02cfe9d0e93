import type { HistoryEntry } from "../plan/body_builder.ts";
import { EMPTY_HISTORY, SessionHistory } from "../plan/session_history.ts";
import type { PlannedSession } from "../plan/session_schedule.ts";
import type { SessionGraph } from "../traces/session_graph.ts";
import { SessionReuse } from "./session_reuse.ts";

/** A request whose dependencies have all ended or been cancelled. */
export interface UnblockedRequest {
  index: number;
  /** The last end of the dependencies that its delay follows. */
  dependencyEndMs: number;
  /** The last end of all its dependencies, including joins. */
  unblockedMs: number;
  /** Undefined if it is cancelled: a dependency that it requires failed or was cancelled. */
  history: HistoryEntry[] | undefined;
}

interface BlockedRequest extends Pick<UnblockedRequest, "dependencyEndMs" | "unblockedMs"> {
  resolvedCount: number;
  isCancelled: boolean;
}

/** Tracks the dependencies of one started session that has more than one request. */
export class SessionTracker {
  readonly history: SessionHistory;
  readonly reuse: SessionReuse = new SessionReuse();
  /** The requests that have neither ended nor been cancelled. */
  #remainingCount: number;
  readonly #endIndex: number;
  /** The joins with both resolved and unresolved dependencies. A chain never allocates it. */
  #blocked?: Map<number, BlockedRequest>;

  constructor(readonly graph: SessionGraph, readonly session: PlannedSession) {
    this.history = new SessionHistory(graph, session);
    this.#remainingCount = session.requestCount;
    this.#endIndex = session.firstRequestIndex + session.requestCount;
  }

  get isComplete(): boolean {
    return this.#remainingCount === 0;
  }

  /** Returns the roots other than the session's first request, which starts at `startMs`. */
  getOtherRoots(startMs: number): UnblockedRequest[] {
    return this.graph.getRootIndexes(this.session.sessionIndex).slice(1)
      .filter((index) => index < this.#endIndex)
      .map((index) => ({
        index,
        dependencyEndMs: startMs,
        unblockedMs: startMs,
        history: EMPTY_HISTORY,
      }));
  }

  /** Returns the requests that the end of `requestIndex` unblocks or transitively cancels. */
  completeRequest(requestIndex: number, endMs: number, hasFailed = false): UnblockedRequest[] {
    const unblocked: UnblockedRequest[] = [];
    const cancelsSuccessors = hasFailed && this.graph.failureCancelsSuccessors === true;
    this.#resolveRequest(requestIndex, endMs, cancelsSuccessors, unblocked);
    // The iterator also visits the elements that the loop appends.
    for (const { index, unblockedMs, history } of unblocked) {
      if (!history) this.#resolveRequest(index, unblockedMs, true, unblocked);
    }
    return unblocked;
  }

  /** Appends to `output` the successors for which `index` was the last unresolved dependency. */
  #resolveRequest(index: number, endMs: number, isCancelled: boolean, output: UnblockedRequest[]) {
    this.#remainingCount--;
    for (const successor of this.graph.getSuccessorIndexes(index)) {
      if (successor >= this.#endIndex) continue;
      const state = this.#blocked?.get(successor) ??
        { resolvedCount: 0, dependencyEndMs: -Infinity, unblockedMs: endMs, isCancelled };
      state.unblockedMs = Math.max(state.unblockedMs, endMs);
      if (!this.graph.isJoin?.(index, successor)) {
        state.dependencyEndMs = Math.max(state.dependencyEndMs, endMs);
      }
      state.isCancelled ||= isCancelled;
      if (++state.resolvedCount < this.graph.getDependencyCount(successor)) {
        (this.#blocked ??= new Map()).set(successor, state);
        continue;
      }
      this.#blocked?.delete(successor);
      const entries = this.history.takeEntries(successor);
      const history = state.isCancelled ? undefined : entries;
      output.push({
        index: successor,
        dependencyEndMs: state.dependencyEndMs,
        unblockedMs: state.unblockedMs,
        history,
      });
    }
  }
}
