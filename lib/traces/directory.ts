import { Buffer } from "node:buffer";
import { basename, join } from "node:path";
import { createInputError, getOsErrorCause, RunbindError } from "../util/error.ts";
import { type Bytes, encodeUtf8 } from "../util/hash.ts";
import { readSource, type Source } from "../util/source.ts";
import { TRACE_LABEL } from "./text.ts";

/** The kinds of file that a directory may hold. Other files, and a sample's summary, are ignored. */
const FILE_PATTERNS = [/\.jsonl$/i, /\.jsonl\.gz$/i, /(?<!\.summary)\.json$/i];
const LF = 0x0a, SPACE = 0x20;
const BYTE_ORDER_MARK = encodeUtf8("\ufeff");

/** Returns the paths of a directory's trace files, by name; undefined for any other source. */
export async function listTraceFiles(source: Source): Promise<string[] | undefined> {
  if ("bytes" in source || !(await Deno.stat(source.path).catch(() => null))?.isDirectory) return;
  const entries = await Array.fromAsync(Deno.readDir(source.path)).catch((error) => {
    const message = `cannot read ${TRACE_LABEL}: ${getOsErrorCause(error)}`;
    throw createInputError("unreadable_file", message);
  });
  const names = entries.filter(({ name, isDirectory }) => !isDirectory && !name.startsWith("."))
    .map(({ name }) => name).sort();
  const groups = FILE_PATTERNS.map((pattern) => names.filter((name) => pattern.test(name)))
    .filter((group) => group.length > 0);
  if (groups.length === 1) return groups[0].map((name) => join(source.path, name));
  const examples = groups.map(([name]) => JSON.stringify(name)).join(" and ") || "none";
  const message = `${TRACE_LABEL} is a directory, which must hold .json, .jsonl or .jsonl.gz ` +
    `files of one kind; it has ${examples}`;
  throw createInputError("unreadable_file", message);
}

function isJsonDocumentPath(path: string): boolean {
  return /\.json$/i.test(path);
}

/** Yields a text file as complete lines without a byte-order mark; a JSON document as one line. */
async function* readAsLines(path: string): AsyncGenerator<Bytes> {
  let lastByte: number | undefined;
  for await (let chunk of readSource({ path }, TRACE_LABEL)) {
    if (lastByte === undefined && BYTE_ORDER_MARK.every((byte, index) => chunk[index] === byte)) {
      chunk = chunk.subarray(BYTE_ORDER_MARK.length);
    }
    if (isJsonDocumentPath(path)) {
      // `Buffer.indexOf` is much faster than that of a typed array.
      const buffer = Buffer.from(chunk.buffer, chunk.byteOffset, chunk.length);
      for (let index = 0; (index = buffer.indexOf(LF, index)) >= 0;) buffer[index] = SPACE;
    }
    lastByte = chunk.at(-1) ?? SPACE;
    yield chunk;
  }
  if (lastByte !== LF) yield Uint8Array.of(LF);
}

/** Reads a trace. A directory is read, and so hashed and sent to workers, as one JSON Lines file. */
export async function* readTraceSource(source: Source): AsyncGenerator<Bytes> {
  const paths = await listTraceFiles(source);
  if (!paths) return yield* readSource(source, TRACE_LABEL);
  for (const path of paths) {
    yield* /\.gz$/i.test(path) ? readSource({ path }, TRACE_LABEL) : readAsLines(path);
  }
}

/** Rethrows `error`. If it names a line of a directory of JSON documents, it gains the file's name. */
export async function throwWithFileName(source: Source, error: unknown): Promise<never> {
  const match = error instanceof RunbindError && /^line (\d+)$/.exec(error.problems[0]?.path);
  const path = match && (await listTraceFiles(source))?.[Number(match[1]) - 1];
  if (path && isJsonDocumentPath(path)) error.message += ` (in ${JSON.stringify(basename(path))})`;
  throw error;
}

/** Returns the stored size of a trace in bytes; 0 if it is unknown, as for a pipe. */
export async function getTraceSize(source: Source): Promise<number> {
  if ("bytes" in source) return source.bytes.length;
  const paths = await listTraceFiles(source) ?? [source.path];
  const getSize = (path: string) => Deno.stat(path).then(({ size }) => size, () => 0);
  return (await Promise.all(paths.map(getSize))).reduce((sum, size) => sum + size);
}
