// Assigns roles to the fields of a table: a prompt list, a length table or a request log.
import { createInputError, type RunbindError } from "../util/error.ts";
import { isObject, type JsonObject } from "../util/json.ts";
import { NameList } from "../util/name_list.ts";
import {
  COLUMN_ROLES,
  type ColumnMapping,
  type ColumnRole,
  formatColumnMapping,
} from "../schema/column_mapping.ts";
import type { TimeUnit } from "../schema/trace_options.ts";
import { normalizeName } from "./csv.ts";

/** The dotted path of each field, and whether any sampled value is text or a list. */
export type FieldIndex = Map<string, boolean>;

const MAX_FIELD_COUNT = 1000;
const MAX_FIELD_DEPTH = 4;

/** The field names that are mapped automatically, in order of precedence. */
const KNOWN_NAMES: Record<ColumnRole, string> = {
  time: `arrived_at arrival_time relative_timestamp start_time started_at timestamp timestamp_ms
    timestamp_s request_time created_at @timestamp`,
  input_tokens: `input_tokens prompt_tokens input_length num_prefill_tokens prompt_tokens_count
    input_tokens_count prompt_length prompt_len input_len`,
  output_tokens: `output_tokens completion_tokens output_length num_decode_tokens
    output_tokens_count completion_tokens_count output_len max_tokens max_completion_tokens`,
  prompt: "messages prompt instruction question text input",
  context: "input context",
  system: "system_prompt system",
  reply: "output completion response",
  session: "session_id conversation_id",
  status: "status status_code",
};

const TEXT_ROLES: ColumnRole[] = ["prompt", "context", "system", "reply"];

/** Names that probably have a role. They are only suggested, since a wrong role changes results. */
const LIKELY_NAMES: [ColumnRole, RegExp][] = [
  ["time", /(?<!response|_ttft|total|end)_?time(stamp)?|date|arriv|created|start|^(ts?|at|when)$/],
  ["input_tokens", /prompt|input|prefill|context|isl|(^|_)in(_|$)|req.*(tok|len)/],
  ["output_tokens", /completion|output|decode|generat|osl|(^|_)out(_|$)|resp.*(tok|len)/],
  ["prompt", /prompt|message|question|query|text|content|problem|article|document|input|body/],
  ["session", /session|conversation|thread|chat_?id/],
];

function isTextValue(value: unknown): boolean {
  return typeof value === "string" ? /\p{L}/u.test(value) : Array.isArray(value);
}

export function collectFields(records: JsonObject[]): FieldIndex {
  const fields: FieldIndex = new Map();
  const addFields = (record: JsonObject, prefix: string, depth: number): void => {
    for (const [name, value] of Object.entries(record)) {
      const path = prefix + name;
      if (isObject(value) && depth < MAX_FIELD_DEPTH) addFields(value, `${path}.`, depth + 1);
      else if (value !== null && fields.size < MAX_FIELD_COUNT) {
        fields.set(path, fields.get(path) || isTextValue(value));
      }
    }
  };
  for (const record of records) addFields(record, "", 1);
  return fields;
}

/** Returns the value at a dotted path. A field name may itself contain dots. */
export function getFieldValue(record: JsonObject, path: string): unknown {
  if (Object.hasOwn(record, path)) return record[path];
  for (let end = path.indexOf("."); end >= 0; end = path.indexOf(".", end + 1)) {
    const child = record[path.slice(0, end)];
    if (isObject(child)) return getFieldValue(child, path.slice(end + 1));
  }
}

/** Returns the field of each role. A role that `explicit` maps to an unknown field is absent. */
export function mapColumns(fields: FieldIndex, explicit: ColumnMapping = {}): ColumnMapping {
  const pathsByName = new Map(
    [...fields.keys()].reverse().map((path) => {
      return [normalizeName(path.replace(/^(.*\.)?usage\./, "")), path];
    }),
  );
  const findField = (name: string): string | undefined => pathsByName.get(normalizeName(name));
  const mapping: ColumnMapping = {};
  for (const role of COLUMN_ROLES) {
    const name = explicit[role];
    const path = name && (fields.has(name) ? name : findField(name));
    if (path) mapping[role] = path;
  }
  for (const role of COLUMN_ROLES.filter((role) => explicit[role] === undefined)) {
    // Beside any other prompt, these names need not be a part of it.
    if (role === "context" && !/^(instruction|question|input)$/i.test(mapping.prompt ?? "")) {
      continue;
    }
    if (role === "status" && !mapping.time && !mapping.input_tokens) continue;
    const isUsable = (path?: string): boolean =>
      path !== undefined && !Object.values(mapping).includes(path) &&
      (!TEXT_ROLES.includes(role) || role === "context" || fields.get(path)!);
    const path = KNOWN_NAMES[role].split(/\s+/).map(findField).find(isUsable);
    if (path) mapping[role] = path;
  }
  return mapping;
}

