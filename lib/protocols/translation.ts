// The parts that the translations of a chat body to other APIs share.
import { createInputError } from "../util/error.ts";
import type { JsonObject } from "../util/json.ts";

/** Receives the name of a field that the target API has no equivalent for. */
export type OmitField = (name: string) => void;

/** Converts the value of one chat field to fields of the target API; undefined if it cannot. */
export type FieldTranslator = (
  value: unknown,
  omitField: OmitField,
  chatBody: JsonObject,
) => JsonObject | undefined;

/** Chat fields that neither API has, and the values that are the same as their absence. */
const CHAT_ONLY_FIELDS = new Map<string, unknown>([
  ["n", 1],
  ["frequency_penalty", 0],
  ["presence_penalty", 0],
  ["logprobs", false],
  ...["seed", "logit_bias", "prediction", "modalities", "audio", "web_search_options"]
    .map((name): [string, unknown] => [name, null]),
]);

/** A name from a trace is reported only if it is an identifier, since it might be prompt text. */
function formatName(name: unknown): string {
  return typeof name === "string" && /^\w{1,40}$/.test(name) ? name : "(other)";
}

/** Passes the name of each non-empty field of `fields` to `omitField`. */
export function markOmittedFields(path: string, fields: JsonObject, omitField: OmitField): void {
  for (const [name, value] of Object.entries(fields)) {
    const isEmpty = value === null || value === undefined || value === "" ||
      (Array.isArray(value) && value.length === 0);
    if (!isEmpty) omitField(`${path}.${formatName(name)}`);
  }
}

/** For a part of the prompt, which cannot be omitted without changing the workload. */
export function throwUntranslatable(api: string, field: string, value: unknown): never {
  const message = `${field} ${formatName(value)} has no equivalent in the ${api} API`;
  throw createInputError("untranslatable", message)
    .withAdvice({ action: "set", field: "workload.api", value: "chat" });
}

/**
 * Translates each field of `chatBody`. Fields of `extra` are already in the target API's form, and
 * unknown fields are taken to be the engine's own: both are copied.
 */
export function translateFields(
  chatBody: JsonObject,
  translators: Record<string, FieldTranslator>,
  extra: JsonObject = {},
  omitField: OmitField = () => {},
): JsonObject {
  const body: JsonObject = {};
  for (const [name, value] of Object.entries(chatBody)) {
    if (value === null || value === undefined) continue;
    let fields: JsonObject | undefined = { [name]: value };
    if (value !== extra[name]) {
      if (Object.hasOwn(translators, name)) fields = translators[name](value, omitField, chatBody);
      else if (CHAT_ONLY_FIELDS.has(name)) {
        fields = CHAT_ONLY_FIELDS.get(name) === value ? {} : undefined;
      }
    }
    if (!fields) omitField(name);
    for (const [key, field] of Object.entries(fields ?? {})) {
      // Several chat fields translate to members of one object, such as `text`.
      const isMerged = typeof field === "object" && !Array.isArray(field) && key in body;
      body[key] = isMerged ? { ...body[key] as JsonObject, ...field } : field;
    }
  }
  return body;
}
