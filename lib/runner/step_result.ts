import { countAllRequests } from "../schema/request_counts.ts";
import { createLoadProfile } from "../load/profiles.ts";
import { computeManifestBinding } from "../analysis/bindings.ts";
import { getCheckVerdict } from "../analysis/output_check_reasons.ts";
import { computeStepMetrics } from "../analysis/step_metrics.ts";
import { evaluateRampCoverage } from "../analysis/ramp_validity.ts";
import { roundOrNull } from "../analysis/statistics.ts";
import { combineVerdicts, computeStallMetrics, evaluateStep } from "../analysis/verdict.ts";
import type { OutputCheck } from "../schema/output_check.ts";
import type { StepResult } from "../schema/report.ts";
import { mergeServerMetrics } from "../engines/metrics_scraper.ts";
import type { StepMeasurement } from "./measure_step.ts";
import { computePlannedDigest, type HashedStep } from "../plan/request_digests.ts";
import { addEfficiency } from "./step_efficiency.ts";
import type { PreparedRun } from "./prepare_run.ts";
import { findPromptTruncation } from "../analysis/prompt_truncation.ts";

/** One engine's result at one load. `planned` has every repeat, and `repeats` those that ran. */
export async function buildStepResult(
  { runPlan, manifest, document, hasExplicitSalt }: PreparedRun,
  planned: HashedStep[],
  repeats: StepMeasurement[],
  cancelReason?: string,
  output_check?: OutputCheck,
): Promise<StepResult> {
  const { engine, step, load, requests, planned_seconds } = planned[0].step;
  const stopped = repeats.findLast(({ stopped }) => stopped)?.stopped ??
    (repeats.length < planned.length ? "cancelled" as const : null);
  const metrics = computeStepMetrics(repeats.map(({ samples }) => samples), { load, stopped });
  const summaries = repeats.flatMap(({ shardSummaries }) => shardSummaries);
  const backoffMs = summaries.reduce((sum, { backoff_ms = 0 }) => sum + backoff_ms, 0);
  const unevaluated = {
    engine,
    step,
    load,
    binding: {
      ...await computeManifestBinding(document, manifest.engines[engine].endpoint, load),
      requests_sha256: computePlannedDigest(planned) ?? metrics.sent_sha256,
    },
    salts: planned.flatMap(({ step }) => step.salt || []),
    stopped,
    ...(createLoadProfile(load).requiresTimestamps &&
      { planned_rate: roundOrNull((requests! - 1) / planned_seconds!) }),
    ...metrics,
    requests: {
      planned: requests === null ? countAllRequests(metrics.requests) : requests * planned.length,
      ...metrics.requests,
    },
    client: {
      ...metrics.client,
      ...computeStallMetrics(
        repeats.map(({ shardSummaries }) => shardSummaries),
        metrics.itl_ms.p50,
      ),
      threads: repeats[0].threads,
      ...backoffMs > 0 && { backoff_seconds: backoffMs / 1000 },
    },
    server: mergeServerMetrics(repeats.flatMap(({ server }) => server ?? [])),
    ...output_check && { output_check },
  };
  const truncation = repeats.values()
    .map(({ step, samples }) =>
      findPromptTruncation(runPlan, samples, step.salt !== "" && !hasExplicitSalt)
    )
    .find(Boolean);
  const warmUpErrors = summaries.flatMap(({ warm_up_error }) => warm_up_error ?? []).slice(0, 1)
    .map((error) => `a request that warms a session's context failed (${error})`);
  const lateStartFraction = Math.max(
    0,
    ...summaries.map(({ late_start_ms = 0, duration_ms }) => late_start_ms / duration_ms),
  );
  const hasPlannedCount = requests !== null;
  const verdict = combineVerdicts([
    ...output_check ? [getCheckVerdict(output_check, manifest)] : [],
    ...warmUpErrors.map((reason) => ({ state: "FAILED" as const, reasons: [reason] })),
    evaluateStep(unevaluated, runPlan, { cancelReason, hasPlannedCount, lateStartFraction }),
    ...evaluateRampCoverage(load, summaries),
    ...(truncation ? [{ state: "FAILED" as const, reasons: [truncation] }] : []),
  ]);
  return addEfficiency(Object.assign({ engine }, verdict, unevaluated), manifest, repeats);
}
