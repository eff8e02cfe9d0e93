// Separates a record's request parameters from its metadata. An engine may reject an unknown field
// with HTTP 400, so only known parameters are sent from a record that is not a request body.
import { isObject, isRawNumber, type JsonObject, parseJsonOrKeep } from "../util/json.ts";
import { isPresent, parseCount, rejectMultipleChoices, rejectRow } from "./fields.ts";

type MarkUnused = (name: string) => void;
type TypeGuard = (value: unknown) => boolean;

const isNumber: TypeGuard = (value) => typeof value === "number" || isRawNumber(value);
const isBoolean: TypeGuard = (value) => typeof value === "boolean";
const isString: TypeGuard = (value) => typeof value === "string";

/** Maps each of the whitespace-separated `names` to the guard for its type. */
function mapNames(isValid: TypeGuard, names: string): [string, TypeGuard][] {
  return names.split(/\s+/).map((name) => [name, isValid]);
}

/** Parameters of OpenAI, vLLM, SGLang, llama.cpp and Dynamo that are valid with any prompt. */
const SAMPLING_FIELDS = new Map([
  ...mapNames(
    isNumber,
    `n temperature top_p top_k min_p typical_p seed frequency_penalty presence_penalty
    repetition_penalty repeat_penalty length_penalty min_tokens top_logprobs prompt_logprobs
    truncate_prompt_tokens thinking_token_budget priority`,
  ),
  ...mapNames(
    isBoolean,
    `ignore_eos use_beam_search skip_special_tokens include_stop_str_in_output include_reasoning
    separate_reasoning cache_prompt`,
  ),
  ...mapNames(
    isString,
    `reasoning_effort verbosity service_tier prompt_cache_key cache_salt lora_path grammar regex
    ebnf guided_regex guided_grammar`,
  ),
  ...mapNames(
    isObject,
    `response_format logit_bias chat_template_kwargs structured_outputs json_schema guided_json
    prediction reasoning thinking nvext`,
  ),
  ...mapNames(Array.isArray, "stop_token_ids bad_words guided_choice"),
  ...mapNames((value) => isString(value) || Array.isArray(value), "stop"),
  ...mapNames((value) => isBoolean(value) || isNumber(value), "logprobs"),
]);

/** Also includes the parameters that are valid only with recorded messages. */
const CHAT_FIELDS = new Map([
  ...SAMPLING_FIELDS,
  ...mapNames(Array.isArray, "tools functions documents"),
  ...mapNames((value) => isString(value) || isObject(value), "tool_choice function_call"),
  ...mapNames(isBoolean, "parallel_tool_calls continue_final_message add_generation_prompt"),
  ...mapNames(isString, "chat_template"),
]);

export const FIELDS_BY_PROMPT = {
  chat: CHAT_FIELDS,
  text: SAMPLING_FIELDS,
  lengths: SAMPLING_FIELDS,
  /** A payload is a complete body, so no field is added to it. */
  payload: new Map<string, TypeGuard>(),
};

export function readOutputLimit(record: JsonObject): number | undefined {
  return parseCount(record.max_tokens, "max_tokens", 1) ??
    parseCount(record.max_completion_tokens, "max_completion_tokens", 1);
}

/**
 * Returns the fields of `record` that `requestFields` accepts, or undefined if there are none, and
 * passes every other name outside `formatFields` to `markUnused`. An output limit counts as used if
 * it equals `outputTokens`.
 */
export function readRequestFields(
  record: JsonObject,
  formatFields: ReadonlySet<string>,
  requestFields: ReadonlyMap<string, TypeGuard>,
  outputTokens: number | undefined,
  markUnused: MarkUnused,
): JsonObject | undefined {
  let fields: JsonObject | undefined;
  for (const name in record) {
    if (formatFields.has(name)) continue;
    const value = record[name];
    const isLimit = name === "max_tokens" || name === "max_completion_tokens";
    if (requestFields.get(name)?.(value)) (fields ??= {})[name] = value;
    else if (isPresent(value) && !(isLimit && value === outputTokens)) markUnused(name);
  }
  rejectMultipleChoices(fields);
  return fields;
}

/**
 * Converts a dataset row's `tools` to OpenAI's schema; undefined if there are none. Datasets often
 * store them as JSON text, or as bare function definitions.
 */
export function readDatasetTools(tools: unknown, markUnused: MarkUnused): JsonObject | undefined {
  if (!isPresent(tools) || tools === "") return undefined;
  const list = typeof tools === "string" ? parseJsonOrKeep(tools) : tools;
  if (!Array.isArray(list) || !list.every(isObject)) return void markUnused("tools");
  if (list.length === 0) return undefined;
  const wrapTool = (tool: JsonObject) =>
    "name" in tool ? { type: "function", function: tool } : tool;
  return { tools: list.map(wrapTool) };
}

/** The generated text of a message: reasoning, content, and tool names and arguments. */
export function extractText(value: unknown): string {
  if (typeof value === "string") return value;
  if (Array.isArray(value)) return value.map(extractText).join("");
  if (!isObject(value)) return "";
  const call = value.function ?? value.function_call;
  const callText = isObject(call)
    ? [call.name, isObject(call.arguments) ? JSON.stringify(call.arguments) : call.arguments]
    : [];
  const reasoning = value.reasoning_content ?? value.reasoning ?? value.thinking;
  return extractText([reasoning, value.content ?? value.text, value.tool_calls, callText]);
}

/**
 * Splits a dataset row's `messages` into the prompt and the trailing assistant reply. Returns
 * undefined if there is no such reply, or if it is a prefill. Call it only for a row with no output
 * limit: a row with one is a request.
 */
export function splitRecordedReply(
  messages: JsonObject[],
  fields: JsonObject,
): { messages: JsonObject[]; reply_text: string } | undefined {
  const last = messages.at(-1)!;
  if (last.role !== "assistant") return undefined;
  // DeepSeek and Mistral mark a prefill with `prefix`, Moonshot with `partial`.
  const isPrefill = fields.continue_final_message === true ||
    fields.add_generation_prompt === false || last.prefix === true || last.partial === true;
  if (isPrefill) return undefined;
  const promptLength = messages.findLastIndex(({ role }) => role !== "assistant") + 1;
  if (promptLength === 0) rejectRow("messages has only assistant messages and no prompt");
  const reply_text = extractText(messages.slice(promptLength));
  return { messages: messages.slice(0, promptLength), reply_text };
}
