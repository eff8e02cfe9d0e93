import type { DatabaseSync } from "node:sqlite";
import { RunbindError } from "../util/error.ts";

/** Upgrades a store from format `version - 1` to `version`. A released migration is immutable. */
export interface Migration {
  version: number;
  /** Runs in a transaction. File changes are not rolled back, so they must be idempotent. */
  apply(database: DatabaseSync): void;
}

const INITIAL_SCHEMA = `
  CREATE TABLE runs (
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    state TEXT NOT NULL,
    owner TEXT NOT NULL,
    trace_sha256 TEXT,
    idempotency_key TEXT UNIQUE,
    request_sha256 TEXT,
    document TEXT NOT NULL
  ) STRICT;
  CREATE INDEX runs_by_state ON runs (state, position);
  CREATE TABLE traces (
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    sha256 TEXT NOT NULL UNIQUE,
    document TEXT NOT NULL
  ) STRICT;
`;

/**
 * Editable fields have their own columns, so that the process that owns a run cannot overwrite an
 * edit. Every column is optional, because a process of format 1 may still have the store open. The
 * columns that are derived from a report are filled in batches by `updateStaleRuns`, so that this
 * transaction is short for any number of runs.
 */
const RUN_HISTORY_SCHEMA = `
  ALTER TABLE runs ADD COLUMN name TEXT;
  ALTER TABLE runs ADD COLUMN labels TEXT NOT NULL DEFAULT '{}';
  ALTER TABLE runs ADD COLUMN gate TEXT;
  ALTER TABLE runs ADD COLUMN accepted INTEGER NOT NULL DEFAULT 0;
  ALTER TABLE runs ADD COLUMN indexed_state TEXT;
  ALTER TABLE runs ADD COLUMN summary TEXT;
  ALTER TABLE runs ADD COLUMN search_text TEXT;
  CREATE INDEX stale_runs ON runs (position) WHERE indexed_state IS NOT state;
  CREATE TABLE run_details (
    id TEXT PRIMARY KEY,
    measurements TEXT,
    inputs TEXT
  ) STRICT;
  CREATE TRIGGER delete_run_details AFTER DELETE ON runs BEGIN
    DELETE FROM run_details WHERE id = old.id;
  END;
`;

/** In ascending order. A format version covers both the tables and the directory layout. */
export const MIGRATIONS: readonly Migration[] = [
  { version: 1, apply: (database) => database.exec(INITIAL_SCHEMA) },
  { version: 2, apply: (database) => database.exec(RUN_HISTORY_SCHEMA) },
];

function findNextMigration(
  database: DatabaseSync,
  migrations: readonly Migration[],
): Migration | undefined {
  const version = database.prepare("PRAGMA user_version").get()!.user_version as number;
  const next = migrations.find((migration) => migration.version === version + 1);
  const latestVersion = migrations.at(-1)!.version;
  if (next || version === latestVersion) return next;
  const message = `the store has format ${version}, but this release supports formats up to ` +
    `${latestVersion} and must be upgraded to open it`;
  throw new RunbindError("storage", "store_format", message)
    .withAdvice({ action: "set", field: "store.directory", purpose: "to use another store" });
}

/**
 * Applies each pending migration in one transaction with its version number, so that a crash leaves
 * the last committed format. After an error the caller must close `database`, which rolls back.
 */
export function applyMigrations(database: DatabaseSync, migrations: readonly Migration[]): void {
  while (findNextMigration(database, migrations)) {
    database.exec("BEGIN IMMEDIATE");
    // Another process may have migrated the store while this one waited for the write lock.
    const migration = findNextMigration(database, migrations);
    if (migration) {
      migration.apply(database);
      database.exec(`PRAGMA user_version = ${migration.version}`);
    }
    database.exec("COMMIT");
  }
}
