// Detection of the files that have no fixed schema: tables with any columns, and plain lines.
import { createInputError } from "../util/error.ts";
import { type JsonObject, parseJsonOrKeep } from "../util/json.ts";
import type { ColumnMapping } from "../schema/column_mapping.ts";
import { collectFields, hasPromptColumn, mapColumns } from "./columns.ts";
import { type CellSplitter, SEPARATORS } from "./csv.ts";
import { isRowError, rejectRow } from "./fields.ts";
import { classifyLines } from "./formats/text.ts";
import { BARE_CR_MESSAGE } from "./records.ts";

export type NumberedText = [line: number, text: string];

/** The header must be among this many leading non-blank lines. */
const MAX_HEADER_INDEX = 10;

/** Up to four words, with no sentence punctuation. */
const COLUMN_NAME = /^([\p{L}_@#][\p{L}\d_@#.:/%()[\]-]{0,63}( [\p{L}\d_#/%()[\]-]+){0,3})?$/u;

export interface Header {
  line: number;
  text: string;
  /** The leading rows, keyed by column title. */
  records: JsonObject[];
  /** Whether a column has the role `prompt` or `input_tokens`. */
  hasPrompts: boolean;
  /** The prompt column's title, if this line and those above it may also be plain-text prompts. */
  ambiguousTitle?: string;
}

/** Returns the results of `parse` that are not row errors. */
export function parseValidRecords<T>(head: NumberedText[], parse: (text: string) => T): T[] {
  return head.flatMap(([, text]) => {
    try {
      return [parse(text)];
    } catch (error) {
      if (isRowError(error)) return [];
      throw error;
    }
  });
}

/** Yields each of the leading lines that may be a header, once per plausible separator. */
function* generateHeaders(
  head: NumberedText[],
  splitCells: CellSplitter,
  explicit?: ColumnMapping,
): Generator<Header> {
  for (const [index, [line, text]] of head.slice(0, MAX_HEADER_INDEX).entries()) {
    if (text.length > 65_536) continue;
    const separators = SEPARATORS.filter((separator) => text.includes(separator));
    for (const separator of separators.length > 0 ? separators : [","]) {
      const splitLine = (text: string): string[] => splitCells(text, separator);
      const [titles] = parseValidRecords([[line, text]], splitLine);
      if (!titles) continue;
      const rows = parseValidRecords(head.slice(index + 1), splitLine);
      // With no rows there is no sample value, so the titles stand in as text.
      const records = (rows.length > 0 ? rows : [titles]).map((cells) =>
        Object.fromEntries(titles.flatMap((title, index) => title ? [[title, cells[index]]] : []))
      );
      const mapping = mapColumns(collectFields(records), explicit);
      const areNames = titles.every((title) => COLUMN_NAME.test(title));
      // A sentence such as "Given the list, text, summarize it." contains a known column name.
      const hasPrompts = hasPromptColumn(mapping) &&
        Boolean(areNames || explicit || mapping.input_tokens || !text.includes(`${separator} `));
      // Prose has a space after each comma, and no numeric cells below it.
      const isRegular = titles.length === 1
        ? index === 0 && /^\w+_\w+$/.test(titles[0])
        : areNames && titles.filter(Boolean).length > 1 && rows[0]?.length > 1 &&
          (!text.includes(`${separator} `) || rows[0].some((cell) => /^[\d.]+$/.test(cell)));
      const isTabular = titles.length > 1 &&
        2 * rows.filter((cells) => cells.length > 1).length > rows.length;
      const ambiguousTitle = index > 0 && !explicit && !isTabular ? mapping.prompt : undefined;
      if (hasPrompts || isRegular) yield { line, text, records, hasPrompts, ambiguousTitle };
    }
  }
}

/** Finds a header that has a prompt or a length column or, failing that, any plausible header. */
export function findHeader(
  head: NumberedText[],
  splitCells: CellSplitter,
  explicit?: ColumnMapping,
): Header | undefined {
  const headers = [...generateHeaders(head, splitCells, explicit)];
  const candidates = headers.filter(({ hasPrompts }) => hasPrompts);
  const header = candidates.find(({ ambiguousTitle }) => !ambiguousTitle) ?? candidates[0];
  if (!header?.ambiguousTitle) return header ?? headers[0];
  const message = `the trace, line ${header.line + 1}: "${header.ambiguousTitle}" may be ` +
    "a prompt, or a column title that excludes the lines above it";
  throw createInputError("unknown_format", message).withAdvice(
    { action: "set", field: "workload.format", value: "text", purpose: "if each line is a prompt" },
    {
      action: "set",
      field: "workload.columns",
      value: `prompt=${header.ambiguousTitle}`,
      purpose: "if it is the header",
    },
  );
}

function parseJsonString(text: string): string | undefined {
  const value = /^\s*"/.test(text) && parseJsonOrKeep(text);
  return typeof value === "string" && value !== text ? value : undefined;
}

/**
 * Whether the leading lines are JSON strings. Unless `isExplicit`, a majority with an escape
 * sequence is sufficient, so that a malformed line is reported.
 */
export function hasJsonStrings(head: NumberedText[], isExplicit: boolean): boolean {
  const lines = head.flatMap(([, text]) => text.split("\n")).filter((line) => line.trim() !== "");
  const strings = lines.filter((line) => parseJsonString(line) !== undefined);
  return strings.length === lines.length ||
    !isExplicit && 2 * strings.length > lines.length && strings.some((line) => line.includes("\\"));
}

/** Creates the record parser of the `text` format. */
export function createTextParser(
  isJson: boolean,
  isExplicit: boolean,
): (text: string) => JsonObject {
  return (text) => {
    if (isJson) {
      // A string that ends with an escaped quotation mark may have been joined to later lines.
      const prompts = text.trim().split("\n").map((line) =>
        line.trim() && (parseJsonString(line) ?? rejectRow("is not a JSON string"))
      );
      return { prompts };
    }
    if (/\r[^\r\n]/.test(text)) rejectRow(BARE_CR_MESSAGE);
    if (!isExplicit && /^\s*\{\s*"/.test(text)) rejectRow("is JSON, but earlier lines are text");
    // Lines between two quotation marks were joined, as a CSV record's would be.
    return { prompts: text.split("\n").map((line) => line.trim()) };
  };
}

/** Throws unless the leading lines may be prompts. */
export function validatePlainLines(head: NumberedText[]): void {
  const kind = classifyLines(head.map(([, text]) => text));
  if (!kind) return;
  const cause = `it appears to be ${kind}, and is not valid as JSON Lines, a JSON array or CSV`;
  throw createInputError("unknown_format", `the trace has an unknown format: ${cause}`).withAdvice({
    action: "set",
    field: "workload.format",
    value: "text",
    purpose: "if each line is a prompt",
  });
}

export function rejectLfsPointer([[, text]]: NumberedText[]): void {
  if (!/^version https:\/\/(git-lfs|hawser)\.github\.com\/spec\//.test(text)) return;
  const cause = "a Git LFS pointer, not the data; download the file with `git lfs pull`";
  throw createInputError("lfs_pointer", `the trace is ${cause}`);
}
