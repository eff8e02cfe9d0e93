import { setImmediate } from "node:timers/promises";
import type { MeasuredRun } from "../analysis/run_measurements.ts";
import { createInputError, RunbindError } from "../util/error.ts";
import { applyMergePatch } from "../util/merge_patch.ts";
import { generateRandomHex } from "../util/random.ts";
import type { RunPage, RunQuery } from "../schema/api.ts";
import type { RunFilter } from "../schema/history.ts";
import { parseWithSchema } from "../schema/parse.ts";
import type { Run } from "../schema/run.ts";
import { RunMetadata, type RunPatch } from "../schema/run_metadata.ts";
import { type Database, queryPage } from "./database.ts";
import type { Files } from "./files.ts";
import type { Owners } from "./owners.ts";
import { summarizeStoredReport, updateStaleRuns } from "./run_indexer.ts";
import type { RunInputs } from "./run_inputs.ts";
import {
  RUN_COLUMNS,
  type RunRow,
  toCondition,
  toDocument,
  toJsonColumn,
  toRun,
  toSearchText,
} from "./run_rows.ts";

export { getRunDirectory, getRunFileName } from "./run_files.ts";

const IS_ACTIVE = "state IN ('queued', 'running')";
const MIN_PREFIX_LENGTH = 4;
const MAX_LISTED_MATCHES = 5;

export function createRun(
  { name, labels, summary, rerun_of, gate, ...fields }:
    & Pick<Run, "source" | "model" | "engines">
    & Partial<Pick<Run, "name" | "labels" | "summary" | "rerun_of" | "gate">>,
): Run {
  const created_at = new Date().toISOString();
  const timestamp = created_at.slice(0, 19).replace(/[-:]/g, "").replace("T", "-");
  return {
    id: `${timestamp}-${generateRandomHex(4)}`,
    name: name ?? null,
    labels: labels ?? {},
    state: "queued",
    ...fields,
    simulated: fields.source === "demo",
    created_at,
    started_at: null,
    finished_at: null,
    verdict: null,
    error: null,
    progress: null,
    summary: summary ?? null,
    rerun_of: rerun_of ?? null,
    gate: gate ?? null,
    accepted: false,
  };
}

/** Returns the name and labels after `patch`. Throws if they exceed a limit. */
export function applyMetadataPatch(
  run: Pick<Run, "name" | "labels">,
  { name, labels }: RunPatch,
): RunMetadata {
  const metadata = { name: run.name ?? undefined, labels: run.labels };
  const options = { label: "the run's metadata", code: "invalid_request" };
  return parseWithSchema(RunMetadata, applyMergePatch(metadata, { name, labels }), options);
}

/** An `Idempotency-Key`, and the digest of its request body. */
export interface Idempotency {
  key: string;
  request_sha256: string;
}

/** A queued or running run is owned by one process, and only that process may save it. */
export type RunIndex = ReturnType<typeof openRunIndex>;

