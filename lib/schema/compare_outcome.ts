import * as v from "valibot";
import { Load } from "./manifest.ts";
import { OutputCheck } from "./output_check.ts";
import { Comparison, Difference } from "./report.ts";

const text = v.string();
const nullableNumber = v.nullable(v.number());

/** Compares two capacities. `interval` is the range of ratios that their brackets allow. */
export const CapacityComparison = v.object({
  baseline: text,
  engine: text,
  baseline_load: Load,
  load: Load,
  ...v.pick(Difference, ["ratio", "interval", "finding"]).entries,
  notes: v.array(text),
});
export type CapacityComparison = v.InferOutput<typeof CapacityComparison>;

export const LATENCY_NAMES = ["ttft", "tpot", "e2e"] as const;
export const GATED_PERCENTILES = [50, 90, 95, 99] as const;

export const GatedMetric = v.picklist([
  ...LATENCY_NAMES.flatMap((name) => GATED_PERCENTILES.map((p) => `${name}_p${p}_ms` as const)),
  "requests_per_second",
  "output_tokens_per_second",
  "goodput_share",
  "error_rate",
  "capacity",
]);
export type GatedMetric = v.InferOutput<typeof GatedMetric>;

export const GateStatus = v.picklist(["passed", "regressed", "inconclusive"]);
export type GateStatus = v.InferOutput<typeof GateStatus>;

/** One metric of one engine at one load, tested against `max_regression`. */
export const GateCheck = v.object({
  baseline: text,
  engine: text,
  load: Load,
  metric: GatedMetric,
  /** `pooled`: over the requests of all repeats. `mean_of_repeats`: as in `comparisons`. */
  aggregation: v.picklist(["pooled", "mean_of_repeats"]),
  /** `baseline_value` and `value` are null if their report lacks the metric. */
  baseline_value: nullableNumber,
  value: nullableNumber,
  /**
   * In percent of `baseline_value`, negative if better. Null if a value is null or rises from 0.
   */
  worse_by_percent: nullableNumber,
  status: GateStatus,
  /** Why the check is inconclusive, or why it passed despite exceeding the limit. */
  reason: v.nullable(text),
});
export type GateCheck = v.InferOutput<typeof GateCheck>;

/** A metric that two report schemas define differently. */
export const DefinitionChange = v.object({ metrics: v.array(text), description: text });
export type DefinitionChange = v.InferOutput<typeof DefinitionChange>;

/** A comparison of verified reports with the first. Engine names look like "vllm (report 2)". */
export const CompareOutcome = v.object({
  /** False exactly when `status` is `regressed` or `inconclusive`. */
  passed: v.boolean(),
  /** `regressed` if any check is, else `inconclusive` if any is; null without a limit. */
  status: v.nullable(GateStatus),
  /** In percent; null if no limit was specified, and then there are no checks. */
  max_regression: nullableNumber,
  checks: v.array(GateCheck),
  /** The checks whose status is `regressed`. */
  regressions: v.array(GateCheck),
  /** Empty unless the reports have different schemas. */
  definition_changes: v.array(DefinitionChange),
  /** In argument order. */
  reports: v.array(v.object({
    schema: text,
    model: text,
    started_at: text,
    simulated: v.boolean(),
    manifest_sha256: text,
    key_fingerprint: text,
    /** One sentence per engine on the loads that met the SLO. Absent without an SLO. */
    answers: v.optional(v.array(text)),
  })),
  /** One per engine and load that is also in the baseline; empty for searches. */
  comparisons: v.array(Comparison),
  /** One per engine; empty unless the reports are searches. */
  capacities: v.array(CapacityComparison),
  /** Which engine of all the reports is cheapest within its SLO; absent if none declares a price. */
  cost_summary: v.optional(v.array(text)),
  /** Each step of the reports that have an output check; absent if none has. */
  output_checks: v.optional(
    v.array(v.object({ engine: text, load: Load, output_check: OutputCheck })),
  ),
  /** Engines and loads that only one of two reports has. */
  notes: v.array(text),
});
export type CompareOutcome = v.InferOutput<typeof CompareOutcome>;
