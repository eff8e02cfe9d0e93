import { isObject, type JsonObject } from "../../util/json.ts";
import { hashText } from "../../util/random.ts";
import type { HashId, TraceRow } from "../../schema/trace_row.ts";
import {
  isPresent,
  MAX_TIME_MS,
  parseCount,
  parseHashIds,
  parseLabel,
  parseMilliseconds,
  rejectField,
  rejectRow,
  requireField,
} from "../fields.ts";
import type { Format, ReadContext, RowReader } from "../format.ts";
import { createTreeRows, formatId, parseArray, type TreeRequest } from "../session_tree.ts";

const ROOT_AGENT_ID = "main";
/** Published traces round `t` to whole seconds, so a shorter overlap is not parallelism. */
const MAX_ROUNDING_MS = 1000;
/** Absorbs the floating-point error of a sum of recorded times. */
const JOIN_TOLERANCE_MS = 0.001;
/** Bounds the search for the chain that a request continues. */
const MAX_PARALLEL_CHAINS = 256;
/** A trace's local ids below this bound are shifted, which preserves runs of consecutive ids. */
const LOCAL_ID_RANGE = 2 ** 31;

/** A sub-agent that its parent has not joined yet. */
interface Subagent {
  endMs: number;
  lastRequests: TreeRequest[];
}

function parseSeconds(value: unknown, name: string): number | undefined {
  if (!isPresent(value)) return undefined;
  if (typeof value === "number" && value >= 0 && value * 1000 <= MAX_TIME_MS) {
    return Math.round(value * 1e6) / 1000;
  }
  rejectField(name, "a non-negative number of seconds", value);
}

function parseEntries({ requests }: JsonObject): JsonObject[] {
  const entries = parseArray(requests, "requests");
  return entries.every(isObject) ? entries : rejectRow("each of requests must be an object");
}

function countSharedBlocks(a: TreeRequest, b: TreeRequest): number {
  const [idsA, idsB] = [a, b].map(({ row }) => (row.prompt as { hash_ids: HashId[] }).hash_ids);
  let count = 0;
  while (count < idsA.length && idsA[count] === idsB[count]) count++;
  return count;
}

/**
 * Returns the index in `chainEnds` of the chain that `request` continues: of those that were idle at
 * its start, the one with the longest shared prefix. If none was idle, it starts a new chain.
 */
function selectChain(chainEnds: TreeRequest[], request: TreeRequest): number {
  const idleIndexes = [...chainEnds.keys()]
    .filter((index) => chainEnds[index].endMs! <= request.row.time_ms! + MAX_ROUNDING_MS);
  if (idleIndexes.length <= 1) return idleIndexes[0] ?? chainEnds.length;
  const counts = idleIndexes.map((index) => countSharedBlocks(request, chainEnds[index]));
  return idleIndexes[counts.indexOf(Math.max(...counts))];
}

/** Converts one conversation, with its sub-agents, to the requests of a session tree. */
class TreeReader {
  readonly requests: TreeRequest[] = [];
  /** The start of this trace's range of hash ids, at a pseudorandom 51-bit offset. */
  readonly #idOffset: number;
  /** Blocks without a recorded id get unique negative ids. */
  #nextFillerId: number;

  constructor(
    readonly traceId: string,
    readonly line: number,
    readonly blockSize: number,
    readonly hasLocalIds: boolean,
  ) {
    this.#idOffset = ((hashText(1, traceId) >>> 13) + 1) * 2 ** 32 + hashText(2, traceId);
    this.#nextFillerId = -this.#idOffset;
  }

