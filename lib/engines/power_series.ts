// Integrates an exporter's values over the part of a step for which they are known to be current.
// An exporter serves each value for a whole refresh interval, so the values at a step's start and
// end are stale. Only the times at which a value changed are used.
import type { Deployment } from "../schema/deployment.ts";
import type { EnergyWindow } from "../schema/efficiency.ts";
import { formatCountWithNoun, formatDuration } from "../util/format.ts";
import { computePercentile } from "../util/percentile.ts";
import {
  type GpuReadings,
  parseGpuReadings,
  type PowerMetric,
  selectPowerMetric,
} from "./power_metrics.ts";

/** The refresh intervals that a window must span. A gauge is only a sample of each interval. */
const MIN_INTERVALS = { counter: 2, gauge: 8 };
/** The minimum length of a window, as a fraction of the step. */
const MIN_COVERAGE = 1 / 3;
/** The maximum uncertainty of a window's length, as a fraction of that length. */
const MAX_TIMING_ERROR = 0.05;
/** A gauge's energy during a failed scrape is unknown, unlike a counter's. */
const MAX_MISSING_GAUGE_SHARE = 0.1;

/** A change of value, which happened within `errorMs` of `timeMs`. */
interface Update {
  timeMs: number;
  errorMs: number;
  value: number;
}

interface GpuSeries {
  updates: Update[];
  value: number;
  /** When the latest scrape that listed this GPU was sent. */
  lastSeenMs: number;
  readingCount: number;
  hasDecreased: boolean;
}

/** Has exactly one of `window` and `reason`. */
export interface EnergyMeasurement {
  window?: EnergyWindow;
  reason?: string;
  metric: string | null;
  gpuCount: number | null;
  refreshMs: number | null;
}

/** Interpolates linearly. Outside the updates, the nearest value holds. */
function interpolateValue({ updates, value }: GpuSeries, timeMs: number): number {
  const nextIndex = updates.findIndex((update) => update.timeMs >= timeMs);
  if (nextIndex <= 0) return updates[nextIndex]?.value ?? value;
  const [previous, next] = [updates[nextIndex - 1], updates[nextIndex]];
  const fraction = (timeMs - previous.timeMs) / (next.timeMs - previous.timeMs);
  return previous.value + fraction * (next.value - previous.value);
}

/** The trapezoidal integral of a gauge in watts, in joules. */
function integrateGauge(gpu: GpuSeries, fromMs: number, toMs: number): number {
  const points = [
    { timeMs: fromMs, value: interpolateValue(gpu, fromMs) },
    ...gpu.updates.filter(({ timeMs }) => timeMs > fromMs && timeMs < toMs),
    { timeMs: toMs, value: interpolateValue(gpu, toMs) },
  ];
  return points.slice(1).reduce((joules, { timeMs, value }, index) => {
    const previous = points[index];
    return joules + (value + previous.value) / 2 * (timeMs - previous.timeMs) / 1000;
  }, 0);
}

function computeRefreshMs(gpus: GpuSeries[]): number | null {
  const gaps = gpus.flatMap(({ updates }) =>
    updates.slice(1).map(({ timeMs }, index) => timeMs - updates[index].timeMs)
  );
  return gaps.length > 0 ? computePercentile(Float64Array.from(gaps).sort(), 50) : null;
}

/** The scrapes of an engine's exporters during one repeat. Times are in ms from the repeat's start. */
export class PowerSeries {
  readonly #gpus = new Map<string, GpuSeries>();
  /** For each exporter, the indexes of the GPUs that it has listed. */
  readonly #listedIndexes: Set<number>[];
  #metric?: PowerMetric;
  #scrapeCount = 0;
  #lastError?: string;

  constructor(private readonly deployment: Deployment) {
    this.#listedIndexes = [deployment.power_metrics].flat().map(() => new Set());
  }

  addFailure(message: string, exporterIndex: number): void {
    this.#scrapeCount++;
    this.#lastError = `the scrape of ${this.#describeExporter(exporterIndex)} failed (${message})`;
  }

  /** `texts` has the response of each exporter. */
  addScrape(texts: string[], sentMs: number, receivedMs: number): void {
    const { power_gpus } = this.deployment;
    this.#scrapeCount++;
    this.#metric ??= selectPowerMetric(texts, power_gpus);
    if (!this.#metric) return;
    const readings: GpuReadings = new Map();
    for (const [exporterIndex, text] of texts.entries()) {
      for (
        const [key, reading] of parseGpuReadings(text, exporterIndex, this.#metric, power_gpus)
      ) {
        this.#listedIndexes[exporterIndex].add(reading.index);
        // Two URLs may lead to one node.
        if (!readings.has(key)) readings.set(key, reading);
      }
    }
    this.#addReadings(readings, sentMs, receivedMs);
  }

  /** `startMs` and `endMs` are the repeat's first send and its last completion. */
  measureEnergy(startMs: number, endMs: number): EnergyMeasurement {
    const gpus = [...this.#gpus.values()].map((gpu) => ({
      ...gpu,
      updates: gpu.updates.filter(({ timeMs }) => timeMs >= startMs),
    }));
    const refreshMs = computeRefreshMs(gpus);
    const outcome = this.#findProblem() ?? this.#integrate(gpus, startMs, endMs, refreshMs);
    return {
      ...typeof outcome === "string" ? { reason: outcome } : { window: outcome },
      metric: this.#metric?.name ?? null,
      gpuCount: gpus.length || null,
      refreshMs,
    };
  }

