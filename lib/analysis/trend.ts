// Groups runs into series of comparable results, and marks where each series changed.
import { describeLoad, getLoadAxis } from "../load/profiles.ts";
import type { Trend, TrendChange, TrendMetric, TrendSeries } from "../schema/history.ts";
import { trimEndpoint } from "../schema/manifest.ts";
import { formatCountWithNoun } from "../util/format.ts";
import { type JsonObject, toCanonicalJson } from "../util/json.ts";
import { computeMedian, findChangePoints, MIN_SEGMENT_LENGTH } from "./change_points.ts";
import { isHigherBetter } from "./comparison.ts";
import type { MeasuredRun, StepMeasurements } from "./run_measurements.ts";
import { roundMetric, roundOrNull } from "./statistics.ts";

const DEFAULT_METRIC = "output_tokens_per_second";
const UNIT_BY_NAME: Record<string, string> = {
  requests_per_second: "req/s",
  output_tokens_per_second: "tokens/s",
  items_per_second: "items/s",
  audio_seconds_per_second: "audio s/s",
  goodput_share: "fraction",
  error_rate: "fraction",
  rate: "req/s",
  speedup: "× trace speed",
};
/** The conditions that every title has. */
const TITLE_CONDITIONS = ["engine", "workload"];

interface Sample extends MeasuredRun {
  step: StepMeasurements;
  /** Samples are comparable exactly if these are equal. */
  conditions: JsonObject;
}

function listSamples({ run, measurements }: MeasuredRun, metric: TrendMetric): Sample[] {
  const { steps, engines, slo, isSearch } = measurements;
  return steps.filter(({ metrics }) => metric in metrics).map((step) => {
    const axis = isSearch && getLoadAxis(step.load).field;
    const conditions = {
      workload: run.summary!.workload_id,
      engine: step.engine,
      load: axis ? { ...step.load, [axis]: "searched" } : step.load,
      SLO: isSearch || metric === "goodput_share" ? slo : null,
      ...engines[step.engine].conditions,
    };
    return { run, measurements, step, conditions };
  });
}

export function formatCondition(value: unknown): string {
  return typeof value === "string" ? value : toCanonicalJson(value ?? null);
}

/** The keys whose values are not the same in all of `objects`. */
export function listVaryingKeys(objects: JsonObject[]): string[] {
  return [...new Set(objects.flatMap(Object.keys))].filter((key) =>
    new Set(objects.map((object) => formatCondition(object[key]))).size > 1
  );
}

function listChanges(samples: Sample[], metric: TrendMetric): TrendChange[] {
  const values = samples.map(({ step }) => step.metrics[metric]!);
  return findChangePoints(values).map((index, position, indexes) => {
    const before = computeMedian(values.slice(indexes[position - 1], index));
    const after = computeMedian(values.slice(index, indexes[position + 1]));
    const setups = [samples[index - 1], samples[index]]
      .map(({ measurements, step }) => measurements.engines[step.engine].setup);
    return {
      index,
      run: samples[index].run.id,
      before: roundMetric(before),
      after: roundMetric(after),
      change_percent: roundOrNull(100 * (after / before - 1)),
      direction: after > before === isHigherBetter(metric) ? "better" : "worse",
      setup_changes: listVaryingKeys(setups).map((key) =>
        `${key}: ${setups.map((setup) => setup[key] ?? "unknown").join(" to ")}`
      ),
    };
  });
}

/** `samples` are oldest first. `varyingKeys` are the conditions that distinguish the series. */
function createSeries(samples: Sample[], metric: TrendMetric, varyingKeys: string[]): TrendSeries {
  const [{ run, step: { engine, load }, conditions, measurements: { isSearch } }] = samples;
  const { workload, workload_id } = run.summary!;
  const { field } = getLoadAxis(load);
  // `describeLoad` omits some fields, such as the arrival process.
  const hasUndescribedLoad = isSearch || "arrival" in load;
  const details = varyingKeys
    .filter((key) => !TITLE_CONDITIONS.includes(key) && (key !== "load" || hasUndescribedLoad))
    .map((key) => `${key} ${formatCondition(conditions[key])}`);
  const loadText = isSearch ? `search of ${field}` : describeLoad(load);
  return {
    workload_id,
    workload,
    load: isSearch ? null : load,
    engine,
    model: conditions.model as string,
    title: [`${engine}, ${loadText}`, `${workload} (${workload_id})`, ...details].join("; "),
    unit: metric.endsWith("_ms") ? "ms" : UNIT_BY_NAME[isSearch ? field : metric] ?? field,
    points: samples.map(({ run: { id, name, created_at }, step }) => (
      { run: id, name, created_at, value: step.metrics[metric]! }
    )),
    changes: listChanges(samples, metric),
  };
}

/**
 * `runs` are newest first. `engineFilter` is an engine's name or URL, and omits the other engines of
 * a run that has several.
 */
export function computeTrend(
  runs: MeasuredRun[],
  metric = runs[0]?.run.summary?.headline?.metric as TrendMetric ?? DEFAULT_METRIC,
  engineFilter?: string,
): Trend {
  const isSelected = ({ run, step: { engine } }: Sample): boolean =>
    !engineFilter || engine === engineFilter ||
    trimEndpoint(run.summary!.endpoints[engine]) === trimEndpoint(engineFilter);
  const samples = runs.flatMap((run) => listSamples(run, metric)).filter(isSelected);
  const groups = [...Map.groupBy(samples, ({ conditions }) => toCanonicalJson(conditions)).values()]
    // A run that repeats a load contributes its first result, so that each run has one point.
    .map((group) => group.filter(({ run }, index) => run !== group[index - 1]?.run).reverse());
  const varyingKeys = listVaryingKeys(groups.map(([{ conditions }]) => conditions));
  const omittedCount = runs.length - new Set(samples.map(({ run }) => run)).size;
  const notes = [
    runs.length === 0 && "no MEASURED run matches",
    omittedCount > 0 && `omitted: ${formatCountWithNoun(omittedCount, "run")} without ${metric}`,
    groups.length > 1 &&
    `the results form ${groups.length} series, because they differ in ${varyingKeys.join(", ")}`,
    groups.some(({ length }) => length < 2 * MIN_SEGMENT_LENGTH) &&
    `a series needs ${2 * MIN_SEGMENT_LENGTH} runs before a change can be detected`,
    samples.some(({ step }) => step.undersampled.includes(metric)) &&
    `in some runs ${metric} has fewer than five samples above it; use more requests`,
  ];
  return {
    metric,
    is_higher_better: isHigherBetter(metric),
    series: groups.map((group) => createSeries(group, metric, varyingKeys)),
    notes: notes.filter((note) => note !== false),
  };
}
