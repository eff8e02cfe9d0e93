import { computeManifestBinding } from "../analysis/bindings.ts";
import type { RunExtension } from "../declared/run_extension.ts";
import { generateOutputForcingNotes } from "../plan/output_forcing.ts";
import { getSalt, planSteps, validateRequestCount } from "../plan/plan_steps.ts";
import { countRunProbes } from "../plan/probe_plan.ts";
import { findRequestedModels } from "../plan/requested_models.ts";
import type { RunPlan } from "../plan/run_plan.ts";
import { generateTraceNotes } from "../reports/trace_notes.ts";
import type { Manifest } from "../schema/manifest.ts";
import type { PreflightSummary } from "../schema/preflight.ts";
import type { Progress } from "../schema/progress.ts";
import { RunbindError } from "../util/error.ts";
import type { JsonObject } from "../util/json.ts";
import { createRunPlan, type PlannedRun } from "./create_run_plan.ts";
import { computePlannedDigest, type HashedStep, hashSteps } from "../plan/request_digests.ts";
import { summarizeProbes } from "./probe_summary.ts";
import { readManifest, type RunInput } from "./read_manifest.ts";
import { estimateSearch } from "./search_estimate.ts";
import { planTokens } from "./token_plan.ts";

export type { RunInput };

const PROGRESS_INTERVAL_MS = 100;

/** A run that has passed preflight. No request has been sent. */
export interface PreparedRun extends PlannedRun {
  input: RunInput;
  /** The native manifest, with its default load and salt filled in. */
  manifest: Manifest;
  extension?: RunExtension;
  /** The manifest that the digests cover: `extension.document`, or else `manifest`. */
  document: JsonObject;
  /** The models that the requests name, separated by commas. */
  model: string;
  /** Whether the caller supplied the salt, in which case an engine may have cached the prompts. */
  hasExplicitSalt: boolean;
  /** In execution order. Empty for a search, which hashes each step just before it runs. */
  stepsByLoad: HashedStep[][];
  summary: PreflightSummary;
}

export interface PreflightOptions {
  onProgress?: (progress: Progress) => void;
  signal?: AbortSignal;
  /** A plan with more requests is rejected before any is hashed. */
  maxRequests?: number;
  /** Called before any request is built. It may throw to reject the plan. */
  validatePlan?: (plan: RunPlan) => void;
  /** Leaves `stepsByLoad` empty, for a caller that executes no step. */
  skipHashing?: boolean;
}

async function createSummary(
  prepared: Omit<PreparedRun, "summary">,
  totals: Pick<PreflightSummary, "requests" | "tokens" | "probes">,
): Promise<PreflightSummary> {
  const { runPlan, manifest, document, extension, stepsByLoad } = prepared;
  const steps: PreflightSummary["steps"] = [];
  for (const [index, load] of manifest.load!.entries()) {
    for (const [engine, { endpoint }] of Object.entries(manifest.engines)) {
      const repeats = stepsByLoad[index]?.filter(({ step }) => step.engine === engine);
      const binding = {
        ...await computeManifestBinding(document, endpoint, load),
        requests_sha256: repeats ? computePlannedDigest(repeats) : null,
      };
      const { requests: repeatSize = null, planned_seconds = null } = repeats?.[0].step ?? {};
      const requests = repeatSize && repeatSize * repeats.length;
      steps.push({ engine, step: index, load, requests, planned_seconds, binding });
    }
  }
  return {
    bindings: extension?.bindings ?? Object.fromEntries(
      steps.filter(({ step }) => step === 0).map(({ engine, binding }) => [engine, binding]),
    ),
    manifest: JSON.parse(JSON.stringify(document)),
    manifest_sha256: steps[0].binding.manifest_sha256,
    salt: getSalt(manifest) || null,
    ...totals,
    transport: runPlan.transport,
    workload: prepared.workloadInfo,
    notes: [...generateTraceNotes(prepared), ...generateOutputForcingNotes(runPlan)],
    ...(manifest.search && { search: estimateSearch(runPlan) }),
    steps,
  };
}

/** Validates a run and hashes every body that can be planned, without sending a request. */
export async function prepareRun(
  input: RunInput,
  { onProgress, signal, maxRequests = Infinity, validatePlan, skipHashing }: PreflightOptions = {},
): Promise<PreparedRun> {
  const resolved = await readManifest(input);
  const plannedRun = await createRunPlan(resolved, input);
  const { runPlan, runPlan: { manifest } } = plannedRun;
  const unhashedSteps = manifest.search
    ? []
    : manifest.load!.map((load, step) => planSteps(runPlan, step, load));
  const planned = unhashedSteps.flat().reduce((sum, { requests }) => sum + (requests ?? 0), 0);
  validateRequestCount("plan", planned + countRunProbes(runPlan), maxRequests);
  validatePlan?.(runPlan);
  const probes = summarizeProbes(runPlan);
  const tokens = planTokens(runPlan, unhashedSteps.flat(), probes);

  let hashed = 0, lastProgressMs = performance.now();
  function onHashed(count: number): void {
    if (signal?.aborted) {
      throw new RunbindError("conflict", "cancelled", "cancelled during preflight");
    }
    hashed += count;
    if (performance.now() - lastProgressMs < PROGRESS_INTERVAL_MS) return;
    lastProgressMs = performance.now();
    onProgress?.({ phase: "preflight", hashed, planned });
  }
  const stepsByLoad: HashedStep[][] = [];
  for (const steps of skipHashing ? [] : unhashedSteps) {
    stepsByLoad.push(await hashSteps(runPlan, steps, onHashed));
  }

  const maxStepSize = manifest.search
    ? Infinity
    : Math.max(...unhashedSteps.map(([{ requests }]) => requests ?? Infinity));
  const requested_models = findRequestedModels(runPlan, maxStepSize);
  const prepared = {
    ...plannedRun,
    workloadInfo: { ...plannedRun.workloadInfo, ...(requested_models && { requested_models }) },
    model: requested_models?.join(", ") ?? manifest.subject.model_id,
    input,
    manifest,
    extension: resolved.extension,
    document: resolved.extension?.document ?? manifest,
    hasExplicitSalt: resolved.manifest.workload.salt !== undefined,
    stepsByLoad,
  };
  const summary = await createSummary(prepared, {
    requests: maxStepSize < Infinity ? planned : null,
    tokens,
    ...probes && { probes },
  });
  return { ...prepared, summary };
}
