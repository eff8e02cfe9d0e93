// How a step's metrics change over time: with a ramp's load, or as drift under a constant load.
import * as v from "valibot";

const number = v.number();
/** Null means "not measured", never zero. */
const nullableNumber = v.nullable(number);

/** A percentile is null with fewer than five samples above it, except p50. */
const Percentiles = v.object({ p50: nullableNumber, p90: nullableNumber, p99: nullableNumber });

/** A part of a step with stages. Counts and latencies are of the requests that were due in it. */
export const LoadInterval = v.object({
  /** The index in `load.stages`. */
  stage: number,
  start_seconds: number,
  end_seconds: number,
  /** The rate or the concurrency at its start and at its end. */
  load_from: number,
  load_to: number,
  requests: number,
  ok: number,
  failed: number,
  goodput_share: nullableNumber,
  late_share: nullableNumber,
  /** The rate of `requests`. The other rates are of the replies that were generated in it. */
  offered_per_second: number,
  requests_per_second: number,
  output_tokens_per_second: nullableNumber,
  ttft_ms: Percentiles,
  tpot_ms: Percentiles,
  e2e_ms: Percentiles,
});
export type LoadInterval = v.InferOutput<typeof LoadInterval>;

/** The first request at which too many of the latest `window_requests` had missed the SLO. */
export const SloMiss = v.object({
  /** Its due time, and the rate or the concurrency at that time. */
  at_seconds: number,
  load: number,
  /** The load at the window's earliest miss. The misses began between it and `load`. */
  onset_load: number,
  window_requests: number,
  window_misses: number,
  /** The share of the window's misses that the client sent late. */
  late_share: number,
  /** The goodput share of the later requests; high if the engine recovered. */
  later_goodput_share: nullableNumber,
});
export type SloMiss = v.InferOutput<typeof SloMiss>;

/** A step that stopped early has only the stages and intervals that it completed. */
export const RampMetrics = v.object({
  stages: v.array(LoadInterval),
  /** Each stage whose load changes is divided into parts. */
  intervals: v.array(LoadInterval),
  /** Null without an SLO, or if no window missed it. */
  slo_miss: v.nullable(SloMiss),
});
export type RampMetrics = v.InferOutput<typeof RampMetrics>;

export const DRIFT_METRICS = [
  "ttft_p50_ms",
  "tpot_p50_ms",
  "e2e_p50_ms",
  "requests_per_second",
  "output_tokens_per_second",
  "error_rate",
  "mean_input_tokens",
  "mean_output_tokens",
] as const;

const TimeWindow = v.object({ from_seconds: number, to_seconds: number });

export const Drift = v.object({
  start: TimeWindow,
  end: TimeWindow,
  metrics: v.array(v.object({
    metric: v.picklist(DRIFT_METRICS),
    start: number,
    end: number,
    /** Relative to `start`; null if that is 0. */
    change: nullableNumber,
    /** The smallest difference between `start` and `end` that counts as drift. */
    threshold: number,
    drifted: v.boolean(),
  })),
});
export type Drift = v.InferOutput<typeof Drift>;
