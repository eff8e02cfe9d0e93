// Converts the message layouts of ShareGPT-like datasets to OpenAI's.
import { isObject, type JsonObject, parseJsonOrKeep } from "../util/json.ts";
import { isPresent, rejectRow } from "./fields.ts";

const NAMES_BY_ROLE = {
  system: "system developer",
  user: "human user prompter",
  assistant: "gpt assistant chatgpt bard bing model",
  tool_call: "function_call tool_call",
  tool: "observation tool function_response tool_response function",
};
const ROLES = new Map(
  Object.entries(NAMES_BY_ROLE)
    .flatMap(([role, names]) => names.split(" ").map((name) => [name, role] as const)),
);

const MESSAGE_FIELDS = new Set(["from", "value", "role", "content", "tool_calls", "tool_call_id"]);

/** The names of a prompt and its reply, in datasets that store both in one entry. */
const PAIR_FIELDS = [["human", "assistant"], ["user", "assistant"], ["input", "output"]];

function splitPair(entry: unknown): unknown[] {
  if (!isObject(entry) || isPresent(entry.from ?? entry.role)) return [entry];
  const names = PAIR_FIELDS.find(([promptName]) => isPresent(entry[promptName]));
  if (!names) return [entry];
  const { system, [names[0]]: prompt, [names[1]]: reply, ...otherFields } = entry;
  return [
    { role: "system", content: system },
    { role: "user", content: prompt, ...otherFields },
    { role: "assistant", content: reply },
  ].filter(({ role, content }) => role === "user" || content);
}

/** Parses `{name, arguments}`, or a list of them. Any other text becomes a call's arguments. */
function parseToolCalls(content: unknown, createId: () => string): JsonObject[] {
  return [typeof content === "string" ? parseJsonOrKeep(content) : content].flat().map((call) => {
    const { name, arguments: input = {} } = isObject(call) && typeof call.name === "string"
      ? call
      : { name: "function", arguments: isObject(call) ? call : { input: call } };
    const json = typeof input === "string" ? input : JSON.stringify(input);
    return { id: createId(), type: "function", function: { name, arguments: json } };
  });
}

export function convertEntries(
  entries: unknown[],
  markUnused: (name: string) => void,
): JsonObject[] {
  let idCount = 0;
  // Mistral's chat templates require nine letters or digits.
  const createId = (): string => `call${String(++idCount).padStart(5, "0")}`;
  let unansweredIds: unknown[] = [];

  return entries.flatMap(splitPair).map((entry, index) => {
    const fields = isObject(entry) ? entry : {};
    const name = fields.from ?? fields.role;
    const content = fields.value ?? fields.content ?? null;
    const calls = Array.isArray(fields.tool_calls) ? fields.tool_calls.filter(isObject) : [];
    const hasContent = typeof content === "string" || Array.isArray(content) ||
      content === null && calls.length > 0;
    if (typeof name !== "string" || !hasContent) {
      rejectRow(
        `message ${index + 1} must have the string fields from and value, or role and content`,
      );
    }
    for (const name in fields) {
      if (!MESSAGE_FIELDS.has(name) && isPresent(fields[name])) {
        markUnused(`conversations[].${name}`);
      }
    }
    const role = ROLES.get(name.trim().toLowerCase()) ??
      rejectRow(`message ${index + 1} must be from one of ${[...ROLES.keys()].join(", ")}`);
    if (role === "tool") {
      const nextId = unansweredIds.shift();
      return { role, tool_call_id: fields.tool_call_id ?? nextId ?? createId(), content };
    }
    const isCall = role === "tool_call";
    const tool_calls = isCall ? parseToolCalls(content, createId) : calls;
    unansweredIds = tool_calls.map(({ id }) => id);
    if (!isCall && calls.length === 0) return { role, content };
    return { role: "assistant", content: isCall ? "" : content, tool_calls };
  });
}
