import type { Load } from "./manifest.ts";

/** Over the step's latest 1,000 requests. `p99` is null with fewer than 100 samples. */
export interface LivePercentiles {
  p50: number | null;
  p99: number | null;
}

/** The progress of a run, emitted several times per second. The values are approximate. */
export type Progress =
  | { phase: "preflight"; hashed: number; planned: number }
  /** With `probes`, the idle engine is receiving those of the output check. */
  | { phase: "warmup"; engine: string; probes?: { sent: number; planned: number } }
  | {
    phase: "measuring";
    engine: string;
    step: number;
    repeat: number;
    /** From 1, counting every engine and repeat. */
    step_number: number;
    /** Null in a search. */
    step_count: number | null;
    load: Load;
    /** The planned rate or concurrency at this time; null unless `load` has stages. */
    current_load: number | null;
    /** Null for a closed loop that is bounded only by a duration. */
    planned: number | null;
    /** Null for a closed loop with no time limit. */
    planned_seconds: number | null;
    ok: number;
    /** Includes cancelled requests. */
    failed: number;
    /** As planned by `workload.cancel_share`; in neither `ok` nor `failed`. */
    disconnected: number;
    in_flight: number;
    elapsed_seconds: number;
    /** The completed fraction of the step, from 0 to 1. */
    share: number;
    /** An estimate for this step; null until there is a basis for one. */
    remaining_seconds: number | null;
    /** The same for the whole run; null in a search, or if a later step has no planned duration. */
    run_remaining_seconds: number | null;
    mean_ttft_ms: number | null;
    ttft_ms: LivePercentiles;
    tpot_ms: LivePercentiles;
    e2e_ms: LivePercentiles;
    requests_per_second: number | null;
    output_tokens_per_second: number | null;
  };

export type MeasuringProgress = Extract<Progress, { phase: "measuring" }>;
