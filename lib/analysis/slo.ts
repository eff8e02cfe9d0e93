// The definition of a step that met the SLO, shared by the capacity search and every report view.
import { compareLoads } from "../load/profiles.ts";
import type { Report, StepResult } from "../schema/report.ts";
import { formatCount, formatPercent } from "../util/format.ts";
import { isQueueGrowing } from "./saturation.ts";

/** The fraction of a step's requests that must meet every limit, unless a search sets its own. */
export const DEFAULT_SLO_SHARE = 0.99;

/**
 * `unsustained`: enough requests met the limits, but the queue grew, or a search rejected the load.
 * `failed`: the engine failed the step. `incorrect`: it failed the output check.
 * `invalid`: the step is no evidence about the engine.
 */
export type SloStatus = "met" | "missed" | "unsustained" | "failed" | "incorrect" | "invalid";

export type SloContext = Pick<Report, "slo" | "capacity">;

export function hasSlo({ slo }: SloContext): boolean {
  return Object.values(slo ?? {}).some(Boolean);
}

export function getSloShare({ capacity }: SloContext): number {
  return capacity?.[0]?.share ?? DEFAULT_SLO_SHARE;
}

/** Whether the step was measured to its end, with a goodput of at least `share`. */
export function hasMinimumGoodput(
  { state, stopped, goodput }: Pick<StepResult, "state" | "stopped" | "goodput">,
  share: number,
): boolean {
  return state === "MEASURED" && !stopped && goodput.share !== null && goodput.share >= share;
}

/** Returns null for a MEASURED step of a run without an SLO. */
export function getSloStatus(step: StepResult, report: SloContext): SloStatus | null {
  if (step.output_check?.state === "failed") return "incorrect";
  if (step.state !== "MEASURED") return step.state === "FAILED" ? "failed" : "invalid";
  if (!hasSlo(report)) return null;
  if (step.ramp?.slo_miss || !hasMinimumGoodput(step, getSloShare(report))) return "missed";
  // A ramp's load changes by design, so its queue growth is no sign of a sustained overload.
  if (step.load.stages) return "met";
  const rejectedLoad = report.capacity?.find(({ engine }) => engine === step.engine)?.bracket.high;
  const isRejected = rejectedLoad && compareLoads(step.load, rejectedLoad) >= 0;
  return isRejected || isQueueGrowing(step) ? "unsustained" : "met";
}

export function isSloMet(step: StepResult, report: SloContext): boolean {
  return getSloStatus(step, report) === "met";
}

/** Formats the limits, such as "TTFT ≤ 300 ms, TPOT ≤ 50 ms"; empty without an SLO. */
export function describeSlo({ slo }: SloContext): string {
  return (["ttft", "tpot", "e2e"] as const).flatMap((name) => {
    const limit = slo?.[`${name}_ms`];
    return limit ? `${name.toUpperCase()} ≤ ${formatCount(limit)} ms` : [];
  }).join(", ");
}

/** States when a load counts as meeting the SLO; empty without an SLO. */
export function describeSloCriterion(report: Report): string {
  if (!hasSlo(report)) return "";
  const share = formatPercent(getSloShare(report));
  const hasConstantLoad = report.results.some(({ load }) => !load.stages);
  const queueText = hasConstantLoad ? ", without queue growth" : "";
  return `SLO: ${describeSlo(report)} for ${share} of requests${queueText}.`;
}
