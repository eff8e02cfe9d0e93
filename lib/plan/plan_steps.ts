import type { LoadProfile, SessionTimeline } from "../load/load_profile.ts";
import { createLoadProfile, getDurationSeconds } from "../load/profiles.ts";
import { type Load, type Manifest, MAX_STEP_REQUESTS } from "../schema/manifest.ts";
import { createInputError, RunbindError } from "../util/error.ts";
import { formatCount, formatCountWithNoun } from "../util/format.ts";
import { getMinRequestCount } from "./probe_counts.ts";
import type { PlannedStep, RunPlan } from "./run_plan.ts";
import { createStepSource } from "./step_source.ts";

const DEFAULT_REQUEST_COUNT = 100;

export interface PlanStepsOptions {
  engines?: string[];
  /** The size of a synthetic step whose manifest has neither `requests` nor `duration_seconds`. */
  defaultRequestCount?: number;
}

export function hasSharedOrigin({ engines }: Manifest, engine: string): boolean {
  const getOrigin = (name: string): string =>
    new URL(engines[name].endpoint).origin.replace("//localhost", "//127.0.0.1");
  return Object.keys(engines).some((name) =>
    name !== engine && getOrigin(name) === getOrigin(engine)
  );
}

/** Returns the run's salt, which is empty if prompts are sent verbatim. */
export function getSalt({ workload: { cache, salt = "" } }: Manifest): string {
  return cache === "verbatim" ? "" : salt;
}

/** Throws if the trace would end before the last stage. A closed loop's need is only a lower bound. */
function validateStageCoverage(profile: LoadProfile, source: SessionTimeline): void {
  const [requiredCount, count, noun] = profile.isClosedLoop
    ? [profile.getPeakLoad().concurrency!, source.sessionCount, "session"]
    : [profile.getStepSize(source, Infinity).requestCount, source.requestCount, "request"];
  if (count >= requiredCount) return;
  const message = `the load of ${profile.description} needs ` +
    `${formatCountWithNoun(requiredCount, noun)}, but the trace has ${formatCount(count)}`;
  throw createInputError("trace_too_short", message)
    .withAdvice({ action: "decrease", field: `load.${profile.axis.field}` });
}

export function computeStepSize(
  plan: RunPlan,
  load: Load,
  defaultRequestCount?: number,
): Pick<PlannedStep, "requests" | "planned_seconds"> {
  const { requests = Infinity } = plan.manifest.workload;
  const duration_seconds = getDurationSeconds(load, plan.manifest.workload);
  const source = createStepSource(plan);
  const profile = createLoadProfile(load);
  if (profile.stages) validateStageCoverage(profile, source);
  let maxCount = Math.min(source.requestCount, requests);
  if (maxCount === Infinity && duration_seconds === undefined) {
    // A closed loop reaches a steady state only if it has more requests than slots.
    const { concurrency = 0 } = profile.getPeakLoad();
    maxCount = defaultRequestCount ?? Math.max(DEFAULT_REQUEST_COUNT, 2 * concurrency);
    maxCount = Math.max(maxCount, getMinRequestCount(plan.manifest, load));
    const { append_tokens, fan_out } = plan.manifest.workload.synthetic ?? {};
    if (append_tokens || fan_out) {
      // An agent workload sends whole sessions, at least two for each slot.
      const sessionSize = source.getFirstRequestIndex(1);
      maxCount = sessionSize * Math.max(Math.ceil(maxCount / sessionSize), 2 * concurrency);
    }
  }
  const { requestCount, plannedSeconds } = profile.getStepSize(source, maxCount, duration_seconds);
  return {
    requests: requestCount < Infinity ? requestCount : null,
    planned_seconds: plannedSeconds,
  };
}

/** Returns `count`, or throws `plan_too_large` if it exceeds `limit`. */
export function validateRequestCount(
  scope: "step" | "plan",
  count: number,
  limit = MAX_STEP_REQUESTS,
): number {
  if (count <= limit) return count;
  const message = `a ${scope} of ${count} requests is over the limit of ${limit}`;
  throw new RunbindError("too_large", "plan_too_large", message);
}

/** Plans one load's steps in execution order. The engine order rotates per repeat to offset drift. */
export function planSteps(
  plan: RunPlan,
  step: number,
  load: Load,
  { engines = Object.keys(plan.targets), defaultRequestCount }: PlanStepsOptions = {},
): PlannedStep[] {
  const runSalt = getSalt(plan.manifest);
  const size = computeStepSize(plan, load, defaultRequestCount);
  validateRequestCount("step", size.requests ?? 0);
  return Array.from({ length: plan.manifest.repeats }, (_, repeat) =>
    engines.map((_, index) => {
      const engine = engines[(index + repeat) % engines.length];
      // Engines on one origin may share a prefix cache, so each gets its own salt.
      const suffix = hasSharedOrigin(plan.manifest, engine) ? `/${engine}` : "";
      const salt = runSalt && `${runSalt}/${step}/${repeat}${suffix}`;
      return { engine, step, repeat, load, salt, ...size };
    })).flat();
}
