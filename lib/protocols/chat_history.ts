// Servers reject a conversation in which a tool call has no result, or a result has no call.
import { isObject, type JsonObject } from "../util/json.ts";
import type { HistoryTurn, ToolCall } from "./protocol.ts";

/** The result of a live call for which the trace recorded none. No tool is executed. */
const DEFAULT_TOOL_RESULT = "ok";

/** An output limit can truncate the arguments, and chat templates require a JSON object. */
function normalizeArguments(text: string): string {
  try {
    if (isObject(JSON.parse(text))) return text;
  } catch {
    if (text.trim() === "") return "{}";
  }
  return JSON.stringify({ text });
}

/** Some chat templates require an id of nine alphanumeric characters. */
function createToolCall(call: ToolCall, index: number): JsonObject {
  return {
    id: call.id || `call${String(index).padStart(5, "0")}`,
    type: "function",
    function: { name: call.name, arguments: normalizeArguments(call.arguments) },
  };
}

/**
 * Returns a live reply followed by the next turn's messages. If the reply has tool calls, the
 * leading tool messages of `nextMessages` answer them in order, and any surplus becomes user text.
 */
export function createReplyMessages(
  { reply, toolCalls = [] }: Omit<HistoryTurn, "prompt">,
  nextMessages: JsonObject[],
): JsonObject[] {
  const assistant = { role: "assistant", content: reply };
  if (toolCalls.length === 0) return [assistant, ...nextMessages];
  const calls = toolCalls.map(createToolCall);
  const otherIndex = nextMessages.findIndex((message) => message?.role !== "tool");
  const recorded = otherIndex < 0 ? nextMessages : nextMessages.slice(0, otherIndex);
  return [
    { ...assistant, tool_calls: calls },
    ...calls.map(({ id }, index) => ({
      role: "tool",
      content: DEFAULT_TOOL_RESULT,
      ...recorded[index],
      tool_call_id: id,
    })),
    ...recorded.slice(calls.length).map(({ content }) => ({ role: "user", content })),
    ...nextMessages.slice(recorded.length),
  ];
}

/** Interleaves each turn's messages with the replies. `turns` has one more entry than `history`. */
export function joinConversation(turns: JsonObject[][], history: HistoryTurn[]): JsonObject[] {
  return turns.flatMap((messages, index) =>
    index === 0 ? messages : createReplyMessages(history[index - 1], messages)
  );
}
