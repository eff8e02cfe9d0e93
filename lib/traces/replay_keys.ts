import { REPLAY_ANNOTATION } from "../protocols/openai_protocol.ts";
import { createInputError } from "../util/error.ts";
import type { JsonObject } from "../util/json.ts";
import type { TraceRow } from "../schema/trace_row.ts";
import { isPresent, parseLabel, parseObject, rejectRow } from "./fields.ts";
import type { CreateMap } from "./format.ts";

/** The key by which a mock engine that loaded the same trace looks up a record. */
export function getReplayKey(record: JsonObject, line: number, turnIndex: number): string {
  const requestId = parseLabel(record.request_id, "request_id");
  if (requestId) return requestId.trim();
  const sessionId = parseLabel(record.session_id, "session_id");
  return sessionId ? `${sessionId.trim()}:${turnIndex}` : `line:${line}`;
}

/**
 * Indexes records within their `session_id`. Call it before validation: bad rows have indexes too.
 */
export function createTurnCounter(createMap: CreateMap): (record: JsonObject) => number {
  const counts = createMap<string, number>();
  return (record) => {
    const sessionId = parseLabel(record.session_id, "session_id");
    if (sessionId === undefined) return 0;
    const index = counts.get(sessionId) ?? 0;
    counts.set(sessionId, index + 1);
    return index;
  };
}

function checkBody(body: JsonObject, key: string, tokens: number): void {
  for (const name of ["max_tokens", "max_completion_tokens"]) {
    const limit = body[name];
    if (typeof limit === "number" && limit < tokens) {
      rejectRow(`${name} is ${limit}, below the ${tokens} output_token_ids to replay`);
    }
  }
  const annotations = parseObject(body.nvext, "nvext")?.annotations ?? [];
  if (!Array.isArray(annotations)) rejectRow("nvext.annotations must be an array");
  const isConflicting = (item: unknown): boolean =>
    typeof item === "string" && item.startsWith(REPLAY_ANNOTATION) &&
    item !== REPLAY_ANNOTATION + key;
  if (annotations.some(isConflicting)) {
    rejectRow("nvext.annotations has an output_replay_id that is not this row's key");
  }
}

/**
 * Parses `output_token_ids`, if present. Call it after all other validation: it reserves the key.
 */
export function createReplayReader(
  createMap: CreateMap,
): (record: JsonObject, row: TraceRow) => TraceRow["replay"] {
  const linesByKey = createMap<string, number>();
  return (record, row) => {
    const ids = record.output_token_ids;
    if (!isPresent(ids)) return undefined;
    if (!Array.isArray(ids) || !ids.every((id) => Number.isSafeInteger(id) && id >= 0)) {
      rejectRow("output_token_ids must be an array of non-negative integers");
    }
    if (row.output_tokens !== ids.length) {
      rejectRow(`output_length is required and must equal the ${ids.length} output_token_ids`);
    }
    const key = getReplayKey(record, row.line, row.turn_index ?? 0);
    if (row.prompt.kind === "payload") checkBody(row.prompt.body, key, ids.length);
    if (row.extra) checkBody(row.extra, key, ids.length);
    const firstLine = linesByKey.get(key);
    // Not skippable: the mock engine rejects a file with duplicate keys.
    if (firstLine !== undefined) {
      const cause = `has the same replay key as line ${firstLine + 1}; request_id must be unique`;
      throw createInputError("duplicate_replay_key", cause);
    }
    linesByKey.set(key, row.line);
    return { key, token_ids: ids };
  };
}
