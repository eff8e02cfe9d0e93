import { isObject, type JsonObject, parseLosslessJson } from "../util/json.ts";
import { getObject, getString, listObjects } from "./event_fields.ts";
import {
  type FieldTranslator,
  markOmittedFields,
  type OmitField,
  throwUntranslatable,
} from "./translation.ts";

/** The API requires a limit, which a recorded request may lack. */
const DEFAULT_MAX_TOKENS = 4096;
const DATA_URL_PREFIX = /^data:([^;,]+)[^,]*;base64,/;
const TOOL_CHOICES: Record<string, string> = { auto: "auto", required: "any", none: "none" };

function createSource(url: string): JsonObject {
  const [prefix, media_type] = DATA_URL_PREFIX.exec(url) ?? [];
  return prefix
    ? { type: "base64", media_type, data: url.slice(prefix.length) }
    : { type: "url", url };
}

/** A block that chat does not define is taken to be in the Messages form already. */
function translatePart(part: unknown, omitField: OmitField): JsonObject {
  if (!isObject(part)) return { type: "text", text: part };
  const { type, image_url, file, ...others } = part;
  if (type === "refusal") return { type: "text", text: part.refusal };
  if (type === "image_url") {
    const { url = image_url, detail } = getObject(image_url);
    if (detail && detail !== "auto") omitField("messages.content.image_url.detail");
    return { type: "image", source: createSource(getString(url)), ...others };
  }
  const { file_data, filename: title } = getObject(file);
  if (type === "file" && DATA_URL_PREFIX.test(getString(file_data))) {
    return { type: "document", source: createSource(getString(file_data)), title, ...others };
  }
  if (/^(file|input_audio|\w+_url|image_embeds)$/.test(getString(type))) {
    throwUntranslatable("messages", "the content type", type);
  }
  return part;
}

function translateContent(content: unknown, omitField: OmitField): unknown {
  if (!Array.isArray(content)) return content ?? "";
  return content.map((part) => translatePart(part, omitField));
}

/** The API rejects an empty text block. */
function toBlocks(content: unknown): unknown[] {
  return Array.isArray(content) ? content : content ? [{ type: "text", text: content }] : [];
}

/** A reply that its token limit cut off has invalid JSON, which is kept as one string. */
function parseArguments(value: unknown): unknown {
  try {
    const input = typeof value === "string" ? parseLosslessJson(value || "{}") : value ?? {};
    if (isObject(input)) return input;
  } catch { /* Handled like any other non-object. */ }
  return { arguments: value };
}

function translateCall({ id, type, function: call }: JsonObject): JsonObject {
  if (!isObject(call)) throwUntranslatable("messages", "the tool call type", type);
  return { type: "tool_use", id, name: call.name, input: parseArguments(call.arguments) };
}

function translateMessages(value: unknown, omitField: OmitField, chatBody: JsonObject): JsonObject {
  const systemContents = chatBody.system ? [chatBody.system] : [];
  const messages: JsonObject[] = [];
  /** The blocks of the user message that holds the results of the latest calls. */
  let results: unknown[] | undefined;
  for (const message of listObjects(value)) {
    const { role, content: parts, tool_calls, tool_call_id, function_call, ...others } = message;
    if (function_call) throwUntranslatable("messages", "the message field", "function_call");
    markOmittedFields("messages", others, omitField);
    const content = translateContent(parts, omitField);
    if (role === "tool") {
      if (!results) messages.push({ role: "user", content: results = [] });
      results.push({ type: "tool_result", tool_use_id: tool_call_id, content });
    } else if (role === "user" && results) results.push(...toBlocks(content));
    else if (role === "assistant") {
      const calls = listObjects(tool_calls).map(translateCall);
      messages.push({ role, content: calls.length ? [...toBlocks(content), ...calls] : content });
      results = undefined;
    } else if (role === "system" || role === "developer") {
      if (messages.length === 0) systemContents.push(content as string);
      else {
        // Moving it to `system` would change the prefix that the session's turns share.
        omitField("messages.role of a system message after the first turn");
        if (results) results.push(...toBlocks(content));
        else messages.push({ role: "user", content });
      }
    } else if (role === "user") messages.push({ role, content });
    else throwUntranslatable("messages", "the role", role);
  }
  const system = systemContents.length > 1 ? systemContents.flatMap(toBlocks) : systemContents[0];
  return { ...(system !== undefined && { system }), messages };
}

function translateTool(tool: JsonObject): JsonObject {
  const { type, function: definition, ...others } = tool;
  if (isObject(tool.custom)) throwUntranslatable("messages", "the tool type", type);
  if (!isObject(definition)) return tool;
  const { parameters, ...fields } = definition;
  return { ...fields, input_schema: parameters ?? { type: "object" }, ...others };
}

function translateToolChoice(choice: unknown): JsonObject | undefined {
  if (!isObject(choice)) {
    const type = Object.hasOwn(TOOL_CHOICES, String(choice)) && TOOL_CHOICES[String(choice)];
    return type ? { tool_choice: { type } } : undefined;
  }
  if (choice.allowed_tools) return undefined;
  const { name } = getObject(choice.function);
  return { tool_choice: name ? { type: "tool", name } : choice };
}

function getTokenLimit({ max_tokens, max_completion_tokens }: JsonObject): unknown {
  return max_tokens ?? max_completion_tokens ?? DEFAULT_MAX_TOKENS;
}

/** By chat field: its equivalent in a Messages request. */
export const MESSAGES_TRANSLATORS: Record<string, FieldTranslator> = {
  model: (model, _, chatBody) => ({ model, max_tokens: getTokenLimit(chatBody) }),
  max_completion_tokens: () => ({}),
  // vLLM reads only `min_tokens` here; other engines cannot force a length.
  ignore_eos: (isSet, _, chatBody) =>
    isSet && !("min_tokens" in chatBody) ? { min_tokens: getTokenLimit(chatBody) } : {},
  messages: translateMessages,
  system: () => ({}),
  tools: (tools) => ({ tools: listObjects(tools).map(translateTool) }),
  tool_choice: translateToolChoice,
  parallel_tool_calls: (isAllowed, _, { tool_choice, tools }) =>
    isAllowed || !tools || tool_choice === "none" ? {} : {
      tool_choice: { ...(!tool_choice && { type: "auto" }), disable_parallel_tool_use: true },
    },
  stop: (stop) => ({ stop_sequences: [stop].flat() }),
  user: (user_id) => ({ metadata: { user_id } }),
  metadata: (metadata) =>
    Object.keys(getObject(metadata)).join() === "user_id" ? { metadata } : undefined,
  reasoning_effort: (effort) =>
    effort === "none" || effort === "minimal" ? undefined : { output_config: { effort } },
  response_format(format) {
    const { type, json_schema } = getObject(format), { schema } = getObject(json_schema);
    if (type === "text") return {};
    return schema ? { output_config: { format: { type: "json_schema", schema } } } : undefined;
  },
  service_tier: (tier) =>
    tier === "auto" || tier === "standard_only" ? { service_tier: tier } : undefined,
  functions: () => throwUntranslatable("messages", "the field", "functions"),
  store: (isStored) => isStored ? undefined : {},
  stream_options: () => ({}),
  ...Object.fromEntries(
    ["function_call", "top_logprobs", "verbosity", "prompt_cache_key", "safety_identifier"]
      .map((name) => [name, () => undefined]),
  ),
};
