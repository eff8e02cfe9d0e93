import { RunbindError, toErrorData } from "../util/error.ts";
import { writeText } from "../util/lines.ts";
import type { Report, SignedReport } from "../schema/report.ts";
import type { Run } from "../schema/run.ts";
import { signReport } from "../signing/sign_report.ts";
import {
  applyTerminalState,
  deleteTemporaryFiles,
  type TerminalState,
  truncatePartialLine,
} from "../store/terminal_state.ts";
import { waitForLock, writeFileAtomic } from "../store/files.ts";
import { getRunFileName } from "../store/runs.ts";
import type { Store } from "../store/store.ts";

export interface StoreRunOptions {
  /** Executes the run on any thread. Returns a partial report if `signal` aborts. */
  measure(signal: AbortSignal, writeResults: (lines: string) => void): Promise<Report>;
  /** Stops the run. A `TerminalState` reason becomes its state; any other means cancelled. */
  signal?: AbortSignal;
  /** Called once if another process holds the measurement lock, with its run if that is known. */
  onWaiting?: (activeRun: Run | null) => void;
  /** Receives the report before it is stored, so that a store failure does not lose it. */
  onSigned?: (signed: SignedReport) => void;
}

/** `run` is in its terminal state. The caller saves it with `saveEndedRun`. */
export type StoredRunOutcome = { run: Run } & ({ signed: SignedReport } | { error: unknown });

function getAbortState(signal: AbortSignal): TerminalState {
  return signal.reason?.state ? signal.reason : { state: "cancelled" };
}

async function measureAndSign(store: Store, id: string, options: StoreRunOptions) {
  // The key is loaded first, so that an invalid key fails before any request is sent.
  const key = await store.getSigningKey();
  const writer = store.files.create(getRunFileName(id, "results.jsonl"));
  const writeController = new AbortController();
  let writeError: unknown;
  const writeResults = (lines: string): void => {
    try {
      if (!writeError) writeText(lines, writer.write);
    } catch (error) {
      writeError = error;
      writeController.abort("the results could not be written to the store");
    }
  };
  const signals = [writeController.signal, options.signal].filter((signal) => signal !== undefined);
  const report = await options.measure(AbortSignal.any(signals), writeResults)
    .catch((error) => Promise.reject(writeError ?? error))
    .finally(() => writer.close().catch((error) => writeError ??= error));
  const signed = await signReport(report, key);
  options.onSigned?.(signed);
  if (writeError) throw writeError;
  const reportName = getRunFileName(id, "report.json");
  await writeFileAtomic(store.files, reportName, `${JSON.stringify(signed)}\n`);
  return signed;
}

/** Executes a queued run while holding the store's measurement lock, and stores its files. */
export async function executeAndStoreRun(
  store: Store,
  run: Run,
  options: StoreRunOptions,
): Promise<StoredRunOutcome> {
  const { signal } = options;
  let lock;
  try {
    lock = await waitForLock(store.files, "measuring.lock", {
      signal,
      onWaiting: () => options.onWaiting?.(store.runs.findRunning()),
    });
    if (signal?.aborted) {
      throw new RunbindError("conflict", "cancelled", "the run was cancelled before it started");
    }
    run = { ...run, state: "running", started_at: new Date().toISOString() };
    store.runs.save(run);
    const signed = await measureAndSign(store, run.id, options);
    // An abort after the last request does not affect the report, so the run is completed.
    const isAborted = signal?.aborted && signed.report.verdict.state !== "MEASURED";
    const state: TerminalState = isAborted ? getAbortState(signal) : { state: "completed" };
    return { run: applyTerminalState(run, state, signed.report), signed };
  } catch (error) {
    const { kind, code, message, advice } = toErrorData(error);
    const isAborted = signal?.aborted && kind !== "storage";
    const state: TerminalState = isAborted
      ? getAbortState(signal)
      : { state: "failed", error: { code, message, ...advice.length > 0 && { advice } } };
    // A truncation failure must not replace `error`.
    await truncatePartialLine(store, run.id).catch(() => {});
    return { run: applyTerminalState(run, state), error };
  } finally {
    lock?.release();
  }
}

/** Saves the run's terminal state, and deletes its temporary files. */
export async function saveEndedRun(store: Store, run: Run): Promise<void> {
  store.runs.save(run);
  await deleteTemporaryFiles(store, run.id);
}
