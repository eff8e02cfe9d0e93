// The one-line description of a run in a list.
import { compareLoads, describeLoad, getLoadAxis, isClosedLoop } from "../load/profiles.ts";
import type { TrendMetric } from "../schema/history.ts";
import {
  type IntegerOrRange,
  type Load,
  MANIFEST_SCHEMA,
  type Workload,
} from "../schema/manifest.ts";
import type { Report } from "../schema/report.ts";
import type { Headline, RunSummary } from "../schema/run_metadata.ts";
import { formatCountWithNoun, formatDuration, formatNumber } from "../util/format.ts";
import { createSha256 } from "../util/hash.ts";
import { type JsonObject, toCanonicalJson } from "../util/json.ts";
import { IGNORED_WORKLOAD_FIELDS } from "./report_pairs.ts";
import type { RunMeasurements } from "./run_measurements.ts";

const WORKLOAD_ID_LENGTH = 12;

/** In order of preference. */
const THROUGHPUT_UNITS = {
  output_tokens_per_second: "output tokens/s",
  audio_seconds_per_second: "audio s/s",
  items_per_second: "items/s",
  requests_per_second: "req/s",
};

/** The fields of a workload that decide whether two runs can be compared. */
export function getComparedWorkload(manifest: JsonObject): JsonObject {
  const entries = Object.entries(manifest.workload as JsonObject);
  return Object.fromEntries(entries.filter(([key]) => !IGNORED_WORKLOAD_FIELDS.includes(key)));
}

function formatLength(length: IntegerOrRange): string {
  return typeof length === "number" ? String(length) : `${length.min}-${length.max}`;
}

function describeWorkload(manifest: JsonObject, source: string): string {
  if (manifest.schema !== MANIFEST_SCHEMA) {
    const { runs, max_tokens } = manifest.workload as Record<string, number>;
    return `declared, ${max_tokens} out, ${formatCountWithNoun(runs, "request")}`;
  }
  const { synthetic, trace_sha256, api, requests, duration_seconds } = manifest
    .workload as Workload;
  return [
    synthetic ? "synthetic" : `${source} trace ${trace_sha256!.slice(0, 8)}`,
    api !== "chat" && api,
    synthetic && `${formatLength(synthetic.input_tokens)} in`,
    synthetic?.output_tokens && `${formatLength(synthetic.output_tokens)} out`,
    (synthetic?.turns ?? 1) > 1 && `${synthetic!.turns} turns`,
    requests && formatCountWithNoun(requests, "request"),
    duration_seconds && formatDuration(duration_seconds),
  ].filter(Boolean).join(", ");
}

function describeLoads({ load, search }: JsonObject): string {
  // A declared comparison has no `load`.
  const loads = (load as Load[] | undefined ?? [{ concurrency: 1 }]).toSorted(compareLoads);
  const [lowest, highest] = [loads[0], loads.at(-1)!].map(describeLoad);
  if (search) return `search from ${lowest}`;
  return loads.length === 1 ? lowest : `${lowest} to ${highest} (${loads.length} steps)`;
}

/**
 * The first engine's capacity in a search, its peak throughput in a closed loop, or else its median
 * latency at the highest load, since an open loop's throughput is the offered rate.
 */
export function selectHeadline({ steps, isSearch, engines }: RunMeasurements): Headline | null {
  const [engine, ...otherEngines] = Object.keys(engines);
  const ownSteps = steps.filter((step) => step.engine === engine)
    .sort((a, b) => compareLoads(b.load, a.load));
  if (ownSteps.length === 0) return null;
  const createHeadline = (metric: TrendMetric, value: number, load: Load, figure: string) => {
    const prefix = otherEngines.length > 0 ? `${engine}: ` : "";
    const text = `${prefix}${figure}${load.stages ? " over all stages" : ""}`;
    return { metric, value, engine, load, text };
  };
  const [{ load, metrics }] = ownSteps;
  if (isSearch) {
    const text = `capacity ${metrics.capacity ? "" : "at least "}${describeLoad(load)}`;
    return createHeadline("capacity", getLoadAxis(load).value, load, text);
  }
  if (!isClosedLoop(load)) {
    const metric = "ttft_p50_ms" in metrics ? "ttft_p50_ms" : "e2e_p50_ms";
    const text = `${metric.split("_")[0].toUpperCase()} p50 ${formatNumber(metrics[metric])} ms`;
    return metric in metrics ? createHeadline(metric, metrics[metric]!, load, text) : null;
  }
  for (const [metric, unit] of Object.entries(THROUGHPUT_UNITS) as [TrendMetric, string][]) {
    const [peak] = ownSteps.filter(({ metrics }) => metrics[metric])
      .sort((a, b) => b.metrics[metric]! - a.metrics[metric]!);
    if (!peak) continue;
    const value = peak.metrics[metric]!;
    return createHeadline(metric, value, peak.load, `${formatNumber(value)} ${unit}`);
  }
  return null;
}

/** Accepts a report, or the same fields of a run that has only passed preflight. */
export function summarizeRun(
  { manifest, workload, engines }: Pick<Report, "manifest" | "workload"> & {
    engines: Record<string, { endpoint: string }>;
  },
  measurements: RunMeasurements | null = null,
): RunSummary {
  return {
    endpoints: Object.fromEntries(
      Object.entries(engines).map(([name, { endpoint }]) => [name, endpoint]),
    ),
    workload: describeWorkload(manifest, workload.source),
    workload_id: createSha256().update(toCanonicalJson(getComparedWorkload(manifest)))
      .digest("hex").slice(0, WORKLOAD_ID_LENGTH),
    load: describeLoads(manifest),
    headline: measurements && selectHeadline(measurements),
  };
}
