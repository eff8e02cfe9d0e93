import { Buffer } from "node:buffer";
import { RunbindError } from "../util/error.ts";
import type { Bytes } from "../util/hash.ts";
import type { Files } from "./files.ts";

const MAX_MEMORY_STORE_BYTES = 256 * 1024 * 1024;

export function createMemoryFiles(maxBytes = MAX_MEMORY_STORE_BYTES): Files {
  const files = new Map<string, Uint8Array[]>();
  const locks = new Set<string>();
  let usedBytes = 0;

  const readFile = (name: string): Bytes => {
    const chunks = files.get(name)!;
    if (chunks.length !== 1) chunks.splice(0, chunks.length, Buffer.concat(chunks));
    return chunks[0] as Bytes;
  };
  const deleteFile = (name: string): void => {
    for (const chunk of files.get(name) ?? []) usedBytes -= chunk.length;
    files.delete(name);
  };
  const listDescendants = (directory: string): string[] =>
    [...files.keys()].filter((name) => name.startsWith(`${directory}/`));

  return {
    create(name) {
      deleteFile(name);
      const chunks: Uint8Array[] = [];
      files.set(name, chunks);
      return {
        write(bytes) {
          if (usedBytes + bytes.length > maxBytes) {
            const message = `the in-memory store is full at ${maxBytes / 2 ** 20} MiB; ` +
              "delete runs or traces";
            throw new RunbindError("storage", "disk_full", message)
              .withAdvice({ action: "set", field: "store.directory" });
          }
          usedBytes += bytes.length;
          chunks.push(new Uint8Array(bytes));
        },
        close: () => Promise.resolve(),
      };
    },
    rename(from, to) {
      deleteFile(to);
      files.set(to, files.get(from)!);
      files.delete(from);
      return Promise.resolve();
    },
    truncate(name, byteCount) {
      const content = readFile(name);
      usedBytes -= content.length - byteCount;
      files.set(name, [content.subarray(0, byteCount)]);
      return Promise.resolve();
    },
    getSource: (name) => files.has(name) ? { bytes: readFile(name) } : null,
    list: (directory) => [
      ...new Set(
        listDescendants(directory).map((name) => name.slice(directory.length + 1).split("/")[0]),
      ),
    ],
    remove(name) {
      [name, ...listDescendants(name)].forEach(deleteFile);
      return Promise.resolve();
    },
    tryLock(name) {
      if (locks.has(name)) return null;
      locks.add(name);
      return { release: () => void locks.delete(name) };
    },
  };
}
