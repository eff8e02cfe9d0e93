import type { JsonObject } from "../util/json.ts";
import { createOpenAiProtocol, type OpenAiVariant } from "./openai_protocol.ts";
import type { HistoryTurn, Protocol } from "./protocol.ts";
import { joinConversation } from "./chat_history.ts";

function createMessages(texts: string[], history: HistoryTurn[] = []): JsonObject {
  if (history.length > 0) {
    const turns = texts.flatMap((content, index) => index % 2 ? [] : [[{ role: "user", content }]]);
    return { messages: joinConversation(turns, history) };
  }
  const roles = ["user", "assistant"];
  return { messages: texts.map((content, index) => ({ role: roles[index % 2], content })) };
}

/** Prepends `history` to `fields.messages`. Tools are inherited from the latest turn with any. */
function prependHistory(fields: JsonObject, history: HistoryTurn[]): JsonObject {
  const chatTurns = history.filter(({ prompt }) => prompt.kind === "chat");
  const turnFields = chatTurns.map(({ prompt }) => (prompt as { fields: JsonObject }).fields);
  const tools = turnFields.findLast((turn) => turn.tools)?.tools;
  const turns = [...turnFields, fields].map(({ messages }) => [messages].flat() as JsonObject[]);
  const inherited = tools !== undefined && { tools };
  return { ...inherited, ...fields, messages: joinConversation(turns, chatTurns) };
}

export const CHAT_VARIANT: OpenAiVariant = {
  name: "chat",
  path: "/v1/chat/completions",
  acceptsPrompt: (prompt) =>
    prompt.kind !== "payload" || "messages" in prompt.body || !prompt.body.prompt,
  acceptsImages: true,
  createTokenizerInput: createMessages,
  createPromptFields: createMessages,
  prependHistory,
};

/** OpenAI's chat completions. */
export const chat: Protocol = createOpenAiProtocol(CHAT_VARIANT);
