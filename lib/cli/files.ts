import { MAX_MANIFEST_BYTES } from "../schema/manifest.ts";
import { type ErrorKind, getErrorMessage, RunbindError } from "../util/error.ts";
import { readAllBytes } from "../util/read_all.ts";
import { readSource } from "../util/source.ts";
import { decodeUtf8 } from "../util/strict_json.ts";

/** Reads a UTF-8 file, and throws once it exceeds `maxBytes`. `label` names it in errors. */
export async function readTextFile(path: string, label: string, maxBytes: number): Promise<string> {
  return decodeUtf8(await readAllBytes(readSource({ path }, label), label, maxBytes), label);
}

/** Returns undefined if `path` does not exist. */
export async function isDirectory(path: string): Promise<boolean | undefined> {
  return (await Deno.stat(path).catch(() => undefined))?.isDirectory;
}

export function readManifestText(path: string): Promise<string> {
  return readTextFile(path, "the manifest", MAX_MANIFEST_BYTES);
}

export function createOutputError(cause: unknown, kind: ErrorKind = "input"): RunbindError {
  const message = `--out cannot be written: ${getErrorMessage(cause)}`;
  return new RunbindError(kind, "unwritable_file", message);
}
