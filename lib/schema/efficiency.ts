// The cost, energy and speculative decoding fields of a step's result.
import * as v from "valibot";

const number = v.number();
const nullableNumber = v.nullable(number);

/**
 * Derived from the step's metrics and its engine's declared `gpus` and price. All are null unless
 * the step is MEASURED. Each `per_…` cost divides the whole cost of the step.
 */
export const Cost = v.object({
  /** 1000 / the median TPOT in ms. */
  output_tokens_per_second_per_user: nullableNumber,
  output_tokens_per_second_per_gpu: nullableNumber,
  input_tokens_per_second_per_gpu: nullableNumber,
  requests_per_second_per_gpu: nullableNumber,
  per_million_output_tokens: nullableNumber,
  /** Input and output tokens together. */
  per_million_total_tokens: nullableNumber,
  per_thousand_requests: nullableNumber,
  per_audio_hour: nullableNumber,
});
export type Cost = v.InferOutput<typeof Cost>;

/** The energy that the GPUs used between two times, in ms from the start of a repeat. */
export const EnergyWindow = v.object({ from_ms: number, to_ms: number, joules: number });
export type EnergyWindow = v.InferOutput<typeof EnergyWindow>;

/** Derived from the windows, and from the requests that were served within them. */
export const EnergyRates = v.object({
  mean_watts: nullableNumber,
  joules_per_output_token: nullableNumber,
  /** Input and output tokens together. */
  joules_per_total_token: nullableNumber,
  joules_per_request: nullableNumber,
});
export type EnergyRates = v.InferOutput<typeof EnergyRates>;

/** Read from the engine's `power_metrics` exporter, whose values are not verified. */
export const Energy = v.object({
  ...EnergyRates.entries,
  /** Why the rates are null; null if they were measured. */
  reason: v.nullable(v.string()),
  /** The exporter's metric, without any prefix. */
  metric: v.nullable(v.string()),
  gpu_count: nullableNumber,
  /** The observed time between changes of a value; at least the scrape interval. */
  refresh_seconds: nullableNumber,
  /** One per repeat; empty if there is a `reason`. */
  windows: v.array(EnergyWindow),
});
export type Energy = v.InferOutput<typeof Energy>;

/** Reported by the engine. The counts are null if it publishes only gauges. */
export const SpeculativeDecoding = v.object({
  /** Accepted draft tokens / draft tokens. */
  acceptance_rate: nullableNumber,
  /** Tokens per verification step, including the target model's own token. */
  acceptance_length: nullableNumber,
  drafts: nullableNumber,
  draft_tokens: nullableNumber,
  accepted_tokens: nullableNumber,
});
export type SpeculativeDecoding = v.InferOutput<typeof SpeculativeDecoding>;
