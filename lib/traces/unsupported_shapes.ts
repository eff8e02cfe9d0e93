// Errors for JSON that holds prompts in a shape that no format reads.
import { createInputError } from "../util/error.ts";
import { isObject, parseJsonOrKeep } from "../util/json.ts";

/** The start of an object, up to a top-level array of objects or strings. */
const WRAPPER_START =
  /^\s*\{[^[{]*"(data|rows|items|records|prompts|requests|examples|instances|results|logs|train|test)"\s*:\s*\[\s*["{]/i;
const TOKEN_ID_LINE = /^\s*(\[\s*){1,2}\d+\s*(,\s*\d+\s*)+[,\]]/;
const TOKEN_ID_FIELD = /^(prompt_|input_)?(token_ids|tokens|ids)$/;

export const TOKEN_IDS_CAUSE = "token ids, which are specific to a tokenizer; " +
  "decode them to text, or write their count in a field input_tokens";

/** Whether `value` is a non-empty array of integers, or a batch of such arrays. */
export function isTokenIdList(value: unknown): boolean {
  return Array.isArray(value) && value.length > 0 && value.flat().every(Number.isInteger);
}

/** Throws if `lines`, the leading lines of a trace, are one object with its rows in an array. */
export function rejectWrappedRows(lines: string[]): void {
  const isDocument = lines.length === 1 || /[,[{]\s*$/.test(lines[0]);
  const start = lines.map((line) => line.slice(0, 2000)).join("\n");
  const name = isDocument && WRAPPER_START.exec(start)?.[1];
  if (!name) return;
  const message = `the trace is one JSON object with its rows in the array "${name}"; ` +
    `convert it to JSON Lines: jq -c '.${name}[]'`;
  throw createInputError("unknown_format", message);
}

/** Throws if `line`, the first line of a trace of no known format, holds token ids. */
export function rejectTokenIds(line: string): void {
  const record = parseJsonOrKeep(line);
  const hasTokenIds = isObject(record)
    ? Object.entries(record).some(([name, ids]) => TOKEN_ID_FIELD.test(name) && isTokenIdList(ids))
    : TOKEN_ID_LINE.test(line.slice(0, 2000)) && isTokenIdList(record);
  if (!hasTokenIds) return;
  throw createInputError("unknown_format", `the trace has JSON arrays of ${TOKEN_IDS_CAUSE}`);
}
