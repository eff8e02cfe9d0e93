import { openDatabase } from "./database.ts";
import { createDiskFiles } from "./disk_files.ts";
import type { Files } from "./files.ts";
import { type ConfiguredKey, type KeyStore, openKeyStore } from "./keys.ts";
import { createMemoryFiles } from "./memory_files.ts";
import { openOwners, type Owners } from "./owners.ts";
import { openRunIndex, type RunIndex } from "./runs.ts";
import { openTraceStore, type TraceStore } from "./traces.ts";

export interface StoreOptions {
  /** An absolute path, or null for an in-memory store. */
  directory: string | null;
  /** Overrides the store's own key. */
  signingKey?: ConfiguredKey;
}

/** Runs, traces and keys. Any number of processes may share one store. */
export interface Store extends KeyStore {
  directory: string | null;
  files: Files;
  owners: Owners;
  runs: RunIndex;
  traces: TraceStore;
  close(): void;
}

/** Performs no I/O: the directory, the database and the key are each created on first use. */
export function openStore({ directory, signingKey }: StoreOptions): Store {
  const files = directory ? createDiskFiles(directory) : createMemoryFiles();
  const database = openDatabase(directory);
  const owners = openOwners(files);
  return {
    ...openKeyStore(files, signingKey),
    directory,
    files,
    owners,
    runs: openRunIndex(database, owners, files),
    traces: openTraceStore(database, files),
    close() {
      database.close();
      owners.close();
    },
  };
}
