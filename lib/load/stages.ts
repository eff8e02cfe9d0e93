import type { Load } from "../schema/manifest.ts";
import { getStageRange, hasRateStages, type Stage, sumStageSeconds } from "../schema/stages.ts";
import {
  type ConcurrencyLimit,
  createProfileDefaults,
  type LoadProfile,
  type TimedStage,
} from "./load_profile.ts";
import { createConcurrencyProfile } from "./concurrency.ts";
import { formatLoadList } from "./load_list.ts";
import { createRateProfile, generateArrivalPositions } from "./rate.ts";

/** A wider concurrency ramp changes by more than one slot at a time. */
const MAX_LIMITS_PER_STAGE = 4096;
/** A description lists the values of at most this many stages. */
const MAX_DESCRIBED_STAGES = 4;

function createTimedStages(stages: Stage[]): TimedStage[] {
  return stages.map((stage, index) => ({
    startMs: 1000 * sumStageSeconds(stages.slice(0, index)),
    endMs: 1000 * sumStageSeconds(stages.slice(0, index + 1)),
    ...getStageRange(stage),
  }));
}

/** The integral of a stage's rate. */
function countArrivals({ startMs, endMs, from, to }: TimedStage): number {
  return (from + to) / 2 * (endMs - startMs) / 1000;
}

/** The integral of the rate over all stages of `load`; 0 unless it has rate stages. */
export function countStagedArrivals(load: Load): number {
  if (!hasRateStages(load)) return 0;
  return createTimedStages(load.stages!).reduce((sum, stage) => sum + countArrivals(stage), 0);
}

/** The time at which the integral of a stage's rate reaches `count`. */
function invertArrivalCount({ startMs, endMs, from, to }: TimedStage, count: number): number {
  if (count <= 0) return startMs;
  const slope = (to - from) / (endMs - startMs) * 1000;
  // This root of from · t + slope · t² / 2 = count is also defined for a slope of 0.
  const seconds = 2 * count / (from + Math.sqrt(Math.max(0, from ** 2 + 2 * slope * count)));
  // The scheduler sends no request that is due at the step's end.
  return Math.min(startMs + 1000 * seconds, endMs - 0.001);
}

/** Every concurrency from `from` to `to` lasts an equal part of the stage. */
function listConcurrencyLimits({ startMs, endMs, from, to }: TimedStage): ConcurrencyLimit[] {
  const length = Math.min(Math.abs(to - from) + 1, MAX_LIMITS_PER_STAGE);
  return Array.from({ length }, (_, index) => ({
    startMs: startMs + (endMs - startMs) * index / length,
    limit: Math.round(from + (to - from) * index / Math.max(1, length - 1)),
  }));
}

/** The rate, or the concurrency limit, at `timeMs`. After the last stage, its final value holds. */
export function getLoadAt(stages: TimedStage[], timeMs: number, isClosedLoop: boolean): number {
  const stage = stages.findLast(({ startMs }) => startMs <= timeMs) ?? stages[0];
  const { startMs, endMs, from, to } = stage;
  if (timeMs >= endMs) return to;
  if (!isClosedLoop) return from + (to - from) * (timeMs - startMs) / (endMs - startMs);
  // A record's times are rounded to 1 µs.
  return listConcurrencyLimits(stage).findLast((at) => at.startMs <= timeMs + 0.001)?.limit ?? from;
}

/** Divides a stage whose load changes into parts. In a closed loop, each has whole limits. */
export function splitStage(
  stage: TimedStage,
  maxCount: number,
  isClosedLoop: boolean,
): TimedStage[] {
  const { startMs, endMs, from, to } = stage;
  if (from === to) return [stage];
  const limits = isClosedLoop ? listConcurrencyLimits(stage) : undefined;
  const unitCount = limits?.length ?? maxCount, length = Math.min(unitCount, maxCount);
  return Array.from({ length }, (_, index) => {
    const [first, end] = [index, index + 1].map((part) => Math.round(part * unitCount / length));
    return {
      startMs: startMs + (endMs - startMs) * first / unitCount,
      endMs: end === unitCount ? endMs : startMs + (endMs - startMs) * end / unitCount,
      from: limits?.[first].limit ?? from + (to - from) * first / unitCount,
      to: limits?.[end - 1].limit ?? from + (to - from) * end / unitCount,
    };
  });
}

function describeStages(stages: Stage[], isClosedLoop: boolean, peak: number): string {
  const values = stages.length > MAX_DESCRIBED_STAGES
    ? `up to ${peak}`
    : stages.map((stage) => formatLoadList([stage.rate ?? stage.concurrency!])).join(" → ");
  const load = isClosedLoop ? `concurrency ${values}` : `${values} req/s`;
  const count = stages.length > MAX_DESCRIBED_STAGES ? ` in ${stages.length} stages` : "";
  return `${load}${count} over ${sumStageSeconds(stages)} s`;
}

/** A rate or a concurrency that is linear within each of `stages`, with no drain between them. */
export function createStagesProfile(load: Load): LoadProfile {
  const stages = createTimedStages(load.stages!);
  const durationSeconds = sumStageSeconds(load.stages!);
  const peak = Math.max(...stages.flatMap(({ from, to }) => [from, to]));
  const isClosedLoop = !hasRateStages(load);
  const description = describeStages(load.stages!, isClosedLoop, peak);
  if (isClosedLoop) {
    return {
      ...createConcurrencyProfile({ concurrency: peak }),
      description,
      stages,
      getConcurrencyLimits: () => stages.flatMap(listConcurrencyLimits),
      getStepSize: (_timeline, requestCount) => ({ requestCount, plannedSeconds: durationSeconds }),
    };
  }
  const { axis, burstiness, getPeakLoad } = createRateProfile({ ...load, rate: peak });
  const activeStages = stages.filter((stage) => countArrivals(stage) > 0);
  const integral = countStagedArrivals(load);
  const arrivalCount = Math.max(1, Math.round(integral));
  return {
    ...createProfileDefaults(load),
    description,
    stages,
    axis,
    burstiness,
    isClosedLoop,
    getPeakLoad,
    *createArrivalTimes(timeline, requestCount, seed) {
      // A process of unit rate, mapped through the inverse of the integrated rate.
      // `requestCount` is rounded, so random intervals could otherwise exceed the last stage.
      const span = burstiness === Infinity ? requestCount : Math.min(requestCount, integral);
      let index = 0, precedingCount = 0;
      for (
        const count of generateArrivalPositions(timeline, requestCount, seed, burstiness!, span)
      ) {
        while (
          index < activeStages.length - 1 &&
          count >= precedingCount + countArrivals(activeStages[index])
        ) precedingCount += countArrivals(activeStages[index++]);
        yield invertArrivalCount(activeStages[index], count - precedingCount);
      }
    },
    getStepSize: (_timeline, maxRequestCount) => ({
      requestCount: Math.min(maxRequestCount, arrivalCount),
      plannedSeconds: durationSeconds,
    }),
    coversDuration: (_durationSeconds, requestCount) => requestCount >= arrivalCount,
  };
}
