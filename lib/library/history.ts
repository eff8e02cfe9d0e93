import { resolve } from "node:path";
import { RunQuery } from "../schema/api.ts";
import { GateRequest, PruneRequest, TrendQuery } from "../schema/history.ts";
import { parseWithSchema } from "../schema/parse.ts";
import { RunPatch } from "../schema/run_metadata.ts";
import { deleteStoredRuns, pruneStoredRuns } from "../store/delete_runs.ts";
import { evaluateStoredGate } from "../store/gate_run.ts";
import { queryTrend } from "../store/query_trend.ts";
import { openStore } from "../store/store.ts";
import { getStoredReport } from "../store/stored_reports.ts";
import { readStoredText } from "../store/stored_text.ts";
import { finalizeOrphanedRuns } from "../store/terminal_state.ts";
import type { StoreOptions } from "./options.ts";
import type * as types from "./types.ts";

/** The runs of a store. An `id` may be a unique prefix of a run's id, or of its last eight digits. */
export interface History extends Disposable {
  /** Returns one page of the matching runs, newest first. */
  listRuns(query?: types.RunQuery): types.RunPage;
  /** Throws `run_not_found` for an unknown `id`. */
  getRun(id: string): types.Run;
  /** Returns the stored report without verifying it. */
  readReport(id: string): Promise<types.SignedReport>;
  /** Changes the name, labels or acceptance. Null removes the name or a label. */
  editRun(id: string, patch: types.RunPatch): types.Run;
  /** Deletes none of the runs if one is unknown or active. Returns their ids. */
  deleteRuns(ids: string[]): Promise<string[]>;
  /** Deletes the ended runs that match a filter. */
  pruneRuns(request: types.PruneRequest): Promise<types.PruneOutcome>;
  /** Returns a metric over the matching runs, with its change points. */
  getTrend(query?: types.TrendQuery): types.Trend;
  /** Compares an ended run with the latest eligible baseline before it, and records the status. */
  gateRun(id: string, request: types.GateRequest): Promise<types.GateOutcome>;
}

const PARSE_OPTIONS = { label: "the options", code: "invalid_option" };

/** Opens a store's runs, and marks those of exited processes as interrupted. Dispose to close. */
export async function openHistory({ storeDirectory, signingKey }: StoreOptions): Promise<History> {
  const store = openStore({
    directory: storeDirectory ? resolve(storeDirectory) : null,
    signingKey,
  });
  using cleanup = new DisposableStack();
  cleanup.defer(store.close);
  await finalizeOrphanedRuns(store);
  cleanup.move();
  const getRun = store.runs.getByPrefix;
  return {
    getRun,
    listRuns: (query = {}) => store.runs.listPage(parseWithSchema(RunQuery, query, PARSE_OPTIONS)),
    readReport: async (id) => JSON.parse(await readStoredText(getStoredReport(store, getRun(id)))),
    editRun: (id, patch) =>
      store.runs.edit(getRun(id).id, parseWithSchema(RunPatch, patch, PARSE_OPTIONS)),
    async deleteRuns(ids) {
      const runs = new Map(ids.map(getRun).map((run) => [run.id, run]));
      await deleteStoredRuns(store, [...runs.values()]);
      return [...runs.keys()];
    },
    pruneRuns: async (request) =>
      await pruneStoredRuns(store, parseWithSchema(PruneRequest, request, PARSE_OPTIONS)),
    getTrend: (query = {}) => queryTrend(store, parseWithSchema(TrendQuery, query, PARSE_OPTIONS)),
    async gateRun(id, request) {
      const { compareReports } = await import("../reports/compare_reports.ts");
      const parsed = parseWithSchema(GateRequest, request, PARSE_OPTIONS);
      return evaluateStoredGate(store, getRun(id).id, parsed, async ({ reports, ...options }) => {
        const texts = await Promise.all(reports.map((source) => readStoredText(source)));
        return compareReports(texts, await store.getTrustedKeys(), options);
      });
    },
    [Symbol.dispose]: store.close,
  };
}
