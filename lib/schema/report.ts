import * as v from "valibot";
import { Comparison } from "./comparison.ts";
import { Cost, Energy, SpeculativeDecoding } from "./efficiency.ts";
import { Load, Slo, TRANSPORT_NAMES } from "./manifest.ts";
import { Metrics, Rates } from "./metrics.ts";
import { OutputCheck } from "./output_check.ts";
import { AnyObject } from "./parse.ts";

export { Comparison, Difference, SummaryMetrics } from "./comparison.ts";
export * from "./metrics.ts";

export const REPORT_SCHEMA = "runbind.report/v2";
/** Every schema that `verify` and `compare` read. */
export const REPORT_SCHEMAS = ["runbind.report/v1", REPORT_SCHEMA] as const;
export const CLAIM_BOUNDARY = "OPERATOR_DECLARED_NOT_RUNTIME_ATTESTED";

const number = v.number();
const text = v.string();
/** Null means "not measured", never zero. */
const nullableNumber = v.nullable(number);

export const AdviceSchema = v.object({
  action: v.picklist(["set", "check", "increase", "decrease", "remove"]),
  field: text,
  value: v.optional(v.union([text, number, v.boolean(), v.null()])),
  engine: v.optional(text),
  required: v.optional(v.literal(true)),
  purpose: v.optional(text),
});

export const VerdictState = v.picklist(["MEASURED", "INVALID", "FAILED", "BLOCKED"]);
export type VerdictState = v.InferOutput<typeof VerdictState>;

export const Verdict = v.object({
  state: VerdictState,
  reasons: v.array(text),
  /** Settings to change for a different verdict. Absent in v1. */
  advice: v.optional(v.array(AdviceSchema)),
});
export type Verdict = v.InferOutput<typeof Verdict>;

export const Binding = v.object({
  manifest_sha256: text,
  subject_sha256: text,
  workload_sha256: text,
  endpoint_sha256: text,
  requests_sha256: text,
});
export type Binding = v.InferOutput<typeof Binding>;

/** Values scraped from the engine's Prometheus endpoint during a step. They are not verified. */
export const ServerMetrics = v.object({
  max_queue: nullableNumber,
  max_kv_usage: nullableNumber,
  cache_hit_share: nullableNumber,
  /** Only if the engine drafted tokens during the step. */
  speculative_decoding: v.optional(SpeculativeDecoding),
  /** Of the first repeat, in seconds from the step's start. */
  samples: v.array(
    v.object({ at_seconds: number, queue: nullableNumber, kv_usage: nullableNumber }),
  ),
});
export type ServerMetrics = v.InferOutput<typeof ServerMetrics>;

export const StopCause = v.picklist([
  "cancelled",
  "engine_down",
  "hopeless",
  "worker_lost",
  "rate_limited",
  "over_budget",
]);
export type StopCause = v.InferOutput<typeof StopCause>;

/** One engine at one load, with its repeats pooled. */
export const StepResult = v.object({
  ...Metrics.entries,
  engine: text,
  step: number,
  load: Load,
  ...Verdict.entries,
  binding: Binding,
  /** The salt of each repeat; empty if the prompts were not salted. */
  salts: v.array(text),
  /** Why the step stopped before completing its plan. */
  stopped: v.nullable(StopCause),
  /** The request rate of a timed replay's schedule. Absent for other loads, and in v1. */
  planned_rate: v.optional(nullableNumber),
  requests: v.object({ planned: number, ...Metrics.entries.requests.entries }),
  client: v.object({
    ...Metrics.entries.client.entries,
    /** From the event-loop probe of the worst thread. */
    stall_share: nullableNumber,
    behind_share: nullableNumber,
    max_stall_ms: nullableNumber,
    /** A lower bound on the share of the time in which that thread waited for a CPU. */
    cpu_wait_share: v.optional(nullableNumber),
    threads: number,
    /** The sum of the delays that rate limits imposed on closed-loop slots; absent if 0. */
    backoff_seconds: v.optional(number),
  }),
  server: v.nullable(ServerMetrics),
  /** Only with the manifest's `check_output`. */
  output_check: v.optional(OutputCheck),
  /** Only if an engine of the run declares `gpus` or a price. */
  cost: v.optional(Cost),
  /** Only if the engine has `power_metrics`. */
  energy: v.optional(Energy),
});
export type StepResult = v.InferOutput<typeof StepResult>;

