// Matches the results of two reports, and lists the setup differences between them.
import { type JsonObject, toCanonicalJson } from "../util/json.ts";
import type { CapacityComparison, CompareOutcome } from "../schema/compare_outcome.ts";
import { describeLoad, getLoadAxis } from "../load/profiles.ts";
import { getEngineModel } from "../schema/engine_models.ts";
import { type Load, type Manifest, MANIFEST_SCHEMA } from "../schema/manifest.ts";
import type { Capacity, Report, StepResult } from "../schema/report.ts";
import { describeBodyDifferences } from "./body_differences.ts";
import { compareResults } from "./comparison.ts";
import { isUnsalted } from "./definition_changes.ts";
import { roundMetric } from "./statistics.ts";
import { createMismatchError, listValueDifferences } from "./workload_mismatch.ts";

/** Workload fields that affect how a run is executed, but not its prompts or lengths. */
const EXECUTION_FIELDS = ["warmup", "timeout_seconds", "max_tokens_field"];
export const IGNORED_WORKLOAD_FIELDS = ["salt", "cache", ...EXECUTION_FIELDS];

/** One engine at one load. In a search, the load is the engine's `capacity`. */
export interface Measurement {
  name: string;
  report: Report;
  result: StepResult;
  capacity?: Capacity;
}

/** `candidate` has only a name if its report lacks the baseline's engine or load. */
export interface MeasurementPair {
  baseline: Measurement;
  candidate: Measurement | Pick<Measurement, "name">;
}

interface ReportPairing extends Pick<CompareOutcome, "comparisons" | "capacities" | "notes"> {
  pairs: MeasurementPair[];
}

export function isSameValue(a: unknown, b: unknown): boolean {
  return toCanonicalJson(a ?? null) === toCanonicalJson(b ?? null);
}

function listDifferingFields(a: unknown, b: unknown): string[] {
  const [first, second] = [a, b] as JsonObject[];
  const keys = Object.keys({ ...first, ...second });
  return keys.filter((key) => !isSameValue(first[key], second[key]));
}

function checkWorkloads(baseline: Report, candidate: Report, reportNumber: number): void {
  const [expected, actual] = [baseline, candidate].map(({ manifest }) => manifest.workload);
  const differences = listDifferingFields(expected, actual)
    .filter((key) => !IGNORED_WORKLOAD_FIELDS.includes(key))
    .flatMap((key) =>
      listValueDifferences(
        `workload.${key}`,
        (expected as JsonObject)[key],
        (actual as JsonObject)[key],
      )
    );
  if (differences.length > 0) {
    throw createMismatchError(
      "its workload differs from the baseline's",
      reportNumber,
      differences,
    );
  }
  if (!baseline.capacity !== !candidate.capacity) {
    throw createMismatchError(
      "only one of this report and the baseline is a capacity search",
      reportNumber,
      listValueDifferences("search", baseline.manifest.search, candidate.manifest.search),
    );
  }
}

/** Matches engines by name; by index if all were renamed; otherwise with the baseline's first. */
function pairEngines(baseline: Report, candidate: Report): [string, string][] {
  const [baselineNames, candidateNames] = [baseline, candidate]
    .map(({ results }) => [...new Set(results.map(({ engine }) => engine))]);
  const areAllRenamed = baselineNames.length === candidateNames.length &&
    !candidateNames.some((name) => baselineNames.includes(name));
  return candidateNames.map((
    name,
    index,
  ) => [baselineNames.includes(name) ? name : baselineNames[areAllRenamed ? index : 0], name]);
}

function* describeSetupDifferences(
  baseline: Report,
  candidate: Report,
  engines: [string, string],
): Generator<string> {
  const settings = {
    models: [getEngineModel(baseline, engines[0]), getEngineModel(candidate, engines[1])],
    transports: [baseline.transport, candidate.transport],
    "cache states": [baseline.cache.state, candidate.cache.state],
    "runbind versions": [baseline.runbind_version, candidate.runbind_version],
  };
  for (const [name, [expected, actual]] of Object.entries(settings)) {
    if (actual !== expected) yield `${name} differ: ${actual} against ${expected}`;
  }
  const manifests = [baseline.manifest, candidate.manifest] as Manifest[];
  if (manifests.every(({ schema }) => schema === MANIFEST_SCHEMA)) {
    yield* describeBodyDifferences([manifests[0], engines[0]], [manifests[1], engines[1]]);
  }
  const fields = [
    ...listDifferingFields(baseline.manifest.subject, candidate.manifest.subject)
      .filter((key) => key !== "model_id"),
    ...listDifferingFields(baseline.manifest.workload, candidate.manifest.workload)
      .filter((key) => EXECUTION_FIELDS.includes(key)),
  ];
  if (fields.length > 0) yield `the manifests differ in ${fields.join(", ")}`;
  if ([baseline, candidate].every(isUnsalted)) {
    yield "both runs sent the same unsalted prompts, so the prefix cache may have been warm in the later run";
  } else if (baseline.salt && baseline.salt === candidate.salt) {
    yield "both runs used one salt, so the prefix cache may have been warm in the later run";
  }
  if (!isSameValue(baseline.slo, candidate.slo)) {
    yield "the SLOs differ, so goodput is not compared";
  }
  if (baseline.simulated || candidate.simulated) yield "at least one engine is simulated";
}

