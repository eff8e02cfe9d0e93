// AIPerf's `single_turn` and `multi_turn` files, whose turns have the same fields.
import { isObject, type JsonObject } from "../../util/json.ts";
import type { Prompt, TraceRow } from "../../schema/trace_row.ts";
import {
  isPresent,
  parseCount,
  parseLabel,
  parseMilliseconds,
  parseObject,
  rejectMultipleChoices,
  rejectRow,
} from "../fields.ts";
import type { Format, ReadContext, RowReader } from "../format.ts";
import { isLogOfFormat } from "../log_values.ts";
import { FIELDS_BY_PROMPT, readOutputLimit, readRequestFields } from "../request_fields.ts";
import { createSessionValidator } from "../session_validator.ts";

const MODALITIES = ["text", "image", "audio", "video"];
const CONTENT_FIELDS = MODALITIES.flatMap((name) => [name, `${name}s`]);
const SETTING_FIELDS = ["timestamp", "delay", "session_id", "output_length", "extra", "role"];
const TURN_FIELDS = new Set([...CONTENT_FIELDS, ...SETTING_FIELDS, "type"]);
/** The fields that a request log does not have. */
const OWN_FIELDS = [...CONTENT_FIELDS.slice(1), "delay", "output_length", "extra", "role"];
const SESSION_FIELDS = new Set(["session_id", "turns", "type"]);

/** A record with one of these belongs to another format, whose prompt or lengths would be lost. */
const FOREIGN_FIELDS = /^(prompt|instruction|question|messages|input|(?!max_).*_tokens)$/i;

/** Lists the strings of one modality: `text`, or `texts` as strings or `{contents}` objects. */
function listContents(turn: JsonObject, name: string): string[] {
  if (turn[name] && turn[`${name}s`]) rejectRow(`must not have both ${name} and ${name}s`);
  const contents = [turn[name] || turn[`${name}s`] || []].flat()
    .flatMap((item) => isObject(item) ? item.contents : item);
  if (contents.every((item) => typeof item === "string")) return contents.filter(Boolean);
  rejectRow(`${name} must be a string, and ${name}s a list of strings`);
}

function createContentPart(modality: string, content: string): JsonObject {
  if (modality === "text") return { type: "text", text: content };
  const [, format, data] = /^(?:data:audio\/)?(wav|mp3)(?:;base64)?,(.*)$/s.exec(content) ?? [];
  if (modality === "audio" && data) return { type: "input_audio", input_audio: { data, format } };
  // The trace's digest would not cover a local file, and a service must not read one.
  if (!/^(https?|data):/i.test(content)) {
    rejectRow(`${modality} must be an http(s) URL or a data URL; local files are not read`, {
      action: "set",
      field: "workload.format",
      value: "table",
      purpose: "to send only the text",
    });
  }
  return { type: `${modality}_url`, [`${modality}_url`]: { url: content } };
}

function readMessage(turn: JsonObject): JsonObject {
  const parts = MODALITIES.flatMap((modality) =>
    listContents(turn, modality).map((content) => createContentPart(modality, content))
  );
  if (parts.length === 0) rejectRow(`must have one of ${MODALITIES.join(", ")}`);
  const role = parseLabel(turn.role, "role") ?? "user";
  return { role, content: parts.length === 1 ? parts[0].text ?? parts : parts };
}

function isPlainText({ role, content }: JsonObject): boolean {
  return role === "user" && typeof content === "string";
}

function createPrompt(message: JsonObject, asText: boolean, isAppended: boolean): Prompt {
  if (asText) return { kind: "text", text: message.content as string };
  return { kind: "chat", fields: { messages: [message] }, ...(isAppended && { isAppended }) };
}

function readSettings(
  turn: JsonObject,
  { markUnused, timestamps }: ReadContext,
): Omit<TraceRow, "line" | "prompt"> {
  const output_tokens = parseCount(turn.output_length, "output_length", 1) ?? readOutputLimit(turn);
  const { text: accepted } = FIELDS_BY_PROMPT;
  const fields = readRequestFields(turn, TURN_FIELDS, accepted, output_tokens, markUnused);
  const extra = parseObject(turn.extra, "extra");
  rejectMultipleChoices(extra);
  return {
    time_ms: timestamps.read(turn.timestamp, "timestamp"),
    delay_ms: parseMilliseconds(turn.delay, "delay"),
    output_tokens,
    extra: fields ? { ...fields, ...extra } : extra,
  };
}

function createSingleTurnReader(context: ReadContext): RowReader {
  const sessions = createSessionValidator(context);
  return (record, line) => {
    const message = readMessage(record);
    const session_id = parseLabel(record.session_id, "session_id");
    // A `text` prompt would be appended to its session's history.
    const prompt = createPrompt(message, !session_id && isPlainText(message), false);
    const row = { line, session_id, ...readSettings(record, context), prompt };
    sessions.validateRow(row, "message");
    sessions.addRow(row, "message");
    return [row];
  };
}

function getSessionId(record: JsonObject, line: number): string {
  return parseLabel(record.session_id, "session_id") ?? `conversation:${line}`;
}

function createMultiTurnReader(context: ReadContext): RowReader {
  const sessions = createSessionValidator(context);
  const turnCounts = context.createMap<string, number>();
  return (record, line) => {
    if (!Array.isArray(record.turns) || record.turns.length === 0) {
      rejectRow("turns must be a non-empty array");
    }
    // MT-Bench's turns are strings.
    const turns = record.turns.map((turn) => isObject(turn) ? turn : { text: turn });
    const messages = turns.map(readMessage);
    const asText = messages.every(isPlainText);
    const session_id = getSessionId(record, line);
    const firstIndex = turnCounts.get(session_id) ?? 0;
    const rows = turns.map((turn, index): TraceRow => ({
      line,
      request_id: `${session_id}:${firstIndex + index}`,
      session_id,
      turn_index: firstIndex + index,
      ...readSettings(turn, context),
      prompt: createPrompt(messages[index], asText, true),
    }));
    const promptKind = asText ? "text" : "media or roles";
    sessions.validateRow(rows[0], promptKind);
    sessions.addRow(rows[0], promptKind);
    turnCounts.set(session_id, firstIndex + rows.length);
    readRequestFields(record, SESSION_FIELDS, FIELDS_BY_PROMPT.payload, 0, context.markUnused);
    return rows;
  };
}

export const singleTurn: Format = {
  keyFields: ["texts", "image"],
  matchesRecord(record) {
    const names = Object.keys(record).filter((name) => isPresent(record[name]));
    return names.some((name) => CONTENT_FIELDS.includes(name)) &&
      names.some((name) => name !== "text" && name !== "type" && TURN_FIELDS.has(name)) &&
      !names.some((name) => FOREIGN_FIELDS.test(name)) && !isLogOfFormat(record, OWN_FIELDS);
  },
  createReader: createSingleTurnReader,
};

export const multiTurn: Format = {
  keyFields: ["turns"],
  matchesRecord: ({ turns }) => Array.isArray(turns) && !isPresent(turns[0]?.messages),
  hasSessionRecords: true,
  createReader: createMultiTurnReader,
  getIdentityFields: (record, { line }) => ({ session_id: getSessionId(record, line) }),
};
