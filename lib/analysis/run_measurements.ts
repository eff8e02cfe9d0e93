// Extracts from a report the few values that lists, trends and baseline selection need.
import { getLoadAxis } from "../load/profiles.ts";
import { getEngineModel } from "../schema/engine_models.ts";
import { TREND_METRICS, type TrendMetric } from "../schema/history.ts";
import type { Load, Manifest } from "../schema/manifest.ts";
import type { Distribution, Report, StepResult } from "../schema/report.ts";
import type { Run } from "../schema/run.ts";
import type { JsonObject } from "../util/json.ts";
import { isSchemaV1, isUnsalted } from "./definition_changes.ts";
import { roundOrNull } from "./statistics.ts";

/** One engine at one load or, in a search, at its capacity. */
export interface StepMeasurements {
  engine: string;
  load: Load;
  /** A metric that was not measured is absent. */
  metrics: Partial<Record<TrendMetric, number>>;
  /** The percentiles with fewer than five samples above them. */
  undersampled: TrendMetric[];
}

export interface EngineMeasurements {
  /** Results with different conditions are not comparable. Keys are display names. */
  conditions: JsonObject & { model: string };
  /** What may explain a change between comparable results. Keys are display names. */
  setup: Record<string, string | null>;
}

/** The values of a MEASURED report. */
export interface RunMeasurements {
  /** The SLO and, for a search, its required share. */
  slo: JsonObject | null;
  isSearch: boolean;
  engines: Record<string, EngineMeasurements>;
  steps: StepMeasurements[];
}

export interface MeasuredRun {
  run: Run;
  measurements: RunMeasurements;
}

function readStep(result: StepResult): StepMeasurements {
  const { engine, load, requests, throughput, goodput } = result;
  const step: StepMeasurements = { engine, load, metrics: {}, undersampled: [] };
  const values: JsonObject = {
    ...throughput,
    goodput_share: goodput.share,
    error_rate: roundOrNull(requests.failed / (requests.ok + requests.failed)),
  };
  for (const metric of TREND_METRICS) {
    const [, latency, percentile] = /^(\w+)_(p\d\d)_ms$/.exec(metric) ?? [];
    const distribution = result[`${latency}_ms` as "ttft_ms"] as Distribution | undefined;
    const value = distribution ? distribution[percentile as "p50"] : values[metric];
    if (typeof value !== "number") continue;
    step.metrics[metric] = value;
    if (distribution?.too_few_samples.includes(percentile as "p50")) step.undersampled.push(metric);
  }
  return step;
}

function readEngine(report: Report, engine: string): EngineMeasurements {
  const { subject, engines } = report.manifest as Manifest;
  const { api, extra, build_sha256, configuration_sha256, hardware_sha256 } = engines[engine];
  const { endpoint, claims } = report.engines[engine];
  return {
    conditions: {
      model: getEngineModel(report, engine),
      "metric definitions": isSchemaV1(report) ? "v1" : "v2",
      "cache state": isUnsalted(report) ? "unsalted" : report.cache.state,
      simulated: report.simulated,
      API: api,
      "request fields": extra,
    },
    setup: {
      "engine version": claims.version,
      endpoint,
      "runbind version": report.runbind_version,
      transport: report.transport,
      "model revision": subject.model_revision ?? null,
      quantization: subject.quantization ?? null,
      build: build_sha256 ?? null,
      configuration: configuration_sha256 ?? null,
      hardware: hardware_sha256 ?? null,
    },
  };
}

/** Returns null unless the report is MEASURED. */
export function extractMeasurements(report: Report): RunMeasurements | null {
  if (report.verdict.state !== "MEASURED") return null;
  // A search that ended at the client's limit or its step limit found only a lower bound.
  const capacities = report.capacity?.flatMap(({ engine, load, limited_by }) => {
    if (!load) return [];
    const metrics = limited_by === "engine" ? { capacity: getLoadAxis(load).value } : {};
    return { engine, load, metrics, undersampled: [] };
  });
  return {
    slo: report.slo && { ...report.slo, share: report.capacity?.[0]?.share },
    isSearch: capacities !== undefined,
    engines: Object.fromEntries(
      Object.keys(report.engines).map((engine) => [engine, readEngine(report, engine)]),
    ),
    steps: capacities ?? report.results.filter(({ state }) => state === "MEASURED").map(readStep),
  };
}
