import TinyQueue from "tinyqueue";
import type { TraceRow } from "../schema/trace_row.ts";
import { parseLabel, rejectRow, requireField } from "./fields.ts";
import type { ReadContext } from "./format.ts";

const MAX_QUOTED_ID_LENGTH = 80;

/** A request of a session tree, whose edges are references. See `TreeNode`. */
export interface TreeRequest {
  /** With `time_ms` and no `delay_ms`, the delay is the recorded gap after `waitsFor`. */
  row: TraceRow;
  agentId: string;
  isChild: boolean;
  waitsFor: TreeRequest[];
  joins?: TreeRequest[];
  /** Must be a direct or indirect dependency. */
  previous?: TreeRequest;
  /** When the recorded response ended, on the clock of `row.time_ms`. */
  endMs?: number;
}

/** Formats an id for an error message. */
export function formatId(id: string): string {
  return JSON.stringify(id.slice(0, MAX_QUOTED_ID_LENGTH));
}

export function parseRequiredLabel(value: unknown, name: string): string {
  return requireField(parseLabel(value, name), name);
}

/** An absent array is empty. */
export function parseArray(value: unknown, name: string): unknown[] {
  const list = value ?? [];
  return Array.isArray(list) ? list : rejectRow(`${name} must be an array`);
}

export function parseLabels(value: unknown, name: string): string[] {
  return parseArray(value, name).map((item) => parseRequiredLabel(item, `an element of ${name}`));
}

/** Returns the time from the last recorded end of the request's `waitsFor` to its start. */
export function computeRecordedGapMs({ row, waitsFor }: TreeRequest): number {
  const endMs = waitsFor.reduce((last, { endMs }) => Math.max(last, endMs!), -Infinity);
  return Math.max(0, Math.round((row.time_ms! - endMs) * 1000) / 1000);
}

function getDependencies({ waitsFor, joins = [] }: TreeRequest): Set<TreeRequest> {
  return new Set([...waitsFor, ...joins]);
}

/** Sorts topologically, then by time, then by input order. Omits cycles and their dependants. */
function sortRequests(requests: TreeRequest[]): TreeRequest[] {
  const states = new Map(requests.map((request, index) => {
    const dependencies = getDependencies(request);
    return [request, { request, index, dependencies, successors: [] as TreeRequest[] }];
  }));
  for (const { request, dependencies } of states.values()) {
    for (const dependency of dependencies) states.get(dependency)!.successors.push(request);
  }
  const ready = new TinyQueue(
    [...states.values()].filter(({ dependencies }) => dependencies.size === 0),
    (a, b) => (a.request.row.time_ms ?? 0) - (b.request.row.time_ms ?? 0) || a.index - b.index,
  );
  const sorted: TreeRequest[] = [];
  for (let state; (state = ready.pop());) {
    sorted.push(state.request);
    for (const successor of state.successors) {
      const blocked = states.get(successor)!;
      blocked.dependencies.delete(state.request);
      if (blocked.dependencies.size === 0) ready.push(blocked);
    }
  }
  return sorted;
}

/** Every unsorted request has an unsorted dependency, so following those reaches a cycle. */
function findCycleMember(requests: TreeRequest[], sorted: Map<TreeRequest, number>): TreeRequest {
  const isUnsorted = (request: TreeRequest): boolean => !sorted.has(request);
  const visited = new Set<TreeRequest>();
  let request = requests.find(isUnsorted)!;
  while (!visited.has(request)) {
    visited.add(request);
    request = getDependencies(request).values().find(isUnsorted)!;
  }
  return request;
}

/** Returns the rows of one tree in topological order, or rejects a cycle with its line. */
export function createTreeRows(
  treeId: string,
  requests: TreeRequest[],
  context: Pick<ReadContext, "rejectTrace">,
): TraceRow[] {
  const sorted = sortRequests(requests);
  const positions = new Map(sorted.map((request, position) => [request, position]));
  if (sorted.length < requests.length) {
    const { row: { line, request_id } } = findCycleMember(requests, positions);
    const message = `request ${formatId(request_id!)} depends on itself, through a cycle`;
    context.rejectTrace(line, "dependency_cycle", message);
  }
  const toPositions = (list: TreeRequest[] = []): number[] =>
    [...new Set(list)].map((request) => positions.get(request)!);
  const startMs = sorted[0]?.row.time_ms;
  return sorted.map((request, position) => {
    const { row, waitsFor, previous } = request;
    if (startMs !== undefined && waitsFor.length === 0) row.delay_ms = row.time_ms! - startMs;
    else if (startMs !== undefined) {
      row.delay_ms ??= computeRecordedGapMs(request);
      // Statistics need a time for every request, so a missing one assumes zero latency.
      row.time_ms ??= row.delay_ms +
        waitsFor.reduce((last, { row }) => Math.max(last, row.time_ms!), 0);
    }
    row.session_id = treeId;
    row.turn_index = previous ? previous.row.turn_index! + 1 : 0;
    row.node = {
      position,
      agent_id: request.agentId,
      is_child: request.isChild,
      waits_for: toPositions(waitsFor),
      joins: toPositions(request.joins),
      previous: previous && positions.get(previous),
    };
    return row;
  });
}
