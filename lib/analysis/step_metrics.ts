import { createLoadProfile } from "../load/profiles.ts";
import type { Metrics, StepResult } from "../schema/report.ts";
import { computeDrift } from "./drift.ts";
import { computeMetrics, getLateThresholdMs } from "./metrics.ts";
import { computeRampMetrics } from "./ramp_metrics.ts";
import type { Sample, SampleAccumulator } from "./sample_accumulator.ts";

/** Adds to `computeMetrics` the metrics that depend on the load. Runs and `verify` both use it. */
export function computeStepMetrics(
  repeats: SampleAccumulator[],
  { load, stopped }: Pick<StepResult, "load" | "stopped">,
): Metrics {
  const metrics = computeMetrics(repeats), profile = createLoadProfile(load);
  if (profile.stages) {
    // The pooled median is that of the overload, so each request's own latency sets its threshold.
    const isLate = ({ lateMs, ttftMs, e2eMs }: Sample): boolean =>
      lateMs > getLateThresholdMs(ttftMs || e2eMs || 0);
    return {
      ...metrics,
      throughput: { ...metrics.throughput, steady: null },
      ramp: computeRampMetrics(repeats, profile, isLate, Boolean(stopped)),
    };
  }
  // The load of a timed replay varies.
  const drift = !profile.requiresTimestamps && computeDrift(repeats, metrics.e2e_ms.p50 ?? NaN);
  return drift ? { ...metrics, drift } : metrics;
}
