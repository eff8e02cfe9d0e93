import * as v from "valibot";
import { Load } from "./manifest.ts";

const number = v.number();
const text = v.string();
const nullableNumber = v.nullable(number);

/** The metrics that are computed per repeat, and therefore have a confidence interval. */
export const SummaryMetrics = v.object({
  ttft_p50_ms: nullableNumber,
  ttft_p99_ms: nullableNumber,
  itl_p50_ms: nullableNumber,
  tpot_p50_ms: nullableNumber,
  e2e_p50_ms: nullableNumber,
  e2e_p99_ms: nullableNumber,
  requests_per_second: nullableNumber,
  output_tokens_per_second: nullableNumber,
  /** Only for a batched API. */
  items_per_second: v.optional(nullableNumber),
  /** Only for transcription. */
  audio_seconds_per_second: v.optional(nullableNumber),
  goodput_share: nullableNumber,
  /** The median completion time; only for sessions of several requests. */
  session_p50_ms: v.optional(nullableNumber),
});
export type SummaryMetrics = v.InferOutput<typeof SummaryMetrics>;

/** One metric of one engine against the baseline's. Each value is the mean of the repeats. */
export const Difference = v.object({
  metric: v.picklist(Object.keys(SummaryMetrics.entries) as (keyof SummaryMetrics)[]),
  /** `baseline` and `value` are null if any of their repeats lacks the metric. */
  baseline: nullableNumber,
  value: nullableNumber,
  /** Null if either value is null, or `baseline` is 0. */
  ratio: nullableNumber,
  /** The 95% confidence interval. Null without a `ratio`, or if a side has only one repeat. */
  interval: v.nullable(v.object({ low: number, high: number })),
  /**
   * `untested` if a side has one repeat or lacks the metric. `incomparable`, without a `ratio`, if
   * the metric depends on the output length, and the lengths differ or are unknown.
   */
  finding: v.picklist(["better", "worse", "indistinguishable", "untested", "incomparable"]),
});
export type Difference = v.InferOutput<typeof Difference>;

export const Comparison = v.object({
  baseline: text,
  engine: text,
  load: Load,
  /** The number of repeats in each mean of `metrics`. Absent in v1. */
  repeat_counts: v.optional(v.object({ baseline: number, engine: number })),
  metrics: v.array(Difference),
  /** Other differences between the runs, which may confound the comparison. */
  notes: v.array(text),
});
export type Comparison = v.InferOutput<typeof Comparison>;
