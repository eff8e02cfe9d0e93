import type { TraceRow } from "../../schema/trace_row.ts";
import {
  isPresent,
  parseBlockIds,
  parseCount,
  parseLabel,
  parseMilliseconds,
  parseObject,
  rejectMultipleChoices,
  requireField,
} from "../fields.ts";
import type { Format, ReadContext, RowReader } from "../format.ts";
import { LinkedRequests } from "../linked_requests.ts";
import { createReplayReader } from "../replay_keys.ts";
import { FIELDS_BY_PROMPT, readRequestFields } from "../request_fields.ts";
import { parseLabels, parseRequiredLabel, type TreeRequest } from "../session_tree.ts";

const DISTINCTIVE_FIELDS = ["wait_for", "branches", "prefix_reset", "tool_wait_ms", "request_kind"];

const FORMAT_FIELDS = new Set([
  ...DISTINCTIVE_FIELDS,
  ...`request_id session_id input_length input_tokens output_length output_tokens hash_ids timestamp
  created_time delay delay_ms output_token_ids extra`.split(/\s+/),
]);

const CHILD_KINDS: unknown[] = ["agent", "background_agent"];

interface Links {
  waitFor: string[];
  branches: string[];
  /** Whether the row has a `session_id` and no `request_kind`, so that its role is inferred. */
  infersRole: boolean;
}

/** Groups the requests that a dependency or a session connects, in file order. */
function groupTrees(requests: TreeRequest[]): Iterable<TreeRequest[]> {
  const parentIds = new Map<string, string>();
  const findRootId = (agentId: string): string => {
    let rootId = agentId;
    while (parentIds.has(rootId)) rootId = parentIds.get(rootId)!;
    if (rootId !== agentId) parentIds.set(agentId, rootId);
    return rootId;
  };
  for (const { agentId, waitsFor } of requests) {
    for (const dependency of waitsFor) {
      const [rootId, otherRootId] = [findRootId(agentId), findRootId(dependency.agentId)];
      if (rootId !== otherRootId) parentIds.set(rootId, otherRootId);
    }
  }
  return Map.groupBy(requests, ({ agentId }) => findRootId(agentId)).values();
}

function* generateRows(store: LinkedRequests, links: Map<TreeRequest, Links>): Generator<TraceRow> {
  for (const [request, { waitFor, branches }] of links) {
    const { row: { line }, agentId } = request;
    request.waitsFor = waitFor.map((id) => store.getRequest(id, line, "wait_for"));
    request.previous = request.waitsFor.find((dependency) => dependency.agentId === agentId);
    for (const id of branches) store.getRequest(id, line, "branches");
  }
  const requests = [...links.keys()];
  const isRoot = ({ waitsFor }: TreeRequest): boolean => waitsFor.length === 0;
  const isTimed = requests.some((request) => isRoot(request) && request.row.time_ms !== undefined);
  for (const request of requests) {
    if (!isTimed) request.row.time_ms = undefined;
    else if (isRoot(request) && request.row.time_ms === undefined) {
      const message = "has neither wait_for nor a timestamp, but other rows have timestamps";
      store.context.rejectTrace(request.row.line, "mixed_timing", message);
    }
  }
  for (const tree of groupTrees(requests)) {
    const roots = tree.filter(isRoot).sort((a, b) => (a.row.time_ms ?? 0) - (b.row.time_ms ?? 0));
    // A tree with no root is a cycle, which `generateTreeRows` rejects.
    const treeId = (roots[0] ?? tree[0]).agentId;
    for (const request of tree) {
      request.isChild ||= links.get(request)!.infersRole && request.agentId !== treeId;
    }
    yield* store.generateTreeRows(treeId, tree);
  }
}

function createReader(context: ReadContext): RowReader {
  const { blockSize, timestamps, createMap, markUnused } = context;
  const store = new LinkedRequests(context);
  const links = new Map<TreeRequest, Links>();
  const readReplay = createReplayReader(createMap);
  const readRecord: RowReader = (record, line) => {
    const request_id = parseRequiredLabel(record.request_id, "request_id");
    const sessionId = parseLabel(record.session_id, "session_id");
    const inputLength = parseCount(record.input_length ?? record.input_tokens, "input_length", 1);
    const input_tokens = requireField(inputLength, "input_length");
    const output_tokens = parseCount(
      record.output_length ?? record.output_tokens,
      "output_length",
      0,
    );
    const fields = readRequestFields(
      record,
      FORMAT_FIELDS,
      FIELDS_BY_PROMPT.lengths,
      output_tokens,
      markUnused,
    );
    const extra = parseObject(record.extra, "extra");
    rejectMultipleChoices(extra);
    const hash_ids = parseBlockIds(record.hash_ids, input_tokens, blockSize);
    const row: TraceRow = {
      line,
      request_id,
      time_ms: timestamps.read(record.timestamp ?? record.created_time, "timestamp"),
      delay_ms: (parseMilliseconds(record.delay ?? record.delay_ms, "delay") ?? 0) +
        (parseMilliseconds(record.tool_wait_ms, "tool_wait_ms") ?? 0),
      input_tokens,
      output_tokens,
      prompt: { kind: "lengths", hash_ids, isAppended: false },
      extra: fields ? { ...fields, ...extra } : extra,
    };
    const waitFor = parseLabels(record.wait_for, "wait_for");
    const branches = parseLabels(record.branches, "branches");
    const isChild = CHILD_KINDS.includes(record.request_kind);
    const request = { row, agentId: sessionId ?? request_id, isChild, waitsFor: [] };
    row.replay = readReplay(record, row);
    store.add(request);
    const infersRole = sessionId !== undefined && !isPresent(record.request_kind);
    links.set(request, { waitFor, branches, infersRole });
    return [];
  };
  readRecord.finish = () => generateRows(store, links);
  return readRecord;
}

/** Dynamo's Mooncake rows with explicit dependencies. Each row is a whole prompt. */
export const agentic_mooncake: Format = {
  keyFields: ["wait_for"],
  matchesRecord: (record) =>
    isPresent(record.input_length ?? record.input_tokens) && isPresent(record.request_id) &&
    DISTINCTIVE_FIELDS.some((name) => isPresent(record[name])),
  baseFormat: "mooncake",
  createReader,
  // Without `wait_for`, a sample of root requests would be detected as `mooncake`.
  getIdentityFields: (record) => ({ wait_for: record.wait_for ?? [] }),
};
