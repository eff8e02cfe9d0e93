import type { Load } from "../schema/manifest.ts";
import { MAX_SEARCH_STEPS } from "../plan/probe_counts.ts";
import type { Capacity, StepResult } from "../schema/report.ts";
import type { LoadAxis, LoadProfile } from "../load/load_profile.ts";
import { createLoadProfile, getLoadAxis, isClosedLoop } from "../load/profiles.ts";
import { type BracketRules, selectNextLevel } from "./bracket_search.ts";
import {
  countSequentialSessions,
  estimateSaturation,
  estimateServiceMs,
  estimateSessionMs,
  getMeanTurnCount,
  isQueueGrowing,
  isSustainable,
  type LoadMetrics,
} from "./saturation.ts";
import { hasMinimumGoodput } from "./slo.ts";

/** The search ends when lowest failing load / highest passing load is at most this ratio. */
const MAX_BRACKET_RATIO = 1.1;
/** A step by this factor is within `MAX_BRACKET_RATIO` even after the load is rounded. */
const FINAL_STEP_FACTOR = 1.08;
/** After this many failures at decreasing loads without queue growth, the SLO is unattainable. */
const MAX_UNQUEUED_FAILURES = 4;
/** A shorter step reaches no steady state. A closed loop needs less, as it starts at full load. */
const MIN_SEQUENTIAL_SESSIONS = 5;
const MIN_CLOSED_LOOP_SESSIONS = 2;

/** Minimum step size by phase. `expand` steps are short, as their load may be far from capacity. */
const MIN_STEP_SIZES = {
  expand: { seconds: 3, requests: 30, sessionLengths: 6 },
  narrow: { seconds: 10, requests: 100, sessionLengths: 6 },
  confirm: { seconds: 20, requests: 200, sessionLengths: 12 },
};
type Phase = keyof typeof MIN_STEP_SIZES;
/** A `queue_growth` of at least this fails even an `expand` step without a retry. */
const CONCLUSIVE_QUEUE_GROWTH = 0.4;
/** Caps the first step, whose load may be far above capacity and must still drain. */
const MAX_FIRST_REQUESTS = 300;

/** The fields of a step result that the search reads. */
export type TrialResult = LoadMetrics & Pick<StepResult, "state" | "stopped" | "goodput">;

export interface Trial {
  load: Load;
  /** The request count, used if the manifest sets neither `requests` nor `duration_seconds`. */
  requests: number;
}

function getLevel({ load }: TrialResult): number {
  return getLoadAxis(load).value;
}

function isTooShort(step: TrialResult): boolean {
  return countSequentialSessions(step) <
    (isClosedLoop(step.load) ? MIN_CLOSED_LOOP_SESSIONS : MIN_SEQUENTIAL_SESSIONS);
}

function createBracketRules({ min, max, isInteger }: LoadAxis, maxLevel = Infinity): BracketRules {
  return {
    min,
    max: Math.min(max, maxLevel),
    growthFactor: 4,
    getMidpoint: (low, high) => Math.sqrt(low * high),
    roundLevel: (level) => isInteger ? Math.round(level) : Number(level.toPrecision(3)),
  };
}

/** The loads of a search without retries, if exactly the levels up to `capacityLevel` pass. */
export function estimateSearchLoads(start: Load, capacityLevel: number): Load[] {
  const axis = getLoadAxis(start), bracket = { low: 0, high: Infinity };
  const levels: number[] = [];
  for (let level: number | undefined = axis.value; level !== undefined;) {
    levels.push(level);
    bracket[level <= capacityLevel ? "low" : "high"] = level;
    if (bracket.high <= bracket.low * MAX_BRACKET_RATIO) break;
    level = selectNextLevel(bracket, createBracketRules(axis));
  }
  if (bracket.low > 0) levels.push(bracket.low);
  return levels.map((level) => ({ ...start, [axis.field]: level }));
}

/** Finds the highest load at which `share` of the requests meet the SLO, one step at a time. */
export class CapacitySearch {
  readonly #profile: LoadProfile;
  readonly #results: TrialResult[] = [];
  #stepCount = 0;
  /** The phase of the latest trial. */
  #phase: Phase = "expand";
  /** A failed step that is being retried, since one spurious failure would cap the whole search. */
  #retriedStep: TrialResult | undefined;

  /** `canResizeSteps` is true if the search may choose each step's request count. With
   * `isSteadyState`, a step starts at full load and holds it, however few sessions it completes. */
  constructor(
    readonly start: Load,
    readonly share: number,
    readonly canResizeSteps: boolean,
    readonly isSteadyState = false,
  ) {
    this.#profile = createLoadProfile(start);
  }

