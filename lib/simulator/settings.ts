import * as v from "valibot";
import { createIntegerSchema, createNumberSchema } from "../schema/parse.ts";

const createMsSchema = (defaultMs: number) =>
  v.optional(createNumberSchema(0, 3_600_000), defaultMs);

export const OUTPUT_FAULTS = ["swap", "truncate", "loop", "tool-call", "characters"] as const;

export const SimulatorSettings = v.strictObject({
  model: v.optional(v.string(), "runbind-sim"),
  /** Further model names that it accepts and lists, as a server does for LoRA adapters. */
  adapters: v.optional(v.array(v.string()), []),
  /** Prefill takes `ttft_ms`, plus `prefill_ms_per_token` for each uncached prompt token. */
  ttft_ms: createMsSchema(20),
  prefill_ms_per_token: createMsSchema(0.05),
  /** A decode step takes `itl_ms`, plus `itl_ms_per_request` for each other running request. */
  itl_ms: createMsSchema(5),
  itl_ms_per_request: createMsSchema(0.1),
  /** The maximum number of running requests; further requests are queued. */
  slots: v.optional(createIntegerSchema(1, 1_000_000), 256),
  cache_tokens: v.optional(createIntegerSchema(0, 1e9), 1_000_000),
  context_length: v.optional(createIntegerSchema(1, 1e9), 262_144),
  /** The model sees only this many tokens at the end of a prompt, and the engine reports no error. */
  context_window: v.optional(createIntegerSchema(1, 1e9)),
  /** While over `fault_above` requests are running or queued, `fault_rate` of the replies get one. */
  fault: v.optional(v.array(v.picklist(OUTPUT_FAULTS)), []),
  fault_rate: v.optional(createNumberSchema(0, 1), 0.25),
  fault_above: v.optional(createIntegerSchema(0, 1_000_000), 1),
  fault_seed: v.optional(createIntegerSchema(0, 2 ** 32 - 1), 0),
  /** The fraction of probes that the model answers wrongly at any load. */
  wrong_answer_rate: v.optional(createNumberSchema(0, 1), 0),
});
export type SimulatorSettings = v.InferOutput<typeof SimulatorSettings>;