export function openRunIndex(database: Database, owners: Owners, files: Files) {
  const { query, transact } = database;
  const selectRows = (condition: string, ...values: Parameters<typeof query>[1][]): RunRow[] =>
    query<RunRow>(`SELECT ${RUN_COLUMNS} FROM runs WHERE ${condition}`, ...values);

  /** Does not write, so that it also works on a full disk. */
  const getRun = (id: string): Run => {
    const [row] = selectRows("id = ?", id);
    if (!row) throw new RunbindError("not_found", "run_not_found", "no run has the specified id");
    const run = toRun(row);
    const digest = row.indexed_state === row.state ? null : summarizeStoredReport(files, run);
    return digest ? { ...run, summary: digest.summary } : run;
  };
  const compileFilter = (filter: RunFilter) => {
    while (updateStaleRuns(database, files));
    return toCondition(filter);
  };
  const countRuns = (filter: RunFilter): number => {
    const [sql, ...values] = compileFilter(filter);
    return query<RunPage>(`SELECT count(*) AS total FROM runs WHERE ${sql}`, ...values)[0].total;
  };

  return {
    /** The uploaded trace `trace_sha256` cannot be deleted until the run ends. */
    add(
      run: Run,
      links: { trace_sha256?: string; idempotency?: Idempotency; inputs?: RunInputs } = {},
    ): void {
      const { trace_sha256, idempotency, inputs } = links;
      transact(() => {
        query(
          `INSERT INTO runs (id, state, owner, trace_sha256, idempotency_key, request_sha256,
             document, name, labels, gate, summary) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
          run.id,
          run.state,
          owners.getOwnId(),
          trace_sha256 ?? null,
          idempotency?.key ?? null,
          idempotency?.request_sha256 ?? null,
          toDocument(run),
          run.name,
          JSON.stringify(run.labels),
          toJsonColumn(run.gate),
          toJsonColumn(run.summary),
        );
        query("INSERT INTO run_details (id, inputs) VALUES (?, ?)", run.id, toJsonColumn(inputs));
        updateStaleRuns(database, files, run.id);
      });
    },
    /** Saves the state of execution. The fields that `edit` sets are not changed. */
    save(run: Run): void {
      transact(() => {
        const sql = "UPDATE runs SET state = ?, document = ? WHERE id = ?";
        query(sql, run.state, toDocument(run), run.id);
        updateStaleRuns(database, files, run.id);
      });
    },
    /** Any process may edit a run, in any state. Returns the edited run. */
    edit: (id: string, patch: RunPatch & Partial<Pick<Run, "gate">>): Run =>
      transact(() => {
        const current = getRun(id);
        const { name = null, labels = {} } = applyMetadataPatch(current, patch);
        const { accepted = current.accepted, gate = current.gate } = patch;
        const run = { ...current, name, labels, accepted, gate };
        query(
          "UPDATE runs SET name = ?, labels = ?, gate = ?, accepted = ?, search_text = ? WHERE id = ?",
          name,
          JSON.stringify(labels),
          toJsonColumn(gate),
          Number(accepted),
          toSearchText(run),
          id,
        );
        return run;
      }),
    /** Throws `run_not_found` for an unknown `id`. */
    get: getRun,
    /** Returns the only run whose id, or its random suffix, starts with `prefix`. */
    getByPrefix(prefix: string): Run {
      if (prefix.length < MIN_PREFIX_LENGTH) {
        const message = `a run id must have at least ${MIN_PREFIX_LENGTH} characters`;
        throw createInputError("ambiguous_run_id", message);
      }
      const ids = query<{ id: string }>(
        `SELECT id FROM runs WHERE instr(id, ?1) = 1 OR instr(substr(id, -8), ?1) = 1
         ORDER BY position DESC LIMIT ${MAX_LISTED_MATCHES + 1}`,
        prefix,
      ).map(({ id }) => id);
      if (ids.length === 1) return getRun(ids[0]);
      if (ids.length === 0) {
        const message = `no run in the store has the id ${prefix.slice(0, 64)}`;
        throw new RunbindError("not_found", "run_not_found", message);
      }
      const matches = ids.map((id, index) => index < MAX_LISTED_MATCHES ? id : "…").join(", ");
      throw createInputError("ambiguous_run_id", `${prefix} matches several runs: ${matches}`);
    },
    /** Null for a demo, and for a run of format 1. */
    getInputs(id: string): RunInputs | null {
      const [row] = query<{ inputs: string }>("SELECT inputs FROM run_details WHERE id = ?", id);
      return JSON.parse(row?.inputs ?? "null");
    },
    /** Throws if `key` was used with a different `request_sha256`. */
    findByIdempotencyKey({ key, request_sha256 }: Idempotency): Run | null {
      const sql = "SELECT id, request_sha256 FROM runs WHERE idempotency_key = ?";
      const [row] = query<{ id: string; request_sha256: string }>(sql, key);
      if (!row) return null;
      if (row.request_sha256 === request_sha256) return getRun(row.id);
      const message = "this Idempotency-Key was used for a different request";
      throw new RunbindError("conflict", "idempotency_key_reused", message);
    },
    /** Does the indexing that a query would do, but yields to the event loop between batches. */
    async updateIndex(): Promise<void> {
      while (updateStaleRuns(database, files)) await setImmediate();
    },
    listPage({ limit, cursor, ...filter }: RunQuery): RunPage {
      const [sql, ...values] = compileFilter(filter);
      const { rows, next } = queryPage<RunRow>(database, "runs", { limit, cursor }, sql, ...values);
      return { runs: rows.map(toRun), next, total: countRuns(filter) };
    },
    count: countRuns,
    listGated: (): Run[] => selectRows("gate NOT NULL").map(toRun),
    /** Returns every matching run, newest first. */
    listAll(filter: RunFilter): Run[] {
      const [sql, ...values] = compileFilter(filter);
      return selectRows(`${sql} ORDER BY position DESC`, ...values).map(toRun);
    },
    /** Returns the newest `limit` matching MEASURED runs, newest first, up to the run `lastId`. */
    listMeasured(filter: RunFilter, limit = -1, lastId?: string): MeasuredRun[] {
      const [sql, ...values] = compileFilter(filter);
      return query<RunRow & { measurements: string }>(
        `SELECT ${RUN_COLUMNS}, measurements FROM runs CROSS JOIN run_details USING (id)
         WHERE ${sql} AND measurements NOT NULL
           AND position <= coalesce((SELECT position FROM runs WHERE id = ?), position)
         ORDER BY position DESC LIMIT ?`,
        ...values,
        lastId ?? null,
        limit,
      ).map((row) => ({ run: toRun(row), measurements: JSON.parse(row.measurements) }));
    },
    /** Returns the run that holds the measurement lock, if it is known. */
    findRunning: (): Run | null =>
      selectRows("state = 'running' ORDER BY position DESC").map(toRun)[0] ?? null,
    countByState(): Partial<Record<Run["state"], number>> {
      const sql = "SELECT state, count(*) AS count FROM runs GROUP BY state";
      const rows = query<{ state: string; count: number }>(sql);
      return Object.fromEntries(rows.map(({ state, count }) => [state, count]));
    },
    findRunUsingTrace(sha256: string): string | null {
      const sql = `SELECT id FROM runs WHERE ${IS_ACTIVE} AND trace_sha256 = ?`;
      return query<{ id: string }>(sql, sha256)[0]?.id ?? null;
    },
    /** Takes ownership of the active runs of exited processes that match `filter`, oldest first. */
    claimOrphans(filter: (run: Run) => boolean): Run[] {
      const rows = query<RunRow & { owner: string }>(
        `SELECT ${RUN_COLUMNS}, owner FROM runs WHERE ${IS_ACTIVE} ORDER BY position`,
      );
      // Compare and swap: the run may have ended or been claimed since the SELECT.
      const sql = `UPDATE runs SET owner = ? WHERE position = ? AND owner = ? AND ${IS_ACTIVE}
        RETURNING ${RUN_COLUMNS}`;
      return rows.filter((row) => !owners.isAlive(row.owner) && filter(toRun(row)))
        .flatMap((row) => query<RunRow>(sql, owners.getOwnId(), row.position, row.owner))
        .map(toRun);
    },
    delete(...ids: string[]): void {
      query("DELETE FROM runs WHERE id IN (SELECT value FROM json_each(?))", JSON.stringify(ids));
    },
  };
}
