import * as v from "valibot";
import { SummaryMetrics } from "./comparison.ts";
import { Drift, RampMetrics } from "./ramp_metrics.ts";
import { OUTCOMES } from "./request_record.ts";
import { PercentileSeries, Tail } from "./tail.ts";

const number = v.number();
const text = v.string();
/** Null means "not measured", never zero. */
const nullableNumber = v.nullable(number);

export const Distribution = v.object({
  count: number,
  mean: nullableNumber,
  stddev: nullableNumber,
  min: nullableNumber,
  p50: nullableNumber,
  p90: nullableNumber,
  p95: nullableNumber,
  p99: nullableNumber,
  max: nullableNumber,
  /** Percentiles with fewer than five samples above them. */
  too_few_samples: v.array(v.picklist(["p50", "p90", "p95", "p99"])),
});
export type Distribution = v.InferOutput<typeof Distribution>;

const PercentileBounds = v.object({
  p50: nullableNumber,
  p90: nullableNumber,
  p95: nullableNumber,
  p99: nullableNumber,
});

/** The most by which the client's own delay can have changed each statistic. */
export const ErrorBound = v.object({
  ttft_ms: v.object({ mean: nullableNumber, ...PercentileBounds.entries }),
  itl_ms: PercentileBounds,
});
export type ErrorBound = v.InferOutput<typeof ErrorBound>;

export const Rates = v.object({
  duration_seconds: nullableNumber,
  requests_per_second: nullableNumber,
  input_tokens_per_second: nullableNumber,
  output_tokens_per_second: nullableNumber,
});
export type Rates = v.InferOutput<typeof Rates>;

export { CURVE_PERCENTILES } from "./curve_percentiles.ts";

const CacheShares = v.object({
  cached_share: nullableNumber,
  /** The share that an unlimited cache would serve from each session's own earlier requests. */
  ideal_cached_share: nullableNumber,
});

const RoleMetrics = v.object({
  ok: number,
  failed: number,
  mean_input_tokens: nullableNumber,
  ...CacheShares.entries,
  ttft_ms: Distribution,
  tpot_ms: Distribution,
  e2e_ms: Distribution,
});
export type RoleMetrics = v.InferOutput<typeof RoleMetrics>;

const SessionMetrics = v.object({
  started: number,
  completed: number,
  failed: number,
  /** The sessions without a failure that started at a start point or were cut by the step's end. */
  partial: number,
  /** Of completed sessions, from the first request's due time to the last reply's end. */
  completion_ms: Distribution,
  /** The share of the total completion time with a request of that session in flight. */
  engine_wait_share: nullableNumber,
  ...CacheShares.entries,
  parent: RoleMetrics,
  child: v.nullable(RoleMetrics),
});
export type SessionMetrics = v.InferOutput<typeof SessionMetrics>;

/** One model of a mix. Its rates are over the duration of the whole step. */
export const ModelMetrics = v.object({
  model: text,
  ok: number,
  failed: number,
  input_tokens: nullableNumber,
  output_tokens: nullableNumber,
  requests_per_second: nullableNumber,
  output_tokens_per_second: nullableNumber,
  goodput_share: nullableNumber,
  ttft_ms: Distribution,
  itl_ms: Distribution,
  tpot_ms: Distribution,
  e2e_ms: Distribution,
});
export type ModelMetrics = v.InferOutput<typeof ModelMetrics>;

