import { RunbindError } from "../../util/error.ts";
import type { JsonObject } from "../../util/json.ts";
import type { SpillMap } from "../../util/spill_map.ts";
import type { HashId, TraceRow } from "../../schema/trace_row.ts";
import {
  isPresent,
  isRowError,
  parseBlockIds,
  parseCount,
  parseId,
  parseLabel,
  parseObject,
  rejectMultipleChoices,
  requireField,
} from "../fields.ts";
import { type Format, type ReadContext, RESTART_READ, type RowReader } from "../format.ts";
import { parseWithoutHashIds, scanRecords } from "../records.ts";
import { createReplayReader, createTurnCounter, getReplayKey } from "../replay_keys.ts";
import { FIELDS_BY_PROMPT, readRequestFields } from "../request_fields.ts";

const NO_PARENT = -1;

const FORMAT_FIELDS = new Set([
  "chat_id",
  "parent_chat_id",
  "timestamp",
  "input_length",
  "output_length",
  "turn",
  "hash_ids",
  "session_id",
  "request_id",
  "output_token_ids",
  "extra",
]);

interface ChatLink {
  chatId: HashId;
  parentId: HashId;
  sessionId?: string;
}

function parseChatLink(record: JsonObject): ChatLink {
  return {
    chatId: parseId(requireField(record.chat_id, "chat_id"), "chat_id"),
    parentId: parseId(record.parent_chat_id ?? NO_PARENT, "parent_chat_id"),
    sessionId: parseLabel(record.session_id, "session_id"),
  };
}

function parseTurn(record: JsonObject): number {
  return parseCount(record.turn, "turn", 0) ?? 1;
}

function getRequestId(record: JsonObject, sessionId: string, line: number): string {
  return parseLabel(record.request_id, "request_id") ??
    `${sessionId}:${parseTurn(record)}:${parseId(record.chat_id, "chat_id")}:${line}`;
}

/** Resolves each chat's session through `parent_chat_id`, in any file order. */
class SessionResolver {
  readonly #sessionIds: SpillMap<HashId, HashId>;
  /** The parent of each unread chat. Undefined until `scanParents` is called. */
  #unreadParents?: SpillMap<HashId, HashId>;
  /** Unseen parents that are assumed to be absent from the file, which holds if it is sorted. */
  readonly #missingParents: SpillMap<HashId, 1>;

  constructor(private readonly context: ReadContext) {
    this.#sessionIds = context.createMap();
    this.#missingParents = context.createMap();
  }

  /** Whether the chat's session depends on a parent that may occur later in the file. */
  hasUnseenParent({ parentId, sessionId }: ChatLink): boolean {
    return !this.#unreadParents && sessionId === undefined && parentId !== NO_PARENT &&
      !this.#sessionIds.has(parentId);
  }

  assumeParentMissing({ parentId }: ChatLink): void {
    this.#missingParents.set(parentId, 1);
  }

  /** Indexes the links of all records after `currentLine`, in a separate pass. */
  async scanParents(currentLine: number): Promise<void> {
    const parents = this.#unreadParents = this.context.createMap<HashId, HashId>();
    await scanRecords(this.context.source, (text, line) => {
      if (line <= currentLine || text.trim() === "") return true;
      try {
        const { chatId, parentId, sessionId } = parseChatLink(parseWithoutHashIds(text));
        if (this.#sessionIds.has(chatId)) return true;
        if (sessionId !== undefined) this.#sessionIds.set(chatId, sessionId);
        else if (parentId !== NO_PARENT) parents.set(chatId, parentId);
      } catch (error) {
        // The main pass reports the bad row.
        if (!isRowError(error)) throw error;
      }
      return true;
    });
  }

  resolveSessionId({ chatId, parentId, sessionId }: ChatLink): string {
    const sessionIds = this.#sessionIds;
    const parents = this.#unreadParents;
    const chain = [chatId];
    let rootId = parentId === NO_PARENT ? chatId : parentId;
    if (sessionId === undefined && parentId !== NO_PARENT) {
      // Deleting each visited link terminates cycles and avoids traversing a chain twice.
      for (let nextId; !sessionIds.has(rootId) && (nextId = parents?.get(rootId)) !== undefined;) {
        parents!.delete(rootId);
        chain.push(rootId);
        rootId = nextId;
      }
      rootId = sessionIds.get(rootId) ?? rootId;
    }
    if ((sessionId ?? rootId) !== chatId && this.#missingParents.has(chatId)) {
      throw new RunbindError("internal", RESTART_READ, `chat_id ${chatId} occurs after its child`);
    }
    // After `scanParents`, a chat with no entry is its own session, so a root needs no entry.
    if (parents && sessionId === undefined && parentId === NO_PARENT) sessionIds.delete(chatId);
    else for (const id of chain) sessionIds.set(id, sessionId ?? rootId);
    parents?.delete(chatId);
    return sessionId ?? String(rootId);
  }
}

function createReader(context: ReadContext): RowReader {
  const { blockSize, canRestart, markUnused, timestamps, createMap } = context;
  const resolver = new SessionResolver(context);
  const getTurnIndex = createTurnCounter(createMap);
  const readReplay = createReplayReader(createMap);

  const readRow = (record: JsonObject, line: number, link: ChatLink, turn_index: number) => {
    const session_id = resolver.resolveSessionId(link);
    const time_ms = requireField(timestamps.read(record.timestamp, "timestamp"), "timestamp");
    const tokens = requireField(parseCount(record.input_length, "input_length", 1), "input_length");
    const hash_ids = parseBlockIds(record.hash_ids, tokens, blockSize);
    const outputTokens = parseCount(record.output_length, "output_length", 0);
    const row: TraceRow = {
      line,
      request_id: getRequestId(record, session_id, line),
      session_id,
      turn_index,
      order: [time_ms, parseTurn(record), Number(link.chatId) || 0],
      time_ms,
      input_tokens: tokens,
      output_tokens: requireField(outputTokens, "output_length"),
      prompt: { kind: "lengths", hash_ids, isAppended: false },
    };
    const { lengths } = FIELDS_BY_PROMPT;
    const fields = readRequestFields(record, FORMAT_FIELDS, lengths, outputTokens, markUnused);
    const extra = parseObject(record.extra, "extra");
    rejectMultipleChoices(extra);
    if (fields ?? extra) row.extra = { ...fields, ...extra };
    row.replay = readReplay(record, row);
    return [row];
  };

  return (record, line) => {
    const turnIndex = getTurnIndex(record);
    const link = parseChatLink(record);
    if (resolver.hasUnseenParent(link)) {
      if (canRestart) resolver.assumeParentMissing(link);
      else return resolver.scanParents(line).then(() => readRow(record, line, link, turnIndex));
    }
    return readRow(record, line, link, turnIndex);
  };
}

export const bailian: Format = {
  blockSize: 16,
  timeUnit: "s",
  keyFields: ["chat_id"],
  matchesRecord: (record) =>
    isPresent(record.chat_id) && isPresent(record.input_length ?? record.hash_ids),
  createReader,
  getIdentityFields: (record, { line, session_id, turn_index }) => ({
    request_id: isPresent(record.output_token_ids)
      ? getReplayKey(record, line, turn_index)
      : getRequestId(record, session_id, line),
    session_id,
  }),
};
