import * as v from "valibot";
import { COLUMN_ROLES, COLUMN_SYNTAX, parseColumnMapping } from "./column_mapping.ts";
import { createIntegerSchema, createNumberSchema } from "./parse.ts";

/** The type checker requires `FORMATS` in traces/registry.ts to have exactly these keys. */
export const TRACE_FORMATS = [
  "weka",
  "dag_jsonl",
  "inputs_json",
  "dynamo",
  "otel",
  "agentic_mooncake",
  "mooncake",
  "openai",
  "bailian",
  "azure",
  "burstgpt",
  "audio",
  "sharegpt",
  "single_turn",
  "multi_turn",
  "litellm",
  "table",
  "text",
] as const;

export type TraceFormat = typeof TRACE_FORMATS[number];

export const TimeUnit = v.picklist(["s", "ms", "us", "ns"]);
export type TimeUnit = v.InferOutput<typeof TimeUnit>;

/** The maximum prompt or reply length in a row or a manifest. */
export const MAX_TOKENS = 10_000_000;

/** An object, or the same pairs as text, which a URL's query can hold. */
const Columns = v.union([
  v.strictObject(v.entriesFromList(COLUMN_ROLES, v.optional(v.pipe(v.string(), v.maxLength(256))))),
  v.pipe(
    v.string(),
    v.maxLength(2048),
    v.check((text) => Boolean(parseColumnMapping(text)), `must be pairs of ${COLUMN_SYNTAX}`),
  ),
], `must map roles to field names; the roles are ${COLUMN_ROLES.join(", ")}`);

/** Options for reading a trace. A manifest's `workload` has the same fields. */
export const ReadOptions = v.strictObject({
  format: v.optional(v.picklist(TRACE_FORMATS)),
  block_size: v.optional(createIntegerSchema(1, MAX_TOKENS)),
  time_unit: v.optional(TimeUnit),
  columns: v.optional(Columns),
  skip_bad_rows: v.optional(v.boolean()),
});
export type ReadOptions = v.InferOutput<typeof ReadOptions>;

/** The sampler's options, before it applies its defaults and `profile`. */
export const SampleOptions = v.strictObject({
  profile: v.optional(v.picklist(["default", "small-append"])),
  target_duration_s: v.optional(createNumberSchema(0.001, 1e9)),
  start_time_s: v.optional(createNumberSchema(0, 1e12)),
  session_sample_rate: v.optional(createNumberSchema(0, 1)),
  max_requests: v.optional(createIntegerSchema(1, 1e9)),
  min_turns: v.optional(createIntegerSchema(1, 1e9)),
  min_initial_input_tokens: v.optional(createIntegerSchema(0, MAX_TOKENS)),
  max_initial_input_tokens: v.optional(createIntegerSchema(0, MAX_TOKENS)),
  max_append_input_tokens: v.optional(createIntegerSchema(0, MAX_TOKENS)),
  max_output_tokens: v.optional(createIntegerSchema(0, MAX_TOKENS)),
  min_overlap_ratio: v.optional(createNumberSchema(0, 1)),
});
export type SampleOptions = v.InferOutput<typeof SampleOptions>;
