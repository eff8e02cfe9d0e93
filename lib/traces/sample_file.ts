import { rmSync } from "node:fs";
import { basename, dirname } from "node:path";
import { gzipSync } from "node:zlib";
import { createInputError, getOsErrorCause, RunbindError } from "../util/error.ts";
import { encodeUtf8 } from "../util/hash.ts";
import type { JsonObject } from "../util/json.ts";
import { createFile, getTemporaryPath, rejectInputOverwrite } from "../util/output_files.ts";
import type { ReadOptions, SampleOptions } from "../schema/trace_options.ts";
import { writeSample } from "./write_sample.ts";

/**
 * Writes a sample of `input` to `output`, gzipped if the name ends in `.gz`, and its summary to
 * `output`.summary.json. Both are renamed from temporary files, so a failure preserves existing
 * files. Before any file is created, `onFirstWrite` receives a function that deletes the temporary
 * files, for use in a signal handler.
 */
export async function sampleFile(
  input: string,
  output: string,
  options: ReadOptions,
  sample: SampleOptions,
  onFirstWrite?: (deleteTemporaryFiles: () => void) => void,
): Promise<JsonObject> {
  if (/\.parquet$/i.test(output)) {
    throw createInputError(
      "bad_output",
      "a sample of a Parquet file is JSON Lines; name it .jsonl",
    );
  }
  const outputPaths = [output, `${output}.summary.json`];
  rejectInputOverwrite(outputPaths, [input]);
  for (const path of outputPaths) {
    if ((await Deno.stat(path).catch(() => null))?.isFile !== false) continue;
    throw createInputError("bad_output", `${basename(path)} is not a regular file`);
  }
  const temporaryPaths = outputPaths.map(getTemporaryPath);
  const deleteTemporaryFiles = (): void =>
    temporaryPaths.forEach((path) => rmSync(path, { force: true }));
  // Concatenated gzip members are valid, so each chunk is compressed separately.
  const encode = /\.gz$/i.test(output) ? gzipSync : encodeUtf8;
  let hasWritten = false;
  // Every file operation is synchronous, so none is in flight when a signal handler runs.
  const appendText = (text: string): void => {
    if (!hasWritten) {
      onFirstWrite?.(deleteTemporaryFiles);
      Deno.mkdirSync(dirname(output), { recursive: true });
      hasWritten = true;
      // A path such as `new/../trace` resolves only once its directories exist.
      rejectInputOverwrite(outputPaths, [input]);
    }
    Deno.writeFileSync(temporaryPaths[0], encode(text), { append: true });
  };
  try {
    const summary = {
      input_trace_path: input,
      output_trace_path: output,
      ...await writeSample({ path: input }, options, sample, appendText),
    };
    createFile(temporaryPaths[1], `${JSON.stringify(summary, null, 2)}\n`);
    outputPaths.forEach((path, index) => Deno.renameSync(temporaryPaths[index], path));
    return summary;
  } catch (error) {
    if (hasWritten) deleteTemporaryFiles();
    if (error instanceof RunbindError) throw error;
    const message = `cannot write ${basename(output)}: ${getOsErrorCause(error)}`;
    throw createInputError("bad_output", message);
  }
}
