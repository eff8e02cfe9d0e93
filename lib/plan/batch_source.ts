import { createInputError } from "../util/error.ts";
import { createUniqueBlock } from "./prompt_generator.ts";
import {
  createUniformSessions,
  type PlannedRequest,
  type RequestSource,
} from "./request_source.ts";

/** How a batched API groups a workload's rows into requests. */
export interface BatchSettings {
  size: number;
  /** The length of the query that accompanies each batch; 0 for none. */
  query_tokens: number;
}

/** Query block ids count down from here, below those of prompts, the prefix and the salt. */
const FIRST_QUERY_ID = -(2 ** 20);

/** Throws unless the rows of the finite `source` can be sent in batches of `size`. */
export function validateBatchRows(source: RequestSource, size: number): void {
  const throwBatchError = (cause: string): never => {
    throw createInputError("cannot_batch", `the trace has ${cause}`)
      .withAdvice({ action: "set", field: "workload.batch_size", value: 1 });
  };
  for (let index = 0; index < source.requestCount; index++) {
    if (source.graph.getHistoryParentIndex(index) !== null) {
      const message = "the trace has conversations, but this API has no reply to continue from";
      throw createInputError("wrong_api", message);
    }
    if (size > 1 && source.getRequest(index).prompt.kind === "payload") {
      throwBatchError("complete request bodies, which cannot be combined into a batch");
    }
  }
  if (size > 1 && source.sessionCount < source.requestCount) {
    throwBatchError("sessions, whose turns cannot be combined into a batch");
  }
}

/** Groups consecutive rows of `source`. A batch is due when its last row is. */
export function createBatchSource(
  source: RequestSource,
  { size, query_tokens }: BatchSettings,
): RequestSource {
  const getRowEnd = (index: number): number => Math.min(source.requestCount, (index + 1) * size);
  const getStartMs = (index: number): number => source.getSessionStartMs(getRowEnd(index) - 1);
  const getSessionStartMs = (index: number): number => getStartMs(index) - getStartMs(0);

  function getRequest(index: number): PlannedRequest {
    const rows: PlannedRequest[] = [];
    let inputTokens = 0;
    for (let rowIndex = index * size; rowIndex < getRowEnd(index); rowIndex++) {
      const row = source.getRequest(rowIndex);
      rows.push(row);
      // A cross-encoder reads the query with each document.
      inputTokens += (row.input_tokens ?? NaN) + query_tokens;
    }
    const query = query_tokens > 0
      ? createUniqueBlock(FIRST_QUERY_ID - index, query_tokens)
      : undefined;
    return {
      ...rows[0],
      at_ms: size > 1 ? getSessionStartMs(index) : rows[0].at_ms,
      input_tokens: Number.isNaN(inputTokens) ? null : inputTokens,
      output_tokens: null,
      batch: { rows, query },
    };
  }

  if (size === 1) return { ...source, getRequest };
  const sessions = createUniformSessions(Math.ceil(source.requestCount / size), 1);
  return { ...sessions, getSessionStartMs, getRequest };
}
