import { hasFailedGate } from "../analysis/baseline.ts";
import { type Manifest, MANIFEST_SCHEMA } from "../schema/manifest.ts";
import type { SignedReport } from "../schema/report.ts";
import type { Run } from "../schema/run.ts";
import { createInputError, RunbindError } from "../util/error.ts";
import type { JsonObject } from "../util/json.ts";
import { applyMergePatch } from "../util/merge_patch.ts";
import type { Source } from "../util/source.ts";
import type { RunInputs, RunOrigin } from "./run_inputs.ts";
import type { Store } from "./store.ts";
import { getStoredReport } from "./stored_reports.ts";
import { readStoredText } from "./stored_text.ts";

/** What repeats a run. A native `manifest` has no salt, so that preflight generates a fresh one. */
export interface RerunTemplate extends RunInputs {
  /** The parsed `manifest`; absent for a declared comparison. */
  native?: Manifest;
  /** Whether the store has the run's trace as an upload. */
  isTraceStored?: boolean;
  /** The file of that upload, or else the one that a local run read. */
  tracePath?: string;
}

async function readInputsFromReport(store: Store, run: Run): Promise<RunInputs> {
  const { report }: SignedReport = JSON.parse(await readStoredText(getStoredReport(store, run)));
  if (report.manifest.schema === MANIFEST_SCHEMA) {
    return { manifest: JSON.stringify(report.manifest) };
  }
  const declared = {
    endpoints: run.summary!.endpoints,
    slo: report.slo ?? undefined,
    client: { transport: report.transport },
  };
  return { manifest: report.manifest_text!, declared };
}

function findStoredTrace(store: Store, sha256?: string): Source | undefined {
  try {
    return sha256 ? store.traces.getSource(sha256) : undefined;
  } catch (error) {
    if (!(error instanceof RunbindError && error.code === "trace_not_found")) throw error;
  }
}

/** A run of format 1 has no stored inputs, so it needs a report. */
export async function readRerunTemplate(store: Store, run: Run): Promise<RerunTemplate> {
  const inputs = store.runs.getInputs(run.id) ?? await readInputsFromReport(store, run);
  if (inputs.declared) return inputs;
  const native: Manifest = JSON.parse(inputs.manifest);
  delete native.workload.salt;
  const storedTrace = findStoredTrace(store, native.workload.trace_sha256);
  const tracePath = storedTrace && "path" in storedTrace
    ? storedTrace.path
    : inputs.locations?.trace;
  const isTraceStored = storedTrace !== undefined;
  return { ...inputs, manifest: JSON.stringify(native), native, isTraceStored, tracePath };
}

/**
 * A rerun inherits `run`'s labels, so that of a gated run is `pending`: otherwise it would replace
 * the baseline without a comparison. `gate.baseline` protects that baseline from pruning.
 */
export function createRerunOrigin(run: Run): RunOrigin {
  const baseline = hasFailedGate(run) ? run.gate!.baseline : run.id;
  return { rerun_of: run.id, gate: run.gate && { status: "pending", baseline } };
}

/** Returns the manifest's text after `changes`, a JSON merge patch. */
export function applyManifestChanges(
  { manifest, native }: RerunTemplate,
  changes?: JsonObject,
): string {
  if (!changes) return manifest;
  if (native) return JSON.stringify(applyMergePatch(native, changes));
  throw createInputError("invalid_request", "a declared comparison's manifest cannot be changed");
}
