import { estimateSearchLoads } from "../analysis/capacity_search.ts";
import { computeSum } from "../analysis/statistics.ts";
import { getLoadAxis } from "../load/profiles.ts";
import { computeStepSize } from "../plan/plan_steps.ts";
import type { RunPlan } from "../plan/run_plan.ts";
import type { Load, Manifest } from "../schema/manifest.ts";
import type { PreflightSummary } from "../schema/preflight.ts";

/** The hypothetical capacities, as multiples of the initial load. */
const CAPACITY_FACTORS = [0.5, 2, 8];

/** Whether a search chooses each step's request count. */
export function canResizeSearchSteps({ workload }: Manifest): boolean {
  return !!workload.synthetic && !workload.requests && !workload.duration_seconds;
}

/** Estimates the duration of a search whose step size is fixed, such as one on a trace. */
export function estimateSearch(plan: RunPlan): PreflightSummary["search"] {
  const { manifest } = plan;
  if (!manifest.search || canResizeSearchSteps(manifest)) return undefined;
  const [start] = manifest.load!;
  const { requests, planned_seconds } = computeStepSize(plan, start);
  const stepsPerLoad = manifest.repeats * Object.keys(manifest.engines).length;
  const { field, value } = getLoadAxis(start);
  const sumSeconds = (loads: Load[]): number =>
    stepsPerLoad * computeSum(loads.map((load) => computeStepSize(plan, load).planned_seconds!));
  return {
    first_step: { requests, planned_seconds },
    estimates: planned_seconds === null ? [] : CAPACITY_FACTORS.map((factor) => ({
      capacity: { ...start, [field]: value * factor },
      seconds: sumSeconds(estimateSearchLoads(start, value * factor)),
    })),
  };
}
