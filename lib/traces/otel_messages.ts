// Converts the messages of OpenTelemetry's GenAI conventions to those of OpenAI's chat API.
import { isObject, type JsonObject, parseJsonOrKeep } from "../util/json.ts";
import { isPresent, rejectRow } from "./fields.ts";

type MarkUnused = (name: string) => void;

function toText(value: unknown): string {
  return typeof value === "string" ? value : JSON.stringify(value ?? "");
}

/** Parses an attribute that holds an array of objects, or its JSON text. Absent is empty. */
export function parseListAttribute(attributes: JsonObject, name: string): JsonObject[] {
  const value = attributes[name] || [];
  const list = typeof value === "string" ? parseJsonOrKeep(value) : value;
  if (Array.isArray(list) && list.every(isObject)) return list;
  rejectRow(`${name} must be an array of objects, or its JSON text; it may have been truncated`);
}

/** A message with `parts` becomes one message per tool result, and one for its other parts. */
export function convertMessage(message: JsonObject, markUnused: MarkUnused): JsonObject[] {
  const { role, parts, finish_reason: _finishReason, ...fields } = message;
  if (!Array.isArray(parts)) return [{ role, ...fields }];
  const [messages, toolCalls]: JsonObject[][] = [[], []];
  let content = "";
  for (const part of parts.filter(isObject)) {
    if (part.type === "text") content += toText(part.content ?? part.text);
    else if (part.type === "tool_call") {
      const call = { name: part.name, arguments: toText(part.arguments ?? {}) };
      toolCalls.push({ id: part.id, type: "function", function: call });
    } else if (part.type === "tool_call_response") {
      const result = toText(part.response ?? part.result);
      messages.push({ role: "tool", tool_call_id: part.id, content: result });
    } else markUnused("parts[] (other than text and tool calls)");
  }
  if (toolCalls.length > 0) messages.push({ role, content, tool_calls: toolCalls });
  else if (content !== "" || messages.length === 0) messages.push({ role, content });
  return messages;
}

export function hasToolCalls({ tool_calls }: JsonObject): boolean {
  return Array.isArray(tool_calls) && tool_calls.length > 0;
}

/** Identifies a reply in a later prompt, by its tool call ids or else by its text. */
export function getReplyKey(message: JsonObject): string {
  if (hasToolCalls(message)) {
    const calls = (message.tool_calls as unknown[]).filter(isObject);
    return JSON.stringify(calls.map((call) => isPresent(call.id) ? call.id : call.function));
  }
  const { content } = message;
  const parts = Array.isArray(content)
    ? content.filter(isObject).map(({ text }) => text)
    : [content];
  return parts.map(toText).join("").trim();
}
