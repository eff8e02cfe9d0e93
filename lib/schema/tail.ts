import * as v from "valibot";

const number = v.number();
/** Null means "not measured", never zero. */
const nullableNumber = v.nullable(number);

export const TAIL_CAUSES = [
  "long_prompts",
  "cache_misses",
  "queueing",
  "stall",
  "long_replies",
  "high_load",
  "client",
  // They were slow at the same time, without evidence of a queue or a stall.
  "shared_delay",
  // The slowest requests resemble the others.
  "none",
  // The slowest requests are not much slower than the median.
  "no_tail",
  "too_few_requests",
] as const;
export type TailCause = typeof TAIL_CAUSES[number];

/** The values of one request, or their medians over a group. `server_*` are the engine's claims. */
const TailValues = v.object({
  ttft_ms: nullableNumber,
  /** The longest time between two consecutive output events. */
  max_gap_ms: nullableNumber,
  e2e_ms: nullableNumber,
  input_tokens: nullableNumber,
  cached_tokens: nullableNumber,
  output_tokens: nullableNumber,
  /** The other requests that were in flight at the send. */
  in_flight: nullableNumber,
  server_queue_ms: nullableNumber,
  server_prefill_ms: nullableNumber,
});
export type TailValues = v.InferOutput<typeof TailValues>;

export const SlowRequest = v.object({
  repeat: number,
  index: number,
  server_request_id: v.nullable(v.string()),
  sent_ms: number,
  ...TailValues.entries,
});
export type SlowRequest = v.InferOutput<typeof SlowRequest>;

/** The intervals without output on any stream that delayed the slowest requests. */
export const StallSummary = v.object({
  count: number,
  /** The stalls that ended with the first token of a long prompt. */
  long_prefill_count: number,
  longest: v.object({ repeat: number, start_ms: number, duration_ms: number, in_flight: number }),
});
export type StallSummary = v.InferOutput<typeof StallSummary>;

/** What distinguishes the slowest requests by one latency. */
export const LatencyTail = v.object({
  cause: v.picklist(TAIL_CAUSES),
  /** For a cause with several tests: the observation from which the cause is inferred. */
  evidence: v.optional(
    v.picklist([
      "server_queue",
      "in_flight",
      "slot_wait",
      "shared_wait",
      "long_prefill",
      "no_output",
      "preceding_prompt",
    ]),
  ),
  /** For a cause that is tested on each request: the slow requests that have it. */
  matched_count: v.optional(number),
  /** The latency's median over the step; for ITL, over all gaps. */
  p50_ms: number,
  /** The size of the slow group, its median latency and its other medians; null if it is empty. */
  slow: v.nullable(v.object({
    count: number,
    latency_ms: number,
    /** The requests whose TTFT includes connection setup. */
    handshakes: number,
    ...TailValues.entries,
  })),
  stalls: v.optional(StallSummary),
  slowest: v.array(SlowRequest),
});
export type LatencyTail = v.InferOutput<typeof LatencyTail>;

export const TAIL_METRICS = ["ttft", "itl", "e2e"] as const;
export type TailMetric = typeof TAIL_METRICS[number];

/** Covers the `ok` requests of all repeats. A latency is null if no request has it. */
export const Tail = v.object({
  typical: TailValues,
  ttft: v.nullable(LatencyTail),
  /** Requests are ranked by their longest gap. */
  itl: v.nullable(LatencyTail),
  e2e: v.nullable(LatencyTail),
  /** The failed requests that were slow by TTFT or E2E, if any, and their longest duration. */
  slow_failures: v.optional(v.object({ count: number, longest_ms: number })),
  /** TTFT, or E2E without streaming, in bins of similar uncached prompt length. */
  by_uncached_tokens: v.array(
    v.object({ tokens: number, count: number, p50: number, p99: number, max: number }),
  ),
});
export type Tail = v.InferOutput<typeof Tail>;

/** One value per slice of a timeline; null for a slice without samples. */
export const PercentileSeries = v.object({
  p50: v.array(nullableNumber),
  p99: v.array(nullableNumber),
  max: v.array(nullableNumber),
});
export type PercentileSeries = v.InferOutput<typeof PercentileSeries>;
