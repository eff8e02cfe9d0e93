// Helpers that write output files without overwriting an input or leaving a truncated file.
import { closeSync, fsyncSync, openSync, rmSync, statSync, writeFileSync } from "node:fs";
import { basename } from "node:path";
import { createInputError } from "./error.ts";
import { generateRandomHex } from "./random.ts";

/** Identifies the file that a path resolves to. Undefined if the path cannot be resolved. */
function getFileId(path: string): string | undefined {
  try {
    const { dev, ino } = statSync(path, { bigint: true });
    // Some file systems have no inode numbers.
    return ino ? `${dev}:${ino}` : Deno.realPathSync(path);
  } catch {
    return undefined;
  }
}

/** Throws if an output is one of the inputs, including through a symbolic or hard link. */
export function rejectInputOverwrite(outputPaths: string[], inputPaths: string[]): void {
  const inputsById = new Map(inputPaths.map((path) => [getFileId(path), path]));
  inputsById.delete(undefined);
  for (const outputPath of outputPaths) {
    const inputPath = inputsById.get(getFileId(outputPath));
    if (inputPath === undefined) continue;
    const message = `the output ${basename(outputPath)} is the same file as the input ${inputPath}`;
    throw createInputError("bad_output", message).withAdvice({
      action: "set",
      field: "output",
      purpose: "to a different path",
    });
  }
}

/** An unused path in the same directory, from which a rename to `path` is atomic. */
export function getTemporaryPath(path: string): string {
  return `${path}.${generateRandomHex(6)}.partial`;
}

/** Creates and syncs a file; `path` must not exist, even as a link. On failure it is deleted. */
export function createFile(path: string, text: string, mode = 0o666): void {
  const descriptor = openSync(path, "wx", mode);
  try {
    writeFileSync(descriptor, text);
    fsyncSync(descriptor);
  } catch (error) {
    rmSync(path);
    throw error;
  } finally {
    closeSync(descriptor);
  }
}
