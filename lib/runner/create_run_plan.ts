import { createLoadProfile } from "../load/profiles.ts";
import { validateImageCount } from "../plan/images.ts";
import type { LoadedWorkload } from "../plan/load_trace.ts";
import { getBatchSettings, scaleToRows } from "../plan/batch_settings.ts";
import { validateBatchRows } from "../plan/batch_source.ts";
import { createRowSource, type RunPlan } from "../plan/run_plan.ts";
import { loadTokenizer, type Tokenizer } from "../plan/tokenizer.ts";
import { DEFAULT_VOCABULARY } from "../plan/vocabulary.ts";
import { PROTOCOLS } from "../protocols/registry.ts";
import { listEndpointApis, resolveRequestUrl } from "../protocols/endpoint_url.ts";
import { listEngineApis } from "../schema/engine_settings.ts";
import { listMixModels } from "../plan/model_mix.ts";
import { getDefaultLoad, trimEndpoint } from "../schema/manifest.ts";
import { createInputError } from "../util/error.ts";
import { generateRandomHex } from "../util/random.ts";
import type { ResolvedManifest, RunInput } from "./read_manifest.ts";
import { selectTransport } from "./select_transport.ts";
import { getClosedLoopField } from "../schema/agent_options.ts";

export interface PlannedRun extends Omit<LoadedWorkload, "data" | "isTimed"> {
  runPlan: RunPlan;
}

function createUntimedWorkload(data: RunPlan["data"], source: string): LoadedWorkload {
  return { data, workloadInfo: { source, left_out: {}, sample: null }, isTimed: false };
}

async function loadWorkload(
  { manifest, extension }: ResolvedManifest,
  { trace }: RunInput,
  tokenizer?: Tokenizer,
): Promise<LoadedWorkload> {
  const { synthetic: lengths, seed } = manifest.workload;
  const [api] = listEngineApis(manifest);
  const batch = getBatchSettings(manifest);
  if (extension) return createUntimedWorkload(extension.data, extension.data.source);
  if (lengths) {
    const imageCount = (manifest.workload.images ?? 0) * (lengths.turns ?? 1);
    validateImageCount(imageCount, manifest.workload, listEngineApis(manifest));
    const template_tokens = Array.from(
      { length: Math.max(lengths.turns ?? 1, lengths.child_turns ?? 1) },
      (_, turnIndex) => tokenizer?.countTemplateTokens(api, turnIndex) ?? 0,
    );
    return createUntimedWorkload(
      {
        kind: "synthetic",
        lengths: { ...lengths, output_tokens: lengths.output_tokens ?? 0 },
        seed,
        template_tokens,
        batch,
      },
      "synthetic",
    );
  }
  if (!trace) {
    throw createInputError("trace_missing", "the manifest names a trace, but none was provided");
  }
  if (api === "transcription") {
    return (await import("../plan/load_audio.ts")).loadAudio(trace, manifest);
  }
  const { loadTrace } = await import("../plan/load_trace.ts");
  if (!batch) return loadTrace(trace, manifest, tokenizer);
  const loaded = await loadTrace(trace, scaleToRows(manifest, batch), tokenizer);
  // A complete request body is already a batch, so the default size does not apply to it.
  if (loaded.hasPayloads) batch.size = manifest.workload.batch_size ?? 1;
  validateBatchRows(createRowSource(loaded.data), batch.size);
  return { ...loaded, data: { ...loaded.data, batch } };
}

function createTarget(
  { manifest: { workload, engines, subject }, extension }: ResolvedManifest,
  engine: string,
): RunPlan["targets"][string] {
  const defaultModel = listMixModels(workload)[0] ?? subject.model_id;
  const { endpoint, api = workload.api, model = defaultModel } = engines[engine];
  if (extension) return { api, model, url: trimEndpoint(endpoint) + PROTOCOLS[api].path };
  const urlApis = listEndpointApis(endpoint);
  if (urlApis.length > 0 && !urlApis.includes(api)) {
    const message = `the URL of ${engine} is that of the ${urlApis[0]} API, but its API is ${api}`;
    throw createInputError("api_mismatch", message).withAdvice(
      { action: "set", field: "workload.api", value: urlApis[0], engine },
      { action: "set", field: "engines.endpoint", purpose: "to the base URL" },
    );
  }
  return { api, model, url: resolveRequestUrl(endpoint, api) };
}

/** Loads the workload, and fills in the default load, salt and transport. */
export async function createRunPlan(
  resolved: ResolvedManifest,
  input: RunInput,
): Promise<PlannedRun> {
  const tokenizer = input.tokenizer && await loadTokenizer(input.tokenizer);
  const { data, isTimed, ...workloadInfo } = await loadWorkload(resolved, input, tokenizer);
  const { workload, engines } = resolved.manifest;
  const { load = getDefaultLoad(isTimed && !getClosedLoopField(workload)) } = resolved.manifest;
  const timedProfile = load.map(createLoadProfile).find((profile) => profile.requiresTimestamps);
  if (timedProfile && !isTimed) {
    const message = `a load with ${timedProfile.axis.field} needs a trace with timestamps`;
    throw createInputError("untimed_workload", message).withAdvice(
      { action: "set", field: "load.rate", purpose: "instead" },
      { action: "set", field: "load.concurrency", purpose: "instead" },
    );
  }
  // Compressed audio cannot be salted without decoding it.
  if (data.kind === "audio" && data.clips.some(({ pcm }) => !pcm)) {
    if ((workload.cache ??= "verbatim") !== "verbatim") {
      throw createInputError("cannot_salt", "only uncompressed WAV audio can be salted")
        .withAdvice({ action: "set", field: "workload.cache", value: "verbatim" });
    }
  }
  const defaultSalt = workload.cache !== "verbatim" && { salt: generateRandomHex(8) };
  const manifest = { ...resolved.manifest, workload: { ...defaultSalt, ...workload }, load };
  const targets = Object.fromEntries(
    Object.keys(engines).map((engine) => [engine, createTarget(resolved, engine)]),
  );
  const vocabulary = tokenizer?.vocabulary ?? DEFAULT_VOCABULARY;
  const transport = await selectTransport(manifest);
  const runPlan = { manifest, data, vocabulary, tokenizer: input.tokenizer, transport, targets };
  return { runPlan, ...workloadInfo };
}
