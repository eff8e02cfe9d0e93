// Keeps the columns that are derived from a run's report current.
import { readFileSync } from "node:fs";
import { extractMeasurements, type RunMeasurements } from "../analysis/run_measurements.ts";
import { summarizeRun } from "../analysis/run_summary.ts";
import type { SignedReport } from "../schema/report.ts";
import type { Run } from "../schema/run.ts";
import type { RunSummary } from "../schema/run_metadata.ts";
import type { Database } from "./database.ts";
import type { Files } from "./files.ts";
import { getRunFileName } from "./run_files.ts";
import { RUN_COLUMNS, type RunRow, toJsonColumn, toRun, toSearchText } from "./run_rows.ts";

/** Bounds how long one batch blocks the thread and holds the write lock. */
const BATCH_SIZE = 100;

interface ReportDigest {
  summary: RunSummary;
  measurements: RunMeasurements | null;
}

/** Returns null if the run has no report, or a damaged one, which must not prevent listing runs. */
export function summarizeStoredReport(files: Files, { id, verdict }: Run): ReportDigest | null {
  const source = verdict && files.getSource(getRunFileName(id, "report.json"));
  if (!source) return null;
  try {
    const bytes = "path" in source ? readFileSync(source.path) : source.bytes;
    const { report }: SignedReport = JSON.parse(new TextDecoder().decode(bytes));
    const measurements = extractMeasurements(report);
    return { summary: summarizeRun(report, measurements), measurements };
  } catch {
    return null;
  }
}

/**
 * Indexes one batch of the runs whose state changed since they were indexed, or only the run `id`.
 * That includes the runs of a migrated store. It is idempotent, so processes may run it
 * concurrently, or be killed. Returns whether more runs may be stale.
 */
export function updateStaleRuns({ query, transact }: Database, files: Files, id?: string): boolean {
  const [condition, ...values] = id ? ["AND id = ?", id] : [""];
  const rows = query<RunRow>(
    `SELECT ${RUN_COLUMNS} FROM runs WHERE indexed_state IS NOT state ${condition}
       ORDER BY position LIMIT ${BATCH_SIZE}`,
    ...values,
  );
  if (rows.length === 0) return false;
  const digests = rows.map((row) => summarizeStoredReport(files, toRun(row)));
  transact(() => {
    for (const [index, { position, state }] of rows.entries()) {
      // The run may have been edited, saved or deleted while the reports were read.
      const sql = `SELECT ${RUN_COLUMNS} FROM runs WHERE position = ? AND state = ?`;
      const [row] = query<RunRow>(sql, position, state);
      if (!row) continue;
      const run = toRun(row);
      const { summary = run.summary, measurements } = digests[index] ?? {};
      query(
        "UPDATE runs SET indexed_state = state, summary = ?, search_text = ? WHERE position = ?",
        toJsonColumn(summary),
        toSearchText({ ...run, summary }),
        position,
      );
      if (!measurements) continue;
      query(
        `INSERT INTO run_details (id, measurements) VALUES (?, ?)
           ON CONFLICT (id) DO UPDATE SET measurements = excluded.measurements`,
        run.id,
        JSON.stringify(measurements),
      );
    }
  });
  return !id;
}
