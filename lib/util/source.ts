import { setImmediate } from "node:timers/promises";
import { createInputError, getOsErrorCause } from "./error.ts";
import type { Bytes } from "./hash.ts";

/** A file path or a buffer. It is plain data, so that it can be sent to another thread. */
export type Source = { path: string } | { bytes: Bytes };

const CHUNK_BYTES = 256 * 1024;

/** Reads a source in chunks. Errors identify it by `label`, never by its path. */
export async function* readSource(source: Source, label: string): AsyncGenerator<Bytes> {
  if ("bytes" in source) {
    for (let offset = 0; offset < source.bytes.length; offset += CHUNK_BYTES) {
      yield source.bytes.subarray(offset, offset + CHUNK_BYTES);
      // Yields to the event loop, as an asynchronous file read would.
      await setImmediate();
    }
    return;
  }
  const throwReadError = (error: unknown): never => {
    throw createInputError("unreadable_file", `cannot read ${label}: ${getOsErrorCause(error)}`);
  };
  using file = await Deno.open(source.path).catch(throwReadError);
  for (;;) {
    const chunk = new Uint8Array(CHUNK_BYTES);
    const byteCount = await file.read(chunk).catch(throwReadError);
    if (byteCount === null) return;
    yield chunk.subarray(0, byteCount);
  }
}
