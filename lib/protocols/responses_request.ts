import { isObject, type JsonObject } from "../util/json.ts";
import { getObject, listObjects } from "./event_fields.ts";
import {
  type FieldTranslator,
  markOmittedFields,
  type OmitField,
  throwUntranslatable,
} from "./translation.ts";

function translatePart(part: JsonObject, omitField: OmitField): JsonObject {
  const { type, text, image_url, file, ...others } = part;
  if (type !== "text" && type !== "image_url" && type !== "file") {
    throwUntranslatable("responses", "the content type", type);
  }
  markOmittedFields("messages.content", others, omitField);
  if (type === "text") return { type: "input_text", text };
  if (type === "file") return { type: "input_file", ...getObject(file) };
  const { url = image_url, detail = "auto" } = getObject(image_url);
  return { type: "input_image", image_url: url, detail };
}

function translateContent(content: unknown, omitField: OmitField): unknown {
  if (!Array.isArray(content)) return content ?? "";
  return content.map((part) =>
    translatePart(isObject(part) ? part : { type: "text", text: part }, omitField)
  );
}

/** An assistant message in the input has no parts, so its text is joined. */
function joinAssistantText(content: unknown, omitField: OmitField): unknown {
  if (!Array.isArray(content)) return content ?? "";
  const parts = content.map((part) =>
    part?.type === "refusal" ? { type: "text", text: part.refusal } : part
  );
  return listObjects(translateContent(parts, omitField))
    .map(({ type, text }) => text ?? throwUntranslatable("responses", "an assistant's", type))
    .join("");
}

function translateCall({ id: call_id, function: call, custom }: JsonObject): JsonObject {
  if (isObject(custom)) return { type: "custom_tool_call", call_id, ...custom };
  const { name, arguments: value = "{}" } = getObject(call);
  const text = typeof value === "string" ? value : JSON.stringify(value);
  return { type: "function_call", call_id, name, arguments: text };
}

function translateMessages(messages: unknown, omitField: OmitField): JsonObject {
  const customCallIds = new Set<unknown>();
  const input = listObjects(messages).flatMap((message): JsonObject[] => {
    const { role, content, tool_calls, tool_call_id: call_id, function_call, ...others } = message;
    if (function_call) throwUntranslatable("responses", "the message field", "function_call");
    markOmittedFields("messages", others, omitField);
    if (role === "tool") {
      const type = customCallIds.has(call_id) ? "custom_tool_call_output" : "function_call_output";
      return [{ type, call_id, output: translateContent(content, omitField) }];
    }
    if (role === "user" || role === "system" || role === "developer") {
      return [{ role, content: translateContent(content, omitField) }];
    }
    if (role !== "assistant") throwUntranslatable("responses", "the role", role);
    const calls = listObjects(tool_calls).map(translateCall);
    for (const call of calls) if (call.type === "custom_tool_call") customCallIds.add(call.call_id);
    const text = joinAssistantText(content, omitField);
    // llama.cpp recognizes an assistant message only by its `type`.
    return text || calls.length === 0
      ? [{ type: "message", role, content: text }, ...calls]
      : calls;
  });
  return { input };
}

/** Chat nests a tool's definition under its type; Responses does not. */
function flattenDefinition(value: JsonObject): JsonObject {
  const { [String(value.type)]: definition, ...others } = value;
  return isObject(definition) ? { ...others, ...definition } : value;
}

function translateTool(tool: JsonObject): JsonObject {
  const flattened = flattenDefinition(tool);
  // A function is strict by default in Responses, and not in chat.
  return isObject(tool.function) ? { ...flattened, strict: flattened.strict ?? false } : flattened;
}

function translateToolChoice(choice: unknown): JsonObject {
  if (!isObject(choice)) return { tool_choice: choice };
  const flattened = flattenDefinition(choice);
  const tools = Array.isArray(flattened.tools) &&
    listObjects(flattened.tools).map(flattenDefinition);
  return { tool_choice: { ...flattened, ...(tools && { tools }) } };
}

/** By chat field: its equivalent in a Responses request. */
export const RESPONSES_TRANSLATORS: Record<string, FieldTranslator> = {
  model: (model, _, { store }) => ({ model, ...(store !== true && { store: false }) }),
  // A recorded request is not stored again. Only `extra` can set `store`.
  store: (isStored, omitField) => (isStored && omitField("store"), { store: false }),
  messages: translateMessages,
  tools: (tools) => ({ tools: listObjects(tools).map(translateTool) }),
  tool_choice: translateToolChoice,
  max_tokens: (max_output_tokens) => ({ max_output_tokens }),
  max_completion_tokens: (max_output_tokens) => ({ max_output_tokens }),
  reasoning_effort: (effort) => ({ reasoning: { effort } }),
  response_format: (format) => ({ text: { format: flattenDefinition(getObject(format)) } }),
  verbosity: (verbosity) => ({ text: { verbosity } }),
  functions: () => throwUntranslatable("responses", "the field", "functions"),
  function_call: () => undefined,
  stop: () => undefined,
  stream_options: () => ({}),
};
