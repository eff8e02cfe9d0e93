import * as v from "valibot";
import { MAX_DURATION_SECONDS } from "./stages.ts";
import { AgentOptions } from "./agent_options.ts";
import { AnyObject, createIntegerSchema, createNumberSchema, Sha256 } from "./parse.ts";
import { MAX_TOKENS, ReadOptions, SampleOptions } from "./trace_options.ts";
import { getBounds } from "./workload_values.ts";

export const MAX_STEP_REQUESTS = 10_000_000;
export const API_NAMES = [
  "chat",
  "completions",
  "responses",
  "messages",
  "embeddings",
  "rerank",
  "rerank-tei",
  "transcription",
] as const;

export const Label = v.pipe(
  v.string(),
  v.minLength(1, "must not be empty"),
  v.maxLength(512, "must be at most 512 characters"),
);

/** An integer, or a range that is sampled uniformly for each request. */
function createRangeSchema(min: number, max: number) {
  const bound = createIntegerSchema(min, max);
  return v.union([
    bound,
    v.pipe(
      v.strictObject({ min: bound, max: bound }),
      v.check((range) => range.min <= range.max, "must have min no larger than max"),
    ),
  ], `must be an integer from ${min} to ${max}, or {min, max}`);
}
export type IntegerOrRange = number | { min: number; max: number };

const Synthetic = v.pipe(
  v.strictObject({
    input_tokens: createRangeSchema(1, MAX_TOKENS),
    /** Required if the API generates tokens. */
    output_tokens: v.optional(createRangeSchema(1, MAX_TOKENS)),
    prefix_tokens: v.optional(createIntegerSchema(0, MAX_TOKENS)),
    turns: v.optional(createIntegerSchema(1, 1000)),
    think_ms: v.optional(createRangeSchema(0, 3_600_000)),
    append_tokens: v.optional(createRangeSchema(1, MAX_TOKENS)),
    fan_out: v.optional(createIntegerSchema(0, 64)),
    spawn_every: v.optional(createIntegerSchema(1, 999)),
    child_turns: v.optional(createIntegerSchema(1, 1000)),
    child_input_tokens: v.optional(createRangeSchema(1, MAX_TOKENS)),
  }),
  v.check(
    ({ turns = 1, append_tokens, fan_out, spawn_every = 1 }) =>
      turns > (fan_out ? spawn_every : append_tokens ? 1 : 0),
    "must have turns above 1 for append_tokens, and above spawn_every (default: 1) for fan_out",
  ),
  v.check(
    (lengths) =>
      Boolean(lengths.fan_out) ||
      !(lengths.spawn_every ?? lengths.child_turns ?? lengths.child_input_tokens),
    "accepts spawn_every, child_turns and child_input_tokens only with fan_out",
  ),
  v.check(
    ({ turns = 1, fan_out = 0, spawn_every = 1, child_turns = 1 }) =>
      turns + Math.floor((turns - 1) / spawn_every) * fan_out * child_turns <= 10_000,
    "must have at most 10000 requests in a session",
  ),
  v.forward(
    v.check(
      ({ prefix_tokens = 0, child_input_tokens = Infinity }) =>
        prefix_tokens <= getBounds(child_input_tokens).min,
      "must not exceed child_input_tokens, which includes it",
    ),
    ["prefix_tokens"],
  ),
  v.forward(
    v.check(
      (lengths) => (lengths.prefix_tokens ?? 0) <= getBounds(lengths.input_tokens).min,
      "must not exceed input_tokens, which includes it",
    ),
    ["prefix_tokens"],
  ),
);
export type Synthetic = v.InferOutput<typeof Synthetic>;

function hasUnsafeNumber(value: unknown): boolean {
  if (typeof value === "number") return Math.abs(value) > Number.MAX_SAFE_INTEGER;
  return typeof value === "object" && value !== null && Object.values(value).some(hasUnsafeNumber);
}