  #addReadings(readings: GpuReadings, sentMs: number, receivedMs: number): void {
    for (const [key, { value }] of readings) {
      const gpu = this.#gpus.get(key) ??
        { updates: [], value, lastSeenMs: sentMs, readingCount: 0, hasDecreased: false };
      if (value !== gpu.value) {
        const errorMs = (receivedMs - gpu.lastSeenMs) / 2;
        gpu.updates.push({ timeMs: receivedMs - errorMs, errorMs, value });
      }
      gpu.hasDecreased ||= value < gpu.value;
      gpu.readingCount++;
      this.#gpus.set(key, Object.assign(gpu, { value, lastSeenMs: sentMs }));
    }
  }

  /** A URL may hold a secret, so an exporter is identified by its position in the list. */
  #describeExporter(index: number): string {
    return this.#listedIndexes.length > 1 ? `exporter ${index + 1}` : "the exporter";
  }

  #findProblem(): string | undefined {
    const gpus = [...this.#gpus.values()];
    const { gpus: declaredCount = gpus.length, power_gpus = [] } = this.deployment;
    if (gpus.length === 0 && this.#lastError) return this.#lastError;
    if (this.#scrapeCount === 0) return "the step ended before the exporter responded";
    for (const [exporterIndex, indexes] of this.#listedIndexes.entries()) {
      const exporter = this.#describeExporter(exporterIndex);
      const missing = power_gpus.filter((index) => !indexes.has(index));
      if (missing.length > 0) {
        return `${exporter} has no power metric for GPU ${missing.join(", ")}`;
      }
      if (indexes.size > 0) continue;
      return `${exporter} has no ${this.#metric?.name ?? "DCGM or AMD power metric"}`;
    }
    if (gpus.length !== declaredCount) {
      const advice = gpus.length < declaredCount
        ? "; list the exporter of each node in power_metrics"
        : declaredCount >= 1
        ? "; select the engine's own with power_gpus"
        : "";
      const readCount = formatCountWithNoun(gpus.length, "GPU");
      return `power_metrics has ${readCount}, but gpus is ${declaredCount}${advice}`;
    }
    if (this.#metric!.joulesPerUnit) {
      const isReset = gpus.some(({ hasDecreased }) => hasDecreased);
      return isReset ? "an energy counter was reset during the step" : undefined;
    }
    const missingCount = this.#scrapeCount - Math.min(...gpus.map((gpu) => gpu.readingCount));
    if (missingCount > MAX_MISSING_GAUGE_SHARE * this.#scrapeCount) {
      return `${missingCount} of ${this.#scrapeCount} scrapes failed or omitted a GPU`;
    }
  }

  /** Returns the reason if no window can be measured. */
  #integrate(
    gpus: GpuSeries[],
    startMs: number,
    endMs: number,
    refreshMs: number | null,
  ): EnergyWindow | string {
    const { joulesPerUnit } = this.#metric!;
    const durationMs = endMs - startMs;
    const minIntervals = MIN_INTERVALS[joulesPerUnit ? "counter" : "gauge"];
    // The first new value may have been sampled before the step, by a collector behind the exporter.
    const updatesByGpu = gpus.map(({ updates }) =>
      updates.slice(1).filter(({ timeMs, errorMs }) => timeMs + errorMs <= endMs)
    );
    const mostUpdates = updatesByGpu.reduce((a, b) => b.length > a.length ? b : a);
    if (mostUpdates.length <= minIntervals) {
      const refresh = refreshMs === null
        ? "changed at most once"
        : `change every ${formatDuration(refreshMs / 1000)}`;
      return `the step lasted ${formatDuration(durationMs / 1000)} and the exporter's values ` +
        `${refresh}; a step must last more than ${minIntervals + 3} refresh intervals`;
    }
    // A gauge that is constant, as at a power cap, has no updates but is still current.
    const preciseUpdates = (joulesPerUnit ? updatesByGpu : [mostUpdates]).map((updates) =>
      updates.filter(({ errorMs }) => errorMs <= durationMs * MAX_TIMING_ERROR / 2)
    );
    const getTime = (update?: Update): number => update?.timeMs ?? NaN;
    const from_ms = Math.round(Math.max(...preciseUpdates.map(([first]) => getTime(first))));
    const to_ms = Math.round(Math.min(...preciseUpdates.map((updates) => getTime(updates.at(-1)))));
    const isPrecise = preciseUpdates.every((updates) =>
      updates[0]?.errorMs + updates.at(-1)?.errorMs! <= MAX_TIMING_ERROR * (to_ms - from_ms)
    );
    if (!isPrecise || to_ms - from_ms < MIN_COVERAGE * durationMs) {
      return `the ${formatDuration(durationMs / 1000)} step has too few timely values for every ` +
        "GPU: it is too short, scrapes failed or were slow, or a GPU stopped reporting";
    }
    const joules = gpus.reduce(
      (sum, gpu) =>
        sum +
        (joulesPerUnit
          ? (interpolateValue(gpu, to_ms) - interpolateValue(gpu, from_ms)) * joulesPerUnit
          : integrateGauge(gpu, from_ms, to_ms)),
      0,
    );
    return { from_ms, to_ms, joules: Math.round(joules * 1000) / 1000 };
  }
}