function compareCapacities(
  before: Capacity,
  after: Capacity,
  reportNumber: number,
): Omit<CapacityComparison, "baseline" | "engine"> {
  // The capacity of a MEASURED search has a non-null `load`.
  const [baseline_load, load] = [before.load!, after.load!];
  const axis = getLoadAxis(baseline_load).field;
  const hasOtherDifferences = listDifferingFields(baseline_load, load).some((key) => key !== axis);
  if (getLoadAxis(load).field !== axis || hasOtherDifferences) {
    throw createMismatchError(
      "its search and the baseline's use different load profiles",
      reportNumber,
      listValueDifferences("load", baseline_load, load),
    );
  }
  const getRatio = (a: Load, b: Load): number => roundMetric(a[axis]! / b[axis]!);
  const interval = before.bracket.high && after.bracket.high &&
    { low: getRatio(load, before.bracket.high), high: getRatio(after.bracket.high, baseline_load) };
  // `bracket.high` is a failing load and so exclusive: brackets that share a bound do not overlap.
  const finding = !interval
    ? "untested"
    : interval.low >= 1
    ? "better"
    : interval.high <= 1
    ? "worse"
    : "indistinguishable";
  const notes = before.confirmed && after.confirmed ? [] : ["a capacity was not confirmed"];
  return { baseline_load, load, ratio: getRatio(load, baseline_load), interval, finding, notes };
}

function listMeasurements(report: Report, reportNumber: number): Measurement[] {
  const toMeasurement = (result: StepResult): Measurement => (
    { name: `${result.engine} (report ${reportNumber})`, report, result }
  );
  // Searches try different loads and stop some steps early: only their capacities are comparable.
  return report.capacity?.map((capacity) => {
    const result = report.results.findLast(({ engine, load }) =>
      engine === capacity.engine && isSameValue(load, capacity.load)
    );
    return { ...toMeasurement(result!), capacity };
  }) ?? report.results.map(toMeasurement);
}

/** Pairs the results of `candidate` with those of `baseline`. `reportNumber` starts at 1. */
export function pairReports(
  baseline: Report,
  candidate: Report,
  reportNumber: number,
): ReportPairing {
  checkWorkloads(baseline, candidate, reportNumber);
  const pairing: ReportPairing = { comparisons: [], capacities: [], notes: [], pairs: [] };
  const baselines = listMeasurements(baseline, 1);
  const candidates = listMeasurements(candidate, reportNumber);
  const unmatched = new Set(baselines);
  const hasSameSlo = isSameValue(baseline.slo, candidate.slo);
  for (const engines of pairEngines(baseline, candidate)) {
    const [baselineEngine, candidateEngine] = engines;
    const notes = [...describeSetupDifferences(baseline, candidate, engines)];
    for (const after of candidates.filter(({ result }) => result.engine === candidateEngine)) {
      const { load } = after.result;
      const matches = baselines.filter(({ result, capacity }) =>
        result.engine === baselineEngine && (capacity || isSameValue(result.load, load))
      );
      const before = matches.find((match) => unmatched.has(match)) ?? matches[0];
      if (!before) {
        pairing.notes.push(`${after.name}: the baseline did not run ${describeLoad(load)}`);
        continue;
      }
      unmatched.delete(before);
      pairing.pairs.push({ baseline: before, candidate: after });
      if (before.capacity && after.capacity) {
        if (!hasSameSlo || before.capacity.share !== after.capacity.share) {
          throw createMismatchError(
            "its search has a different target than the baseline's",
            reportNumber,
            [
              ...listValueDifferences("slo", baseline.slo, candidate.slo),
              ...listValueDifferences("search.share", before.capacity.share, after.capacity.share),
            ],
          );
        }
        const comparison = compareCapacities(before.capacity, after.capacity, reportNumber);
        comparison.notes.unshift(...notes);
        pairing.capacities.push({ baseline: before.name, engine: after.name, ...comparison });
        continue;
      }
      const comparison = compareResults(before, after);
      const metrics = comparison.metrics.filter(({ metric }) =>
        hasSameSlo || metric !== "goodput_share"
      );
      pairing.comparisons.push({ ...comparison, metrics, notes: [...notes, ...comparison.notes] });
    }
  }
  if (pairing.pairs.length === 0) {
    const [baselineLoads, loads] = [baselines, candidates].map((
      measurements,
    ) => [
      ...new Map(measurements.map(({ result: { load } }) => [toCanonicalJson(load), load]))
        .values(),
    ]);
    throw createMismatchError(
      "it has no load in common with the baseline",
      reportNumber,
      listValueDifferences("load", baselineLoads, loads),
    );
  }
  for (const before of unmatched) {
    const { engine, load } = before.result;
    const name = `${engine} (report ${reportNumber})`;
    pairing.pairs.push({ baseline: before, candidate: { name } });
    const note = `report ${reportNumber} has no result for ${engine} at ${describeLoad(load)}`;
    pairing.notes.push(note);
  }
  return pairing;
}
