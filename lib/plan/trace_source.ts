import { type ChainLayout, createChainGraph } from "../traces/session_graph.ts";
import { type Column, reviveColumn } from "../util/column.ts";
import type { RequestSource } from "./request_source.ts";
import { RowTable } from "./row_table.ts";
import { createTreeGraph, type TreeLayout } from "./tree_graph.ts";

export interface TraceData {
  kind: "trace";
  table: RowTable;
  block_size: number;
  /** Whether any request holds text or request fields from the trace. */
  has_text: boolean;
  /** The timestamp of the first request; NaN for an untimed trace. */
  origin_ms: number;
  /** By plan index: the row index in `table`, and the length of the whole prompt. */
  rows: Column;
  input_tokens: Column;
  /** By session: the plan index and the timestamp of its first request. */
  first_turns: Column;
  starts_ms: Column;
}

export function createTraceSource(data: TraceData): RequestSource {
  const table = RowTable.revive(data.table);
  const columns = [data.rows, data.input_tokens, data.first_turns, data.starts_ms];
  const [rowIndexes, inputTokens, firstIndexes, startsMs] = columns.map(reviveColumn);
  const sessionCount = firstIndexes.length;
  const getFirstRequestIndex = (sessionIndex: number): number =>
    sessionIndex < sessionCount ? firstIndexes.at(sessionIndex) : rowIndexes.length;

  /** Returns `sessionCount` for the index after the last request. */
  function getSessionIndex(requestIndex: number): number {
    let low = 0, high = sessionCount;
    while (low < high) {
      const middle = (low + high + 1) >>> 1;
      if (getFirstRequestIndex(middle) <= requestIndex) low = middle;
      else high = middle - 1;
    }
    return low;
  }

  const createGraph = table.nodes.length > 0 ? createTreeGraph : createChainGraph;
  const layout: ChainLayout & TreeLayout = {
    getFirstRequestIndex,
    getSessionIndex,
    isSessionStart: (index) => getFirstRequestIndex(getSessionIndex(index)) === index,
    getEdges: (index) => table.getEdges(rowIndexes.at(index)),
    appendsToHistory: (index) => table.appendsToHistory(rowIndexes.at(index)),
  };

  return {
    requestCount: rowIndexes.length,
    sessionCount,
    graph: createGraph(layout),
    getFirstRequestIndex,
    getSessionStartMs: (sessionIndex) => startsMs.at(sessionIndex) - data.origin_ms,
    getRequest: (index) =>
      Object.assign(table.getRequest(rowIndexes.at(index), data.block_size), {
        at_ms: table.getTimeMs(rowIndexes.at(index)) - data.origin_ms,
        input_tokens: Number.isNaN(inputTokens.at(index)) ? null : inputTokens.at(index),
      }),
  };
}
