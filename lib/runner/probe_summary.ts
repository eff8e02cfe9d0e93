import { hashProbeDigests, planProbes, sumMaxProbeTokens } from "../plan/probe_plan.ts";
import type { RunPlan } from "../plan/run_plan.ts";
import type { PreflightSummary } from "../schema/preflight.ts";

/** The planned probes of each idle engine and each step; in a search, of its first step. */
export function summarizeProbes(plan: RunPlan): PreflightSummary["probes"] {
  if (!plan.manifest.check_output) return undefined;
  return [null, ...plan.manifest.load!.keys()].flatMap((step) =>
    Object.keys(plan.targets).map((engine) => {
      const probes = planProbes(plan, engine, step);
      const planned_sha256 = hashProbeDigests(probes.map(({ sha256 }) => sha256));
      const tokens = sumMaxProbeTokens(probes);
      return { engine, step, requests: probes.length, tokens, planned_sha256 };
    })
  );
}
