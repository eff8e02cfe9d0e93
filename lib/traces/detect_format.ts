import { createInputError, RunbindError } from "../util/error.ts";
import type { JsonObject } from "../util/json.ts";
import { MAX_LINE_CHARACTERS } from "../util/lines.ts";
import { type ColumnMapping, parseColumnMapping } from "../schema/column_mapping.ts";
import type { ReadOptions, TraceFormat } from "../schema/trace_options.ts";
import { collectFields, createColumnError, listInputPaths, requireColumns } from "./columns.ts";
import { type CsvTable, loadCellSplitter, parseHeader } from "./csv.ts";
import {
  createTextParser,
  findHeader,
  hasJsonStrings,
  type NumberedText,
  parseValidRecords,
  rejectLfsPointer,
  validatePlainLines,
} from "./detect_table.ts";
import { isRowError, rejectRow } from "./fields.ts";
import type { Format } from "./format.ts";
import { LITELLM_COLUMNS } from "./formats/litellm.ts";
import { FORMATS } from "./registry.ts";
import { BARE_CR_MESSAGE, parseRecord, type Records } from "./records.ts";
import { peekStream } from "./text.ts";
import { rejectTokenIds, rejectWrappedRows } from "./unsupported_shapes.ts";

/** The number of leading non-blank records that detection examines. */
const HEAD_RECORD_COUNT = 100;

const FORMAT_NAMES = Object.keys(FORMATS) as TraceFormat[];

/** A detected format, and the parser that converts the text of each record to an object. */
export interface Layout extends Partial<CsvTable> {
  format: TraceFormat;
  /** The index of the first line after any CSV header. */
  firstLine: number;
  parse: CsvTable["parse"];
  /** Only in the `table` format. */
  columns?: ColumnMapping;
  /** Whether the options disable the role `time`. */
  isTimeIgnored?: boolean;
}

/** Prefixes a `RunbindError` with the 1-based position of the record at index `line`. */
export function addRecordLocation(error: unknown, unit: Records["unit"], line: number): unknown {
  if (!(error instanceof RunbindError)) return error;
  const path = `${unit} ${line + 1}`;
  const { kind, code, message, advice } = error;
  return new RunbindError(kind, code, `the trace, ${path}: ${message}`, [{ path, message }])
    .withAdvice(...advice);
}

function matchFormat(record: JsonObject): TraceFormat | undefined {
  return FORMAT_NAMES.find((name) => FORMATS[name].matchesRecord?.(record));
}

/** Rejects records of other formats, whose fields would be dropped or sent to the engine. */
function parseRecordAs(format: TraceFormat, text: string): JsonObject {
  const record = parseRecord(text);
  const match = matchFormat(record) ?? format;
  const isCompatible = match === format || match === FORMATS[format].baseFormat;
  if (isCompatible || FORMATS[match].isAmbiguous?.(record)) return record;
  rejectRow(`matches the ${match} format, but earlier rows are ${format}`, {
    action: "set",
    field: "workload.format",
  });
}

function detectJsonLayout(head: NumberedText[]): Layout | undefined {
  let format: TraceFormat | undefined;
  for (const [, text] of head) {
    try {
      const record = parseRecord(text);
      const match = matchFormat(record);
      format = match ?? format;
      if (match && !FORMATS[match].isAmbiguous?.(record)) break;
    } catch (error) {
      if (!isRowError(error)) throw error;
    }
  }
  const extension = FORMAT_NAMES.find((name) => format && FORMATS[name].baseFormat === format);
  const isExtended = extension &&
    parseValidRecords(head, parseRecord).some((record) => matchFormat(record) === extension);
  if (isExtended) format = extension;
  return format && { format, firstLine: 0, parse: (text) => parseRecordAs(format, text) };
}

/** LiteLLM's logs are JSON, but its database table is also exported as CSV. */
function getCsvColumns(format: TraceFormat): Format["columns"] {
  return format === "litellm" ? LITELLM_COLUMNS : FORMATS[format].columns;
}

async function detectCsvLayout(
  head: NumberedText[],
  names: TraceFormat[],
): Promise<Layout | undefined> {
  const splitCells = await loadCellSplitter();
  for (const [line, text] of head) {
    try {
      if (/\r[^\r\n]/.test(text)) rejectRow(BARE_CR_MESSAGE);
      for (const format of names) {
        const columns = getCsvColumns(format);
        const table = columns && parseHeader(text, columns, splitCells);
        if (table) return { format, firstLine: line + 1, ...table };
      }
    } catch (error) {
      throw addRecordLocation(error, "line", line);
    }
  }
}

/** `records` are the leading rows of a file that is valid as JSON or as CSV. */
function createUnknownFormatError(records: JsonObject[], isJson: boolean): RunbindError {
  const formats = FORMAT_NAMES.flatMap((name) => {
    const { keyFields, columns } = FORMATS[name];
    const fields = isJson ? keyFields : columns?.required;
    return fields ? `${fields.join(", ")} (${name})` : [];
  });
  const cause = `the trace has an unknown format: it has none of ${formats.join(" or ")}`;
  return createColumnError("unknown_format", cause, collectFields(records));
}

