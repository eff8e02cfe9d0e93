import { isObject } from "../util/json.ts";
import type { Prompt } from "../schema/trace_row.ts";

/** The approximate ratio for English text in common vocabularies. */
const CHARACTERS_PER_TOKEN = 4;

export function estimateTokens(text: string): number {
  return Math.ceil(text.length / CHARACTERS_PER_TOKEN);
}

/** Counts text and token ids, and ignores other parts, such as images. */
function estimateContentTokens(value: unknown): number {
  if (typeof value === "string") return estimateTokens(value);
  if (typeof value === "number") return 1;
  if (Array.isArray(value)) {
    return value.reduce((sum: number, item) => sum + estimateContentTokens(item), 0);
  }
  return isObject(value)
    ? estimateContentTokens(value.content ?? value.text) + estimateJsonTokens(value.tool_calls)
    : 0;
}

function estimateJsonTokens(value: unknown): number {
  return value ? estimateTokens(JSON.stringify(value)) : 0;
}

/** Estimates the length of a recorded prompt, excluding the chat template. */
export function estimatePromptTokens(prompt: Prompt): number {
  if (prompt.kind === "lengths") return NaN;
  if (prompt.kind === "text") return estimateTokens(prompt.text);
  const body = prompt.kind === "chat" ? prompt.fields : prompt.body;
  const content = body.messages ?? body.prompt ?? body.input ?? body.documents ?? body.texts;
  return estimateContentTokens(content) + estimateJsonTokens(body.tools);
}
