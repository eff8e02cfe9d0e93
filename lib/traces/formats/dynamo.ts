import { isObject, type JsonObject } from "../../util/json.ts";
import type { TraceRow } from "../../schema/trace_row.ts";
import {
  parseBlockIds,
  parseCount,
  parseLabel,
  parseMilliseconds,
  parseObject,
  rejectRow,
  requireField,
} from "../fields.ts";
import type { Format, ReadContext, RowReader } from "../format.ts";
import { LinkedRequests } from "../linked_requests.ts";
import { formatId, parseRequiredLabel, type TreeRequest } from "../session_tree.ts";

const SCHEMA = "dynamo.request.trace.v1";

/** The requests that a tool event names as starting a child session and consuming its result. */
interface ExplicitLink {
  line: number;
  sourceId: string;
  consumerId?: string;
}

interface AgentSession {
  id: string;
  parentId?: string;
  requests: TreeRequest[];
  /** The lines of its records that are not requests. */
  otherLines: number[];
  link?: ExplicitLink;
}

/** A record may be wrapped as `{timestamp, event}`. */
function unwrapEvent(record: JsonObject): JsonObject {
  return isObject(record.event) ? record.event : record;
}

/** Returns the index of the first of the sorted `requests` for which `isReached` is true. */
function searchRequests(requests: TreeRequest[], isReached: (startMs: number) => boolean): number {
  let low = 0, high = requests.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (isReached(requests[middle].row.time_ms!)) high = middle;
    else low = middle + 1;
  }
  return low;
}

class EventReader {
  readonly #store: LinkedRequests;
  readonly #sessions = new Map<string, AgentSession>();

  constructor(readonly context: ReadContext) {
    this.#store = new LinkedRequests(context);
  }