  addResult(step: TrialResult): void {
    this.#stepCount++;
    this.#retriedStep = !this.#retriedStep && this.#shouldRetry(step) ? step : undefined;
    if (!this.#retriedStep) this.#results.push(step);
  }

  /** The next step to run; undefined when the search is over. */
  getNextTrial(): Trial | undefined {
    if (this.#stepCount >= MAX_SEARCH_STEPS) return undefined;
    if (!this.#retriedStep) return this.#selectTrial();
    const phase = this.#phase === "expand" ? "narrow" : this.#phase;
    return this.#createTrial(getLevel(this.#retriedStep), phase);
  }

  getCapacity(engine: string): Capacity {
    const { low, high } = this.#getBracket();
    const isConverged = high && this.#selectLevel(low, high) === undefined;
    return {
      engine,
      load: low?.load ?? null,
      bracket: { low: low?.load ?? null, high: high?.load ?? null },
      share: this.share,
      confirmed: low !== undefined && this.#countPasses(low) >= 2 &&
        (this.isSteadyState || !isTooShort(low)),
      limited_by: high?.state === "INVALID" ? "client" : isConverged ? "engine" : "steps",
    };
  }

  #selectTrial(): Trial | undefined {
    if (this.#results.length === 0) return this.#createTrial(this.#profile.axis.value, "expand");
    const { low, high } = this.#getBracket();
    const level = this.#selectLevel(low, high);
    const passCount = low ? this.#countPasses(low) : 0;
    // A passing step that reached no steady state is repeated before it is used as the lower bound.
    if (low && this.canResizeSteps && isTooShort(low) && passCount < 3) {
      return this.#createTrial(getLevel(low), level === undefined ? "confirm" : "expand");
    }
    if (level === undefined) {
      return passCount === 1 ? this.#createTrial(getLevel(low!), "confirm") : undefined;
    }
    // After a level has both passed and failed, all further steps have the `confirm` size.
    const failedSteps = this.#results.filter((step) => !this.#isPassing(step));
    const hasFalsePass = failedSteps.some((step) => this.#countPasses(step) > 0);
    return this.#createTrial(level, hasFalsePass ? "confirm" : high ? "narrow" : "expand");
  }

  /** A client stall can occur at any load, and a short step's ramp-up can resemble queue growth. */
  #shouldRetry(step: TrialResult): boolean {
    const isShort = this.canResizeSteps && this.#phase === "expand";
    return step.state === "INVALID" ||
      (isShort && hasMinimumGoodput(step, this.share) && isQueueGrowing(step) &&
        step.queue_growth! < CONCLUSIVE_QUEUE_GROWTH);
  }

  #isPassing(step: TrialResult): boolean {
    return hasMinimumGoodput(step, this.share) &&
      isSustainable(step, estimateSaturation(this.#results));
  }

  #countPasses(reference: TrialResult): number {
    const steps = this.#results.filter((step) => getLevel(step) === getLevel(reference));
    return steps.filter((step) => this.#isPassing(step)).length;
  }

  /** The step at the lowest failing load, and the latest step at the highest load below it. */
  #getBracket(): { low?: TrialResult; high?: TrialResult } {
    const ascending = this.#results.toSorted((a, b) => getLevel(a) - getLevel(b));
    const high = ascending.find((step) => !this.#isPassing(step));
    const highLevel = high ? getLevel(high) : Infinity;
    return { low: ascending.findLast((step) => getLevel(step) < highLevel), high };
  }

  /** Levels that are more likely than the midpoint to close the bracket, most likely first. */
  #listCandidateLevels(lowLevel: number, high?: TrialResult): number[] {
    // A level that has both passed and failed is close to the capacity.
    const candidates = high && this.#countPasses(high) > 0
      ? [getLevel(high) / FINAL_STEP_FACTOR]
      : [];
    const saturation = this.#profile.meanRate && estimateSaturation(this.#results);
    if (!saturation) return candidates;
    const nearCapacity = 0.97 * saturation.lowerBound;
    const upperCandidates = lowLevel >= nearCapacity / 1.03 && lowLevel < saturation.upperBound
      ? [Math.max(lowLevel * FINAL_STEP_FACTOR, Math.min(saturation.upperBound, 2 * lowLevel))]
      : [];
    return [...candidates, nearCapacity, ...upperCandidates, nearCapacity / FINAL_STEP_FACTOR];
  }

  /** The next level inside the bracket; undefined if it has converged or reached a limit. */
  #selectLevel(low?: TrialResult, high?: TrialResult): number | undefined {
    const lowLevel = low ? getLevel(low) : 0;
    const highLevel = high ? getLevel(high) : Infinity;
    if (highLevel <= lowLevel * MAX_BRACKET_RATIO) return undefined;
    const isUnqueued = (step: TrialResult) => !this.#profile.isClosedLoop && !isQueueGrowing(step);
    if (!low && this.#results.filter(isUnqueued).length >= MAX_UNQUEUED_FAILURES) return undefined;
    const candidates = this.#listCandidateLevels(lowLevel, high)
      .filter((level) => level > lowLevel * 1.03 && level < highLevel / 1.03);
    const rules = createBracketRules(this.#profile.axis, low && this.#getMaxLevel(low));
    return selectNextLevel({ low: lowLevel, high: highLevel }, rules, candidates);
  }

  /** The level at which a fixed-size step becomes one burst; a higher one adds no actual load. */
  #getMaxLevel(low: TrialResult): number {
    if (this.canResizeSteps || this.isSteadyState) return Infinity;
    const sequentialCount = countSequentialSessions(low);
    if (isClosedLoop(low.load)) return getLevel(low) * sequentialCount;
    return sequentialCount < 2 ? getLevel(low) : Infinity;
  }

  #createTrial(level: number, phase: Phase): Trial {
    this.#phase = phase;
    const minimum = MIN_STEP_SIZES[phase];
    const passingSteps = this.#results.filter((step) => this.#isPassing(step));
    const longestMs = Math.max(
      ...passingSteps.map(estimateSessionMs),
      (this.#retriedStep && estimateServiceMs(this.#retriedStep)) ?? 0,
    );
    const timedRequestCount = level *
      Math.max(minimum.seconds, minimum.sessionLengths * longestMs / 1000);
    const requests = !this.#profile.meanRate
      ? level * minimum.sessionLengths * Math.max(1, ...passingSteps.map(getMeanTurnCount))
      : Math.min(timedRequestCount, this.#stepCount === 0 ? MAX_FIRST_REQUESTS : Infinity);
    return {
      load: { ...this.start, [this.#profile.axis.field]: level },
      requests: Math.ceil(Math.max(minimum.requests, requests)),
    };
  }
}
