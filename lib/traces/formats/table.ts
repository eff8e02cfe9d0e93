import type { JsonObject } from "../../util/json.ts";
import type { ColumnRole } from "../../schema/column_mapping.ts";
import type { Prompt, TraceRow } from "../../schema/trace_row.ts";
import {
  collectFields,
  getFieldValue,
  hasPromptColumn,
  listInputPaths,
  mapColumns,
} from "../columns.ts";
import { DEFAULT_OUTPUT_TOKENS, isPresent, parseMessages, rejectRow } from "../fields.ts";
import type { Format, ReadContext, RowReader } from "../format.ts";
import {
  hashSessionId,
  isAlteredPrompt,
  isFailureStatus,
  parseCountValue,
  parseNestedJson,
  parseTimeValue,
} from "../log_values.ts";
import { extractText, readDatasetTools, splitRecordedReply } from "../request_fields.ts";
import { isTokenIdList, TOKEN_IDS_CAUSE } from "../unsupported_shapes.ts";

/** Token ids as text, as in a CSV cell. A shorter array is a plausible prompt. */
const NESTED_TOKEN_IDS = /^\[\s*(\d+[, ]\s*){7}[\d,\s]+\]$/;

/** Messages as text. Python's notation matches too, so that it is rejected and not sent as prose. */
const NESTED_MESSAGES = /^(\[\s*\{\s*["'](role|content)|\[\]$|\{\}$)/;

function createReader(context: ReadContext): RowReader {
  const { columns = {}, countExcluded, markUnused, timestamps } = context;
  const inputPaths = listInputPaths(columns.input_tokens);
  const usedNames = new Set(
    [...Object.values(columns), ...inputPaths].flatMap((path) => [path, path.split(".")[0]]),
  );
  const getValue = (record: JsonObject, role: ColumnRole): unknown =>
    columns[role] && getFieldValue(record, columns[role]);

  /** Returns undefined for a blank value. */
  const getText = (record: JsonObject, role: ColumnRole): string | undefined => {
    const value = getValue(record, role) ?? "";
    if (typeof value === "object") rejectRow(`${columns[role]} must be a string`);
    return String(value).trim() === "" ? undefined : String(value);
  };

  const getInputTokens = (record: JsonObject): number | undefined =>
    inputPaths.reduce((sum: number | undefined, path) => {
      const count = parseCountValue(getFieldValue(record, path), path);
      return count === undefined ? sum : count + (sum ?? 0);
    }, undefined);

  /** Returns text, messages, or undefined if the row has no prompt. */
  const getContent = (record: JsonObject): string | JsonObject[] | undefined => {
    const value = getValue(record, "prompt");
    if (typeof value === "string" ? NESTED_TOKEN_IDS.test(value) : isTokenIdList(value)) {
      rejectRow(`${columns.prompt} holds ${TOKEN_IDS_CAUSE}`);
    }
    const isList = typeof value === "string"
      ? NESTED_MESSAGES.test(value)
      : typeof value === "object";
    if (isList) {
      const list = parseNestedJson(value) ?? [];
      return Object.keys(list).length > 0 ? parseMessages(list) : undefined;
    }
    const text = getText(record, "prompt");
    const suffix = getText(record, "context");
    return text && suffix ? `${text}\n\n${suffix}` : text;
  };

  const readPrompt = (record: JsonObject, row: Omit<TraceRow, "prompt">): Prompt => {
    const content = getContent(record);
    if (content === undefined || isAlteredPrompt(content)) {
      if (row.input_tokens) return { kind: "lengths", isAppended: false };
      const names = [columns.prompt, columns.input_tokens].filter(Boolean).join(" or ");
      rejectRow(`${names} is missing, empty${columns.input_tokens ? " or 0" : " or redacted"}`);
    }
    const system = getText(record, "system");
    const isText = typeof content === "string";
    // A `text` prompt would be appended to its session's history.
    if (isText && !system && !row.session_id) return { kind: "text", text: content };
    let messages = isText ? [{ role: "user", content }] : content;
    if (system && messages[0].role !== "system") {
      messages = [{ role: "system", content: system }, ...messages];
    }
    const dataset = splitRecordedReply(messages, {});
    if (row.output_tokens === undefined) row.reply_text = dataset?.reply_text;
    const tools = !isText && readDatasetTools(record.tools, markUnused);
    return { kind: "chat", fields: { messages: dataset?.messages ?? messages, ...tools } };
  };

  return (record, line) => {
    if (columns.status && isFailureStatus(getValue(record, "status"))) {
      countExcluded("failed_in_trace");
      return [];
    }
    const { time, session, output_tokens = "" } = columns;
    const row: Omit<TraceRow, "prompt"> = {
      line,
      session_id: session && hashSessionId(getValue(record, "session"), session),
      input_tokens: getInputTokens(record),
      output_tokens: parseCountValue(getValue(record, "output_tokens"), output_tokens),
    };
    const prompt = readPrompt(record, row);
    if (row.output_tokens === undefined) {
      row.reply_text ??= extractText(getValue(record, "reply")) || undefined;
      const isLengthMissing = output_tokens && prompt.kind === "lengths" && !row.reply_text;
      if (isLengthMissing) rejectRow(`${output_tokens} is missing`);
      if (row.reply_text === undefined) row.output_tokens = DEFAULT_OUTPUT_TOKENS;
    }
    if (time) {
      row.time_ms = parseTimeValue(getValue(record, "time"), time, timestamps);
      row.order = [row.time_ms];
    }
    for (const name in record) {
      const isSent = prompt.kind === "chat" && name in prompt.fields;
      if (!usedNames.has(name) && !isSent && isPresent(record[name])) markUnused(name);
    }
    return [Object.assign(row, { prompt })];
  };
}

/** Any file of records. Only the fields that have a role are read, so no other reaches an engine. */
export const table: Format = {
  keyFields: ["prompt", "prompt_tokens"],
  matchesRecord: (record) => hasPromptColumn(mapColumns(collectFields([record]))),
  // Such a record is also a valid `single_turn` row.
  isAmbiguous: (record) => Object.keys(record).every((name) => name === "text"),
  isLog: (columns) => Boolean(columns.time ?? columns.input_tokens),
  createReader,
};
