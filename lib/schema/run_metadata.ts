// What the store records about a run outside its signed report.
import * as v from "valibot";
import { AnyObject } from "./parse.ts";

export const MAX_NAME_LENGTH = 120;
export const MAX_LABEL_COUNT = 32;
export const MAX_LABEL_VALUE_LENGTH = 256;

/** C0 and C1 controls, line separators and bidirectional controls. */
const PRINTABLE_TEXT =
  // deno-lint-ignore no-control-regex
  /^[^\u0000-\u001f\u007f-\u009f\u2028\u2029\u202a-\u202e\u2066-\u2069]*$/;
const LABEL_KEY = "[A-Za-z0-9][A-Za-z0-9._/-]{0,62}";
const LABEL_KEY_RULE = "up to 63 letters, digits, dots, slashes, dashes or underscores";

export function createPrintableTextSchema(maxLength: number) {
  return v.pipe(
    v.string(),
    v.minLength(1, "must not be empty"),
    v.maxLength(maxLength, `must be at most ${maxLength} characters`),
    v.regex(PRINTABLE_TEXT, "must not contain control characters"),
    v.check((text) => text.isWellFormed(), "must be valid Unicode"),
  );
}

export const RunName = createPrintableTextSchema(MAX_NAME_LENGTH);

const LabelKey = v.pipe(
  v.string(),
  v.regex(new RegExp(`^${LABEL_KEY}$`), `must be a key of ${LABEL_KEY_RULE}`),
);
const LabelValue = createPrintableTextSchema(MAX_LABEL_VALUE_LENGTH);

export const Labels = v.pipe(
  v.record(LabelKey, LabelValue),
  v.maxEntries(MAX_LABEL_COUNT, `must have at most ${MAX_LABEL_COUNT} entries`),
);
export type Labels = v.InferOutput<typeof Labels>;

/** Each is `KEY=VALUE`, or `KEY` for any value. A run must match all of them. */
export const LabelSelectors = v.pipe(
  v.array(v.pipe(
    v.string(),
    v.regex(
      new RegExp(`^${LABEL_KEY}(=.{1,${MAX_LABEL_VALUE_LENGTH}})?$`),
      `must be KEY=VALUE or KEY, with a key of ${LABEL_KEY_RULE}`,
    ),
  )),
  v.maxLength(MAX_LABEL_COUNT, `must have at most ${MAX_LABEL_COUNT} items`),
);

/** Splits at the first `=`. The value is undefined if there is none. */
export function splitLabel(text: string): [key: string, value: string | undefined] {
  const index = text.indexOf("=");
  return index < 0 ? [text, undefined] : [text.slice(0, index), text.slice(index + 1)];
}

export const RunMetadata = v.strictObject({
  name: v.optional(RunName),
  labels: v.optional(Labels),
});
export type RunMetadata = v.InferOutput<typeof RunMetadata>;

/** A JSON merge patch: an absent field or label is kept, and a null one is removed. */
export const MetadataPatch = v.strictObject({
  name: v.optional(v.nullable(RunName)),
  labels: v.optional(v.record(LabelKey, v.nullable(LabelValue))),
});
export type MetadataPatch = v.InferOutput<typeof MetadataPatch>;

export const RunPatch = v.strictObject({
  ...MetadataPatch.entries,
  /** Makes the run eligible as a baseline, whatever its gate's status. */
  accepted: v.optional(v.boolean()),
});
export type RunPatch = v.InferOutput<typeof RunPatch>;

export const Headline = v.object({
  /** A metric name of `GET /v1/trend`. */
  metric: v.string(),
  value: v.number(),
  engine: v.string(),
  load: AnyObject,
  /** For example "1,204 output tokens/s". */
  text: v.string(),
});
export type Headline = v.InferOutput<typeof Headline>;

export const RunSummary = v.object({
  /** Each engine's URL, by name. */
  endpoints: v.record(v.string(), v.string()),
  /** For example "synthetic, 512 in, 128 out, 100 requests". */
  workload: v.string(),
  /** Equal for runs whose workloads can be compared, at any load. */
  workload_id: v.string(),
  /** For example "concurrency 1 to concurrency 64 (7 steps)". */
  load: v.string(),
  /** Null unless the verdict is MEASURED. */
  headline: v.nullable(Headline),
});
export type RunSummary = v.InferOutput<typeof RunSummary>;

/** `no_baseline`: there was nothing to compare with. `pending`: the gate has not been evaluated. */
export const RunGate = v.object({
  status: v.picklist(["passed", "regressed", "inconclusive", "no_baseline", "pending"]),
  /** The id of the baseline run. */
  baseline: v.nullable(v.string()),
});
export type RunGate = v.InferOutput<typeof RunGate>;
