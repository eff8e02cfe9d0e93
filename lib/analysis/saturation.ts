// Detects an offered load above the engine's capacity. A loose SLO does not: a short step ends
// before the queueing delay exceeds the limit.
import { getResponseLatencyName, isApplicable } from "../schema/applicability.ts";
import type { StepResult } from "../schema/report.ts";
import { createLoadProfile } from "../load/profiles.ts";

/** At 1% over capacity, each second of a step adds 0.01 s to the wait. */
const MAX_QUEUE_GROWTH = 0.01;

export type LoadMetrics =
  & Pick<StepResult, "load" | "queue_growth" | "throughput" | "by_turn" | "repeats">
  & Pick<StepResult, "ttft_ms" | "ttft_from_due_ms" | "e2e_ms" | "e2e_from_due_ms">
  & Pick<StepResult, "not_applicable" | "requests">;

/** Converts a count or rate of `ok` requests to arrivals, which include planned disconnects. */
function addDisconnects({ requests: { ok, disconnected } }: LoadMetrics, okValue: number): number {
  return disconnected && ok > 0 ? okValue * (ok + disconnected) / ok : okValue;
}

/** Whether `queue_growth` exceeds `MAX_QUEUE_GROWTH` by more than two standard deviations. */
export function isQueueGrowing(step: LoadMetrics): boolean {
  const { load, queue_growth, throughput, e2e_ms, repeats } = step;
  const waits = step[`${getResponseLatencyName(step)}_from_due_ms`];
  const { isClosedLoop, stages, meanRate, burstiness, queueGrowthTolerance } = createLoadProfile(
    load,
  );
  // Under a changing load, latency changes even if the queue is stable.
  if (isClosedLoop || stages || queue_growth === null) return false;
  // Repeats share arrival times and lengths, so they do not increase the effective sample size.
  const requestCount = waits.count / repeats.length;
  const sqrtCount = Math.sqrt(requestCount);
  // Near capacity, n random arrivals give the growth a deviation of about 0.5 / √(n · burstiness).
  const arrivalStddev = burstiness ? 0.5 / Math.sqrt(burstiness) / sqrtCount : 0;
  // Varying prompt lengths add the standard error of the difference of the two medians.
  const sendingMs = meanRate
    ? 1000 * addDisconnects(step, requestCount) / meanRate
    : 1000 * throughput.duration_seconds! / repeats.length - e2e_ms.p50!;
  const lengthStddev = 4.6 * waits.stddev! / sendingMs / sqrtCount;
  return queue_growth >
    MAX_QUEUE_GROWTH + queueGrowthTolerance + 2 * Math.hypot(arrivalStddev, lengthStddev);
}

/** The mean E2E without queueing delay. */
export function estimateServiceMs(step: LoadMetrics): number {
  const { ttft_ms, e2e_ms } = step;
  // Without TTFT, queueing delay and service time are separable only for the fastest request.
  if (!isApplicable(step, "ttft")) return e2e_ms.min!;
  return e2e_ms.mean! - ttft_ms.mean! + ttft_ms.min!;
}

/** A step's request rate without ramp-up and drain, which together last one long service time. */
function estimateFullLoadRate(step: LoadMetrics): number {
  const { throughput, e2e_ms, by_turn, repeats } = step;
  // Think time between turns lowers the rate, so a multi-turn step gives no upper bound.
  if (by_turn.length > 0) return Infinity;
  const longestMs = 2 * estimateServiceMs(step) - Math.min(estimateServiceMs(step), e2e_ms.min!);
  const seconds = throughput.duration_seconds! - longestMs / 1000 * repeats.length;
  return addDisconnects(step, e2e_ms.count) / Math.max(0, seconds);
}

/** Bounds on an engine's capacity, in requests per second. */
export interface SaturationBounds {
  /** The highest throughput of a whole step, which starts and ends with an idle engine. */
  lowerBound: number;
  /** The highest rate that is consistent with the overloaded steps. */
  upperBound: number;
}

/** Undefined until some step has overloaded the engine. */
export function estimateSaturation(steps: LoadMetrics[]): SaturationBounds | undefined {
  const overloaded = steps.filter(isQueueGrowing);
  if (overloaded.length === 0) return undefined;
  const rates = steps.map((step) => addDisconnects(step, step.throughput.requests_per_second ?? 0));
  const lowerBound = Math.max(...rates);
  return { lowerBound, upperBound: Math.max(lowerBound, ...overloaded.map(estimateFullLoadRate)) };
}

/** Whether the queue is stable. `saturation` decides where the growth is within sampling noise. */
export function isSustainable(
  step: LoadMetrics,
  saturation?: SaturationBounds,
): boolean {
  if (isQueueGrowing(step)) return false;
  const rate = createLoadProfile(step.load).meanRate;
  if (!rate || !saturation || rate <= saturation.upperBound) return true;
  // Some engines lose throughput when overloaded, so a step can exceed `upperBound`.
  const steadyRate = addDisconnects(step, step.throughput.steady?.requests_per_second ?? 0);
  return steadyRate > saturation.upperBound && step.queue_growth! <= 3 * MAX_QUEUE_GROWTH;
}

function countSessions({ by_turn: [first], e2e_ms, repeats }: LoadMetrics): number {
  return (first?.ok ?? e2e_ms.count) / repeats.length;
}

/** The mean number of requests in a session. */
export function getMeanTurnCount(step: LoadMetrics): number {
  return step.e2e_ms.count / step.repeats.length / countSessions(step);
}

/** The duration of a request, or of a multi-turn session at a fixed rate. */
export function estimateSessionMs(step: LoadMetrics): number {
  const { load, throughput, e2e_ms, by_turn, repeats } = step;
  const { meanRate } = createLoadProfile(load);
  if (!meanRate || by_turn.length === 0) return e2e_ms.p50!;
  const drainSeconds = throughput.duration_seconds! - addDisconnects(step, e2e_ms.count) / meanRate;
  return Math.max(e2e_ms.p50!, 1000 * drainSeconds / repeats.length);
}

/** The step's duration in units of one request or session. A value of 1 is a single burst. */
export function countSequentialSessions(step: LoadMetrics): number {
  const { load, throughput, repeats } = step;
  const { isClosedLoop, getPeakLoad } = createLoadProfile(load);
  return isClosedLoop
    ? addDisconnects(step, countSessions(step)) / getPeakLoad().concurrency!
    : 1000 * throughput.duration_seconds! / repeats.length / estimateSessionMs(step);
}