/** Returns undefined if the file is not JSON. */
function detectJsonTable(
  head: NumberedText[],
  unit: Records["unit"],
  explicit?: ColumnMapping,
): Layout | undefined {
  const records = parseValidRecords(head, parseRecord);
  const [line, text] = head[0];
  if (unit === "line" && !/^\s*(\{|```|\/\/)|\0/.test(text) && records.length === 0) return;
  try {
    if (records.length === 0) parseRecord(text);
  } catch (error) {
    throw addRecordLocation(error, unit, line);
  }
  if (!explicit) throw createUnknownFormatError(records, true);
  const columns = requireColumns(collectFields(records), explicit);
  return { format: "table", firstLine: 0, parse: parseRecord, columns };
}

async function detectCsvTable(
  head: NumberedText[],
  explicit?: ColumnMapping,
): Promise<Layout | undefined> {
  const splitCells = await loadCellSplitter();
  const header = findHeader(head, splitCells, explicit);
  if (!header) return undefined;
  const { line, text, records, hasPrompts } = header;
  if (!explicit && !hasPrompts) throw createUnknownFormatError(records, false);
  const columns = requireColumns(collectFields(records), explicit);
  try {
    const optional = ["tools", ...listInputPaths(columns.input_tokens).slice(1)];
    const table = parseHeader(text, { required: Object.values(columns), optional }, splitCells) ??
      rejectRow("has a column title that contains the separator");
    return { format: "table", firstLine: line + 1, ...table, columns };
  } catch (error) {
    throw addRecordLocation(error, "line", line);
  }
}

/** `explicit` is present if the options select the `table` format. */
async function detectLayout(
  head: NumberedText[],
  unit: Records["unit"],
  format?: TraceFormat,
  explicit?: ColumnMapping,
): Promise<Layout> {
  const isStringList = !format && (unit === "line"
    // A quoted column title on the first line makes the file CSV.
    ? hasJsonStrings(head, false) && !findHeader(head.slice(0, 1), await loadCellSplitter())
    : /^\s*"/.test(head[0][1]));
  if (format === "text" || isStringList) {
    const isJson = isStringList || unit !== "line" || hasJsonStrings(head, true);
    return { format: "text", firstLine: 0, parse: createTextParser(isJson, true) };
  }
  const lines = head.map(([, text]) => text);
  if (unit === "line" && parseValidRecords(head.slice(0, 1), parseRecord).length === 0) {
    rejectWrappedRows(lines);
  }
  const jsonLayout = format ? undefined : detectJsonLayout(head);
  if (jsonLayout?.format === "table") return detectJsonTable(head, unit, {})!;
  const isCsvAllowed = unit === "line" && (!format || getCsvColumns(format));
  const knownLayout = jsonLayout ??
    (isCsvAllowed ? await detectCsvLayout(head, format ? [format] : FORMAT_NAMES) : undefined);
  if (knownLayout) return knownLayout;
  if (format && !explicit) {
    const names = FORMATS[format].columns?.required.join(",");
    if (!names) return { format, firstLine: 0, parse: parseRecord };
    throw createInputError("unknown_format", `the trace is not CSV with the columns ${names}`);
  }
  if (!explicit) {
    if (unit === "line") rejectWrappedRows(lines);
    rejectTokenIds(lines[0]);
  }
  const tableLayout = detectJsonTable(head, unit, explicit) ?? await detectCsvTable(head, explicit);
  if (tableLayout) return tableLayout;
  if (explicit) {
    throw createInputError("unknown_format", "the trace is not JSON, nor CSV with a header line");
  }
  validatePlainLines(head);
  return { format: "text", firstLine: 0, parse: createTextParser(false, false) };
}

/** Detects the format from the leading records. The returned `batches` includes those records. */
export async function detectFormat(
  { unit, batches }: Records,
  { columns, format = columns ? "table" : undefined }: ReadOptions,
): Promise<{ layout: Layout; batches: AsyncIterable<string[]> }> {
  if (columns && format !== "table") {
    throw createInputError("invalid_option", `a column mapping does not apply to ${format} traces`)
      .withAdvice({ action: "remove", field: "workload.format" });
  }
  const head: NumberedText[] = [];
  let line = 0;
  let characterCount = 0;
  const { stream } = await peekStream(batches, (batch) => {
    for (const text of batch) {
      if (head.length < HEAD_RECORD_COUNT && text.trim() !== "") head.push([line, text]);
      line++;
      characterCount += text.length + 1;
    }
    return head.length === HEAD_RECORD_COUNT ||
      characterCount > MAX_LINE_CHARACTERS / 8 && head.length > 0 ||
      characterCount > MAX_LINE_CHARACTERS;
  });
  if (head.length === 0) throw createInputError("empty_trace", "the trace is empty");
  rejectLfsPointer(head);
  const mapping = typeof columns === "string" ? parseColumnMapping(columns) : columns;
  const explicit = format === "table" ? mapping ?? {} : undefined;
  const layout = await detectLayout(head, unit, format, explicit);
  return { layout: { ...layout, isTimeIgnored: explicit?.time === "" }, batches: stream };
}