export const Capacity = v.object({
  engine: text,
  /** The highest load that met the SLO twice; null if none did. */
  load: v.nullable(Load),
  /** `high` is the lowest load that violated the SLO; null if none did. */
  bracket: v.object({ low: v.nullable(Load), high: v.nullable(Load) }),
  share: number,
  confirmed: v.boolean(),
  /** Present if the step at `bracket.high` failed its output check. */
  output_check_failed: v.optional(v.literal(true)),
  limited_by: v.picklist(["engine", "client", "steps"]),
  /** Measured at `load`, in the steady state if the step reached one. Absent in v1. */
  throughput: v.optional(v.nullable(Rates)),
});
export type Capacity = v.InferOutput<typeof Capacity>;

export const WorkerInfo = v.object({
  id: text,
  version: text,
  clock_offset_ms: number,
  clock_uncertainty_ms: number,
  threads: number,
  /** Why the coordinator dropped the worker, if it did. */
  lost: v.optional(text),
});
export type WorkerInfo = v.InferOutput<typeof WorkerInfo>;

export const WorkloadInfo = v.object({
  /** A trace format, `synthetic` or `declared`. */
  source: text,
  /** Rows of the trace that were not replayed, by cause. */
  left_out: v.record(text, number),
  /** The sampler's summary, if the trace was sampled. */
  sample: v.nullable(AnyObject),
  /** Fields or columns of the trace that affect no request. Absent in v1. */
  unused_fields: v.optional(v.array(text)),
  /** Present if the timestamps are Unix time in a unit other than the format's default. */
  inferred_time_unit: v.optional(text),
  /** The field that has each role, in the `table` format. */
  columns: v.optional(v.record(text, text)),
  /** For a table with no `time`: an unused field that may have that role, or the placeholder `FIELD`. */
  suggested_time_field: v.optional(text),
  /** Present if a row of the trace replaces an engine's model: every model that was requested. */
  requested_models: v.optional(v.array(text)),
});
export type WorkloadInfo = v.InferOutput<typeof WorkloadInfo>;

export const Report = v.object({
  schema: v.picklist(REPORT_SCHEMAS),
  claim_boundary: v.literal(CLAIM_BOUNDARY),
  runbind_version: text,
  started_at: text,
  finished_at: text,
  verdict: Verdict,
  /** Context that does not affect the verdict. */
  notes: v.array(text),
  /** True if an engine was runbind's own simulator. */
  simulated: v.boolean(),
  /** A native or a declared manifest. A native one includes its defaults and its salt. */
  manifest: AnyObject,
  /** Only for a declared comparison, whose digests depend on the notation of its floats. */
  manifest_text: v.optional(text),
  manifest_sha256: text,
  results_sha256: text,
  model: text,
  slo: v.nullable(Slo),
  transport: v.picklist(TRANSPORT_NAMES),
  /** The clock that timestamped the responses. If absent, it was the event loop. */
  timestamp_source: v.optional(v.picklist(["event_loop", "kernel"])),
  salt: v.nullable(text),
  cache: v.object({
    state: v.picklist(["SALTED", "RESET", "UNCONTROLLED"]),
    /** The fraction of input tokens that would hit an unlimited prefix cache; null if unknown. */
    ideal_share: nullableNumber,
  }),
  workload: WorkloadInfo,
  /** `claims` is reported by the server and is not verified. */
  engines: v.record(
    text,
    v.object({
      endpoint: text,
      claims: v.object({
        version: v.nullable(text),
        models: v.array(text),
        context_length: nullableNumber,
      }),
    }),
  ),
  results: v.array(StepResult),
  /** Each other engine against the first, at each load where both were MEASURED. */
  comparisons: v.array(Comparison),
  capacity: v.optional(v.array(Capacity)),
  workers: v.optional(v.array(WorkerInfo)),
  szl_results: v.optional(v.array(AnyObject)),
});
export type Report = v.InferOutput<typeof Report>;

export const PublicKey = v.object({ kty: v.literal("OKP"), crv: v.literal("Ed25519"), x: text });
export type PublicKey = v.InferOutput<typeof PublicKey>;

export const Envelope = v.object({
  payloadType: text,
  payload: text,
  signatures: v.array(v.object({ keyid: text, sig: text })),
});
export type Envelope = v.InferOutput<typeof Envelope>;

export const SignedReport = v.object({ report: Report, envelope: Envelope, public_key: PublicKey });
export type SignedReport = v.InferOutput<typeof SignedReport>;
