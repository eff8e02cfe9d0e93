import type { JsonObject } from "../util/json.ts";
import { formatCell, parseCount, rejectRow, requireField } from "./fields.ts";
import type { Format } from "./format.ts";

export const SEPARATORS = [",", ";", "\t", "|"];

/** A comma is a decimal mark, unless it may group thousands, as in 1,250. */
const TIMESTAMP_PATTERN = /^(\d+(\.\d*|,\d\d?|,\d{4,})?|0,\d+)$/;

/** A CSV header, and the parser of the lines that follow it. */
export interface CsvTable {
  header: string;
  /** The columns that the format ignores. An unnamed column is identified by its position. */
  unusedColumns: string[];
  /** Undefined for a row of empty cells or a repeat of the header. */
  parse(text: string): JsonObject | undefined;
}

/** Splits one record into its cells. */
export type CellSplitter = (text: string, separator: string) => string[];

export async function loadCellSplitter(): Promise<CellSplitter> {
  const { parse } = await import("csv-parse/sync");
  return (text, delimiter) => {
    // Initializing csv-parse costs many times more than `split`.
    if (!text.includes('"')) return text.split(delimiter).map((cell) => cell.trim());
    try {
      return parse(text.trim(), { delimiter, trim: true })[0].map((cell) => cell.trim());
    } catch {
      rejectRow("has a quotation mark that is misplaced or never closed");
    }
  };
}

export function normalizeName(name: string): string {
  return name.toLowerCase().replace(/[\s_"'-]/g, "");
}

/** Returns undefined unless `header` has every required column, in any order or case. */
export function parseHeader(
  header: string,
  { required, optional = [] }: NonNullable<Format["columns"]>,
  splitCells: CellSplitter,
): CsvTable | undefined {
  const separator = SEPARATORS.find((candidate) => {
    const names = header.split(candidate).map(normalizeName);
    return required.every((name) => names.includes(normalizeName(name)));
  });
  if (!separator) return undefined;
  const titles = splitCells(header, separator);
  const names = titles.map(normalizeName);
  const columnCount = names.findLastIndex(Boolean) + 1;
  const columnIndexes = [...required, ...optional].map((name): [string, number] => {
    const index = names.indexOf(normalizeName(name));
    if (index !== names.lastIndexOf(normalizeName(name))) rejectRow(`has two ${name} columns`);
    return [name, index];
  });
  const parseRecord = (text: string): JsonObject | undefined => {
    const cells = splitCells(text, separator);
    const cellCount = cells.findLastIndex(Boolean) + 1;
    if (cellCount === 0 || text.trim() === header.trim()) return undefined;
    if (cellCount > columnCount) {
      rejectRow(`has ${cellCount} cells, but the header has ${columnCount}`);
    }
    const record: JsonObject = {};
    for (const [name, index] of columnIndexes) record[name] = cells[index] || undefined;
    return record;
  };
  const unusedColumns = titles.slice(0, columnCount).flatMap((title, index) =>
    columnIndexes.some(([, usedIndex]) => usedIndex === index) ? [] : title || `column ${index + 1}`
  );
  return { header, unusedColumns, parse: parseRecord };
}

export function getRequiredCell(record: JsonObject, name: string): string {
  return requireField(record[name], name) as string;
}

/** Parses a cell that matches `pattern` or is in lossless scientific notation. */
function parseNumberCell(
  record: JsonObject,
  name: string,
  pattern: RegExp,
  expectedForm: string,
): number {
  const cell = getRequiredCell(record, name);
  // R and Python write 1e+05 exactly. A spreadsheet's 1.23E+05 has lost digits; 1.840E+03 has not.
  if (pattern.test(cell) || /^\d(\.\d+)?e[-+]?\d+$/.test(cell)) {
    return Number(cell.replace(",", "."));
  }
  const [, decimals, exponent] = /^\d\.(\d+)E\+(\d+)$/.exec(cell) ?? [];
  if (decimals?.length >= Number(exponent)) return Number(cell);
  const hint = /\dE[-+]\d/.test(cell) ? ", which a spreadsheet may have rounded" : "";
  rejectRow(`${name} is ${formatCell(cell)}${hint}; write ${expectedForm}`);
}

export function parseTimeCell(record: JsonObject, name: string): number {
  return parseNumberCell(record, name, TIMESTAMP_PATTERN, "a number such as 12.5");
}

export function parseCountCell(record: JsonObject, name: string, min: number): number {
  // Three decimal zeros are ambiguous: 4.000 may be 4 or 4000.
  const pattern = /^[-+]?\d+([.,]00?)?$/;
  const value = parseNumberCell(record, name, pattern, "an integer with no separators or units");
  return parseCount(value, name, min)!;
}
