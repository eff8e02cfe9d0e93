import { resolve } from "node:path";
import { isDemoRun } from "../simulator/demo_engines.ts";
import {
  applyManifestChanges,
  createRerunOrigin,
  readRerunTemplate,
} from "../store/rerun_template.ts";
import { applyMetadataPatch } from "../store/runs.ts";
import { openStore } from "../store/store.ts";
import { createAudioTrace } from "../traces/audio_files.ts";
import { RunbindError } from "../util/error.ts";
import { runBenchmark } from "./benchmark.ts";
import type { RunOptions } from "./options.ts";
import type { RunPatch, SignedReport } from "./types.ts";

/** Options of {@linkcode rerunBenchmark}. `name` and `labels` change those of the original run. */
export interface RerunOptions
  extends Omit<RunOptions, "name" | "labels">, Pick<RunPatch, "name" | "labels"> {
  /** The store that holds the original run, and receives the new one. */
  storeDirectory: string;
  /** A JSON merge patch of the run's manifest. */
  changes?: Record<string, unknown>;
}

/**
 * Repeats a stored run with a fresh salt. The trace is read again from its path, and must be
 * unchanged. Credentials, a tokenizer and a declared comparison's prompt must be passed again.
 */
export async function rerunBenchmark(
  id: string,
  { changes, name, labels, ...options }: RerunOptions,
): Promise<SignedReport> {
  using cleanup = new DisposableStack();
  const store = openStore({ directory: resolve(options.storeDirectory) });
  cleanup.defer(store.close);
  const run = store.runs.getByPrefix(id);
  if (isDemoRun(run)) {
    throw new RunbindError("conflict", "demo_run", "the demo's simulated engines have exited");
  }
  const template = await readRerunTemplate(store, run);
  const manifest = applyManifestChanges(template, changes);
  const hasTrace = template.native && !JSON.parse(manifest).workload?.synthetic;
  const { audio } = template.locations ?? {};
  const findTrace = () => audio ? createAudioTrace(audio) : template.tracePath;
  return await runBenchmark(manifest, {
    ...options,
    ...applyMetadataPatch(run, { name, labels }),
    trace: options.trace ?? (hasTrace ? await findTrace() : undefined),
    declared: { ...template.declared, ...options.declared },
    origin: { ...createRerunOrigin(run), locations: options.trace ? {} : { audio } },
  });
}
