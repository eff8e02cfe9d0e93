// Parsers for the values of tables and logs, which are typed in JSON and are strings in CSV.
import { createSha256 } from "../util/hash.ts";
import { type JsonObject, parseJsonOrKeep } from "../util/json.ts";
import { parseCountCell, parseTimeCell } from "./csv.ts";
import { isPresent, matchesScalar, parseCount, parseLabel, rejectRow } from "./fields.ts";
import { detectEpochUnit, type TimestampReader } from "./timestamps.ts";

/** LiteLLM's markers for text that it removed or shortened. */
const ALTERED_TEXT = /redacted-by-litellm|litellm_truncated/;

/** No request has these fields, so a record that does is a log entry and must not pass through. */
const LOG_FIELDS = `created_at started_at start_time startTime request_time @timestamp usage
  prompt_tokens completion_tokens input_tokens output_tokens response status status_code api_key
  user_api_key`.split(/\s+/);

/** A record whose `messages` end with a reply is a dataset row, which sends only known fields. */
export function isLogRecord(record: JsonObject): boolean {
  if (!LOG_FIELDS.some((name) => isPresent(record[name]))) return false;
  const { messages, max_tokens, max_completion_tokens } = record;
  return !Array.isArray(messages) || isPresent(max_tokens ?? max_completion_tokens) ||
    messages.at(-1)?.role !== "assistant";
}

/**
 * Whether a record that also fits a trace format is a log entry, whose times, lengths and status
 * that format would ignore. A log has none of the format's `ownFields`, and no relative timestamp.
 */
export function isLogOfFormat(record: JsonObject, ownFields: string[]): boolean {
  const { timestamp } = record;
  const isRelative = typeof timestamp === "number" && !detectEpochUnit(timestamp);
  return !isRelative && !ownFields.some((name) => isPresent(record[name])) && isLogRecord(record);
}

export function parseCountValue(value: unknown, name: string): number | undefined {
  if (typeof value !== "string") return parseCount(value, name, 0);
  return value.trim() === "" ? undefined : parseCountCell({ [name]: value.trim() }, name, 0);
}

export function parseTimeValue(value: unknown, name: string, timestamps: TimestampReader): number {
  if (!isPresent(value)) rejectRow(`${name} is missing`);
  const isNumeric = typeof value === "string" && !/\d[-/:]\d/.test(value);
  return timestamps.read(isNumeric ? parseTimeCell({ [name]: value }, name) : value, name)!;
}

/** Parses a JSON list or object that a database or a CSV file stores as text. */
export function parseNestedJson(value: unknown): unknown {
  return typeof value === "string" && /^\s*[[{]/.test(value) ? parseJsonOrKeep(value) : value;
}

/** A log's session field may identify a user or hold a key, so only its digest is kept. */
export function hashSessionId(value: unknown, name: string): string | undefined {
  const label = parseLabel(value, name);
  return label && `session:${createSha256().update(label).digest("hex").slice(0, 16)}`;
}

export function isFailureStatus(status: unknown): boolean {
  return matchesScalar(status, /^\s*(fail|error|time[d_ ]*out|cancel|[45]\d\d$)/i);
}

/** Whether a logged prompt differs from the one that was sent. */
export function isAlteredPrompt(prompt: string | JsonObject[]): boolean {
  return ALTERED_TEXT.test(typeof prompt === "string" ? prompt : JSON.stringify(prompt));
}
