import { createInputError, RunbindError } from "./error.ts";

export const MAX_LINE_CHARACTERS = 16 * 1024 * 1024;

/** Decodes a UTF-8 stream, dropping a byte-order mark. `label` names the input in errors. */
export async function* readText(
  chunks: AsyncIterable<Uint8Array>,
  label: string,
): AsyncGenerator<string> {
  const decoder = new TextDecoder("utf-8", { fatal: true });
  const decodeChunk = (chunk?: Uint8Array): string => {
    try {
      return decoder.decode(chunk, { stream: chunk !== undefined });
    } catch {
      throw createInputError("not_utf8", `${label} is not UTF-8 text; save it as UTF-8`);
    }
  };
  for await (const chunk of chunks) yield decodeChunk(chunk);
  yield decodeChunk();
}

export function createLineLengthError(location: string, limit = MAX_LINE_CHARACTERS): RunbindError {
  const message = `${location}: longer than the limit of ${limit / 2 ** 20} MiB`;
  return new RunbindError("too_large", "line_too_long", message);
}

/**
 * Yields every physical line, including blank ones, in batches: an await per line would cost more
 * than parsing it. A CR before the LF is kept.
 */
export async function* readLines(
  texts: AsyncIterable<string>,
  label: string,
  maxCharacters = MAX_LINE_CHARACTERS,
): AsyncGenerator<string[]> {
  let partial = "";
  let lineCount = 0;
  for await (const text of texts) {
    const lines = text.split("\n");
    lines[0] = partial + lines[0];
    const longIndex = lines.findIndex((line) => line.length > maxCharacters);
    if (longIndex >= 0) {
      throw createLineLengthError(`${label}, line ${lineCount + longIndex + 1}`, maxCharacters);
    }
    partial = lines.pop()!;
    lineCount += lines.length;
    if (lines.length > 0) yield lines;
  }
  if (partial !== "") yield [partial];
}

const encoder = new TextEncoder();
const encodeBuffer = new Uint8Array(256 * 1024);

/**
 * Encodes `text` as UTF-8 and passes it to `write` in chunks that are valid only during the call.
 * Allocating a buffer per call would outpace the garbage collector.
 */
export function writeText(text: string, write: (bytes: Uint8Array) => void): void {
  while (text) {
    const { read, written } = encoder.encodeInto(text, encodeBuffer);
    write(encodeBuffer.subarray(0, written));
    text = text.slice(read);
  }
}
