import * as v from "valibot";
import { Sha256 } from "./parse.ts";
import { TimeUnit, TRACE_FORMATS } from "./trace_options.ts";

/** Counts the values in the half-open interval [from, to). */
const HistogramBin = v.object({ from: v.number(), to: v.number(), count: v.number() });
export type HistogramBin = v.InferOutput<typeof HistogramBin>;

export const TraceDistribution = v.object({
  count: v.number(),
  mean: v.number(),
  min: v.number(),
  p50: v.number(),
  p90: v.number(),
  p99: v.number(),
  max: v.number(),
  histogram: v.array(HistogramBin),
});
export type TraceDistribution = v.InferOutput<typeof TraceDistribution>;

/** `estimated` lengths are derived from recorded text, at four characters per token. */
const Lengths = v.object({ ...TraceDistribution.entries, estimated: v.boolean() });

/** Statistics of a trace. A value that cannot be derived from the file is null. */
export const Inspection = v.object({
  sha256: Sha256,
  format: v.picklist(TRACE_FORMATS),
  requests: v.number(),
  sessions: v.number(),
  multi_turn_sessions: v.number(),
  /** Only if the sessions are trees. */
  trees: v.optional(v.object({
    /** The agents that another agent starts, and their requests. */
    children: v.number(),
    child_requests: v.number(),
    /** The requests that wait for more than one request. */
    joins: v.number(),
  })),
  /** Exact sums of the rows' lengths; null unless every row specifies its length. */
  input_tokens: v.nullable(v.number()),
  output_tokens: v.nullable(v.number()),
  /** Tokens of session history that later turns resend, in addition to `input_tokens`. */
  carried_tokens: v.nullable(v.number()),
  duration_seconds: v.nullable(v.number()),
  requests_per_second: v.nullable(v.number()),
  /** The fraction of input tokens that would hit an unlimited prefix cache. */
  prefix_reuse: v.nullable(v.number()),
  prefix_reuse_estimated: v.boolean(),
  /** Tokens per hash id; null if the trace has no hash ids. */
  block_size: v.nullable(v.number()),
  distributions: v.object({
    input_tokens: v.nullable(Lengths),
    output_tokens: v.nullable(Lengths),
    /** Seconds from the first request. */
    arrival_seconds: v.nullable(TraceDistribution),
    arrival_gap_ms: v.nullable(TraceDistribution),
    turns: TraceDistribution,
    /** `append_tokens` and `overlap_ratio` exclude each session's first turn. */
    append_tokens: v.nullable(TraceDistribution),
    overlap_ratio: v.nullable(TraceDistribution),
  }),
  left_out: v.record(v.string(), v.number()),
  /** Fields or columns that affect no request. Absent for a trace that 0.1.0 stored. */
  unused_fields: v.optional(v.array(v.string())),
  /** Present if the timestamps are Unix time in a unit other than the format's default. */
  inferred_time_unit: v.optional(TimeUnit),
  /** The field that has each role, in the `table` format. */
  columns: v.optional(v.record(v.string(), v.string())),
});
export type Inspection = v.InferOutput<typeof Inspection>;
