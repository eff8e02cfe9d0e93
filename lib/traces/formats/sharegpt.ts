import type { JsonObject } from "../../util/json.ts";
import type { TraceRow } from "../../schema/trace_row.ts";
import { DEFAULT_OUTPUT_TOKENS, isPresent, rejectRow } from "../fields.ts";
import type { Format, ReadContext, RowReader } from "../format.ts";
import {
  extractText,
  FIELDS_BY_PROMPT,
  readDatasetTools,
  readOutputLimit,
  readRequestFields,
} from "../request_fields.ts";
import { convertEntries } from "../sharegpt_messages.ts";

/** Every turn repeats the history, so the cost is quadratic in the message count. */
const MAX_CONVERSATION_MESSAGES = 2048;

const FORMAT_FIELDS = new Set(["conversations", "conversation", "messages", "system", "tools"]);

function getEntries({ conversations, conversation, messages }: JsonObject): unknown {
  if (isPresent(conversations)) return conversations;
  if (Array.isArray(conversation)) return conversation;
  return Array.isArray(messages) && messages[0]?.from && !messages[0].role ? messages : undefined;
}

function readMessages(record: JsonObject, context: ReadContext): JsonObject[] {
  const { system } = record;
  const entries = getEntries(record);
  if (!Array.isArray(entries)) rejectRow("conversations must be an array");
  if (entries.length > MAX_CONVERSATION_MESSAGES) {
    rejectRow(`has more than the limit of ${MAX_CONVERSATION_MESSAGES} messages`);
  }
  const recorded = convertEntries(entries, context.markUnused);
  // A fragment of a longer conversation may start with a reply, which chat templates reject.
  const firstUserIndex = recorded.findIndex(({ role }) => role === "user");
  if (firstUserIndex < 0) return [];
  const messages = recorded
    .filter(({ role }, index) => role === "system" || index >= firstUserIndex);
  if (messages.length < recorded.length) {
    context.markUnused("conversations[] (replies before the first user message)");
  }
  const firstSystem = messages[0]?.role === "system" ? messages[0].content : undefined;
  if (!isPresent(system) || system === "" || system === firstSystem) return messages;
  if (typeof system === "string" && firstSystem === undefined) {
    return [{ role: "system", content: system }, ...messages];
  }
  context.markUnused("system");
  return messages;
}

function createReader(context: ReadContext): RowReader {
  const { countExcluded, markUnused } = context;
  return (record, line) => {
    const messages = readMessages(record, context);
    const limit = readOutputLimit(record);
    const fields = {
      ...readDatasetTools(record.tools, markUnused),
      ...readRequestFields(record, FORMAT_FIELDS, FIELDS_BY_PROMPT.chat, limit, markUnused),
    };
    // A conversation's `id` is optional, and is not unique in merged datasets.
    const session_id = `conversation:${line}`;
    const rows: TraceRow[] = [];
    for (const [index, { role }] of messages.entries()) {
      const nextMessage = messages[index + 1];
      // The results of parallel tool calls are sent together.
      if (role !== "user" && (role !== "tool" || nextMessage?.role === "tool")) continue;
      rows.push({
        line,
        request_id: `${session_id}:${rows.length}`,
        session_id,
        prompt: { kind: "chat", fields: { messages: messages.slice(0, index + 1), ...fields } },
        ...limit === undefined && nextMessage?.role === "assistant"
          ? { reply_text: extractText(nextMessage) }
          : { output_tokens: limit ?? DEFAULT_OUTPUT_TOKENS },
      });
    }
    if (rows.length === 0) countExcluded("no_user_message");
    return rows;
  };
}

export const sharegpt: Format = {
  keyFields: ["conversations"],
  matchesRecord: (record) => isPresent(getEntries(record)),
  createReader,
};
