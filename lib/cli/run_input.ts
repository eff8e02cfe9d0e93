import { DECLARED_SCHEMA, parseDeclaredManifest, parseManifestText } from "../declared/manifest.ts";
import { listModels } from "../engines/server_info.ts";
import { toRunInput } from "../library/benchmark.ts";
import type { PreflightOptions } from "../library/options.ts";
import type { DeclaredRunOptions } from "../library/types.ts";
import { createRunPlan } from "../runner/create_run_plan.ts";
import { readManifest } from "../runner/read_manifest.ts";
import { listMixModels } from "../plan/model_mix.ts";
import type { Manifest } from "../schema/manifest.ts";
import { createAudioTrace } from "../traces/audio_files.ts";
import { diagnoseCertificateError } from "../transports/certificates.ts";
import { requireSecrets } from "../transports/secrets.ts";
import type { HeaderMap } from "../transports/transport.ts";
import { createInputError, RunbindError } from "../util/error.ts";
import type { JsonObject } from "../util/json.ts";
import { type CliContext, resolveUserPath } from "./context.ts";
import type { ScopedValue } from "./engine_flags.ts";
import { checkHeaderScopes, parseHeaderFlags, resolveHeaders } from "./engine_headers.ts";
import { throwFlagError } from "./flags.ts";
import {
  attributeErrorToFlags,
  buildManifestFromFlags,
  parseEndpointFlags,
} from "./manifest_from_flags.ts";
import { RUN_FLAGS, type RunFlags } from "./run_flags.ts";
import { readTokenizerFiles } from "./tokenizer_files.ts";

/** The flags that a declared comparison does not fix, or that may repeat its values. */
const DECLARED_FLAGS = [
  "url",
  "prompt",
  "model",
  "requests",
  "outputTokens",
  "timeout",
  "header",
  "slo",
  "transport",
  "storeText",
  "showEngineMessages",
  "nats",
  "workers",
  "json",
  "printManifest",
];

/** The arguments of `runBenchmark` and `preflightBenchmark`. */
export interface ResolvedInput {
  manifestText: string;
  options: PreflightOptions;
  headers: Record<string, HeaderMap>;
  /** The native manifest, or the translation of a declared comparison. */
  manifest: Manifest;
  /** The manifest that `--print-manifest` prints. */
  document: JsonObject;
}

/** `preflight` contacts no server, so it cannot discover models and needs no secrets. */
type CommandName = "bench" | "preflight";

function resolveRunHeaders(
  manifest: Manifest,
  flags: RunFlags,
  { env }: CliContext,
  command: CommandName,
): ResolvedInput["headers"] {
  const headerFlags = parseHeaderFlags(flags.header);
  checkHeaderScopes(manifest, headerFlags);
  const headers = resolveHeaders(manifest, headerFlags, env);
  // Only the process that sends the load needs the secrets.
  if (command === "bench" && !flags.nats && !flags.printManifest) requireSecrets(manifest, headers);
  return headers;
}

function buildDeclaredOptions(
  document: JsonObject,
  flags: RunFlags,
  { env }: CliContext,
): DeclaredRunOptions {
  const names = Object.keys(parseDeclaredManifest(document).engines);
  const fixedFlag = RUN_FLAGS.find(({ key }) => key in flags && !DECLARED_FLAGS.includes(key));
  if (fixedFlag) throwFlagError(`${fixedFlag.name} cannot change a declared comparison`);
  if (flags.model?.some(({ engine }: ScopedValue) => engine)) {
    throwFlagError("--model ENGINE=NAME cannot change a declared comparison");
  }
  const endpoints = parseEndpointFlags(flags.url);
  for (const name of names) endpoints[name] ??= env[`${name.toUpperCase()}_ENDPOINT`] ?? "";
  return {
    endpoints,
    prompt: flags.prompt,
    model: flags.model?.at(-1).value,
    runs: flags.requests,
    max_tokens: flags.outputTokens,
    timeout_seconds: flags.timeout,
    slo: flags.slo,
    client: {
      transport: flags.transport,
      store_text: flags.storeText,
      workers: flags.workers ?? (flags.nats && 1),
    },
  };
}

