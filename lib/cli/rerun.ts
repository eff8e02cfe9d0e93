// Turns a stored run and the flags of `runs rerun` into the input of `bench`.
import type { Manifest } from "../schema/manifest.ts";
import type { Run } from "../schema/run.ts";
import { isDemoRun } from "../simulator/demo_engines.ts";
import {
  createRerunOrigin,
  readRerunTemplate,
  type RerunTemplate,
} from "../store/rerun_template.ts";
import { createInputError } from "../util/error.ts";
import { applyMergePatch } from "../util/merge_patch.ts";
import { runBench } from "./commands/bench.ts";
import type { CliContext } from "./context.ts";
import type { ScopedValue } from "./engine_flags.ts";
import { isDirectory } from "./files.ts";
import { parseEndpointFlags } from "./manifest_from_flags.ts";
import type { RunFlags } from "./run_flags.ts";
import type { ResolvedInput } from "./run_input.ts";
import { openStoreFromEnvironment } from "./store_environment.ts";
import { printToStderr, sanitizeText } from "./terminal.ts";

type DigestField = "trace_sha256" | "tokenizer_sha256";

/** The flags that repeat a run's inputs, except those that `flags` replaces. */
async function createInputFlags(template: RerunTemplate, flags: RunFlags): Promise<RunFlags> {
  const { native, declared, tracePath, locations: { audio, tokenizer } = {} } = template;
  if (!native) {
    const endpoints = { ...declared!.endpoints, ...parseEndpointFlags(flags.url) };
    const { transport, store_text: storeText, workers } = declared!.client ?? {};
    const url = Object.entries(endpoints).map((entry) => entry.join("="));
    return { slo: declared!.slo, transport, storeText, workers, ...flags, url };
  }
  const inputFlags: RunFlags = { tokenizer, ...flags };
  if (native.workload.tokenizer_sha256 && !inputFlags.tokenizer) {
    throw createInputError(
      "tokenizer_missing",
      "the run's tokenizer is not stored; pass --tokenizer",
    );
  }
  if (!native.workload.trace_sha256 || flags.trace || flags.audio) return inputFlags;
  const [key, path] = audio ? ["audio", audio] : ["trace", tracePath];
  if (path && await isDirectory(path) !== undefined) return { ...inputFlags, [key]: path };
  const cause = path ? `${path} does not exist` : "it is not stored";
  throw createInputError("trace_missing", `cannot read the run's ${key}: ${cause}; pass --${key}`);
}

/** Omits the input digests, which `checkInputs` compares so that its error can name a flag. */
function createBaseManifest({ native, manifest }: RerunTemplate, flags: RunFlags): string {
  if (!native) return manifest;
  const workload = { trace_sha256: null, tokenizer_sha256: null };
  const base = applyMergePatch(structuredClone(native), { workload }) as Manifest;
  // An engine's own model would take precedence over a `--model` for all engines.
  const model = flags.model?.findLast(({ engine }: ScopedValue) => !engine)?.value;
  for (const engine of Object.values(base.engines)) engine.model &&= model ?? engine.model;
  return JSON.stringify(base);
}

/** Throws if an input differs from the run's, unless a flag of the rerun names it. */
function checkInputs(
  { native, had_credentials }: RerunTemplate,
  { manifest, headers }: ResolvedInput,
  [ownFlags, allFlags]: RunFlags[],
): void {
  const keyByField: Record<DigestField, string> = {
    trace_sha256: allFlags.audio ? "audio" : "trace",
    tokenizer_sha256: "tokenizer",
  };
  for (const [field, key] of Object.entries(keyByField) as [DigestField, string][]) {
    if (!native || native.workload[field] === manifest.workload[field]) continue;
    const message = `the ${key} ${allFlags[key]} differs from the run's`;
    if (!ownFlags[key]) {
      throw createInputError(`${key}_changed`, `${message}; to use it anyway, pass it as --${key}`);
    }
    printToStderr(`Note: ${sanitizeText(message)}, so the results are not comparable\n`);
  }
  if (had_credentials && Object.values(headers).every((map) => Object.keys(map).length === 0)) {
    printToStderr(
      "Note: the run had an API key or headers, which are never stored; " +
        "set RUNBIND_API_KEY or --header to send them\n",
    );
  }
}

async function readRun(id: string, context: CliContext): Promise<[Run, RerunTemplate]> {
  using cleanup = new DisposableStack();
  const store = openStoreFromEnvironment(context);
  cleanup.defer(store.close);
  const run = store.runs.getByPrefix(id);
  return [run, await readRerunTemplate(store, run)];
}

export async function runRerun(id: string, flags: RunFlags, context: CliContext): Promise<void> {
  using cleanup = new DisposableStack();
  const [run, template] = await readRun(id, context);
  if (isDemoRun(run)) {
    const demo = await (await import("../simulator/demo.ts")).startDemo();
    cleanup.defer(() => demo.close());
    template.native = applyMergePatch(template.native, {
      engines: demo.manifest.engines,
    }) as Manifest;
  }
  const allFlags = Object.fromEntries(
    Object.entries(await createInputFlags(template, flags)).filter(([, value]) =>
      value !== undefined
    ),
  );
  await runBench(undefined, allFlags, context, {
    manifestText: createBaseManifest(template, flags),
    metadata: run,
    origin: createRerunOrigin(run),
    checkInput: (input) => checkInputs(template, input, [flags, allFlags]),
  });
}
