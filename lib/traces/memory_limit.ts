import { getHeapStatistics } from "node:v8";
import type { Advice } from "../util/advice.ts";
import { RunbindError } from "../util/error.ts";
import { formatCount } from "../util/format.ts";

/** V8 derives the heap limit from available memory, which could only be read with --allow-sys. */
export const MAX_SELECTED_BYTES = getHeapStatistics().heap_size_limit;

/** The maximum request count of a plan or a sample, on any machine. */
export const MAX_SELECTED_ROWS = 10_000_000;

/** The maximum for this process: a selected row uses up to 400 bytes, including garbage. */
export const SELECTED_ROW_LIMIT = Math.min(MAX_SELECTED_ROWS, Math.floor(MAX_SELECTED_BYTES / 400));

export function createSelectionError(advice: readonly Advice[]): RunbindError {
  const maxMiB = Math.floor(MAX_SELECTED_BYTES / 2 ** 20);
  const message = "the selected part of the trace does not fit in memory (the limit is " +
    `${formatCount(SELECTED_ROW_LIMIT)} requests and ${maxMiB} MiB)`;
  return new RunbindError("too_large", "too_many_rows", message).withAdvice(...advice);
}

/** Returns a function that counts the heap bytes that a reader retains until its file ends. */
export function createRetainedSizeGuard(): (byteCount: number) => void {
  const maxBytes = MAX_SELECTED_BYTES / 2;
  let totalBytes = 0;
  return (byteCount) => {
    if ((totalBytes += byteCount) <= maxBytes) return;
    const message = "this format's dependencies are resolved in memory, and the trace exceeds " +
      `the limit of ${Math.floor(maxBytes / 2 ** 20)} MiB; split it into several files`;
    throw new RunbindError("too_large", "too_many_rows", message);
  };
}