function createDiscoveryError(engine: string, endpoint: string, cause: string): RunbindError {
  const diagnosis = diagnoseCertificateError(cause, endpoint);
  const suggestedFix = /^HTTP 40[13]/.test(cause)
    ? "set RUNBIND_API_KEY"
    : diagnosis?.explanation ?? "check --url and that the engine is running, or set --model";
  const message = `cannot list the models of ${engine} (${cause}); ${suggestedFix}`;
  return new RunbindError("engine", "engine_unreachable", message)
    .withAdvice(...diagnosis?.advice ?? []);
}

/** Sets each missing model to the only one that its engine lists. */
async function discoverModels(
  manifest: Manifest,
  headers: ResolvedInput["headers"],
): Promise<void> {
  for (const [name, engine] of Object.entries(manifest.engines)) {
    if (engine.model) continue;
    const { endpoint, api = manifest.workload.api } = engine;
    const { models, error } = await listModels({ endpoint, api, headers: headers[name] });
    if (error) throw createDiscoveryError(name, endpoint, error);
    if (models.length !== 1) {
      const modelIds = models.slice(0, 20).map(({ id }) => id).join(", ") || "none";
      const flag = Object.keys(manifest.engines).length > 1 ? `--model ${name}=NAME` : "--model";
      throw createInputError("model_needed", `set ${flag}; ${name} lists ${modelIds}`);
    }
    engine.model = models[0].id;
  }
}

/** Sets `subject.model_id` to the first model of the mix, or else of the first engine. */
function setSubjectModel({ subject, workload, engines }: Manifest, flags: RunFlags): void {
  subject.model_id = listMixModels(workload)[0] ?? Object.values(engines)[0].model;
  // Unlike the subject's model, an engine's own replaces the models that a trace's rows name.
  if (flags.trace && flags.model) return;
  for (const engine of Object.values(engines)) {
    if (engine.model === subject.model_id) delete engine.model;
  }
}

async function resolveNativeInput(
  base: JsonObject | undefined,
  flags: RunFlags,
  context: CliContext,
  command: CommandName,
): Promise<ResolvedInput> {
  const document = buildManifestFromFlags(flags, base);
  const isSubjectMissing = !base && !document.subject;
  if (isSubjectMissing) document.subject = { model_id: "unknown" };
  const options: PreflightOptions = {
    // Passed so that validation rejects --prompt for a native manifest.
    declared: { prompt: flags.prompt },
    trace: flags.trace ? resolveUserPath(context, flags.trace) : undefined,
    tokenizer: flags.tokenizer && await readTokenizerFiles(flags.tokenizer, context),
  };
  if (flags.audio) options.trace = await createAudioTrace(resolveUserPath(context, flags.audio));
  const input = toRunInput(JSON.stringify(document), options);
  const parsed = await readManifest(input);
  const { manifest } = parsed;
  const headers = resolveRunHeaders(manifest, flags, context, command);
  const isModelMissing = isSubjectMissing && !manifest.workload.model_mix &&
    Object.values(manifest.engines).some(({ model }) => !model);
  if (isModelMissing && command === "preflight") {
    throw createInputError("model_needed", "preflight contacts no server, so set --model");
  }
  if (isModelMissing) {
    await discoverModels(manifest, headers).catch(async (error) => {
      // An error in the trace or tokenizer takes precedence over the discovery error.
      await createRunPlan(parsed, input);
      throw error;
    });
  }
  if (isSubjectMissing) setSubjectModel(manifest, flags);
  return { manifestText: JSON.stringify(manifest), options, headers, manifest, document: manifest };
}

/** Combines the flags with `manifestText`, if there is a manifest. */
export async function resolveRunInput(
  manifestText: string | undefined,
  flags: RunFlags,
  context: CliContext,
  command: CommandName,
): Promise<ResolvedInput> {
  const document = manifestText === undefined ? undefined : parseManifestText(manifestText);
  if (!manifestText || document?.schema !== DECLARED_SCHEMA) {
    return resolveNativeInput(document, flags, context, command)
      .catch((error) => Promise.reject(attributeErrorToFlags(error, flags)));
  }
  const options = { declared: buildDeclaredOptions(document, flags, context) };
  const { manifest } = await readManifest(toRunInput(manifestText, options));
  const headers = resolveRunHeaders(manifest, flags, context, command);
  return { manifestText, options, headers, manifest, document };
}
