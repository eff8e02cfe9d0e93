import { getEngineWorkload } from "../schema/engine_settings.ts";
import { buildHeaderMaps } from "../transports/header_maps.ts";
import type { Manifest } from "../schema/manifest.ts";
import { PROTOCOLS } from "../protocols/registry.ts";
import { hashCanonicalJson } from "../util/hash.ts";
import type { PreflightSummary } from "../schema/preflight.ts";
import { hasEnded, type Run } from "../schema/run.ts";
import { requireSecrets } from "../transports/secrets.ts";
import type { HeaderMap } from "../transports/transport.ts";
import { writeFileAtomic } from "../store/files.ts";
import { createRun, getRunDirectory, getRunFileName, type Idempotency } from "../store/runs.ts";
import type { RunOrigin } from "../store/run_inputs.ts";
import { createRerunOrigin } from "../store/rerun_template.ts";
import { describeNewRun } from "../runner/describe_new_run.ts";
import { validateRunRequest } from "./validate_run.ts";
import type { RunBody } from "./body_parsers.ts";
import { getPlanLimits } from "./limits.ts";
import type { SavedRequest } from "./execute_queued_run.ts";
import type { Service } from "./service.ts";
import { deleteRun } from "./stored_runs.ts";

export async function preflightRun(service: Service, body: RunBody): Promise<PreflightSummary> {
  const { input } = await validateRunRequest(service, body);
  return service.taskPool.runTask("preflight", { input, ...getPlanLimits(service) });
}

/** The result has an entry only for the engines that have an API key, a header or a secret. */
export function createHeaders(body: RunBody, manifest: Manifest): Record<string, HeaderMap> {
  const maps = buildHeaderMaps(manifest, body);
  for (const [engine, key] of Object.entries(body.api_keys ?? {})) {
    const { api } = getEngineWorkload(manifest, engine);
    maps[engine] = { ...PROTOCOLS[api].createHeaders(key), ...maps[engine] };
  }
  return Object.fromEntries(Object.entries(maps).filter(([, map]) => Object.keys(map).length > 0));
}

/** `request` must not contain credentials, because its digest is stored. */
async function createIdempotency(request: object, key?: string): Promise<Idempotency | undefined> {
  return key === undefined ? key : { key, request_sha256: await hashCanonicalJson(request) };
}

/** Returns the existing run for `idempotency`. If there is none, throws if the queue is full. */
function findDuplicateOrCheckCapacity({ store, queue }: Service, idempotency?: Idempotency) {
  const existingRun = idempotency && store.runs.findByIdempotencyKey(idempotency);
  if (existingRun) return queue.getLiveRun(existingRun);
  queue.checkCapacity();
}

/** Deletes the ended runs beyond `runs_in_memory`, which would fill an in-memory store. */
async function evictOldRuns(service: Service): Promise<void> {
  const { store, limits } = service;
  if (store.directory) return;
  const { runs } = store.runs.listPage({ limit: 2 * (limits.runs_in_memory + limits.queue) });
  const oldRuns = runs.filter(hasEnded).slice(limits.runs_in_memory);
  await Promise.all(oldRuns.map(({ id }) => deleteRun(service, id)));
}

/** Runs preflight before queueing, so that an invalid run fails the submitting request. */
export async function submitRun(
  service: Service,
  body: RunBody,
  key?: string,
  origin: RunOrigin = body.rerun_of ? createRerunOrigin(service.store.runs.get(body.rerun_of)) : {},
): Promise<Run> {
  const { store, queue, taskPool } = service;
  const { api_keys: _keys, headers: _headers, secrets: _secrets, ...storedBody } = body;
  const idempotency = await createIdempotency({ ...storedBody, ...origin }, key);
  const existingRun = findDuplicateOrCheckCapacity(service, idempotency);
  if (existingRun) return existingRun;

  const { input, manifest, trace_sha256 } = await validateRunRequest(service, body);
  const headers = createHeaders(body, manifest);
  // Fleet workers read their own secrets.
  if (!service.fleet) {
    requireSecrets(manifest, headers, (name, engine) => `secrets.${engine}.${name}`);
  }
  await evictOldRuns(service);
  const preflightInput = { input, ...getPlanLimits(service) };
  const { thread, output: summary } = await taskPool.runTaskAndKeepThread(
    "preflight",
    preflightInput,
  );
  const metadata = { name: body.name, labels: body.labels, ...origin };
  const { run, inputs } = describeNewRun("api", { input, manifest, summary }, metadata, headers);

  await using rollback = new AsyncDisposableStack();
  rollback.defer(() => thread.close());
  rollback.defer(() => store.files.remove(getRunDirectory(run.id)));
  const saved: SavedRequest = { body: storedBody, had_keys: Object.keys(headers).length > 0 };
  await writeFileAtomic(store.files, getRunFileName(run.id, "request.json"), JSON.stringify(saved));
  // Concurrent requests may since have used the same key, filled the queue or deleted the trace.
  const duplicateRun = findDuplicateOrCheckCapacity(service, idempotency);
  if (duplicateRun) return duplicateRun;
  if (trace_sha256) store.traces.get(trace_sha256);
  store.runs.add(run, { trace_sha256, idempotency, inputs });
  rollback.move();
  queue.add(run, { headers, thread });
  return run;
}

/** Queues a run against simulated engines, which are started when the run starts. */
export async function submitDemo(
  service: Service,
  key?: string,
  origin: RunOrigin = {},
): Promise<Run> {
  const idempotency = await createIdempotency({ demo: true, ...origin }, key);
  await evictOldRuns(service);
  const existingRun = findDuplicateOrCheckCapacity(service, idempotency);
  if (existingRun) return existingRun;
  const run = createRun({ ...origin, source: "demo", model: "simulated", engines: [] });
  service.store.runs.add(run, { idempotency });
  service.queue.add(run, {});
  return run;
}