  /** Adds an agent's requests, and returns the last request of each of its parallel chains. */
  addAgent(
    entries: JsonObject[],
    agentId: string,
    spawner?: TreeRequest,
    spawnMs = 0,
  ): TreeRequest[] {
    const chainEnds: TreeRequest[] = [];
    const started: TreeRequest[] = [];
    let subagents: Subagent[] = [];
    // An inner time below the sub-agent's start shows that its times are relative to that start.
    const isRelative = entries.some(({ t }) => parseSeconds(t, "t")! < spawnMs - JOIN_TOLERANCE_MS);
    for (const [index, entry] of entries.entries()) {
      const startMs = requireField(parseSeconds(entry.t, "t"), "t") + (isRelative ? spawnMs : 0);
      if (entry.type === "subagent") {
        const defaultId = `${agentId}.${index}`;
        subagents.push(this.#addSubagent(entry, defaultId, started.at(-1) ?? spawner, startMs));
        continue;
      }
      const request = this.#createRequest(entry, startMs, agentId);
      const chainIndex = selectChain(chainEnds, request);
      if (chainIndex >= MAX_PARALLEL_CHAINS) {
        rejectRow(`has more than the limit of ${MAX_PARALLEL_CHAINS} overlapping requests`);
      }
      request.previous = chainEnds[chainIndex];
      const dependency = request.previous ??
        started.findLast(({ endMs }) => endMs! <= startMs) ?? spawner;
      const hasEnded = ({ endMs }: Subagent): boolean => endMs <= startMs + JOIN_TOLERANCE_MS;
      const joined = subagents.filter(hasEnded).flatMap(({ lastRequests }) => lastRequests);
      subagents = subagents.filter((subagent) => !hasEnded(subagent));
      request.waitsFor = dependency ? [dependency] : joined;
      if (dependency) request.joins = joined;
      started.push(chainEnds[chainIndex] = request);
      this.requests.push(request);
    }
    return chainEnds;
  }

  #addSubagent(
    entry: JsonObject,
    defaultId: string,
    spawner: TreeRequest | undefined,
    startMs: number,
  ): Subagent {
    const agentId = parseLabel(entry.agent_id, "agent_id") ?? defaultId;
    const childId = agentId === ROOT_AGENT_ID ? defaultId : agentId;
    const lastRequests = this.addAgent(parseEntries(entry), childId, spawner, startMs);
    const durationMs = parseMilliseconds(entry.duration_ms, "duration_ms");
    const endMs = durationMs === undefined
      ? Math.max(startMs, ...lastRequests.map(({ endMs }) => endMs!))
      : startMs + durationMs;
    return { endMs, lastRequests };
  }

  #createRequest(entry: JsonObject, time_ms: number, agentId: string): TreeRequest {
    if ((entry.type ?? "n") !== "n" && entry.type !== "s") {
      rejectRow("the type of each of requests must be n, s or subagent");
    }
    const input_tokens = requireField(parseCount(entry.in, "in", 0), "in");
    const hash_ids = this.#createHashIds(parseHashIds(entry.hash_ids) ?? [], input_tokens);
    const row: TraceRow = {
      line: this.line,
      request_id: `${this.traceId}:${this.requests.length}`,
      time_ms,
      input_tokens,
      output_tokens: requireField(parseCount(entry.out, "out", 0), "out"),
      prompt: { kind: "lengths", hash_ids, isAppended: false },
    };
    const endMs = time_ms + (parseSeconds(entry.api_time, "api_time") ?? 0);
    return { row, agentId, isChild: agentId !== ROOT_AGENT_ID, waitsFor: [], endMs };
  }

  /** The tokens after the recorded blocks, normally a partial block, get one unique id. */
  #createHashIds(recordedIds: HashId[], tokenCount: number): HashId[] {
    const blockCount = Math.ceil(Math.max(1, tokenCount) / this.blockSize);
    if (recordedIds.length > blockCount + 1) {
      const rule =
        `in ${tokenCount} requires ${blockCount} hash_ids at block size ${this.blockSize}`;
      rejectRow(`${rule}, but a request has ${recordedIds.length}`);
    }
    const ids = new Array<HashId>(Math.min(blockCount, recordedIds.length + 1));
    if (recordedIds.length < blockCount) ids[recordedIds.length] = this.#nextFillerId++;
    for (let index = 0; index < Math.min(blockCount, recordedIds.length); index++) {
      const id = recordedIds[index];
      if (!this.hasLocalIds) ids[index] = id;
      else if (typeof id === "number" && id >= 0 && id < LOCAL_ID_RANGE) {
        ids[index] = this.#idOffset + id;
      } else ids[index] = `${this.traceId}:${id}`;
    }
    return ids;
  }
}

function createReader(context: ReadContext): RowReader {
  const traceLines = context.createMap<string, number>();
  return (record, line) => {
    const traceId = requireField(parseLabel(record.id, "id"), "id");
    if (traceLines.get(traceId) !== undefined) rejectRow(`repeats the id ${formatId(traceId)}`);
    const scope = record.hash_id_scope ?? "local";
    if (scope !== "local" && scope !== "global") rejectRow("hash_id_scope must be local or global");
    const blockSize = parseCount(record.block_size, "block_size", 1) ?? context.blockSize;
    const reader = new TreeReader(traceId, line, blockSize, scope === "local");
    reader.addAgent(parseEntries(record), ROOT_AGENT_ID);
    context.setBlockSize(blockSize);
    traceLines.set(traceId, line);
    if (reader.requests.length === 0) context.countExcluded("no_requests");
    return createTreeRows(traceId, reader.requests, context);
  };
}

export const weka: Format = {
  blockSize: 64,
  keyFields: ["requests"],
  matchesRecord: (record) =>
    Array.isArray(record.requests) &&
    isPresent(record.hash_id_scope ?? record.block_size ?? record.models),
  hasSessionClocks: true,
  createReader,
};
