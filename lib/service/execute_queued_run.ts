import { addAbortListener } from "node:events";
import type { EngineMessage } from "../schema/api.ts";
import type { Progress } from "../schema/progress.ts";
import type { Report } from "../schema/report.ts";
import type { Run } from "../schema/run.ts";
import type { HeaderMap } from "../transports/transport.ts";
import { getRunFileName } from "../store/runs.ts";
import type { Store } from "../store/store.ts";
import { readStoredText } from "../store/stored_text.ts";
import type { RunInput } from "../runner/prepare_run.ts";
import { validateRunRequest } from "./validate_run.ts";
import type { RunBody } from "./body_parsers.ts";
import { getPlanLimits } from "./limits.ts";
import { monitorLoad } from "./load_monitor.ts";
import type { ServiceDependencies } from "./dependencies.ts";
import type { TaskEvent } from "./tasks.ts";
import { startTaskThread, type TaskThread } from "./task_thread.ts";

/** After an abort, the time that a run has to return its partial report. */
const STOP_TIMEOUT_MS = 30_000;

/** The content of request.json, from which another process can resume a queued run. */
export interface SavedRequest {
  body: Omit<RunBody, "api_keys" | "headers" | "secrets">;
  had_keys: boolean;
}

/** The state of a queued run that exists only in this process's memory. */
export interface RunResources {
  /** Each engine's API key and secrets, by engine name. */
  headers?: Record<string, HeaderMap>;
  /** The thread that ran preflight at submission, and still has the plan. */
  thread?: TaskThread;
}

export interface ExecutionCallbacks {
  signal: AbortSignal;
  onProgress(progress: Progress): void;
  writeResults(lines: string): void;
  /** The callback must abort `signal`. */
  onLimitExceeded(cause: string): void;
  onEngineMessage(message: EngineMessage): void;
}

export async function readSavedRequest(store: Store, id: string): Promise<SavedRequest | null> {
  const source = store.files.getSource(getRunFileName(id, "request.json"));
  return source && JSON.parse(await readStoredText(source));
}

/** Executes a run on a dedicated thread, after planning it unless `resources.thread` is set. */
export async function executeQueuedRun(
  service: ServiceDependencies,
  run: Run,
  resources: RunResources,
  { signal, onProgress, writeResults, onLimitExceeded, onEngineMessage }: ExecutionCallbacks,
): Promise<Report> {
  using cleanup = new DisposableStack();
  signal.throwIfAborted();
  const thread = resources.thread ?? startTaskThread();
  cleanup.defer(thread.close);
  cleanup.use(addAbortListener(signal, () => {
    thread.stop(signal.reason?.error?.message);
    cleanup.use(addAbortListener(AbortSignal.timeout(STOP_TIMEOUT_MS), () => thread.close()));
  }));
  const monitor = cleanup.use(monitorLoad(service, onLimitExceeded));
  const onEvent = (event: TaskEvent): void => {
    if ("text" in event) return writeResults(event.text);
    if ("engineMessage" in event) return onEngineMessage(event.engineMessage);
    monitor.onProgress(event.progress);
    onProgress(event.progress);
  };
  const planRun = (input: RunInput) =>
    thread.runTask("preflight", { input, ...getPlanLimits(service) }, onEvent);

  if (run.source === "demo") {
    const demo = await (await import("../simulator/demo.ts")).startDemo();
    cleanup.defer(() => demo.close());
    await planRun({ manifest: JSON.stringify(demo.manifest) });
    return await thread.runTask("execute", {}, onEvent);
  }
  if (!resources.thread) {
    const { body } = (await readSavedRequest(service.store, run.id))!;
    // The allowed targets may have changed since another process queued the run.
    await planRun((await validateRunRequest(service, body)).input);
  }
  const options = { headers: resources.headers, fleet: service.fleet };
  return await thread.runTask("execute", {
    ...options,
    activeRequestBytes: monitor.activeRequestBytes,
  }, onEvent);
}
