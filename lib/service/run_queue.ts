import { getErrorMessage, RunbindError } from "../util/error.ts";
import type { EngineMessage } from "../schema/api.ts";
import type { Progress } from "../schema/progress.ts";
import { hasEnded, type Run } from "../schema/run.ts";
import {
  applyTerminalState,
  canResume,
  createInterruptedState,
  finalizeOrphanedRuns,
  type TerminalState,
} from "../store/terminal_state.ts";
import { executeAndStoreRun, saveEndedRun } from "../runner/store_run.ts";
import { executeQueuedRun, readSavedRequest, type RunResources } from "./execute_queued_run.ts";
import type { ServiceDependencies } from "./dependencies.ts";

const MAINTENANCE_POLL_MS = 1000;

interface Entry extends RunResources {
  run: Run;
  progress: Progress | null;
  controller: AbortController;
  removed: PromiseWithResolvers<void>;
}

/** This process's runs, executed sequentially in FIFO order. */
export type RunQueue = ReturnType<typeof createRunQueue>;

export function createRunQueue(service: ServiceDependencies) {
  const { store, limits, log, shutdownSignal, engineMessages } = service;
  /** `entries[0]` is running, or waiting for the measurement lock. */
  const entries: Entry[] = [];
  /** Ended runs whose save failed, as on a full disk. Maintenance retries the save. */
  const unsavedRuns = new Map<string, Run>();
  let pendingDrain: Promise<void> | undefined;
  let pendingMaintenance: Promise<void> | undefined;

  const findEntry = (id: string): Entry | undefined => entries.find(({ run }) => run.id === id);
  const logStoreError = (error: unknown) =>
    log("error", "store", { error: getErrorMessage(error) });

  const saveRun = async (run: Run): Promise<void> => {
    unsavedRuns.set(run.id, run);
    await saveEndedRun(store, run).then(() => unsavedRuns.delete(run.id), logStoreError);
  };
  const finishRun = async (run: Run): Promise<void> => {
    await saveRun(run);
    log("info", "run_ended", { run: run.id, state: run.state, code: run.error?.code });
  };
  const removeEntry = (entry: Entry): void => {
    entries.splice(entries.indexOf(entry), 1);
    entry.thread?.close();
    entry.removed.resolve();
  };

  /** The executor bounds the number and the length of one run's messages. */
  const addEngineMessage = (id: string, message: EngineMessage): void => {
    engineMessages.getOrInsert(id, []).push(message);
    const [oldestId] = engineMessages.keys();
    if (engineMessages.size > limits.runs_with_messages) engineMessages.delete(oldestId);
  };

  const executeEntry = async (entry: Entry): Promise<void> => {
    const interruptRun = (code: string, message: string): void =>
      entry.controller.abort(createInterruptedState(code, message));
    let timer: ReturnType<typeof setTimeout> | undefined;
    const { run } = await executeAndStoreRun(store, entry.run, {
      signal: entry.controller.signal,
      measure(signal, writeResults) {
        log("info", "run_started", { run: entry.run.id });
        const message = `the run reached the service's limit of ${limits.run_seconds} seconds`;
        // `AbortSignal.timeout` cannot be cancelled, and would keep a timer per run for a day.
        timer = setTimeout(() => interruptRun("time_limit", message), limits.run_seconds * 1000);
        return executeQueuedRun(service, entry.run, entry, {
          signal,
          writeResults,
          onProgress: (progress) => void (entry.progress = progress),
          onLimitExceeded: (cause) => interruptRun("load_too_large", cause),
          onEngineMessage: (message) => addEngineMessage(entry.run.id, message),
        });
      },
    });
    clearTimeout(timer);
    // A run that was waiting for the measurement lock at shutdown remains queued.
    const isStillQueued = !run.started_at && run.state === "interrupted";
    if (!isStillQueued) await finishRun(run);
    removeEntry(entry);
  };

  const drainQueue = async (): Promise<void> => {
    while (entries.length > 0 && !shutdownSignal.aborted) await executeEntry(entries[0]);
    pendingDrain = undefined;
  };

  /** `run` must already be in the store. */
  const addEntry = (run: Run, resources: RunResources): void => {
    if (shutdownSignal.aborted) return resources.thread?.close();
    // Only the first entry keeps its thread, since a plan per entry could exhaust memory.
    if (entries.length > 0) resources.thread?.close();
    entries.push({
      run,
      headers: resources.headers,
      thread: entries.length === 0 ? resources.thread : undefined,
      progress: null,
      controller: new AbortController(),
      removed: Promise.withResolvers(),
    });
    pendingDrain ??= drainQueue();
  };

  /** Returns the terminal state of a run that cannot be resumed, or else null. */
  const checkResumable = async (run: Run): Promise<TerminalState | null> => {
    if (run.source === "demo") return null;
    const request = await readSavedRequest(store, run.id).catch(() => null);
    if (!request) return createInterruptedState("request_lost", "request.json is unreadable");
    const message = "the API keys were lost when the process exited; submit the run again";
    return request.had_keys ? createInterruptedState("api_keys_lost", message) : null;
  };

  const runMaintenance = async (): Promise<void> => {
    for (const run of unsavedRuns.values()) await saveRun(run);
    await finalizeOrphanedRuns(store);
    for (const run of store.runs.claimOrphans(canResume)) {
      const state = await checkResumable(run);
      if (state) await finishRun(applyTerminalState(run, state));
      else addEntry(run, {});
    }
  };
  const startMaintenance = (): void => {
    pendingMaintenance ??= runMaintenance().catch(logStoreError)
      .finally(() => pendingMaintenance = undefined);
  };
  // Another process that shares the store may exit at any time, leaving orphaned runs.
  const maintenanceTimer = store.directory
    ? setInterval(startMaintenance, MAINTENANCE_POLL_MS)
    : undefined;
  if (store.directory) startMaintenance();

  return {
    add: addEntry,
    getSize: (): number => entries.length,
    /** The step that this process is measuring, if any. */
    getCurrentStep() {
      const progress = entries[0]?.progress;
      return progress?.phase === "measuring" ? { runId: entries[0].run.id, progress } : undefined;
    },
    has: (id: string): boolean => findEntry(id) !== undefined,
    /** Throws if the queue is full or the service is shutting down. */
    checkCapacity(): void {
      shutdownSignal.throwIfAborted();
      if (entries.length < limits.queue) return;
      const message = `the queue is full at ${limits.queue} runs; cancel one, or retry later`;
      throw new RunbindError("busy", "queue_full", message);
    },
    /** Adds this process's in-memory state, such as `progress`, to a stored run. */
    getLiveRun: (run: Run): Run =>
      unsavedRuns.get(run.id) ??
        (hasEnded(run) ? run : { ...run, progress: findEntry(run.id)?.progress ?? null }),
    /** Cancels a run that is in the queue, and waits for its partial report. */
    async cancel(id: string): Promise<void> {
      const entry = findEntry(id)!;
      if (entry === entries[0]) {
        entry.controller.abort();
        return entry.removed.promise;
      }
      const finished = finishRun(applyTerminalState(entry.run, { state: "cancelled" }));
      removeEntry(entry);
      await finished;
    },
    /** Interrupts the running run. Queued runs remain in the store for the next process. */
    async close(): Promise<void> {
      clearInterval(maintenanceTimer);
      entries[0]?.controller.abort(createInterruptedState("shut_down", "the service shut down"));
      await Promise.all([pendingDrain, pendingMaintenance]);
      [...entries].forEach(removeEntry);
    },
  };
}
