import { encodeUtf8 } from "../util/hash.ts";
import { getTraceSize, readTraceSource } from "../traces/directory.ts";
import type { Manifest } from "../schema/manifest.ts";
import type { RunPlan } from "../plan/run_plan.ts";
import { createRunPlan } from "../runner/create_run_plan.ts";
import type { PreparedRun } from "../runner/prepare_run.ts";
import { readManifest, type RunInput } from "../runner/read_manifest.ts";
import type { RunNamespace } from "./run_namespace.ts";

/** The input from which a worker rebuilds a plan. The digests name files in the run's bucket. */
export interface PlanDescriptor {
  input: Omit<RunInput, "trace" | "tokenizer">;
  trace_sha256?: string;
  tokenizer_sha256?: string;
  transport: RunPlan["transport"];
}

/** The total size of the files that `uploadPlan` stores. */
export async function countUploadBytes({ input }: PreparedRun): Promise<number> {
  const { trace, tokenizer = "" } = input;
  const traceBytes = trace ? await getTraceSize(trace) : 0;
  return traceBytes + encodeUtf8(JSON.stringify(tokenizer)).length;
}

export async function uploadPlan(
  prepared: PreparedRun,
  namespace: RunNamespace,
): Promise<PlanDescriptor> {
  const { input: { trace, tokenizer, ...input }, manifest, extension, runPlan } = prepared;
  const { trace_sha256, tokenizer_sha256 } = manifest.workload;
  if (trace_sha256) await namespace.putFile(trace_sha256, readTraceSource(trace!));
  if (tokenizer_sha256) {
    await namespace.putFile(tokenizer_sha256, [encodeUtf8(JSON.stringify(tokenizer))]);
  }
  return {
    // A declared manifest has no defaults to resolve, and only its text keeps `1.0` distinct from `1`.
    input: extension ? input : { manifest: JSON.stringify(manifest) },
    trace_sha256,
    tokenizer_sha256,
    transport: runPlan.transport,
  };
}

/** Validates the input as preflight does. `checkTargets` runs before the trace is downloaded. */
export async function rebuildPlan(
  { input, trace_sha256, tokenizer_sha256, transport }: PlanDescriptor,
  namespace: RunNamespace,
  checkTargets: (manifest: Manifest) => void,
): Promise<RunPlan> {
  const tokenizer = tokenizer_sha256 &&
    JSON.parse(new TextDecoder().decode(await namespace.getFile(tokenizer_sha256)));
  // Both fields are overwritten, so that a coordinator cannot name a file on the worker's machine.
  const runInput: RunInput = { ...input, tokenizer, trace: undefined };
  const resolved = await readManifest(runInput);
  checkTargets(resolved.manifest);
  if (trace_sha256) runInput.trace = { bytes: await namespace.getFile(trace_sha256) };
  return { ...(await createRunPlan(resolved, runInput)).runPlan, transport };
}
