import { RunbindError } from "../util/error.ts";
import { encodeUtf8 } from "../util/hash.ts";
import { createSizeError } from "../util/read_all.ts";
import type { SampleRequest, StoredTrace, UploadQuery } from "../schema/api.ts";
import type { ReadOptions } from "../schema/trace_options.ts";
import type { ServiceDependencies } from "./dependencies.ts";

/** Stores the bytes that `writeContent` produces under their SHA-256, if they are a valid trace. */
async function storeTrace(
  { store, taskPool, limits }: ServiceDependencies,
  { name, ...read }: UploadQuery,
  writeContent: (write: (bytes: Uint8Array) => void) => Promise<void>,
): Promise<StoredTrace> {
  const temporaryName = store.owners.createTemporaryName();
  let byteCount = 0;
  try {
    const writer = store.files.create(temporaryName);
    await writeContent((chunk) => {
      byteCount += chunk.length;
      if (byteCount > limits.upload_bytes) throw createSizeError("the trace", limits.upload_bytes);
      writer.write(chunk);
    }).finally(() => writer.close());
    const source = store.files.getSource(temporaryName)!;
    const inspection = await taskPool.runTask("inspect", { source, read });
    return await store.traces.add(temporaryName, {
      ...inspection,
      bytes: byteCount,
      created_at: new Date().toISOString(),
      name,
      read_options: read,
    });
  } finally {
    await store.files.remove(temporaryName);
  }
}

export function uploadTrace(
  service: ServiceDependencies,
  chunks: AsyncIterable<Uint8Array>,
  query: UploadQuery,
): Promise<StoredTrace> {
  return storeTrace(service, query, async (write) => {
    for await (const chunk of chunks) write(chunk);
  });
}

/** Reads a stored trace with other options, and stores them with the new statistics. */
export async function updateReadOptions(
  { store, taskPool }: ServiceDependencies,
  sha256: string,
  read: ReadOptions,
): Promise<StoredTrace> {
  const source = store.traces.getSource(sha256);
  const inspection = await taskPool.runTask("inspect", { source, read });
  const { bytes, created_at, name } = store.traces.get(sha256);
  return store.traces.update({ ...inspection, bytes, created_at, name, read_options: read });
}

/** Samples a stored trace, and stores the sample as a new trace. */
export async function sampleTrace(
  service: ServiceDependencies,
  sha256: string,
  { format, block_size, time_unit, columns, skip_bad_rows, ...sample }: SampleRequest,
): Promise<StoredTrace> {
  const source = service.store.traces.getSource(sha256);
  const read = { format, block_size, time_unit, columns, skip_bad_rows };
  let summary: unknown;
  const sourceName = service.store.traces.get(sha256).name;
  const name = sourceName && `sample of ${sourceName}`.slice(0, 255);
  const trace = await storeTrace(service, { ...read, name }, async (write) => {
    summary = await service.taskPool.runTask("sample", { source, read, sample }, (event) => {
      if ("text" in event) write(encodeUtf8(event.text));
    });
  });
  return { ...trace, summary };
}

export async function deleteTrace({ store }: ServiceDependencies, sha256: string): Promise<void> {
  const runId = store.runs.findRunUsingTrace(sha256);
  if (runId) {
    throw new RunbindError("conflict", "trace_in_use", `run ${runId} uses this trace`);
  }
  await store.traces.delete(sha256);
}
