import type { Sample, SampleAccumulator } from "../analysis/sample_accumulator.ts";
import { roundOrNull } from "../analysis/statistics.ts";
import { createLoadProfile, isClosedLoop } from "../load/profiles.ts";
import { getLoadAt } from "../load/stages.ts";
import type { PlannedStep } from "../plan/run_plan.ts";
import type { LivePercentiles, Progress } from "../schema/progress.ts";
import { computePercentile } from "../util/percentile.ts";

/** Live percentiles cover this many of the latest requests, so their cost is constant. */
const WINDOW_REQUESTS = 1000;
const MIN_P99_SAMPLES = 100;

export interface StepStatus {
  step: PlannedStep;
  samples: SampleAccumulator;
  inFlightCount: number;
  elapsedSeconds: number;
  /** The duration of the load's stages, or else `workload.duration_seconds`. */
  durationSeconds?: number;
  /** Counts every engine and repeat, from 1. */
  stepNumber: number;
  /** The steps after this one; undefined in a search, which selects each step as it proceeds. */
  laterSteps?: PlannedStep[];
}

function computeLivePercentiles(
  samples: SampleAccumulator,
  getValue: (sample: Sample) => number,
): LivePercentiles {
  const values: number[] = [];
  samples.forEach((sample) => {
    if (sample.ok && !Number.isNaN(getValue(sample))) values.push(getValue(sample));
  }, Math.max(0, samples.count - WINDOW_REQUESTS));
  const sorted = Float64Array.from(values).sort();
  return {
    p50: roundOrNull(computePercentile(sorted, 50)),
    p99: sorted.length < MIN_P99_SAMPLES ? null : roundOrNull(computePercentile(sorted, 99)),
  };
}

/** An open loop follows its schedule. Any other step is extrapolated from its completed `share`. */
function estimateRemainingSeconds({ step, elapsedSeconds }: StepStatus, share: number): number {
  const scheduledSeconds = isClosedLoop(step.load) ? 0 : step.planned_seconds! - elapsedSeconds;
  return scheduledSeconds > 0 ? scheduledSeconds : elapsedSeconds * (1 - share) / share;
}

export function createStepProgress(status: StepStatus): Progress {
  const { samples, elapsedSeconds, durationSeconds = Infinity, stepNumber, laterSteps } = status;
  const { engine, step, repeat, load, requests, planned_seconds } = status.step;
  const { ok, disconnected, output, ttftMs, withTtft } = samples.sums;
  const { stages } = createLoadProfile(load);
  // The requests of a ramp are not spread evenly over its time.
  const requestFraction = stages ? 0 : samples.count / (requests ?? Infinity);
  const share = Math.min(1, Math.max(elapsedSeconds / durationSeconds, requestFraction));
  const remainingSeconds = estimateRemainingSeconds(status, share);
  const laterSeconds = laterSteps?.reduce((sum, later) => sum + (later.planned_seconds ?? NaN), 0);
  return {
    phase: "measuring",
    engine,
    step,
    repeat,
    step_number: stepNumber,
    step_count: laterSteps ? stepNumber + laterSteps.length : null,
    load,
    current_load: stages ? getLoadAt(stages, 1000 * elapsedSeconds, isClosedLoop(load)) : null,
    planned: requests,
    planned_seconds,
    ok,
    failed: samples.count - ok - disconnected,
    disconnected,
    in_flight: status.inFlightCount,
    elapsed_seconds: elapsedSeconds,
    share,
    remaining_seconds: roundOrNull(remainingSeconds),
    run_remaining_seconds: roundOrNull(remainingSeconds + (laterSeconds ?? NaN)),
    mean_ttft_ms: withTtft > 0 ? ttftMs / withTtft : null,
    ttft_ms: computeLivePercentiles(samples, ({ ttftMs }) => ttftMs),
    tpot_ms: computeLivePercentiles(samples, ({ tpotMs }) => tpotMs),
    e2e_ms: computeLivePercentiles(samples, ({ e2eMs }) => e2eMs),
    requests_per_second: roundOrNull(ok / elapsedSeconds),
    output_tokens_per_second: output > 0 ? output / elapsedSeconds : null,
  };
}
