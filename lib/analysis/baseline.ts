// Selects the run that a gate compares with.
import { compareLoads, getLoadAxis } from "../load/profiles.ts";
import type { Run } from "../schema/run.ts";
import type { JsonObject } from "../util/json.ts";
import type { MeasuredRun, RunMeasurements } from "./run_measurements.ts";
import { formatCondition, listVaryingKeys } from "./trend.ts";

/** `measurements` is absent unless the run is MEASURED. */
export interface GatedRun {
  run: Run;
  measurements?: RunMeasurements;
}

/** The settings in which a run and its baseline must be equal, by display name. */
function getSetup({ run, measurements }: GatedRun): JsonObject {
  const setup = { workload: run.summary?.workload_id, engines: run.engines.toSorted() };
  if (!measurements) return setup;
  const { steps, isSearch, slo, engines } = measurements;
  const loads = steps.map(({ load }) => load).sort(compareLoads);
  const conditions = Object.entries(engines).flatMap(([engine, { conditions }]) =>
    // The gate itself accounts for a baseline with earlier metric definitions.
    Object.entries(conditions).filter(([key]) => key !== "metric definitions")
      .map(([key, value]) => [`${key} of ${engine}`, value])
  );
  return {
    ...setup,
    load: isSearch ? `search of ${getLoadAxis(loads[0]).field}` : loads,
    SLO: slo,
    ...Object.fromEntries(conditions),
  };
}

/** Describes each setting that makes `other` incomparable with `gated`, with both values. */
export function describeSetupMismatches(gated: GatedRun, other: MeasuredRun): string[] {
  const setups = [getSetup(gated), getSetup(other)];
  return listVaryingKeys(setups).filter((key) => setups.every((setup) => key in setup)).map(
    (key) => {
      const [own, others] = [gated, other].map(({ run }, side) =>
        key === "workload"
          ? `${run.summary?.workload} (${setups[side][key]})`
          : formatCondition(setups[side][key])
      );
      return `${key} (${others} there, ${own} here)`;
    },
  );
}

export function hasFailedGate({ gate, accepted }: Run): boolean {
  return !accepted && gate !== null && gate.status !== "passed" && gate.status !== "no_baseline";
}

export function isComparable(gated: GatedRun, other: MeasuredRun): boolean {
  return describeSetupMismatches(gated, other).length === 0;
}

/**
 * Returns the first eligible run of `candidates`, which are newest first, that is comparable with
 * `gated`. A run that failed its gate is not eligible. Nor is any later run, until one passes a
 * comparison or is accepted.
 */
export function selectBaseline(gated: GatedRun, candidates: MeasuredRun[]): Run | null {
  let uncomparedRun: Run | null = null;
  for (const candidate of candidates) {
    const { run } = candidate;
    const isUncompared = !run.accepted && (!run.gate || run.gate.status === "no_baseline");
    if ((isUncompared && uncomparedRun) || !isComparable(gated, candidate)) continue;
    if (isUncompared) uncomparedRun = run;
    else if (hasFailedGate(run)) uncomparedRun = null;
    else return uncomparedRun ?? run;
  }
  return uncomparedRun;
}
