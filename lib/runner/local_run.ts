import { join } from "node:path";
import type { SignedReport } from "../schema/report.ts";
import { finalizeOrphanedRuns } from "../store/terminal_state.ts";
import type { RunOrigin } from "../store/run_inputs.ts";
import { getRunDirectory } from "../store/runs.ts";
import type { Store } from "../store/store.ts";
import { describeNewRun } from "./describe_new_run.ts";
import { type ExecuteOptions, executeRun } from "./execute_run.ts";
import type { PreparedRun } from "./prepare_run.ts";
import { executeAndStoreRun, saveEndedRun, type StoreRunOptions } from "./store_run.ts";

export interface LocalRun {
  id: string;
  signed: SignedReport;
  /** Contains report.json and results.jsonl. Null for an in-memory store or a `storeError`. */
  directory: string | null;
  /** Set if the run was measured and signed, but could not be stored. */
  storeError?: unknown;
}

/** Executes, signs and stores a run from this thread, once no other process is measuring. */
export async function executeLocalRun(
  store: Store,
  prepared: PreparedRun,
  { onWaiting, origin = {}, ...options }: ExecuteOptions & Pick<StoreRunOptions, "onWaiting"> & {
    origin?: RunOrigin;
  },
): Promise<LocalRun> {
  await finalizeOrphanedRuns(store);
  const { run, inputs } = describeNewRun("cli", prepared, origin, options.headers);
  store.runs.add(run, { inputs });
  let signed: SignedReport | undefined;
  const outcome = await executeAndStoreRun(store, run, {
    signal: options.signal,
    onWaiting,
    onSigned: (report) => signed = report,
    measure: (signal, storeResults) =>
      executeRun(prepared, {
        ...options,
        signal,
        writeResults(lines) {
          // An in-memory store is discarded after this run, so its copy would never be read.
          if (store.directory) storeResults(lines);
          options.writeResults?.(lines);
        },
      }),
  });
  try {
    await saveEndedRun(store, outcome.run);
    if ("error" in outcome) throw outcome.error;
  } catch (storeError) {
    if (!signed) throw storeError;
    return { id: run.id, signed, directory: null, storeError };
  }
  const directory = store.directory && join(store.directory, getRunDirectory(run.id));
  return { id: run.id, signed: outcome.signed, directory };
}
