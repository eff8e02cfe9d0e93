import type { JsonObject } from "../../util/json.ts";
import type { Prompt, TraceRow } from "../../schema/trace_row.ts";
import {
  isPresent,
  parseBlockIds,
  parseCount,
  parseHashIds,
  parseLabel,
  parseMessages,
  parseMilliseconds,
  parseObject,
  rejectMultipleChoices,
  rejectRow,
} from "../fields.ts";
import type { Format, ReadContext, RowReader } from "../format.ts";
import { isLogOfFormat } from "../log_values.ts";
import { createReplayReader, createTurnCounter, getReplayKey } from "../replay_keys.ts";
import {
  FIELDS_BY_PROMPT,
  readOutputLimit,
  readRequestFields,
  splitRecordedReply,
} from "../request_fields.ts";
import { createSessionValidator } from "../session_validator.ts";

const PROMPT_FIELDS = ["input_length", "text_input", "messages", "payload"];

/** The fields that a request log does not have. */
const OWN_FIELDS = [
  "input_length",
  "text_input",
  "payload",
  "hash_ids",
  "output_length",
  "output_token_ids",
  "delay",
  "extra",
  "message_mode",
  "assistant_responses",
];

const DISTINCTIVE_FIELDS = [...OWN_FIELDS, "timestamp", "session_id", "request_id"];
const FORMAT_FIELDS = new Set([...DISTINCTIVE_FIELDS, "messages", "tools"]);

/** Parses one of AIPerf's two fields that select between full histories and delta messages. */
function parseDeltaMode(record: JsonObject, name: string, history: string, delta: string): boolean {
  const mode = String(record[name] ?? history).toLowerCase();
  if (mode !== history && mode !== delta) rejectRow(`${name} must be ${history} or ${delta}`);
  return mode === delta;
}

function isDelta(record: JsonObject): boolean {
  return parseDeltaMode(record, "message_mode", "history", "delta") ||
    parseDeltaMode(record, "assistant_responses", "recorded", "live");
}

function getPromptField(record: JsonObject): string {
  // Fast path for the common row, with no array allocation or computed property access.
  const hasText = isPresent(record.text_input ?? record.messages ?? record.payload);
  if (!hasText && isPresent(record.input_length)) return "input_length";
  const kinds = PROMPT_FIELDS.filter((kind) => isPresent(record[kind]));
  if (kinds.length === 1) return kinds[0];
  const found = kinds.join(" and ") || "none";
  rejectRow(`must have exactly one of ${PROMPT_FIELDS.join(", ")}; it has ${found}`);
}

function parsePrompt(record: JsonObject, tokens: number | undefined, blockSize: number): Prompt {
  const tools = record.tools ?? [];
  if (!Array.isArray(tools)) rejectRow("tools must be an array");
  if (tools.length > 0 && !isPresent(record.messages)) rejectRow("tools requires messages");
  if (tokens !== undefined) {
    const hash_ids = parseBlockIds(record.hash_ids, tokens, blockSize);
    return { kind: "lengths", hash_ids, isAppended: true };
  }
  if (parseHashIds(record.hash_ids)) rejectRow("hash_ids requires input_length");
  if (isPresent(record.messages)) {
    const messages = parseMessages(record.messages);
    const fields = tools.length > 0 ? { messages, tools } : { messages };
    return { kind: "chat", fields, ...(isDelta(record) && { isAppended: true }) };
  }
  const body = parseObject(record.payload, "payload");
  if (body) {
    if (Object.keys(body).length === 0) rejectRow("payload must not be empty");
    rejectMultipleChoices(body);
    return { kind: "payload", body };
  }
  if (typeof record.text_input !== "string") rejectRow("text_input must be a string");
  return { kind: "text", text: record.text_input };
}

/** Completes `row` from the record's other fields, and marks those that have no effect. */
function applyRequestFields(row: TraceRow, record: JsonObject, { markUnused }: ReadContext): void {
  const { prompt } = row;
  if (prompt.kind === "payload") {
    if (row.output_tokens !== undefined && !isPresent(record.output_token_ids)) {
      markUnused("output_length");
    }
  } else row.output_tokens ??= readOutputLimit(record);
  if (prompt.kind !== "chat") {
    if (isPresent(record.message_mode)) markUnused("message_mode");
    if (isPresent(record.assistant_responses)) markUnused("assistant_responses");
  }
  const accepted = FIELDS_BY_PROMPT[prompt.kind];
  const sentLimit = prompt.kind === "payload" ? undefined : row.output_tokens;
  const fields = readRequestFields(record, FORMAT_FIELDS, accepted, sentLimit, markUnused);
  if (prompt.kind !== "chat") {
    if (fields) row.extra = { ...fields, ...row.extra };
    return;
  }
  Object.assign(prompt.fields, fields);
  if (row.output_tokens !== undefined) return;
  const body = { ...prompt.fields, ...row.extra };
  const dataset = readOutputLimit(body) === undefined &&
    splitRecordedReply(parseMessages(record.messages), body);
  if (!dataset) return;
  prompt.fields.messages = dataset.messages;
  row.reply_text = dataset.reply_text;
}

function createReader(context: ReadContext): RowReader {
  const { blockSize, timestamps, createMap } = context;
  const getTurnIndex = createTurnCounter(createMap);
  const readReplay = createReplayReader(createMap);
  const sessions = createSessionValidator(context);

  return (record, line) => {
    const turn_index = getTurnIndex(record);
    let kind = getPromptField(record);
    const input_tokens = parseCount(record.input_length, "input_length", 1);
    const row: TraceRow = {
      line,
      request_id: parseLabel(record.request_id, "request_id"),
      session_id: parseLabel(record.session_id, "session_id"),
      turn_index,
      time_ms: timestamps.read(record.timestamp, "timestamp"),
      delay_ms: parseMilliseconds(record.delay, "delay"),
      input_tokens,
      output_tokens: parseCount(record.output_length, "output_length", 0),
      prompt: parsePrompt(record, input_tokens, blockSize),
      extra: parseObject(record.extra, "extra"),
    };
    rejectMultipleChoices(row.extra);
    applyRequestFields(row, record, context);
    if (row.prompt.kind === "chat" && row.prompt.isAppended) kind = "delta messages";
    sessions.validateRow(row, kind);
    row.replay = readReplay(record, row);
    sessions.addRow(row, kind);
    return [row];
  };
}

export const mooncake: Format = {
  keyFields: ["input_length", "text_input", "payload"],
  matchesRecord: (record) =>
    isPresent(record.input_length ?? record.text_input ?? record.payload ?? record.hash_ids) ||
    isPresent(record.messages) && DISTINCTIVE_FIELDS.some((name) => isPresent(record[name])) &&
      !isLogOfFormat(record, OWN_FIELDS),
  createReader,
  getIdentityFields: (record, { line, turn_index }) => ({
    request_id: getReplayKey(record, line, turn_index),
  }),
};
