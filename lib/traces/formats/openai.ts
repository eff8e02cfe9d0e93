import type { JsonObject } from "../../util/json.ts";
import type { TraceRow } from "../../schema/trace_row.ts";
import {
  DEFAULT_OUTPUT_TOKENS,
  isPresent,
  parseLabel,
  parseMessages,
  parseObject,
  rejectMultipleChoices,
  rejectRow,
  requireField,
} from "../fields.ts";
import type { Format, ReadContext, RowReader } from "../format.ts";
import { isLogRecord } from "../log_values.ts";
import {
  FIELDS_BY_PROMPT,
  readDatasetTools,
  readOutputLimit,
  readRequestFields,
  splitRecordedReply,
} from "../request_fields.ts";

const BATCH_FIELDS = new Set(["custom_id", "body"]);
const DATASET_FIELDS = new Set(["messages", "tools"]);
const NO_FIELDS = new Set<string>();

/** OpenAI's Batch API wraps each request in an envelope. */
function isBatchRecord(record: JsonObject): boolean {
  return "custom_id" in record && "body" in record;
}

/** Converts a Batch API request for an endpoint other than chat. */
function readBatchRequest(
  url: string,
  fields: JsonObject,
  outputTokens: number,
): Omit<TraceRow, "line"> {
  const api = /\/(completions|embeddings|responses)$/.exec(url)?.[1] ??
    rejectRow("url must end with /chat/completions, /completions, /embeddings or /responses");
  const { prompt, ...extra } = fields;
  if (api !== "completions") {
    requireField(fields.input ?? undefined, "body.input");
    return { api, prompt: { kind: "payload", body: fields } };
  }
  const prompts = Array.isArray(prompt) && !prompt.every(Number.isInteger) ? prompt : [prompt];
  if (prompts.length !== 1) {
    rejectRow("prompt must be one prompt: multiple choices cannot be timed");
  }
  const [text] = prompts;
  const request = { api, output_tokens: outputTokens };
  if (typeof text === "string") return { ...request, prompt: { kind: "text", text }, extra };
  if (!Array.isArray(text) || text.length === 0) rejectRow("prompt must be a string or token ids");
  return { ...request, prompt: { kind: "payload", body: { ...fields, max_tokens: outputTokens } } };
}

function createReader({ markUnused }: ReadContext): RowReader {
  const markAllUnused = (record: JsonObject, usedFields: Set<string>, limit?: number): void =>
    void readRequestFields(record, usedFields, FIELDS_BY_PROMPT.payload, limit, markUnused);

  return (record, line): TraceRow[] => {
    const isBatch = isBatchRecord(record);
    const request = isBatch ? requireField(parseObject(record.body, "body"), "body") : record;
    const { model, stream, stream_options, max_tokens, max_completion_tokens, ...fields } = request;
    const url = typeof record.url === "string"
      ? record.url
      : (isPresent(fields.prompt) ? "/completions" : "/chat/completions");
    const isChat = !isBatch || isPresent(fields.messages) || url.endsWith("chat/completions");
    const messages = isChat ? parseMessages(fields.messages) : [];
    const limit = readOutputLimit(request);
    const dataset = !isBatch && limit === undefined && splitRecordedReply(messages, fields);
    if (dataset) {
      const fields = {
        messages: dataset.messages,
        ...readDatasetTools(record.tools, markUnused),
        ...readRequestFields(record, DATASET_FIELDS, FIELDS_BY_PROMPT.chat, limit, markUnused),
      };
      return [{ line, reply_text: dataset.reply_text, prompt: { kind: "chat", fields } }];
    }
    rejectMultipleChoices(fields);
    if (isBatch) markAllUnused(record, BATCH_FIELDS);
    const replaced = { model, stream, stream_options, max_tokens, max_completion_tokens };
    markAllUnused(replaced, NO_FIELDS, limit);
    const output_tokens = limit ?? DEFAULT_OUTPUT_TOKENS;
    return [{
      line,
      request_id: isBatch ? parseLabel(record.custom_id, "custom_id") : undefined,
      ...isChat
        ? { output_tokens, prompt: { kind: "chat", fields } }
        : readBatchRequest(url, fields, output_tokens),
    }];
  };
}

export const openai: Format = {
  keyFields: ["messages"],
  matchesRecord: (record) =>
    isPresent(record.messages) && !isLogRecord(record) || isBatchRecord(record),
  // Such a record is also a valid mooncake row.
  isAmbiguous: (record) => Object.keys(record).every((name) => DATASET_FIELDS.has(name)),
  createReader,
};
