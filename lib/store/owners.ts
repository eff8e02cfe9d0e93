import { generateRandomHex } from "../util/random.ts";
import type { Files, Lock } from "./files.ts";

/**
 * Liveness of the processes that share a store. Each locks the file `owners/ID` until it exits.
 * Unlike a process id, a file lock is reliable across containers and reboots.
 */
export type Owners = ReturnType<typeof openOwners>;

export function openOwners(files: Files) {
  let registration: { id: string; lock: Lock } | undefined;

  /** Returns this process's owner id, and acquires its lock on the first call. */
  const getOwnId = (): string => {
    while (!registration) {
      const id = generateRandomHex(8);
      const lock = files.tryLock(`owners/${id}`);
      // `deleteDeadOwners` in another process may lock or delete the new file first.
      if (lock) registration = { id, lock };
    }
    return registration.id;
  };

  return {
    getOwnId,
    isAlive(ownerId: string): boolean {
      if (ownerId === registration?.id) return true;
      if (!files.getSource(`owners/${ownerId}`)) return false;
      const lock = files.tryLock(`owners/${ownerId}`);
      lock?.release();
      return !lock;
    },
    /** Returns a file name that `deleteDeadOwners` removes after this process exits. */
    createTemporaryName: (): string => `scratch/${getOwnId()}/${generateRandomHex(8)}`,
    /** Deletes the lock files and temporary files of processes that have exited. */
    async deleteDeadOwners(): Promise<void> {
      for (const ownerId of files.list("owners")) {
        const lock = ownerId === registration?.id ? null : files.tryLock(`owners/${ownerId}`);
        if (!lock) continue;
        try {
          await files.remove(`scratch/${ownerId}`);
          await files.remove(`owners/${ownerId}`);
        } finally {
          lock.release();
        }
      }
    },
    close(): void {
      registration?.lock.release();
      registration = undefined;
    },
  };
}
