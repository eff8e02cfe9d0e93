import { writeSync } from "node:fs";
import { stripVTControlCharacters, styleText } from "node:util";

/** Replaces control and bidirectional characters, so untrusted text is safe to print. */
export function sanitizeText(text: string): string {
  return text.replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, " ");
}

export type Style = "bold" | "dim" | "red" | "green" | "yellow" | "cyan";

export function applyStyle(style: Style, text: string): string {
  const hasColor = !Deno.noColor && Deno.stdout.isTerminal();
  return hasColor ? styleText(style, text, { validateStream: false }) : text;
}

/** Left-aligns the first `textColumnCount` columns and right-aligns the rest. */
export function formatTable(rows: string[][], textColumnCount = 1): string {
  const getWidth = (cell = ""): number => stripVTControlCharacters(cell).length;
  const widths = rows[0].map((_, column) => Math.max(...rows.map((row) => getWidth(row[column]))));
  const padCell = (cell: string, column: number): string => {
    const padding = " ".repeat(widths[column] - getWidth(cell));
    return column < textColumnCount ? cell + padding : padding + cell;
  };
  return rows.map((row) => row.map(padCell).join("  ").trimEnd()).join("\n");
}

/** Longer JSON is not indented, as indentation doubles a report's size. */
const MAX_INDENTED_CHARACTERS = 16 * 1024 * 1024;

export function formatJson(value: unknown): string {
  const compact = JSON.stringify(value);
  return compact.length > MAX_INDENTED_CHARACTERS ? compact : JSON.stringify(value, null, 2);
}

/** Prints the single JSON document of `--json` on stdout. */
export function printJson(value: unknown): void {
  console.log(formatJson(value));
}

/** Never throws: a closed pipe, a full disk or a terminal hang-up must not end a run. */
export function printToStderr(text: string): void {
  try {
    writeSync(2, text);
  } catch {
    // There is no other stream on which to report this.
  }
}

/** Returns 80 if the width is unknown, as it is after a hang-up. */
export function getTerminalColumns(): number {
  try {
    return Deno.consoleSize().columns || 80;
  } catch {
    return 80;
  }
}

/** Overwrites the current line on stderr with `text` and those `details` that fit whole. */
export function redrawLine(text = "", details: string[] = []): void {
  const width = getTerminalColumns() - 1;
  for (const detail of details) {
    if (text.length + 2 + detail.length > width) break;
    text += `  ${detail}`;
  }
  printToStderr(`\r\x1b[K${text.slice(0, width)}`);
}

export function formatHeadings(headings: string[]): string[] {
  return headings.map((heading) => applyStyle("dim", heading));
}
