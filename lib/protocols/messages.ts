import { CHAT_VARIANT } from "./chat.ts";
import { MessagesDecoder } from "./messages_decoder.ts";
import { MESSAGES_TRANSLATORS } from "./messages_request.ts";
import { createOpenAiProtocol } from "./openai_protocol.ts";
import type { Protocol } from "./protocol.ts";

/** Anthropic's Messages API. A request is built as a chat request, and then translated. */
export const messages: Protocol = createOpenAiProtocol({
  ...CHAT_VARIANT,
  name: "messages",
  path: "/v1/messages",
  headers: { "anthropic-version": "2026-10-21" },
  acceptsPrompt: (prompt) => prompt.kind !== "payload" || "messages" in prompt.body,
  translators: MESSAGES_TRANSLATORS,
  nativePromptFields: ["system"],
  createEventDecoder: (sink) => new MessagesDecoder(sink),
});
