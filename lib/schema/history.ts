// Queries over stored runs, and their results.
import * as v from "valibot";
import { CompareOutcome, GatedMetric } from "./compare_outcome.ts";
import { Load } from "./manifest.ts";
import { createIntegerSchema, createNumberSchema, createPatternSchema } from "./parse.ts";
import { VerdictState } from "./report.ts";
import { Run, RunId, RunState } from "./run.ts";
import { createPrintableTextSchema, LabelSelectors, RunGate } from "./run_metadata.ts";

export const MAX_TREND_RUNS = 10_000;

const text = v.string();
const FilterText = createPrintableTextSchema(512);
const AGE_UNIT_MS = { m: 60_000, h: 3_600_000, d: 86_400_000, w: 604_800_000 };
const TIME_RULE = "must be a date (2026-01-31), a time with an offset (2026-01-31T08:00:00Z) " +
  "or an age (90m, 12h, 30d, 8w)";

/** Returns Unix milliseconds, or NaN for an invalid date. A date alone is its start in UTC. */
export function parseTimeBound(bound: string, nowMs: number = Date.now()): number {
  const [, count, unit] = /^(\d+)([mhdw])$/.exec(bound) ?? [];
  if (unit) return nowMs - Number(count) * AGE_UNIT_MS[unit as keyof typeof AGE_UNIT_MS];
  // `Date.parse` accepts February 30 as a day in March.
  const date = bound.slice(0, 10);
  return new Date(date).toJSON()?.startsWith(date) ? Date.parse(bound) : NaN;
}

const TimeBound = v.pipe(
  createPatternSchema(
    /^(\d{1,5}[mhdw]|\d{4}-\d\d-\d\d(T\d\d:\d\d(:\d\d(\.\d{1,9})?)?(Z|[+-]\d\d:\d\d))?)$/,
    TIME_RULE,
  ),
  v.check((bound) => !Number.isNaN(parseTimeBound(bound)), TIME_RULE),
);

/** A run must match every field. */
export const RunFilter = v.strictObject({
  label: v.optional(LabelSelectors),
  state: v.optional(RunState),
  verdict: v.optional(VerdictState),
  model: v.optional(FilterText),
  /** An engine's name or URL. */
  engine: v.optional(FilterText),
  /** A `summary.workload_id`. */
  workload: v.optional(createPatternSchema(/^[0-9a-f]{12}$/, "must be 12 lower-case hex digits")),
  /** Inclusive bound on `created_at`. */
  since: v.optional(TimeBound),
  /** Exclusive bound on `created_at`. */
  before: v.optional(TimeBound),
  /** Words that must each occur, in any case, in the id, name, labels, model or summary. */
  search: v.optional(FilterText),
});
export type RunFilter = v.InferOutput<typeof RunFilter>;

export const PruneRequest = v.strictObject({
  ...RunFilter.entries,
  /** The number of newest matching runs to keep. */
  keep: v.optional(createIntegerSchema(0, 1e9)),
  dry_run: v.optional(v.boolean()),
});
export type PruneRequest = v.InferOutput<typeof PruneRequest>;

export const PruneOutcome = v.object({
  dry_run: v.boolean(),
  /** Newest first. */
  deleted: v.array(RunId),
  /** The runs that met the criteria, but are active or the baseline of a failed gate. */
  skipped: v.array(v.object({ id: RunId, reason: v.picklist(["active", "baseline"]) })),
});
export type PruneOutcome = v.InferOutput<typeof PruneOutcome>;

export const TREND_METRICS = [
  ...GatedMetric.options,
  "itl_p50_ms",
  "itl_p99_ms",
  "items_per_second",
  "audio_seconds_per_second",
] as const;
export type TrendMetric = typeof TREND_METRICS[number];

export const TrendQuery = v.strictObject({
  ...v.omit(RunFilter, ["state", "verdict"]).entries,
  /** Defaults to the headline metric of the newest matching run. */
  metric: v.optional(v.picklist(TREND_METRICS)),
  /** The number of newest matching MEASURED runs to read. */
  limit: v.optional(createIntegerSchema(1, MAX_TREND_RUNS), 200),
});
export type TrendQuery = v.InferOutput<typeof TrendQuery>;
export type PartialTrendQuery = Partial<TrendQuery>;

export const TrendChange = v.object({
  /** The index in `points` of the first run at the new level, and that run's id. */
  index: v.number(),
  run: RunId,
  /** The medians of the segments before and after the change. */
  before: v.number(),
  after: v.number(),
  /** Null if `before` is 0. */
  change_percent: v.nullable(v.number()),
  direction: v.picklist(["better", "worse"]),
  /** What else differs from the previous run, such as "engine version: 0.9.1 to 0.9.2". */
  setup_changes: v.array(text),
});
export type TrendChange = v.InferOutput<typeof TrendChange>;

/** The runs of one workload, load, engine, model and metric definition. */
export const TrendSeries = v.object({
  workload_id: text,
  workload: text,
  /** Null for a capacity search. */
  load: v.nullable(Load),
  engine: text,
  model: text,
  /** Names the series, and includes whatever distinguishes it from the others. */
  title: text,
  /** For example "ms", "tokens/s" or "fraction". */
  unit: text,
  /** Oldest first. */
  points: v.array(
    v.object({ run: RunId, name: v.nullable(text), created_at: text, value: v.number() }),
  ),
  changes: v.array(TrendChange),
});
export type TrendSeries = v.InferOutput<typeof TrendSeries>;

export const Trend = v.object({
  metric: v.picklist(TREND_METRICS),
  is_higher_better: v.boolean(),
  /** Most recently measured first. */
  series: v.array(TrendSeries),
  /** The runs that were omitted, and why there are several series. */
  notes: v.array(text),
});
export type Trend = v.InferOutput<typeof Trend>;

export const GateRequest = v.strictObject({
  /** The labels of the baseline. */
  baseline: v.pipe(LabelSelectors, v.minLength(1, "must have a label")),
  /** In percent. */
  max_regression: createNumberSchema(0, 1e6),
  /** Fails the gate even on the first run with the labels. */
  require_baseline: v.optional(v.boolean()),
});
export type GateRequest = v.InferOutput<typeof GateRequest>;

export const GateOutcome = v.object({
  passed: v.boolean(),
  status: v.picklist(RunGate.entries.status.options.filter((status) => status !== "pending")),
  /** One sentence that explains `status`. */
  reason: text,
  run: Run,
  baseline: v.nullable(Run),
  /** The id of the run that the next gate with the same labels and setup will compare with. */
  next_baseline: v.nullable(RunId),
  comparison: v.nullable(CompareOutcome),
});
export type GateOutcome = v.InferOutput<typeof GateOutcome>;