const RESERVED_FIELDS = [
  "model",
  "messages",
  "prompt",
  "stream",
  "max_tokens",
  "max_completion_tokens",
];

export const Extra = v.pipe(
  AnyObject,
  v.check(
    (extra) => RESERVED_FIELDS.every((key) => !(key in extra)),
    `must not set ${RESERVED_FIELDS.join(", ")}, which runbind sets`,
  ),
  v.check((extra) => (extra.n ?? 1) === 1, "must not request more than one choice (n)"),
  v.check(
    (extra) => !hasUnsafeNumber(extra),
    "must not contain a number beyond 2^53, which cannot be hashed exactly",
  ),
);

export const Api = v.picklist(API_NAMES);
export const MaxTokensField = v.picklist(["max_tokens", "max_completion_tokens"]);

/** Relative weights by model name. */
const ModelMix = v.pipe(
  v.record(Label, createNumberSchema(0.000001, 1_000_000)),
  v.minEntries(1, "must name a model"),
  v.maxEntries(256, "must name at most 256 models"),
);

const ImageSize = v.pipe(
  v.string(),
  v.check(
    (size) =>
      /^[1-9]\d*x[1-9]\d*$/.test(size) &&
      size.split("x").every((side) => Number(side) >= 16 && Number(side) <= 8192),
    "must be WIDTHxHEIGHT in pixels, such as 512x512, each from 16 to 8192",
  ),
);

const TRACE_FIELDS = [
  "format",
  "block_size",
  "time_unit",
  "columns",
  "skip_bad_rows",
  "sample",
  "output_tokens",
  "max_input_tokens",
  "max_output_tokens",
] as const;

export const Workload = v.pipe(
  v.strictObject({
    synthetic: v.optional(Synthetic),
    trace_sha256: v.optional(Sha256),
    ...ReadOptions.entries,
    sample: v.optional(SampleOptions),
    output_tokens: v.optional(createIntegerSchema(1, MAX_TOKENS)),
    max_input_tokens: v.optional(createIntegerSchema(1, MAX_TOKENS)),
    max_output_tokens: v.optional(createIntegerSchema(1, MAX_TOKENS)),
    tokenizer_sha256: v.optional(Sha256),
    api: v.optional(Api, "chat"),
    batch_size: v.optional(createIntegerSchema(1, 2048)),
    query_tokens: v.optional(createIntegerSchema(1, 8192)),
    stream: v.optional(v.boolean()),
    images: v.optional(createIntegerSchema(0, 10_000)),
    image_size: v.optional(ImageSize),
    requests: v.optional(createIntegerSchema(1, MAX_STEP_REQUESTS)),
    duration_seconds: v.optional(createNumberSchema(0.001, MAX_DURATION_SECONDS)),
    cancel_share: v.optional(createNumberSchema(0, 0.99)),
    warmup: v.optional(createIntegerSchema(0, 10_000)),
    timeout_seconds: v.optional(createNumberSchema(0.01, 86_400), 600),
    seed: v.optional(createIntegerSchema(0, 2 ** 32 - 1), 0),
    salt: v.optional(Label),
    cache: v.optional(v.picklist(["salt", "verbatim", "reset"])),
    ignore_eos: v.optional(v.boolean()),
    max_tokens_field: v.optional(MaxTokensField),
    extra: v.optional(Extra),
    model_mix: v.optional(ModelMix),
    ...AgentOptions.entries,
  }),
  v.check(
    (workload) => (workload.synthetic === undefined) !== (workload.trace_sha256 === undefined),
    "must have exactly one of synthetic and trace_sha256",
  ),
  v.check(
    (workload) => !workload.synthetic || TRACE_FIELDS.every((key) => workload[key] === undefined),
    `accepts ${TRACE_FIELDS.join(", ")} only with a trace`,
  ),
);
export type Workload = v.InferOutput<typeof Workload>;
