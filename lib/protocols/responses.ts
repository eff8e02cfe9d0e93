import { CHAT_VARIANT } from "./chat.ts";
import { createOpenAiProtocol } from "./openai_protocol.ts";
import type { Protocol } from "./protocol.ts";
import { ResponsesDecoder } from "./responses_decoder.ts";
import { RESPONSES_TRANSLATORS } from "./responses_request.ts";

/** OpenAI's Responses API. A request is built as a chat request, and then translated. */
export const responses: Protocol = createOpenAiProtocol({
  ...CHAT_VARIANT,
  name: "responses",
  path: "/v1/responses",
  acceptsPrompt: (prompt) =>
    prompt.kind !== "payload" || "messages" in prompt.body || "input" in prompt.body,
  translators: RESPONSES_TRANSLATORS,
  nativePromptFields: ["instructions", "input"],
  reservedFields: ["input", "max_output_tokens"],
  minOutputTokens: 16,
  createEventDecoder: (sink) => new ResponsesDecoder(sink),
});