/** Anthropic's `input_tokens` excludes the tokens of these fields beside it. */
const CACHE_COUNT_NAMES = ["cache_read_input_tokens", "cache_creation_input_tokens"];

/** Returns the paths of the fields whose sum is the length of the prompt. */
export function listInputPaths(path?: string): string[] {
  if (!path) return [];
  const [, prefix] = /^(.*\.|)input_tokens$/.exec(path) ?? [];
  return prefix === undefined ? [path] : [path, ...CACHE_COUNT_NAMES.map((name) => prefix + name)];
}

export function hasPromptColumn({ prompt, input_tokens }: ColumnMapping): boolean {
  return prompt !== undefined || input_tokens !== undefined;
}

/** Returns the unit that a time field's name implies; null if it implies none. */
export function inferTimeUnit(path = ""): TimeUnit | null {
  // vidur's and GuideLLM's columns.
  if (/^(arrivedat|relativetimestamp)$/.test(normalizeName(path))) return "s";
  const suffix = /[_ (](s|ms|us|ns|sec|seconds)\)?$/i.exec(path)?.[1].toLowerCase();
  return suffix?.startsWith("s") ? "s" : suffix as TimeUnit ?? null;
}

/** A name that consists only of these words reveals nothing about a log's users. */
const TIME_NAME =
  /^((req(uest)?|event|log|unix|sent|received?|submit(ted)?)[_ .-]?)?(ts?|at|when|time(stamp)?|date(time)?|epoch|offset|arriv(al|ed)|created|start(ed)?)([_ .-]?(at|time|ts|utc))?([_ ]?\(?([mun]?s|secs?|seconds)\)?)?$/i;

/** Returns the first of `names` that probably holds arrival times and is safe in a report. */
export function findTimeField(names: string[]): string | undefined {
  return names.find((name) => TIME_NAME.test(name));
}

function suggestColumns(fields: FieldIndex): ColumnMapping {
  const known = mapColumns(fields);
  const suggested: ColumnMapping = {};
  // pandas writes each column as an object keyed by row index, so such a path is a single cell.
  const paths = [...fields.keys()].filter((path) => !/\.\d+$/.test(path));
  for (const [role, pattern] of LIKELY_NAMES.filter(([role]) => !known[role])) {
    const usedPaths = Object.values({ ...known, ...suggested });
    const path = paths.find((path) =>
      /^[\w.@ ()-]{1,64}$/.test(path) && !usedPaths.includes(path) &&
      (role === "time" || role === "session" || fields.get(path) === (role === "prompt")) &&
      pattern.test(path.toLowerCase().replace(/[ .-]/g, "_"))
    );
    if (path) suggested[role] = path;
  }
  return hasPromptColumn({ ...known, ...suggested })
    ? suggested
    : { ...suggested, prompt: "FIELD" };
}

/** Creates an error that lists the names in `fields`, never their values, and suggests a mapping. */
export function createColumnError(code: string, cause: string, fields: FieldIndex): RunbindError {
  const names = new NameList();
  for (const path of fields.keys()) names.add(path);
  const message = `${cause}. Its fields are ${names.toArray().join(", ") || "all empty"}`;
  const value = formatColumnMapping(suggestColumns(fields)) || undefined;
  return createInputError(code, message)
    .withAdvice({ action: "set", field: "workload.columns", value });
}

/** Rejects a table whose output lengths have an unknown name, and would become the default. */
function rejectUnmappedOutput(fields: FieldIndex, mapping: ColumnMapping): void {
  if (!mapping.input_tokens || mapping.output_tokens || mapping.reply) return;
  const path = suggestColumns(fields).output_tokens;
  if (!path || Object.values(mapping).includes(path)) return;
  const cause = `the trace has no field with the role output_tokens; ${path} may have it`;
  throw createInputError("unknown_column", cause).withAdvice(
    ...[path, ""].map((field) => ({
      action: "set" as const,
      field: "workload.columns",
      value: `output_tokens=${field}`,
      purpose: field ? "to replay its lengths" : "to ignore it",
    })),
  );
}

/** Like `mapColumns`, but requires every explicit field, and a prompt or an input length. */
export function requireColumns(fields: FieldIndex, explicit: ColumnMapping = {}): ColumnMapping {
  const mapping = mapColumns(fields, explicit);
  const missingRole = COLUMN_ROLES.find((role) => explicit[role] && !mapping[role]);
  if (!missingRole && hasPromptColumn(mapping)) {
    if (explicit.output_tokens === undefined) rejectUnmappedOutput(fields, mapping);
    return mapping;
  }
  const cause = missingRole
    ? `the trace has no field ${JSON.stringify(explicit[missingRole])} for the role ${missingRole}`
    : "the trace has no field with the role prompt or input_tokens";
  throw createColumnError("unknown_column", cause, fields);
}
