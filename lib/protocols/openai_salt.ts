// Chat templates differ in what they render first: the system message, the tools, the documents, or
// (where the system message moves to the last turn) the first user message. Each is salted.
// All requests of a step have the same salt, which preserves the prefixes that they share.
import { createInputError } from "../util/error.ts";
import { isObject, type JsonObject } from "../util/json.ts";
import { hashText } from "../util/random.ts";
import type { EncodeOptions } from "./protocol.ts";

type Salt = NonNullable<EncodeOptions["salt"]>;

/** Above the ids that tokenizers reserve at the start, and within any production vocabulary. */
const MIN_TOKEN_ID = 1000;
const TOKEN_ID_COUNT = 4096;

function isSystemMessage({ role }: JsonObject): boolean {
  return role === "system" || role === "developer";
}

function saltMessage(message: JsonObject, salt: string, type = "text"): JsonObject {
  const content = Array.isArray(message.content)
    ? [{ type, text: salt }, ...message.content]
    : salt + (message.content ?? "");
  return { ...message, content };
}

/** `name` is unchanged, since `tool_choice` and recorded calls refer to it. */
function saltTool(tool: JsonObject, salt: string): JsonObject {
  const wrapper = ["function", "custom"].find((key) => isObject(tool[key]));
  if (wrapper) return { ...tool, [wrapper]: saltTool(tool[wrapper] as JsonObject, salt) };
  const { name, description, ...schema } = tool;
  // A built-in tool has no name, and accepts no description.
  return name === undefined ? tool : { name, description: salt + (description ?? ""), ...schema };
}

function saltDocument(document: JsonObject, salt: string): JsonObject {
  const key = ["title", "text", ...Object.keys(document)]
    .find((key) => typeof document[key] === "string");
  return key === undefined ? document : { ...document, [key]: salt + document[key] };
}

/** A completions prompt is text, a list of token ids, or a list of either. */
function saltPrompt(prompt: unknown, salt: Salt): unknown {
  if (typeof prompt === "string") return salt.text + prompt;
  if (!Array.isArray(prompt)) return prompt;
  if (typeof prompt[0] !== "number") return prompt.map((item) => saltPrompt(item, salt));
  return Array.from(
    { length: salt.tokenCount },
    (_, index) => MIN_TOKEN_ID + hashText(index, salt.text) % TOKEN_ID_COUNT,
  ).concat(prompt);
}

/** Salts `system` or `instructions`, or a Responses `input`, of a payload for that API. */
function saltNativeField(value: unknown, salt: string): unknown {
  if (typeof value === "string") return salt + value;
  if (!Array.isArray(value)) return value;
  if (value[0]?.type === "text") return [{ type: "text", text: salt }, ...value];
  const index = value.findIndex((item) => item?.role && item.role !== "assistant");
  return index < 0 ? value : value.with(index, saltMessage(value[index], salt, "input_text"));
}

/**
 * Returns a copy of `original` with `salt` ahead of each leading part, and the tokens added.
 * `nativeFields` are the prompt fields of another API, which a payload may have.
 */
export function prependSalt(
  original: JsonObject,
  salt: Salt,
  nativeFields: string[] = [],
): { body: JsonObject; saltTokenCount: number } {
  const body = { ...original };
  let partCount = 0;
  const saltFirstItem = (
    field: string,
    saltItem: (item: JsonObject, salt: string) => JsonObject,
    isEligible: (item: JsonObject) => boolean = () => true,
  ): void => {
    const items = body[field];
    if (!Array.isArray(items)) return;
    const index = items.findIndex((item) => isObject(item) && isEligible(item));
    const salted = index < 0 ? undefined : saltItem(items[index], salt.text);
    if (salted === items[index]) return;
    body[field] = items.with(index, salted);
    partCount++;
  };

  saltFirstItem("messages", saltMessage, isSystemMessage);
  saltFirstItem("messages", saltMessage, (message) => !isSystemMessage(message));
  const prompt = saltPrompt(body.prompt, salt);
  if (prompt !== body.prompt) {
    body.prompt = prompt;
    partCount++;
  }
  for (const field of nativeFields) {
    const salted = saltNativeField(body[field], salt.text);
    if (salted === body[field]) continue;
    body[field] = salted;
    partCount++;
  }
  if (partCount === 0) {
    throw createInputError("cannot_salt", "a payload has no messages or prompt to salt")
      .withAdvice({ action: "set", field: "workload.cache", value: "verbatim" });
  }
  saltFirstItem("tools", saltTool);
  saltFirstItem("functions", saltTool);
  saltFirstItem("documents", saltDocument);
  return { body, saltTokenCount: partCount * salt.tokenCount };
}
