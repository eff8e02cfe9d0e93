import { resolve } from "node:path";
import { createFleetPoolFactory } from "../fleet/pool_factory.ts";
import { prepareRun } from "../runner/prepare_run.ts";
import type { RunInput } from "../runner/read_manifest.ts";
import { parseWithSchema } from "../schema/parse.ts";
import { RunMetadata } from "../schema/run_metadata.ts";
import { requireSecrets } from "../transports/secrets.ts";
import { toSource } from "./file_input.ts";
import { buildHeaderMaps } from "../transports/header_maps.ts";
import type { PreflightOptions, RunOptions } from "./options.ts";
import type { Manifest, PreflightSummary, SignedReport } from "./types.ts";

export function toRunInput(
  manifest: Manifest | string,
  { trace, tokenizer, declared }: PreflightOptions,
): RunInput {
  return {
    ...declared,
    manifest: typeof manifest === "string" ? manifest : JSON.stringify(manifest),
    trace: trace === undefined ? undefined : toSource(trace),
    tokenizer,
  };
}

/** Validates a manifest, given as an object or JSON text, and hashes its requests. Sends nothing. */
export async function preflightBenchmark(
  manifest: Manifest | string,
  options: PreflightOptions = {},
): Promise<PreflightSummary> {
  const { signal, onProgress } = options;
  return (await prepareRun(toRunInput(manifest, options), { signal, onProgress })).summary;
}

/**
 * Runs a manifest, given as an object or JSON text, and returns the signed report. An engine failure
 * is reported in `report.verdict`; invalid input rejects with a `RunbindError`.
 */
export async function runBenchmark(
  manifest: Manifest | string,
  options: RunOptions = {},
): Promise<SignedReport> {
  const { signal, onProgress, fleet, storeDirectory, signingKey } = options;
  const metadata = parseWithSchema(RunMetadata, { name: options.name, labels: options.labels }, {
    label: "the options",
    code: "invalid_option",
  });
  // Loaded lazily, so that preflight does not pay for SQLite and the executor.
  const { executeLocalRun } = await import("../runner/local_run.ts");
  const { openStore } = await import("../store/store.ts");
  const prepared = await prepareRun(toRunInput(manifest, options), { signal, onProgress });
  const headers = buildHeaderMaps(prepared.manifest, options);
  // Fleet workers supply their own secrets.
  if (!fleet) {
    requireSecrets(prepared.manifest, headers, (name, engine) => `secrets.${engine}.${name}`);
  }
  options.onPreflight?.(prepared.summary);

  const store = openStore({
    directory: storeDirectory ? resolve(storeDirectory) : null,
    signingKey,
  });
  const { id, signed, directory, storeError } = await executeLocalRun(store, prepared, {
    headers,
    signal,
    onProgress,
    fleet: fleet && createFleetPoolFactory(fleet),
    origin: { ...options.origin, ...metadata },
    onWaiting: options.onWaiting,
    onEngineMessage: options.onEngineMessage,
    writeResults: options.onResults,
  }).finally(() => store.close());
  if (storeError && storeDirectory && !options.onStored) throw storeError;
  options.onStored?.({ id, directory, error: storeError });
  return signed;
}
