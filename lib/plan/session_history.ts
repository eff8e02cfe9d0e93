import type { SessionGraph } from "../traces/session_graph.ts";
import type { HistoryEntry } from "./body_builder.ts";
import type { PlannedSession } from "./session_schedule.ts";

export const EMPTY_HISTORY: HistoryEntry[] = [];

/** Stores each history parent's conversation until all of its children have taken it. */
export class SessionHistory {
  readonly #parents = new Map<number, { childCount: number; entries?: HistoryEntry[] }>();

  constructor(readonly graph: SessionGraph, { firstRequestIndex, requestCount }: PlannedSession) {
    for (let offset = 1; offset < requestCount; offset++) {
      const parentIndex = graph.getHistoryParentIndex(firstRequestIndex + offset);
      if (parentIndex === null) continue;
      this.#parents.getOrInsert(parentIndex, { childCount: 0 }).childCount++;
    }
  }

  /** Whether a later request's prompt includes the reply to this request. */
  isParent(requestIndex: number): boolean {
    return this.#parents.has(requestIndex);
  }

  /** Stores a parent's own history followed by its request and reply. */
  setEntries(parentIndex: number, entries: HistoryEntry[]): void {
    this.#parents.get(parentIndex)!.entries = entries;
  }

  /** Returns a request's history, or undefined if its parent has no reply. Call once per request. */
  takeEntries(requestIndex: number): HistoryEntry[] | undefined {
    const parentIndex = this.graph.getHistoryParentIndex(requestIndex);
    if (parentIndex === null) return EMPTY_HISTORY;
    const parent = this.#parents.get(parentIndex)!;
    if (--parent.childCount === 0) this.#parents.delete(parentIndex);
    return parent.entries;
  }
}
