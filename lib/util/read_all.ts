import { Buffer } from "node:buffer";
import { RunbindError } from "./error.ts";
import { formatCount } from "./format.ts";
import type { Bytes } from "./hash.ts";

/** Concatenates a stream. It throws as soon as the size exceeds `maxBytes`. */
export async function readAllBytes(
  chunks: AsyncIterable<Uint8Array>,
  label: string,
  maxBytes: number,
): Promise<Bytes> {
  const parts: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of chunks) {
    size += chunk.length;
    if (size > maxBytes) throw createSizeError(label, maxBytes);
    parts.push(chunk);
  }
  return Buffer.concat(parts);
}

export function createSizeError(label: string, maxBytes: number): RunbindError {
  const message = `${label} is larger than the limit of ${formatCount(maxBytes)} bytes`;
  return new RunbindError("too_large", "too_large", message);
}
