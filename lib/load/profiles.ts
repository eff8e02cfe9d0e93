import type { Load } from "../schema/manifest.ts";
import { sumStageSeconds } from "../schema/stages.ts";
import { createConcurrencyProfile } from "./concurrency.ts";
import type { LoadAxis, LoadProfile } from "./load_profile.ts";
import { createRateProfile } from "./rate.ts";
import { createStagesProfile } from "./stages.ts";
import { createTraceTimingProfile } from "./trace_timing.ts";

/** By the field that selects the profile. The first field that a load has takes precedence. */
export const LOAD_PROFILES = {
  stages: createStagesProfile,
  rate: createRateProfile,
  speedup: createTraceTimingProfile,
  concurrency: createConcurrencyProfile,
} satisfies { [Field in keyof Load]: (load: Load) => LoadProfile };

const PROFILE_FIELDS = Object.keys(LOAD_PROFILES) as (keyof typeof LOAD_PROFILES)[];

/** An empty `load` yields an unlimited closed loop, for callers that need only the session order. */
export function createLoadProfile(load: Load): LoadProfile {
  return LOAD_PROFILES[PROFILE_FIELDS.find((field) => load[field]) ?? "concurrency"](load);
}

export function isClosedLoop(load: Load): boolean {
  return createLoadProfile(load).isClosedLoop;
}

export function getLoadAxis(load: Load): LoadAxis {
  return createLoadProfile(load).axis;
}

/** The time for which a step sends: that of its stages, or else the workload's limit, if any. */
export function getDurationSeconds(
  { stages }: Load,
  workload: { duration_seconds?: number },
): number | undefined {
  return stages ? sumStageSeconds(stages) : workload.duration_seconds;
}

/** Formats a load, such as "5 req/s, max concurrency 8". */
export function describeLoad(load: Load): string {
  const { description, isClosedLoop, getPeakLoad } = createLoadProfile(load);
  const limit = !isClosedLoop && getPeakLoad().concurrency;
  return limit ? `${description}, max concurrency ${limit}` : description;
}

/** Orders closed loops first, then open loops by intensity; ties are ordered by concurrency. */
export function compareLoads(a: Load, b: Load): number {
  const [keyA, keyB] = [a, b].map(createLoadProfile).map(({ isClosedLoop, axis, getPeakLoad }) => [
    isClosedLoop ? 0 : axis.value,
    getPeakLoad().concurrency ?? 0,
  ]);
  return keyA[0] - keyB[0] || keyA[1] - keyB[1];
}
