import { hasFailedGate } from "../analysis/baseline.ts";
import type { PruneOutcome, PruneRequest } from "../schema/history.ts";
import { hasEnded, type Run } from "../schema/run.ts";
import { createInputError, RunbindError } from "../util/error.ts";
import { getRunDirectory } from "./run_files.ts";
import type { Store } from "./store.ts";

/** Runs per commit. */
const BATCH_SIZE = 100;

/** Deletes each run's directory in the store, and no trace. Deletes none if one has not ended. */
export async function deleteStoredRuns(store: Store, runs: Run[]): Promise<void> {
  const activeRun = runs.find((run) => !hasEnded(run));
  if (activeRun) {
    const message = `the run ${activeRun.id} has not ended; cancel it first`;
    throw new RunbindError("conflict", "run_not_ended", message);
  }
  for (let start = 0; start < runs.length; start += BATCH_SIZE) {
    const ids = runs.slice(start, start + BATCH_SIZE).map(({ id }) => id);
    // The files are deleted first, because on a full disk the index update needs their space.
    await Promise.all(ids.map((id) => store.files.remove(getRunDirectory(id))));
    store.runs.delete(...ids);
  }
}

/**
 * Deletes the matching runs, except the newest `keep`, the active ones, and the baselines of the
 * remaining runs that failed their gates: without its baseline, a regression could not be retested.
 */
export async function pruneStoredRuns(
  store: Store,
  { keep, dry_run = false, ...filter }: PruneRequest,
): Promise<PruneOutcome> {
  const hasFilter = Object.values(filter).flat().some((value) => value?.trim());
  if (keep === undefined && !hasFilter) {
    const message = "pruning needs a filter, or a number of runs to keep";
    throw createInputError("no_criterion", message);
  }
  if (filter.before?.endsWith("m")) {
    const message = `the age ${filter.before} is in minutes, not months; to prune, give an age ` +
      "in hours, days or weeks, or a time";
    throw createInputError("ambiguous_age", message, [{ path: "before", message }]);
  }
  await store.runs.updateIndex();
  const candidates = store.runs.listAll(filter).slice(keep);
  const candidateIds = new Set(candidates.map(({ id }) => id));
  const baselineIds = new Set(
    store.runs.listGated().filter((run) => !candidateIds.has(run.id) && hasFailedGate(run))
      .map(({ gate }) => gate!.baseline),
  );
  const { active = [], baseline = [], deleted = [] } = Object.groupBy(
    candidates,
    (run) => !hasEnded(run) ? "active" : baselineIds.has(run.id) ? "baseline" : "deleted",
  );
  if (!dry_run) await deleteStoredRuns(store, deleted);
  return {
    dry_run,
    deleted: deleted.map(({ id }) => id),
    skipped: [
      ...active.map(({ id }) => ({ id, reason: "active" as const })),
      ...baseline.map(({ id }) => ({ id, reason: "baseline" as const })),
    ],
  };
}
