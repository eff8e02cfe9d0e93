// The service's operations on stored runs that go beyond reading one.
import type { RerunRequest, RunTemplate } from "../schema/api.ts";
import type { GateOutcome, GateRequest, PruneOutcome, PruneRequest } from "../schema/history.ts";
import type { Run } from "../schema/run.ts";
import { isDemoRun } from "../simulator/demo_engines.ts";
import { pruneStoredRuns } from "../store/delete_runs.ts";
import { type CompareSources, evaluateStoredGate } from "../store/gate_run.ts";
import {
  applyManifestChanges,
  createRerunOrigin,
  readRerunTemplate,
  type RerunTemplate,
} from "../store/rerun_template.ts";
import { applyMetadataPatch } from "../store/runs.ts";
import { createInputError, RunbindError } from "../util/error.ts";
import type { Service } from "./service.ts";
import { submitDemo, submitRun } from "./submit.ts";

/** A path that a local run recorded does not count, since the service reads no file for a client. */
function listMissingInputs(template: RerunTemplate): RunTemplate["missing"] {
  const { native, isTraceStored, had_credentials } = template;
  return ([
    native?.workload.trace_sha256 && !isTraceStored ? "trace" : null,
    native?.workload.tokenizer_sha256 ? "tokenizer" : null,
    native ? null : "prompt",
    had_credentials ? "api_keys" : null,
  ] as const).filter((name) => name !== null);
}

function createDemoError(): RunbindError {
  const message = "a demo has no request that can be changed, because its engines have exited";
  return new RunbindError("conflict", "demo_run", message);
}

export async function getRunTemplate({ store }: Service, id: string): Promise<RunTemplate> {
  const run = store.runs.get(id);
  if (isDemoRun(run)) throw createDemoError();
  const template = await readRerunTemplate(store, run);
  const request = {
    manifest: template.native ?? template.manifest,
    ...applyMetadataPatch(run, {}),
    endpoints: template.declared?.endpoints,
  };
  return { request, missing: listMissingInputs(template) };
}

export async function submitRerun(
  service: Service,
  id: string,
  { manifest: changes, name, labels, ...inputs }: RerunRequest,
  key?: string,
): Promise<Run> {
  const run = service.store.runs.get(id);
  const origin = { ...applyMetadataPatch(run, { name, labels }), ...createRerunOrigin(run) };
  if (isDemoRun(run)) {
    if (changes || Object.keys(inputs).length > 0) throw createDemoError();
    return submitDemo(service, key, origin);
  }
  const template = await readRerunTemplate(service.store, run);
  if (template.had_credentials && !(inputs.api_keys ?? inputs.headers ?? inputs.secrets)) {
    const message = "is required, because the run had credentials or headers, which are never " +
      "stored; {} sends none";
    const problems = [{ path: "api_keys", message }];
    throw createInputError("credentials_needed", `api_keys ${message}`, problems);
  }
  const body = {
    ...template.declared,
    ...inputs,
    manifest: applyManifestChanges(template, changes),
  };
  return submitRun(service, body, key, origin);
}

export async function pruneRuns(service: Service, request: PruneRequest): Promise<PruneOutcome> {
  const outcome = await pruneStoredRuns(service.store, request);
  for (const id of outcome.dry_run ? [] : outcome.deleted) service.engineMessages.delete(id);
  return outcome;
}

export function evaluateRunGate(
  { store, taskPool }: Service,
  id: string,
  request: GateRequest,
): Promise<GateOutcome> {
  const compare: CompareSources = async (input) =>
    taskPool.runTask("compare", { ...input, trustedKeys: await store.getTrustedKeys() });
  return evaluateStoredGate(store, id, request, compare);
}
