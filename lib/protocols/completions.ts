import { createOpenAiProtocol } from "./openai_protocol.ts";
import type { Protocol } from "./protocol.ts";

/** OpenAI's text completions. */
export const completions: Protocol = createOpenAiProtocol({
  name: "completions",
  path: "/v1/completions",
  acceptsPrompt: (prompt) =>
    prompt.kind === "payload" ? !("messages" in prompt.body) : prompt.kind !== "chat",
  createTokenizerInput: (texts) => ({ prompt: texts.join(" ") }),
  // A reply continues its prompt and starts with its own space, so only user turns need one.
  createPromptFields: (texts) => ({
    prompt: texts.map((text, index) => index > 0 && index % 2 === 0 ? ` ${text}` : text).join(""),
  }),
});
