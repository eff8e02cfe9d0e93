import { MAX_LINE_CHARACTERS } from "../util/lines.ts";

const QUOTED_CELL = /(^|[,;\t|]) *"[^"]*" *(?=[,;\t|]|\r?$)/g;
const UNCLOSED_CELL = /^(?:[^"]*[,;\t|])? *"[^"]*$/;

/** The state at the end of a line that starts outside any quoted cell. */
function getQuoteState(line: string): "closed" | "open" | "malformed" {
  const unquoted = line.replaceAll('""', "").replace(QUOTED_CELL, "$1");
  return !unquoted.includes('"') ? "closed" : UNCLOSED_CELL.test(unquoted) ? "open" : "malformed";
}

/**
 * Joins the lines of each CSV record that has a line break in a quoted cell. The record replaces
 * its first line and the others become empty, which preserves line numbers. An unclosed quote joins
 * nothing, so it invalidates only its own row. JSON Lines are passed through unchanged.
 */
export async function* joinQuotedLines(batches: AsyncIterable<string[]>): AsyncGenerator<string[]> {
  let isJson = false;
  let pending: string[] = [];
  let pendingLength = 0;
  for await (const batch of batches) {
    if (isJson || pending.length === 0 && !batch.some((line) => line.includes('"'))) {
      yield batch;
      continue;
    }
    const lines: string[] = [];
    for (const line of batch) {
      if (pending.length > 0) {
        const state = getQuoteState(`"_${line}`);
        if (state === "open" && (pendingLength += line.length + 1) <= MAX_LINE_CHARACTERS) {
          pending.push(line);
          continue;
        }
        const isComplete = state === "closed";
        if (isComplete) lines.push([...pending, line].join("\n"));
        for (const part of pending) lines.push(isComplete ? "" : part);
        pending = [];
        if (isComplete) continue;
      }
      isJson ||= line.trimStart().startsWith("{");
      if (isJson || getQuoteState(line) !== "open") lines.push(line);
      else [pending, pendingLength] = [[line], line.length];
    }
    if (lines.length > 0) yield lines;
  }
  if (pending.length > 0) yield pending;
}
