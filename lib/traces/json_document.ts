import { createInputError } from "../util/error.ts";
import { MAX_LINE_CHARACTERS } from "../util/lines.ts";
import { readElements } from "./json_array.ts";

/** The start of AIPerf's `inputs.json`, up to its array of sessions. */
const INPUTS_START = /^\s*\{\s*"data"\s*:\s*(?=\[\s*\{\s*"(session_id|payloads)")/;
/** An indented object that holds one whole conversation. */
const INDENTED_START =
  /^\s*\{([^\n]*[,[{])?[ \t\r]*\n(?=[^]*"(spans|resourceSpans|requests)"\s*:\s*\[)/;

/** A WEKA line holds the hash ids of every request of a session that may last for days. */
export function getLineLimit(head: string): number {
  return MAX_LINE_CHARACTERS * (head.slice(0, 4096).includes('"hash_id_scope"') ? 8 : 1);
}

/** Removes the start of the object and its closing brace, which leaves its array. */
async function* unwrapArray(texts: AsyncIterable<string>): AsyncGenerator<string> {
  let isFirst = true;
  let tail = "";
  for await (const text of texts) {
    const content = isFirst ? text.replace(INPUTS_START, "") : tail + text;
    isFirst &&= text.trim() === "";
    // The last character that is not white space is withheld until more text follows.
    const endIndex = Math.max(0, content.trimEnd().length - 1);
    tail = content.slice(endIndex);
    yield content.slice(0, endIndex);
  }
  if (tail.trim() === "}") return;
  throw createInputError("invalid_json", "the trace is not valid JSON: it appears to be truncated");
}

async function* wrapInArray(texts: AsyncIterable<string>): AsyncGenerator<string> {
  yield "[";
  yield* texts;
  yield "]";
}

/** Returns the records of a trace that is one JSON object, which `head` starts; else undefined. */
export function openJsonDocument(
  head: string,
  texts: AsyncIterable<string>,
): AsyncIterable<string[]> | undefined {
  if (INPUTS_START.test(head)) return readElements(unwrapArray(texts));
  return INDENTED_START.test(head) ? readElements(wrapInArray(texts)) : undefined;
}
