import { encodeUtf8 } from "../util/hash.ts";
import type { Source } from "../util/source.ts";

/** Data survives a process crash after `write`, and a power failure after `close`. */
export interface Writer {
  /** The caller may reuse `bytes` once this returns. */
  write(bytes: Uint8Array): void;
  close(): Promise<void>;
}

export interface Lock {
  release(): void;
}

/** A store's files, on disk or in memory. Names are relative paths with `/` as the separator. */
export interface Files {
  /** Creates or truncates a file, with mode 0600. */
  create(name: string): Writer;
  /** Replaces `to` atomically. */
  rename(from: string, to: string): Promise<void>;
  truncate(name: string, byteCount: number): Promise<void>;
  /** Returns null if the file does not exist. */
  getSource(name: string): Source | null;
  /** Returns the names of the direct children of `directory`. */
  list(directory: string): string[];
  /** Removes a file, or a directory recursively. A missing path is not an error. */
  remove(name: string): Promise<void>;
  /** Returns null if the lock is held. The operating system releases it when the process exits. */
  tryLock(name: string): Lock | null;
}

const LOCK_POLL_MS = 50;

/** Calls `onWaiting` once if the lock is held. Returns null if `signal` aborts the wait. */
export async function waitForLock(
  files: Files,
  name: string,
  { signal, onWaiting }: { signal?: AbortSignal; onWaiting?: () => void } = {},
): Promise<Lock | null> {
  // A blocking lock call cannot be cancelled, so this polls.
  for (let attemptCount = 0;; attemptCount++) {
    const lock = files.tryLock(name);
    if (lock || signal?.aborted) return lock;
    if (attemptCount === 0) onWaiting?.();
    await new Promise((resolve) => setTimeout(resolve, LOCK_POLL_MS));
  }
}

/** After a crash, the file contains either all of `text` or its previous content. */
export async function writeFileAtomic(files: Files, name: string, text: string): Promise<void> {
  const temporaryName = `${name}.${crypto.randomUUID()}.tmp`;
  const writer = files.create(temporaryName);
  try {
    try {
      writer.write(encodeUtf8(text));
    } finally {
      await writer.close();
    }
    await files.rename(temporaryName, name);
  } catch (error) {
    await files.remove(temporaryName);
    throw error;
  }
}
