import * as v from "valibot";
import type { Problem } from "../util/error.ts";
import { isObject, type JsonObject } from "../util/json.ts";
import { createValidationError, MAX_PROBLEMS } from "./validation_error.ts";

type Issue = [path: string[], message: string];

export function createPatternSchema(pattern: RegExp, message: string): v.GenericSchema<string> {
  return v.pipe(v.string(), v.regex(pattern, message));
}

export const Sha256 = createPatternSchema(/^[0-9a-f]{64}$/, "must be 64 lower-case hex digits");
export const Revision = createPatternSchema(/^[0-9a-f]{40}$/, "must be 40 lower-case hex digits");

/** Any JSON object, passed through unchanged. */
export const AnyObject = v.custom<JsonObject>(isObject, "must be an object");

export function createNumberSchema(min: number, max: number): v.GenericSchema<number> {
  const message = `must be a number from ${min} to ${max}`;
  return v.pipe(v.number(message), v.minValue(min, message), v.maxValue(max, message));
}

export function createIntegerSchema(min: number, max: number): v.GenericSchema<number> {
  const message = `must be an integer from ${min} to ${max}`;
  return v.pipe(
    v.number(message),
    v.integer(message),
    v.minValue(min, message),
    v.maxValue(max, message),
  );
}

/** Valibot's default message quotes the value, which may be a secret or very long. */
function describeIssue(issue: v.BaseIssue<unknown>): string {
  if (issue.expected === "never") return "is not a known field";
  if (issue.input === undefined) return "is required";
  return issue.expected ? `must be ${issue.expected}` : "is not valid";
}

/** Valibot reports only the first unknown key, skips `constructor`, and accepts `[]` for `{}`. */
function* findDroppedFields(input: unknown, output: unknown, path: string[]): Generator<Issue> {
  if (input === output || typeof input !== "object" || !input) return;
  if (Array.isArray(input) && isObject(output)) return yield [path, "must be an object"];
  if (typeof output !== "object" || !output) return;
  for (const [key, value] of Object.entries(input)) {
    if (value === undefined) continue;
    if (!Object.hasOwn(output, key)) yield [[...path, key], "is not a known field"];
    else yield* findDroppedFields(value, (output as JsonObject)[key], [...path, key]);
  }
}

/**
 * Validates `input` against a strict schema, and throws an error that lists every problem with its
 * path. The error contains no input value and, with `hideUnknownKeys`, no unknown field name.
 */
export function parseWithSchema<S extends v.GenericSchema>(
  schema: S,
  input: unknown,
  { label, code, hideUnknownKeys }: { label: string; code: string; hideUnknownKeys?: boolean },
): v.InferOutput<S> {
  const result = v.safeParse(schema, input, { message: describeIssue, abortPipeEarly: true });
  const issues: Issue[] = (result.issues ?? []).map((issue) => [
    issue.path?.map((item) => String(item.key)) ?? [],
    issue.message,
  ]);
  const problems = new Map<string, Problem>();
  for (const [keys, text] of [...issues, ...findDroppedFields(input, result.output, [])]) {
    const isHidden = hideUnknownKeys && text === "is not a known field";
    const path = (isHidden ? keys.slice(0, -1) : keys).map((key) => key.slice(0, 64)).join(".");
    const message = isHidden ? "has an unknown field" : text;
    if (!problems.has(path) && problems.size < MAX_PROBLEMS) problems.set(path, { path, message });
  }
  if (problems.size === 0) return result.output;
  throw createValidationError(code, label, [...problems.values()]);
}
