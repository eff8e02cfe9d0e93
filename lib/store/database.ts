import { join } from "node:path";
import { DatabaseSync, type SQLInputValue } from "node:sqlite";
import { createPrivateDirectory } from "./disk_files.ts";
import { applyMigrations, MIGRATIONS } from "./migrations.ts";
import { mapStorageErrors } from "./storage_error.ts";

/** The index of runs and traces. It connects at the first query, since many commands make none. */
export interface Database {
  query<Row>(sql: string, ...values: SQLInputValue[]): Row[];
  /** Runs `operation` in one write transaction, or in the enclosing one. It must be synchronous. */
  transact<Result>(operation: () => Result): Result;
  close(): void;
}

/** With a null `directory`, the database is in memory. */
export function openDatabase(directory: string | null, migrations = MIGRATIONS): Database {
  let connection: DatabaseSync | undefined;
  const closeConnection = (): void => {
    connection?.close();
    connection = undefined;
  };
  const getConnection = (): DatabaseSync => {
    if (connection) return connection;
    if (directory) createPrivateDirectory(directory);
    connection = new DatabaseSync(directory ? join(directory, "index.sqlite") : ":memory:");
    try {
      connection.exec("PRAGMA busy_timeout = 10000; PRAGMA synchronous = FULL");
      // A rollback journal, unlike a write-ahead log, allows reads when the disk is full.
      connection.exec("PRAGMA journal_mode = PERSIST");
      applyMigrations(connection, migrations);
      return connection;
    } catch (error) {
      closeConnection();
      throw error;
    }
  };
  const execute = (sql: string): void => mapStorageErrors(() => getConnection().exec(sql));
  let isInTransaction = false;
  return {
    close: closeConnection,
    transact(operation) {
      if (isInTransaction) return operation();
      execute("BEGIN IMMEDIATE");
      isInTransaction = true;
      try {
        const result = operation();
        execute("COMMIT");
        return result;
      } catch (error) {
        try {
          execute("ROLLBACK");
        } catch {
          // SQLite has already rolled back after some errors, such as a full disk.
        }
        throw error;
      } finally {
        isInTransaction = false;
      }
    },
    query: <Row>(sql: string, ...values: SQLInputValue[]) =>
      mapStorageErrors(() => getConnection().prepare(sql).all(...values) as Row[]),
  };
}

/** A row of either table: its creation sequence number, and its REST representation as JSON. */
export interface DocumentRow {
  position: number;
  document: string;
}

/** Returns one page of `table`, newest first. `filter` is SQL with one `?` for each of `values`. */
export function queryPage<Row extends DocumentRow>(
  database: Database,
  table: "runs" | "traces",
  { limit, cursor }: { limit: number; cursor?: string },
  filter = "TRUE",
  ...values: SQLInputValue[]
): { rows: Row[]; next: string | null } {
  const rows = database.query<Row>(
    `SELECT * FROM ${table} WHERE ${filter} AND position < ?
     ORDER BY position DESC LIMIT ?`,
    ...values,
    Number(cursor ?? Number.MAX_SAFE_INTEGER),
    limit + 1,
  );
  return {
    rows: rows.slice(0, limit),
    next: rows.length > limit ? String(rows[limit - 1].position) : null,
  };
}
