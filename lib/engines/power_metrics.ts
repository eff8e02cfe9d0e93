// GPU energy and power in the Prometheus text of NVIDIA's DCGM exporter and AMD's exporter.
import { findSeries } from "./prometheus.ts";

export interface PowerMetric {
  name: string;
  /** Only for a cumulative metric. The others are gauges in watts. */
  joulesPerUnit?: number;
}

/** In order of preference. The gauges of one exporter are alternatives, and are never added. */
const POWER_METRICS: PowerMetric[] = [
  { name: "DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", joulesPerUnit: 1e-3 },
  { name: "gpu_energy_consumed", joulesPerUnit: 1e-6 },
  { name: "DCGM_FI_DEV_POWER_USAGE" },
  { name: "gpu_package_power" },
  { name: "gpu_average_package_power" },
  { name: "gpu_power_usage" },
];

/** Drivers report an unsupported field as 0, or as a value near the maximum of its type. */
const MAX_COUNTER_VALUE = 2 ** 62;
const MAX_WATTS = 60_000;

export interface GpuReading {
  /** The exporter's index of the GPU on its host; NaN if the series has no such label. */
  index: number;
  /** In the metric's unit. */
  value: number;
}

/** By a key that identifies a physical GPU. */
export type GpuReadings = Map<string, GpuReading>;

function parseLabels(text: string): Record<string, string | undefined> {
  const labels = [...text.matchAll(/(\w+)="((?:[^"\\]|\\.)*)"/g)];
  return Object.fromEntries(labels.map(([, name, value]) => [name.toLowerCase(), value]));
}

/** One reading per physical GPU. `indexes` selects GPUs; by default, all are read. */
export function parseGpuReadings(
  text: string,
  exporterIndex: number,
  { name, joulesPerUnit }: PowerMetric,
  indexes?: number[],
): GpuReadings {
  // AMD's exporter has a configurable prefix.
  const pattern = name.startsWith("gpu_") ? `\\w*?${name}` : name;
  const readings: GpuReadings = new Map();
  for (const series of findSeries(text, [pattern], joulesPerUnit ? MAX_COUNTER_VALUE : MAX_WATTS)) {
    const labels = parseLabels(series.labels);
    const index = Number(labels.gpu ?? labels.gpu_id);
    const isSecondaryPartition = Number(labels.gpu_partition_id ?? labels.partition_id) > 0;
    if (series.value === 0 || isSecondaryPartition || indexes?.includes(index) === false) continue;
    // Each MIG instance and each pod on a GPU repeats the value of the whole GPU.
    const key = labels.uuid ?? labels.gpu_uuid ?? `${exporterIndex} ${labels.hostname} ${index}`;
    readings.set(key, { index, value: Math.max(series.value, readings.get(key)?.value ?? 0) });
  }
  return readings;
}

/** The preferred metric among those that cover the most GPUs; undefined if none covers any. */
export function selectPowerMetric(texts: string[], indexes?: number[]): PowerMetric | undefined {
  const gpuCounts = POWER_METRICS.map((metric) =>
    texts.reduce((sum, text, index) => sum + parseGpuReadings(text, index, metric, indexes).size, 0)
  );
  return POWER_METRICS[gpuCounts.indexOf(Math.max(1, ...gpuCounts))];
}
