import { getErrorMessage, RunbindError } from "../util/error.ts";

/** Converts a file system or SQLite error. Paths are omitted, since clients see the message. */
function toStorageError(error: unknown): RunbindError {
  if (error instanceof RunbindError) return error;
  const cause = getErrorMessage(error);
  if (/no space left|not enough space|disk is full|quota exceeded/i.test(cause)) {
    const message = "the store's disk is full; free space, for example by deleting runs or traces";
    return new RunbindError("storage", "disk_full", message);
  }
  const message = `cannot use the store: ${cause.split(/ \(os error|: /)[0]}`;
  return new RunbindError("storage", "store_unusable", message)
    .withAdvice({ action: "check", field: "store.directory" });
}

export function throwStorageError(error: unknown): never {
  throw toStorageError(error);
}

export function mapStorageErrors<T>(operation: () => T): T {
  try {
    return operation();
  } catch (error) {
    throwStorageError(error);
  }
}
