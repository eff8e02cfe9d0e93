import { type ErrorKind, RunbindError } from "../util/error.ts";
import type { Source } from "../util/source.ts";
import type { EngineMessages, RunPage, RunQuery } from "../schema/api.ts";
import { hasEnded, type Run } from "../schema/run.ts";
import { deleteStoredRuns } from "../store/delete_runs.ts";
import { getRunFileName } from "../store/runs.ts";
import { getStoredReport } from "../store/stored_reports.ts";
import type { Service } from "./service.ts";

export function getRun({ store, queue }: Service, id: string): Run {
  return queue.getLiveRun(store.runs.get(id));
}

export async function listRuns({ store, queue }: Service, query: RunQuery): Promise<RunPage> {
  await store.runs.updateIndex();
  const page = store.runs.listPage(query);
  return { ...page, runs: page.runs.map(queue.getLiveRun) };
}

/** Resolves once the run has ended. Has no effect on a run that has already ended. */
export async function cancelRun(service: Service, id: string): Promise<Run> {
  if (service.queue.has(id)) await service.queue.cancel(id);
  const run = getRun(service, id);
  if (hasEnded(run)) return run;
  const message = "another process that shares this store owns the run; cancel it in that process";
  throw new RunbindError("conflict", "run_held_elsewhere", message);
}

export async function deleteRun(service: Service, id: string): Promise<void> {
  await deleteStoredRuns(service.store, [getRun(service, id)]);
  service.engineMessages.delete(id);
}

export function getEngineMessages(service: Service, id: string): EngineMessages {
  return { messages: service.engineMessages.get(getRun(service, id).id) ?? [] };
}

export function getReportSource(service: Service, id: string): Source {
  return getStoredReport(service.store, getRun(service, id));
}

/** Returns the part of results.jsonl that has been written so far. */
export function getResultsSource(service: Service, id: string): Source {
  const name = getRunFileName(getRun(service, id).id, "results.jsonl");
  return service.store.files.getSource(name) ?? { bytes: new Uint8Array() };
}

const ERROR_KIND_BY_CODE: Record<string, ErrorKind> = {
  disk_full: "storage",
  store_unusable: "storage",
  internal: "internal",
};

/** Returns an ended run's report, or throws the error that prevented one. */
export function getReportOrThrow(service: Service, { id, state, verdict, error }: Run): Source {
  if (verdict) return getReportSource(service, id);
  if (!error) throw new RunbindError("conflict", "cancelled", "the run was cancelled");
  const kind = state === "failed" ? ERROR_KIND_BY_CODE[error.code] ?? "engine" : "conflict";
  throw new RunbindError(kind, error.code, error.message).withAdvice(...error.advice ?? []);
}
