import { computeCost, hasCostDeclarations } from "../analysis/cost.ts";
import { computeEnergyRates } from "../analysis/energy.ts";
import { roundOrNull } from "../analysis/statistics.ts";
import { computeStepSpan } from "../analysis/time_series.ts";
import type { Energy } from "../schema/efficiency.ts";
import type { Manifest } from "../schema/manifest.ts";
import type { StepResult } from "../schema/report.ts";
import type { StepMeasurement } from "./measure_step.ts";

/** Why no energy figure would describe the step's requests, whatever the exporter measured. */
function findUnattributableReason(
  { state, requests, output_check }: StepResult,
): string | undefined {
  if (state !== "MEASURED") return `the step is ${state}`;
  if (output_check?.added_load.requests) return "the output check's probes also used energy";
  if (requests.disconnected) return "disconnected requests used energy, but reported no tokens";
}

/** Every repeat must have a window, so that the rates describe the same requests as the metrics. */
function buildEnergy(result: StepResult, repeats: StepMeasurement[]): Energy {
  const measurements = repeats.flatMap(({ samples, power }) => {
    const { firstSendMs, lastCompletionMs } = computeStepSpan(samples);
    return power?.measureEnergy(firstSendMs, lastCompletionMs) ?? [];
  });
  const failed = measurements.find(({ reason }) => reason);
  const { metric = null, gpuCount = null, refreshMs = null } = failed ?? measurements[0] ?? {};
  const hasEqualGpuCounts = measurements.every((other) => other.gpuCount === gpuCount);
  const reason = findUnattributableReason(result) ?? failed?.reason ??
    (hasEqualGpuCounts ? null : "the number of GPUs differs between repeats");
  const windows = reason ? [] : measurements.map(({ window }) => window!);
  return {
    ...computeEnergyRates(windows, repeats.map(({ samples }) => samples), result),
    reason,
    metric,
    gpu_count: gpuCount,
    refresh_seconds: roundOrNull(Math.round(refreshMs ?? NaN) / 1000),
    windows,
  };
}

/** Adds `cost` and `energy` if the manifest has their inputs. `result.state` must be final. */
export function addEfficiency(
  result: StepResult,
  { engines }: Manifest,
  repeats: StepMeasurement[],
): StepResult {
  const deployment = engines[result.engine];
  return {
    ...result,
    ...hasCostDeclarations(engines) && { cost: computeCost(result, deployment) },
    ...deployment.power_metrics && { energy: buildEnergy(result, repeats) },
  };
}
