import * as v from "valibot";
import { Load, TRANSPORT_NAMES } from "./manifest.ts";
import { AnyObject } from "./parse.ts";
import { Binding, WorkloadInfo } from "./report.ts";

/** The result of a successful preflight, with every digest that the report will bind. */
export const PreflightSummary = v.object({
  /** By engine: the declared comparison's binding, or else that of the engine's first step. */
  bindings: v.record(v.string(), AnyObject),
  manifest: AnyObject,
  manifest_sha256: v.string(),
  /** Setting `workload.salt` to this value reproduces the digests. Null if nothing is salted. */
  salt: v.nullable(v.string()),
  /** The total of all steps; null for a search, or if only a duration bounds a step. */
  requests: v.nullable(v.number()),
  /** Estimated over all steps; null for a search, a timed closed loop, or unlimited output. */
  tokens: v.object({
    input: v.nullable(v.number()),
    output: v.nullable(v.number()),
    warmup: v.number(),
    /** Only with `check_output`: the sum of `probes[].tokens`. */
    probes: v.optional(v.number()),
    total: v.nullable(v.number()),
    budget: v.nullable(v.number()),
  }),
  /** Only with `check_output`. `step` is null for the idle engine, and `tokens` is an upper bound. */
  probes: v.optional(v.array(v.object({
    engine: v.string(),
    step: v.nullable(v.number()),
    requests: v.number(),
    tokens: v.number(),
    planned_sha256: v.string(),
  }))),
  transport: v.picklist(TRANSPORT_NAMES),
  workload: WorkloadInfo,
  /** The report's notes on the trace, such as its unused fields. */
  notes: v.array(v.string()),
  /** Only for a search whose step size is fixed by a trace, `requests` or `duration_seconds`. */
  search: v.optional(v.object({
    first_step: v.object({
      requests: v.nullable(v.number()),
      planned_seconds: v.nullable(v.number()),
    }),
    /** The sending time of all steps, for hypothetical capacities. Empty if it cannot be planned. */
    estimates: v.array(v.object({ capacity: Load, seconds: v.number() })),
  })),
  /** `requests_sha256` is null for a closed loop that is bounded only by a duration. */
  steps: v.array(v.object({
    engine: v.string(),
    step: v.number(),
    load: Load,
    requests: v.nullable(v.number()),
    /** The duration of one repeat at zero latency; null for a closed loop with no time limit. */
    planned_seconds: v.nullable(v.number()),
    binding: v.object({ ...Binding.entries, requests_sha256: v.nullable(v.string()) }),
  })),
});
export type PreflightSummary = v.InferOutput<typeof PreflightSummary>;
