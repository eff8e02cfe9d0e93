// The size of the output check, which follows from the manifest alone.
import { createLoadProfile } from "../load/profiles.ts";
import type { Load, Manifest } from "../schema/manifest.ts";
import { PROBE_KINDS } from "../schema/output_check.ts";
import { createPowerFunction } from "../util/fisher_exact.ts";

/** The highest probability that a run fails a sound engine. */
const FALSE_ALARM_RATE = 0.01;
/** The most steps that a capacity search runs on one engine. */
export const MAX_SEARCH_STEPS = 20;
/** The default count detects this fault rate with this power, if every idle probe passes. */
export const TARGET_FAULT_RATE = 0.25;
const TARGET_POWER = 0.99;
/** Idle probes do not disturb a measurement, so they supply most of the test's sample. */
export const IDLE_PROBE_FACTOR = 2;
/**
 * A default step has this many requests for each probe, and a probe is in flight for at most this
 * many. All probes then fit into the step, even if each takes as long as a request.
 */
export const REQUESTS_PER_PROBE = 2;
/** An open loop is not extended beyond this for its probes. */
const MAX_EXTENDED_SECONDS = 30;

type CheckSettings = Pick<Manifest, "load" | "search" | "check_output">;

/** The level of one test: `FALSE_ALARM_RATE` divided among the kinds and the steps (Bonferroni). */
export function getSignificance({ load, search }: CheckSettings): number {
  return FALSE_ALARM_RATE / PROBE_KINDS.length / (search ? MAX_SEARCH_STEPS : load!.length);
}

/** The probes of each kind in each step. */
export function countProbes(manifest: CheckSettings): number {
  if (manifest.check_output?.probes) return manifest.check_output.probes;
  for (let count = 1;; count++) {
    const idle = { passed: IDLE_PROBE_FACTOR * count, checked: IDLE_PROBE_FACTOR * count };
    const computePower = createPowerFunction(idle, count, getSignificance(manifest));
    if (computePower(1 - TARGET_FAULT_RATE) >= TARGET_POWER) return count;
  }
}

/** The lowest default size of a step, so that it lasts long enough for its probes. */
export function getMinRequestCount(manifest: Manifest, load: Load): number {
  if (!manifest.check_output) return 0;
  const { rate = Infinity } = createLoadProfile(load).getPeakLoad();
  const probeCount = PROBE_KINDS.length * countProbes(manifest) / manifest.repeats;
  return Math.ceil(Math.min(REQUESTS_PER_PROBE * probeCount, rate * MAX_EXTENDED_SECONDS));
}
