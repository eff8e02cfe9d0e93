import type { Load } from "../schema/manifest.ts";
import { createProfileDefaults, type LoadProfile } from "./load_profile.ts";

/** A closed loop of `concurrency` sessions. */
export function createConcurrencyProfile(load: Load): LoadProfile {
  const { concurrency } = load;
  return {
    ...createProfileDefaults(load),
    description: `concurrency ${concurrency}`,
    axis: { field: "concurrency", value: concurrency!, min: 1, max: 100_000, isInteger: true },
    isClosedLoop: true,
    getPeakLoad: () => ({ concurrency }),
    createArrivalTimes: () => null,
    getStepSize: (_timeline, requestCount, durationSeconds) => ({
      requestCount,
      plannedSeconds: durationSeconds ?? null,
    }),
    coversDuration: () => false,
  };
}
