// Field parsers. They run millions of times per file, so they use comparisons instead of schemas. A
// null is treated as absent, because data frames write null for a missing value.
import type { Advice } from "../util/advice.ts";
import { createInputError, RunbindError } from "../util/error.ts";
import { isObject, isRawNumber, type JsonObject } from "../util/json.ts";
import type { HashId } from "../schema/trace_row.ts";
import { MAX_TOKENS } from "../schema/trace_options.ts";

/** The output length of a chat request that specifies none. */
export const DEFAULT_OUTPUT_TOKENS = 256;

/** The year 2255 as Unix time. Up to this value, a double has microsecond resolution. */
export const MAX_TIME_MS = 9e12;

/** Throws an error that `skip_bad_rows` can skip. `readTrace` adds the line number. */
export function rejectRow(message: string, ...advice: Advice[]): never {
  throw createInputError("bad_row", message).withAdvice(...advice);
}

export function isRowError(error: unknown): error is RunbindError {
  return error instanceof RunbindError && error.code === "bad_row";
}

export function isPresent(value: unknown): boolean {
  return value !== undefined && value !== null;
}

/** Whether `value` is a scalar whose text matches. `String` may throw for a parsed object. */
export function matchesScalar(value: unknown, pattern: RegExp): boolean {
  return typeof value !== "object" && pattern.test(String(value));
}

export function requireField<T>(value: T | undefined, name: string): T {
  return value === undefined ? rejectRow(`${name} is missing`) : value;
}

export function rejectField(name: string, rule: string, value: unknown): never {
  rejectRow(`${name} must be ${rule}${typeof value === "string" ? ", not a string" : ""}`);
}

/** Formats a cell for an error message. Non-numeric text is omitted, as it may be a prompt. */
export function formatCell(cell: string): string {
  const isNumeric = cell.length <= 40 &&
    /^[\d \u00a0\u202f.,:'_/+\-eETZ]*( ?([AP]M|UTC))?$/.test(cell);
  return isNumeric ? JSON.stringify(cell) : "text";
}

export function parseCount(value: unknown, name: string, min: number): number | undefined {
  if (!isPresent(value)) return undefined;
  const count = value as number;
  if (Number.isInteger(count) && count >= min && count <= MAX_TOKENS) return count;
  rejectField(name, `an integer from ${min} to ${MAX_TOKENS}`, value);
}

export function parseMilliseconds(value: unknown, name: string): number | undefined {
  if (!isPresent(value)) return undefined;
  if (typeof value === "number" && value >= 0 && value <= MAX_TIME_MS) return value;
  rejectField(name, `a number of milliseconds from 0 to ${MAX_TIME_MS}`, value);
}

/** Normalizes an opaque id, so that `5` and `"5"` are equal: a safe integer becomes a number. */
export function parseId(value: unknown, name: string): HashId {
  if (Number.isSafeInteger(value)) return value as number;
  if (isRawNumber(value) && /^-?\d+$/.test(value.rawJSON)) return value.rawJSON;
  if (typeof value !== "string") rejectRow(`${name} must be an integer or a string`);
  const number = Number(value);
  return Number.isSafeInteger(number) && String(number) === value ? number : value;
}

/** Parses a session or request id without trimming it. A blank id is treated as absent. */
export function parseLabel(value: unknown, name: string): string | undefined {
  if (!isPresent(value)) return undefined;
  const label = typeof value === "string" ? value : String(parseId(value, name));
  return label.trim() === "" ? undefined : label;
}

export function parseObject(value: unknown, name: string): JsonObject | undefined {
  if (!isPresent(value)) return undefined;
  if (!isObject(value)) rejectRow(`${name} must be an object`);
  return value;
}

export function parseHashIds(value: unknown): HashId[] | undefined {
  if (!isPresent(value)) return undefined;
  if (!Array.isArray(value)) rejectRow("hash_ids must be an array");
  if (value.length === 0) return undefined;
  for (let index = 0; index < value.length; index++) {
    if (!Number.isSafeInteger(value[index])) {
      return value.map((id) => parseId(id, "each of hash_ids"));
    }
  }
  return value;
}

/** Parses `hash_ids`, which must have one id per block of `blockSize` tokens. */
export function parseBlockIds(
  value: unknown,
  tokenCount: number,
  blockSize: number,
): HashId[] | undefined {
  const ids = parseHashIds(value);
  const blockCount = Math.ceil(tokenCount / blockSize);
  if (!ids || ids.length === blockCount) return ids;
  const likelySize = 2 ** Math.ceil(Math.log2(tokenCount / ids.length));
  const isConsistent = likelySize >= 1 && Math.ceil(tokenCount / likelySize) === ids.length;
  const rule =
    `input_length ${tokenCount} requires ${blockCount} hash_ids at block size ${blockSize}`;
  rejectRow(`${rule}, but the row has ${ids.length}`, {
    action: "set",
    field: "workload.block_size",
    ...isConsistent && { value: likelySize },
    purpose: "if the trace uses a different block size",
  });
}

export function parseMessages(value: unknown): JsonObject[] {
  if (!Array.isArray(value) || value.length === 0) {
    rejectRow("messages must be a non-empty array");
  }
  const index = value.findIndex((item) =>
    !isObject(item) || typeof item.role !== "string" || !item.role
  );
  if (index >= 0) rejectRow(`message ${index + 1} must be an object with a role`);
  return value;
}

/** Events of multiple choices interleave, which makes token timing meaningless. */
export function rejectMultipleChoices(body: JsonObject | undefined): void {
  if ((body?.n ?? 1) !== 1) rejectRow("n must be 1: multiple choices cannot be timed");
}