/** The metrics derived from `results.jsonl` and the SLO. `verify` recomputes all of them. */
export const Metrics = v.object({
  /** `live` counts the bodies that contained live replies, which preflight cannot hash. */
  requests: v.object({
    sent: number,
    ok: number,
    failed: number,
    cancelled: number,
    /** Only with `workload.cancel_share`. They are neither `ok`, `failed` nor `cancelled`. */
    disconnected: v.optional(number),
    /** The selected requests, including those that ended before their disconnect. */
    planned_disconnects: v.optional(number),
    live: number,
  }),
  /** Each outcome other than `ok` and `disconnected`, with its most frequent messages. */
  failures: v.array(v.object({
    outcome: v.picklist(OUTCOMES),
    count: number,
    messages: v.array(v.object({ message: text, count: number })),
  })),
  /** Sums over `ok` requests. */
  tokens: v.object({
    input: nullableNumber,
    output: nullableNumber,
    /** The part of `output` that usage itemizes as reasoning. Absent in v1. */
    reasoning: v.optional(nullableNumber),
    cached: nullableNumber,
    planned_input: nullableNumber,
    planned_output: nullableNumber,
    /** Replies with fewer tokens than requested. */
    short_replies: number,
    counted_by_tokenizer: number,
  }),
  /** The name prefixes of the metrics that the API does not define, if there are any. */
  not_applicable: v.optional(v.array(text)),
  /** Only with synthetic images: their count in the `ok` requests, history included. */
  images: v.optional(number),
  /** Only for transcription: each request's E2E divided by the duration of its audio. */
  real_time_factor: v.optional(Distribution),
  ttft_ms: Distribution,
  first_answer_ms: Distribution,
  itl_ms: Distribution,
  tpot_ms: Distribution,
  e2e_ms: Distribution,
  ttft_from_due_ms: Distribution,
  e2e_from_due_ms: Distribution,
  throughput: v.object({
    ...Rates.entries,
    items_per_second: SummaryMetrics.entries.items_per_second,
    images_per_second: v.optional(nullableNumber),
    audio_seconds_per_second: SummaryMetrics.entries.audio_seconds_per_second,
    /** The same rates between ramp-up and drain; null when the step has no such window. */
    steady: v.nullable(Rates),
  }),
  /** All null without an SLO. `unmeasured` names the limits that some `ok` request lacked. */
  goodput: v.object({
    met: nullableNumber,
    share: nullableNumber,
    per_second: nullableNumber,
    unmeasured: v.array(text),
  }),
  /** Seconds of queueing delay added per second of the step; positive if a queue was growing. */
  queue_growth: nullableNumber,
  client: v.object({
    late_ms: Distribution,
    late_share: nullableNumber,
    /** The mean of `lag_ms`: the client's estimated contribution to the mean TTFT. */
    ttft_lag_ms: nullableNumber,
    peak_in_flight: number,
    /** `ok` requests whose TTFT includes connection set-up. Absent in v1. */
    handshakes_in_ttft: v.optional(number),
    /** Only with kernel timestamps. */
    error_bound: v.optional(ErrorBound),
  }),
  /** Empty unless some session had a second turn. */
  by_turn: v.array(v.object({
    turn: number,
    ok: number,
    failed: number,
    mean_input_tokens: nullableNumber,
    mean_cached_tokens: nullableNumber,
    ttft_ms: Distribution,
    tpot_ms: Distribution,
    e2e_ms: Distribution,
  })),
  /** Null unless some session has several requests. Absent in v1. */
  sessions: v.optional(v.nullable(SessionMetrics)),
  /** Only with `workload.model_mix`; sorted by name. */
  by_model: v.optional(v.array(ModelMetrics)),
  /** Values at `CURVE_PERCENTILES`; empty without samples. */
  curves: v.object({
    ttft_ms: v.array(number),
    itl_ms: v.array(number),
    tpot_ms: v.array(number),
    e2e_ms: v.array(number),
  }),
  /** The first repeat in equal slices of time. `ttft_ms` and `late_ms` are means, by send time. */
  timeline: v.object({
    slice_seconds: number,
    in_flight: v.array(number),
    output_tokens_per_second: v.array(nullableNumber),
    ttft_ms: v.array(nullableNumber),
    /** Only without streaming. */
    e2e_ms: v.optional(v.array(nullableNumber)),
    late_ms: v.array(nullableNumber),
    /**
     * By send time, or for ITL by the end of the gap. Unlike the means, these include the last,
     * partial slice. A latency that no request has is omitted. Absent before 0.2.0.
     */
    percentiles: v.optional(v.partial(v.object({
      ttft_ms: PercentileSeries,
      itl_ms: PercentileSeries,
      e2e_ms: PercentileSeries,
      late_ms: PercentileSeries,
    }))),
  }),
  /** Null without an `ok` request. Absent before 0.2.0. */
  tail: v.optional(v.nullable(Tail)),
  /** Only for a load with stages. */
  ramp: v.optional(RampMetrics),
  /** Only for a long step at a constant load. */
  drift: v.optional(Drift),
  repeats: v.array(SummaryMetrics),
  /** 95% confidence intervals of the mean across repeats; null with one repeat. */
  intervals: v.nullable(v.record(text, v.object({ mean: number, low: number, high: number }))),
  /** The digest of the sent bodies' digests, in plan order, with any live replies empty. */
  sent_sha256: text,
});
export type Metrics = v.InferOutput<typeof Metrics>;
