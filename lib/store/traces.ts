import { RunbindError } from "../util/error.ts";
import type { Source } from "../util/source.ts";
import type { PageQuery, StoredTrace, TracePage } from "../schema/api.ts";
import { type Database, type DocumentRow, queryPage } from "./database.ts";
import type { Files } from "./files.ts";

/** Uploaded traces, keyed by the SHA-256 of their bytes. */
export type TraceStore = ReturnType<typeof openTraceStore>;

function throwNotFound(): never {
  const message = "no stored trace has the specified SHA-256; upload it with POST /v1/traces";
  throw new RunbindError("not_found", "trace_not_found", message);
}

export function openTraceStore(database: Database, files: Files) {
  const findTrace = (sha256: string): StoredTrace | undefined => {
    const sql = "SELECT document FROM traces WHERE sha256 = ?";
    const [row] = database.query<DocumentRow>(sql, sha256);
    return row && JSON.parse(row.document);
  };
  const getTrace = (sha256: string): StoredTrace => findTrace(sha256) ?? throwNotFound();
  // The file is created before its row and deleted after it, so a crash leaves no dangling row.
  return {
    /** Throws `trace_not_found` for an unknown `sha256`, as do `update`, `getSource` and `delete`. */
    get: getTrace,
    /** Renames the file to its digest. Adding the same bytes again updates the metadata. */
    async add(temporaryName: string, upload: StoredTrace): Promise<StoredTrace> {
      await files.rename(temporaryName, `traces/${upload.sha256}`);
      const trace = { ...upload, name: upload.name ?? findTrace(upload.sha256)?.name };
      database.query(
        `INSERT INTO traces (sha256, document) VALUES (?, ?)
         ON CONFLICT (sha256) DO UPDATE SET document = excluded.document`,
        trace.sha256,
        JSON.stringify(trace),
      );
      return trace;
    },
    /** Replaces the metadata of a stored trace. */
    update(trace: StoredTrace): StoredTrace {
      const sql = "UPDATE traces SET document = ? WHERE sha256 = ?";
      database.query(sql, JSON.stringify(trace), trace.sha256);
      return getTrace(trace.sha256);
    },
    getSource: (sha256: string): Source =>
      files.getSource(`traces/${getTrace(sha256).sha256}`) ?? throwNotFound(),
    listPage(query: PageQuery): TracePage {
      const { rows, next } = queryPage(database, "traces", query);
      return { traces: rows.map(({ document }) => JSON.parse(document)), next };
    },
    async delete(sha256: string): Promise<void> {
      database.query("DELETE FROM traces WHERE sha256 = ?", getTrace(sha256).sha256);
      await files.remove(`traces/${sha256}`);
    },
  };
}
