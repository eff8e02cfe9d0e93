import type { Protocol } from "../protocols/protocol.ts";
import { getProtocol } from "../protocols/registry.ts";
import { listEngineApis } from "../schema/engine_settings.ts";
import type { Manifest } from "../schema/manifest.ts";
import { createInputError } from "../util/error.ts";
import { isObject } from "../util/json.ts";

const GENERATION_FIELDS = [
  "synthetic.output_tokens",
  "synthetic.turns",
  "synthetic.think_ms",
  "images",
  "image_size",
  "preset",
  "steady_state",
  "output_tokens",
  "max_output_tokens",
  "ignore_eos",
  "max_tokens_field",
];
const TEXT_FIELDS = ["synthetic", "sample", "max_input_tokens", "tokenizer_sha256"];

function getField(manifest: Manifest, path: string): unknown {
  return path.split(".")
    .reduce<unknown>((parent, key) => isObject(parent) ? parent[key] : undefined, manifest);
}

function* listInapplicableFields({ name, capabilities, batch }: Protocol): Generator<string> {
  if (!capabilities.streaming) yield* ["slo.ttft_ms", "slo.tpot_ms", "workload.cancel_share"];
  if (!batch) yield "workload.batch_size";
  if (!batch?.hasQuery) yield "workload.query_tokens";
  if (!capabilities.outputTokens) yield* GENERATION_FIELDS.map((field) => `workload.${field}`);
  if (!capabilities.outputTokens) yield "check_output";
  if (name === "transcription") yield "max_total_tokens";
  if (name === "transcription") yield* TEXT_FIELDS.map((field) => `workload.${field}`);
}

/** APIs of one kind take the same rows and report the same metrics. */
function getApiKind({ name, capabilities, batch }: Protocol): string {
  return capabilities.outputTokens ? "generation" : batch?.hasQuery ? "rerank" : name;
}

function rejectField(path: string, message: string): never {
  throw createInputError("invalid_manifest", `${path} ${message}`, [{ path, message }]);
}

function validateReservedFields({ workload, engines }: Manifest): void {
  for (const [engine, { api = workload.api, extra }] of Object.entries(engines)) {
    const extras = { "workload.extra": workload.extra, [`engines.${engine}.extra`]: extra };
    for (const [path, fields = {}] of Object.entries(extras)) {
      const field = getProtocol(api, workload).reservedFields?.find((name) => name in fields);
      if (field) rejectField(path, `must not set ${field}, which runbind sets in the ${api} API`);
    }
  }
}

/** Rejects the settings that an engine's API does not support, so that none is silently ignored. */
export function validateCapabilities(manifest: Manifest): void {
  const { synthetic, extra } = manifest.workload;
  const protocols = listEngineApis(manifest).map((api) => getProtocol(api, manifest.workload));
  if (new Set(protocols.map(getApiKind)).size > 1) {
    const names = protocols.map(({ name }) => name).join(" and ");
    rejectField("workload.api", `must be of one kind for all engines, but ${names} are not`);
  }
  validateReservedFields(manifest);
  for (const protocol of protocols) {
    const { name, capabilities } = protocol;
    if (name === "transcription" && synthetic) {
      rejectField("workload.api", "is transcription, which needs audio files as the trace");
    }
    const path = listInapplicableFields(protocol)
      .find((path) => getField(manifest, path) !== undefined);
    if (path?.startsWith("slo.")) {
      rejectField(path, "needs streamed responses; without them only e2e_ms is measured");
    }
    if (path === "workload.cancel_share") rejectField(path, "needs streamed responses");
    if (path) rejectField(path, `does not apply to the ${name} API`);
    if (capabilities.outputTokens && synthetic && !synthetic.output_tokens) {
      rejectField("workload.synthetic.output_tokens", "is required");
    }
    // Secrets are substituted in JSON strings, and this body is a form.
    const extras = [extra, ...Object.values(manifest.engines).map((engine) => engine.extra)];
    if (name === "transcription" && JSON.stringify(extras).includes("{secret:")) {
      rejectField("workload.extra", "cannot hold a secret for the transcription API; use a header");
    }
  }
}
