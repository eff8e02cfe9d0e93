import { isObject, type JsonObject } from "../../util/json.ts";
import type { Prompt } from "../../schema/trace_row.ts";
import { isPresent, matchesScalar, parseMessages, rejectRow, requireField } from "../fields.ts";
import type { Format, ReadContext, RowReader } from "../format.ts";
import {
  hashSessionId,
  isAlteredPrompt,
  isFailureStatus,
  parseCountValue,
  parseNestedJson,
  parseTimeValue,
} from "../log_values.ts";
import { FIELDS_BY_PROMPT, readRequestFields } from "../request_fields.ts";

/** The fields that are read, from a callback record or a row of the table `LiteLLM_SpendLogs`. */
export const LITELLM_COLUMNS = {
  required: ["call_type", "startTime", "prompt_tokens", "completion_tokens"],
  optional: [
    "status",
    "cache_hit",
    "session_id",
    "messages",
    "model_parameters",
    "proxy_server_request",
  ],
};
const USED_FIELDS = new Set(Object.values(LITELLM_COLUMNS).flat());

/** These label the caller, or the provider's billing and cache, rather than the generation. */
const CALLER_FIELDS = new Set(["n", "prompt_cache_key", "cache_salt", "service_tier", "nvext"]);

const CHAT_CALL = /^\s*a?completion\s*$/i;
const GENERATION_CALL = /completion|^\s*a?responses\s*$|messages\s*$|generate_content/i;

function getExclusion({ status, cache_hit, call_type }: JsonObject): string | undefined {
  if (isFailureStatus(status)) return "failed_in_trace";
  if (matchesScalar(cache_hit, /^true$/i)) return "gateway_cache_hit";
  if (!matchesScalar(call_type, GENERATION_CALL)) return "not_a_generation";
}

/** Returns the recorded chat request, or undefined unless the log has all of its text. */
function readChatPrompt(record: JsonObject): Prompt | undefined {
  if (!matchesScalar(record.call_type, CHAT_CALL)) return undefined;
  const parsed = parseNestedJson(record.model_parameters ?? record.proxy_server_request);
  const request = isObject(parsed) ? parsed : {};
  const list = [parseNestedJson(record.messages), request.messages].find(Array.isArray);
  if (!list?.length) return undefined;
  const parameters = readRequestFields(request, CALLER_FIELDS, FIELDS_BY_PROMPT.chat, 0, () => {});
  const fields = { messages: parseMessages(list), ...parameters };
  return isAlteredPrompt([fields]) ? undefined : { kind: "chat", fields };
}

function createReader({ countExcluded, markUnused, timestamps }: ReadContext): RowReader {
  return (record, line) => {
    const time_ms = parseTimeValue(record.startTime, "startTime", timestamps);
    const exclusion = getExclusion(record);
    if (exclusion) {
      countExcluded(exclusion);
      return [];
    }
    const [input_tokens, output_tokens] = ["prompt_tokens", "completion_tokens"]
      .map((name) => requireField(parseCountValue(record[name], name), name));
    const prompt = readChatPrompt(record);
    if (!prompt && input_tokens === 0) rejectRow("has no messages, and prompt_tokens is 0");
    for (const name in record) {
      if (!USED_FIELDS.has(name) && isPresent(record[name])) markUnused(name);
    }
    return [{
      line,
      session_id: hashSessionId(record.session_id, "session_id"),
      order: [time_ms],
      time_ms,
      input_tokens,
      output_tokens,
      prompt: prompt ?? { kind: "lengths", isAppended: false },
    }];
  };
}

export const litellm: Format = {
  timeUnit: "s",
  keyFields: ["call_type", "startTime"],
  matchesRecord: (record) => record.call_type !== undefined && record.startTime !== undefined,
  isLog: () => true,
  createReader,
};
