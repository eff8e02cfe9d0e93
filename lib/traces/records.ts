import { createInputError } from "../util/error.ts";
import { isObject, type JsonObject, parseLosslessJson } from "../util/json.ts";
import { MAX_LINE_CHARACTERS, readLines } from "../util/lines.ts";
import type { Source } from "../util/source.ts";
import { MAX_JSON_DEPTH } from "../util/strict_json.ts";
import { joinQuotedLines } from "./csv_lines.ts";
import { getTraceSize, readTraceSource } from "./directory.ts";
import { rejectRow } from "./fields.ts";
import { readElements } from "./json_array.ts";
import { getLineLimit, openJsonDocument } from "./json_document.ts";
import { peekStream, readTraceText, TRACE_LABEL } from "./text.ts";

/** The unparsed records of a trace: physical lines, JSON array elements or Parquet rows. */
export interface Records {
  unit: "line" | "element" | "row";
  batches: AsyncIterable<string[]>;
}

/** The signature of a Parquet file, plain or encrypted. A control byte follows it, unlike in text. */
function isParquet(bytes: Uint8Array = new Uint8Array()): boolean {
  return /^PAR[1E]/.test(String.fromCharCode(...bytes.subarray(0, 4))) && !(bytes[4] >= 0x20);
}

/** `chunks` is the content of `source`, which only Parquet reads out of order. */
export async function openRecords(
  source: Source,
  chunks: AsyncIterable<Uint8Array>,
): Promise<Records> {
  const { head: [firstChunk], stream: bytes } = await peekStream(chunks, () => true);
  if (isParquet(firstChunk)) {
    await checkRereadable(source);
    return { unit: "row", batches: (await import("./parquet.ts")).readParquetRows(source) };
  }
  let blankLength = 0;
  const { head, stream } = await peekStream(
    readTraceText(bytes),
    (text) => text.trim() !== "" || (blankLength += text.length) > MAX_LINE_CHARACTERS,
  );
  const headText = head.at(-1) ?? "";
  const documentRecords = openJsonDocument(headText, stream);
  if (documentRecords) return { unit: "element", batches: documentRecords };
  // A CSV title such as "[draft]" also starts with a bracket.
  return /^\s*\[\s*(["{\]]|$)/.test(headText)
    ? { unit: "element", batches: readElements(stream) }
    : {
      unit: "line",
      batches: joinQuotedLines(readLines(stream, TRACE_LABEL, getLineLimit(headText))),
    };
}

export async function checkRereadable(source: Source): Promise<void> {
  if ("bytes" in source) return;
  const info = await Deno.stat(source.path).catch(() => null);
  if (info?.isFile || info?.isDirectory) return;
  throw createInputError("unreadable_file", "the trace must be a regular file to be read twice");
}

/** Reads a trace again without parsing it, until `onRecord` returns false. */
export async function scanRecords(
  source: Source,
  onRecord: (text: string, line: number) => boolean | Promise<boolean>,
): Promise<void> {
  await checkRereadable(source);
  await using chunks = readTraceSource(source);
  let line = 0;
  for await (const batch of (await openRecords(source, chunks)).batches) {
    for (const text of batch) {
      const shouldContinue = onRecord(text, line++);
      if (shouldContinue !== true && !(await shouldContinue)) return;
    }
  }
}

/** `countRecords` estimates the total from this much text. */
const SAMPLE_CHARACTERS = 8 << 20;
/** Allows for compression, and for later records that are shorter. */
const ESTIMATE_MARGIN = 100;

/**
 * Counts the records that are not blank, up to `maxCount`. Returns early, with a lower count, if the
 * first records are so long that the file would hold far fewer than `minCount`.
 */
export async function countRecords(
  source: Source,
  minCount: number,
  maxCount: number,
): Promise<number> {
  const minRecordLength = ESTIMATE_MARGIN * await getTraceSize(source) / minCount;
  let count = 0, characterCount = 0;
  await scanRecords(source, (text) => {
    if (text.trim() === "") return true;
    count++;
    characterCount += text.length;
    const hasFewRecords = characterCount >= SAMPLE_CHARACTERS &&
      characterCount > count * minRecordLength;
    return !hasFewRecords && count < maxCount;
  });
  return count;
}

/** Also rejects deep nesting, which would overflow the stack during serialization. */
function hasUnsafeNumber(value: object, depth: number): boolean {
  if (depth > MAX_JSON_DEPTH) rejectRow(`is nested more than ${MAX_JSON_DEPTH} levels deep`);
  const members = Array.isArray(value) ? value : Object.values(value);
  let found = false;
  for (let index = 0; index < members.length; index++) {
    const member = members[index];
    if (typeof member === "number") found ||= Math.abs(member) > Number.MAX_SAFE_INTEGER;
    else if (typeof member === "object" && member) {
      found = hasUnsafeNumber(member, depth + 1) || found;
    }
  }
  return found;
}

export const BARE_CR_MESSAGE = "has rows separated by bare CRs; save the file with LF or CRLF";

/**
 * Common causes of invalid JSON. The message of `JSON.parse` is not used, as it quotes the line.
 */
const JSON_ERROR_HINTS: [RegExp, string][] = [
  [/\0/, "contains NUL characters; save the file as UTF-8"],
  [/\}\r+\{/, BARE_CR_MESSAGE],
  [/^\ufeff/, "starts with a byte-order mark, as in concatenated files"],
  [/^\s*(```|#|\/\/)/, "is a comment or a code fence, which JSON does not allow"],
  [/^\s*\{\s*$/, "is only the start of an object; put each row on one line"],
  [/[:,[] ?-?(NaN|Infinity)\b/, "is not valid JSON, which has no NaN or Infinity"],
  [/,\s*([}\]]|$)/, "is not valid JSON; check for a trailing comma"],
  [/^\s*\{(?!.*\}\s*$)/s, "is not valid JSON; it appears to be truncated"],
];

/** Parses one JSON record. A number beyond 2^53 becomes a `RawNumber`. */
export function parseRecord(text: string): JsonObject {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    const hint = JSON_ERROR_HINTS.find(([pattern]) => pattern.test(text));
    rejectRow(hint?.[1] ?? "is not valid JSON");
  }
  if (!isObject(value)) rejectRow("is not a JSON object");
  // Checking the parsed numbers is much faster than searching the text for long digit runs.
  return hasUnsafeNumber(value, 1) ? parseLosslessJson(text) as JsonObject : value;
}

/** Parses a record with `hash_ids` emptied, since they dominate the parsing time. */
export function parseWithoutHashIds(text: string): JsonObject {
  const match = /"hash_ids"\s*:\s*\[/.exec(text);
  if (!match) return parseRecord(text);
  const start = match.index + match[0].length;
  const end = text.indexOf("]", start);
  const ids = text.slice(start, end);
  const isFlat = end >= 0 && !ids.includes('"') && !ids.includes("[");
  return parseRecord(isFlat ? text.slice(0, start) + text.slice(end) : text);
}
