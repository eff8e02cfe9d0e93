import { parseWithSchema } from "../schema/parse.ts";
import { ReadOptions } from "../schema/trace_options.ts";
import { inspectTrace as inspectSource } from "../traces/inspect.ts";
import { toSource } from "./file_input.ts";
import type { FileInput, Inspection, TraceOptions } from "./types.ts";

/** Computes the statistics of a plain or gzipped trace, in bounded memory. */
export async function inspectTrace(
  trace: FileInput,
  options: TraceOptions = {},
): Promise<Inspection> {
  const readOptions = parseWithSchema(ReadOptions, options, {
    label: "options",
    code: "invalid_option",
  });
  return await inspectSource(toSource(trace), readOptions);
}
