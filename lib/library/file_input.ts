import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import type { Source } from "../util/source.ts";
import type { FileInput } from "./types.ts";

export function toSource(file: FileInput): Source {
  if (file instanceof Uint8Array) return { bytes: file as Uint8Array<ArrayBuffer> };
  return { path: file instanceof URL ? fileURLToPath(file) : resolve(file) };
}
