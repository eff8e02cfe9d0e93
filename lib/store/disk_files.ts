import { existsSync, readdirSync } from "node:fs";
import { rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { Files } from "./files.ts";
import { mapStorageErrors, throwStorageError } from "./storage_error.ts";

/** Uses mode 0700, because the store contains users' prompts and the signing key. */
export function createPrivateDirectory(path: string): void {
  Deno.mkdirSync(path, { recursive: true, mode: 0o700 });
}

/** Makes a rename durable across a power failure. Windows does not need the call. */
async function syncDirectory(path: string): Promise<void> {
  if (Deno.build.os === "windows") return;
  using directory = await Deno.open(path);
  await directory.sync();
}

export function createDiskFiles(root: string): Files {
  const toPath = (name: string): string => join(root, name);
  const openFile = (name: string, options: Deno.OpenOptions): Deno.FsFile =>
    mapStorageErrors(() => {
      createPrivateDirectory(dirname(toPath(name)));
      return Deno.openSync(toPath(name), { write: true, create: true, mode: 0o600, ...options });
    });

  return {
    create(name) {
      const file = openFile(name, { truncate: true });
      return {
        write: (bytes) =>
          mapStorageErrors(() => {
            let offset = 0;
            while (offset < bytes.length) offset += file.writeSync(bytes.subarray(offset));
          }),
        close: () => file.syncData().catch(throwStorageError).finally(() => file.close()),
      };
    },
    async rename(from, to) {
      const directory = dirname(toPath(to));
      mapStorageErrors(() => createPrivateDirectory(directory));
      await Deno.rename(toPath(from), toPath(to)).catch(throwStorageError);
      await syncDirectory(directory).catch(throwStorageError);
    },
    truncate: (name, size) => Deno.truncate(toPath(name), size).catch(throwStorageError),
    getSource: (name) => existsSync(toPath(name)) ? { path: toPath(name) } : null,
    list: (directory) =>
      existsSync(toPath(directory)) ? mapStorageErrors(() => readdirSync(toPath(directory))) : [],
    remove: (name) => rm(toPath(name), { recursive: true, force: true }).catch(throwStorageError),
    tryLock(name) {
      const file = openFile(name, {});
      // A lock on a file that was deleted since it was opened excludes no other process.
      const isLocked = mapStorageErrors(() => file.tryLockSync(true)) && existsSync(toPath(name));
      if (isLocked) return { release: () => file.close() };
      file.close();
      return null;
    },
  };
}
