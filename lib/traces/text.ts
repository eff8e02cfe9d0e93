import { createInputError, RunbindError } from "../util/error.ts";
import { readText } from "../util/lines.ts";

export const TRACE_LABEL = "the trace";

/** Real traces compress 3 to 20 times; a gzip bomb about 1,000 times. */
const MAX_GZIP_RATIO = 200;
const MIN_RATIO_CHECK_BYTES = 32 * 1024 * 1024;

/**
 * Reads `items` until `shouldStop` returns true. `stream` yields `head`, then the remaining items.
 */
export async function peekStream<T>(
  items: AsyncIterable<T>,
  shouldStop: (item: T) => boolean,
): Promise<{ head: T[]; stream: AsyncGenerator<T> }> {
  const iterator = items[Symbol.asyncIterator]();
  const head: T[] = [];
  for (let next; !(next = await iterator.next()).done;) {
    head.push(next.value);
    if (shouldStop(next.value)) break;
  }
  async function* replayItems(): AsyncGenerator<T> {
    yield* head;
    yield* { [Symbol.asyncIterator]: () => iterator };
  }
  return { head, stream: replayItems() };
}

async function* decompressGzip(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  // Unlike DecompressionStream, zlib reads every member of a concatenated gzip file.
  const { createGunzip } = await import("node:zlib");
  const { pipeline } = await import("node:stream");
  const inflater = createGunzip({ chunkSize: 256 * 1024 });
  let size = 0;
  try {
    for await (const chunk of pipeline(chunks, inflater, () => {})) {
      size += chunk.length;
      if (size > MIN_RATIO_CHECK_BYTES && size > MAX_GZIP_RATIO * inflater.bytesWritten) {
        const message = `the trace expands more than the limit of ${MAX_GZIP_RATIO} times its ` +
          "gzipped size; decompress it first";
        throw new RunbindError("too_large", "gzip_expands_too_far", message);
      }
      yield chunk;
    }
  } catch (error) {
    if (error instanceof RunbindError) throw error;
    throw createInputError("bad_gzip", "the trace is a corrupt or truncated gzip file");
  }
}

/** The text of a trace, plain or gzipped. */
export async function* readTraceText(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<string> {
  const { head: [firstChunk], stream } = await peekStream(chunks, () => true);
  const isGzip = firstChunk?.[0] === 0x1f && firstChunk[1] === 0x8b;
  yield* readText(isGzip ? decompressGzip(stream) : stream, TRACE_LABEL);
}