  addEvent(event: JsonObject, line: number): void {
    if (event.schema !== SCHEMA) rejectRow(`schema must be ${SCHEMA}`);
    const agent = parseObject(event.agent_context, "agent_context");
    const sessionId = parseLabel(agent?.session_id, "agent_context.session_id");
    if (event.event_type === "request_end") {
      const parentId = parseLabel(agent?.parent_session_id, "agent_context.parent_session_id");
      return this.#addRequest(event, line, sessionId, parentId);
    }
    if (event.event_type === "request_payload") this.context.markUnused("payload");
    const claude = parseObject(parseObject(event.tool, "tool")?.claude, "tool.claude");
    const childId = parseLabel(claude?.child_session_id, "tool.claude.child_session_id");
    if (childId !== undefined && event.event_type !== "tool_start") {
      this.#getSession(childId).link = {
        line,
        sourceId: parseRequiredLabel(claude!.source_request_id, "tool.claude.source_request_id"),
        consumerId: parseLabel(claude!.consumer_request_id, "tool.claude.consumer_request_id"),
      };
    }
    if (sessionId !== undefined) this.#getSession(sessionId).otherLines.push(line);
  }

  *generateRows(): Generator<TraceRow> {
    const sessions = [...this.#sessions.values()].filter(({ requests }) => requests.length > 0);
    for (const { requests } of sessions) {
      requests.sort((a, b) => a.row.time_ms! - b.row.time_ms! || a.endMs! - b.endMs!);
      for (let index = 1; index < requests.length; index++) {
        requests[index].waitsFor.push(requests[index].previous = requests[index - 1]);
      }
    }
    const trees = Map.groupBy(sessions, (session) => this.#findRoot(session));
    for (const session of sessions) this.#linkToParent(session);
    for (const [root, members] of trees) {
      root.requests[0].row.related_lines = members.flatMap(({ otherLines }) => otherLines);
      yield* this.#store.generateTreeRows(root.id, members.flatMap(({ requests }) => requests));
    }
  }

  #getSession(id: string): AgentSession {
    return this.#sessions.getOrInsertComputed(id, () => ({ id, requests: [], otherLines: [] }));
  }

  /** A session whose parent has no request in the file is a root. */
  #getParent({ parentId }: AgentSession): AgentSession | undefined {
    const parent = parentId === undefined ? undefined : this.#sessions.get(parentId);
    return parent?.requests.length ? parent : undefined;
  }

  #findRoot(session: AgentSession): AgentSession {
    const visited = new Set<AgentSession>();
    for (let parent; (parent = this.#getParent(session)); session = parent) {
      if (visited.add(session).has(parent)) {
        const message = `parent_session_id ${formatId(parent.id)} forms a cycle`;
        this.context.rejectTrace(session.requests[0].row.line, "dependency_cycle", message);
      }
    }
    return session;
  }

  #linkToParent(session: AgentSession): void {
    const parent = this.#getParent(session);
    if (!parent && session.parentId) this.context.markUnused("parent_session_id (not in the file)");
    if (!parent) return;
    const { requests, link } = session;
    const last = requests.reduce((last, request) => request.endMs! >= last.endMs! ? request : last);
    const getLinked = (id: string | undefined): TreeRequest | undefined => {
      if (id === undefined) return undefined;
      const request = this.#store.getRequest(id, link!.line, "tool.claude");
      if (request.agentId === parent.id) return request;
      const message = `tool.claude names ${formatId(id)}, which is not in the parent session`;
      this.context.rejectTrace(link!.line, "unknown_id", message);
    };
    const spawnerIndex = searchRequests(parent.requests, (ms) => ms > requests[0].row.time_ms!) - 1;
    const joinerIndex = searchRequests(parent.requests, (ms) => ms >= last.endMs!);
    const spawner = link ? getLinked(link.sourceId) : parent.requests[spawnerIndex];
    // A child of zero duration must not be joined by the request that starts it.
    const joiner = link
      ? getLinked(link.consumerId)
      : parent.requests[Math.max(joinerIndex, spawnerIndex + 1)];
    if (spawner) requests[0].waitsFor.push(spawner);
    joiner?.waitsFor.push(last);
    for (const request of requests) request.isChild = true;
  }

  #addRequest(event: JsonObject, line: number, sessionId?: string, parentId?: string): void {
    const request = requireField(parseObject(event.request, "request"), "request");
    const request_id = parseRequiredLabel(request.request_id, "request.request_id");
    const replay = parseObject(request.replay, "request.replay");
    const input_tokens = parseCount(
      replay?.input_length ?? request.input_tokens,
      "input_length",
      1,
    );
    const output_tokens = parseCount(request.output_tokens, "output_tokens", 0);
    if (input_tokens === undefined || output_tokens === undefined) {
      return void this.context.countExcluded("failed_in_trace");
    }
    const blockSize = parseCount(replay?.trace_block_size, "trace_block_size", 1);
    if (blockSize) this.context.setBlockSize(blockSize);
    const hashes = replay?.input_sequence_hashes;
    const hash_ids = parseBlockIds(hashes, input_tokens, blockSize ?? this.context.blockSize);
    const eventMs = parseMilliseconds(event.event_time_unix_ms, "event_time_unix_ms");
    const receivedMs = parseMilliseconds(request.request_received_ms, "request_received_ms");
    const durationMs = parseMilliseconds(request.total_time_ms, "total_time_ms");
    const time_ms = receivedMs ?? requireField(eventMs, "request_received_ms") - (durationMs ?? 0);
    const endMs = durationMs === undefined ? Math.max(time_ms, eventMs ?? 0) : time_ms + durationMs;
    const session = this.#getSession(sessionId ?? request_id);
    if (parentId !== undefined && parentId !== (session.parentId ??= parentId)) {
      rejectRow(
        `parent_session_id differs from the session's earlier ${formatId(session.parentId)}`,
      );
    }
    const prompt = { kind: "lengths", hash_ids, isAppended: false } as const;
    const row = { line, request_id, time_ms, input_tokens, output_tokens, prompt };
    const treeRequest = { row, agentId: session.id, isChild: false, waitsFor: [], endMs };
    this.#store.add(treeRequest);
    session.requests.push(treeRequest);
  }
}

function createReader(context: ReadContext): RowReader {
  const reader = new EventReader(context);
  const readRecord: RowReader = (record, line) => {
    reader.addEvent(unwrapEvent(record), line);
    return [];
  };
  readRecord.finish = () => reader.generateRows();
  return readRecord;
}

/** The request traces that Dynamo's frontend and agent harnesses write. */
export const dynamo: Format = {
  blockSize: 16,
  keyFields: ["event_type"],
  matchesRecord: (record) => unwrapEvent(record).schema === SCHEMA,
  createReader,
};
