import { hashEndpoint } from "../analysis/bindings.ts";
import { createInputError } from "../util/error.ts";
import { hashStream } from "../util/hash.ts";
import { isObject, type JsonObject } from "../util/json.ts";
import type { Source } from "../util/source.ts";
import { readTraceSource } from "../traces/directory.ts";
import { rejectCredentials } from "../schema/credentials.ts";
import { DECLARED_SCHEMA, parseManifestText } from "../declared/manifest.ts";
import { type Manifest, parseManifest } from "../schema/manifest.ts";
import { type DeclaredRunOptions, translateDeclared } from "../declared/translate.ts";
import type { RunExtension } from "../declared/run_extension.ts";
import { computeTokenizerDigest, type TokenizerFiles } from "../plan/tokenizer.ts";
import { validateCapabilities } from "./validate_capabilities.ts";

/** The inputs of a run, as plain data. It holds no credentials. */
export interface RunInput extends DeclaredRunOptions {
  /** JSON text in the native or the declared schema. */
  manifest: string;
  trace?: Source;
  tokenizer?: TokenizerFiles;
}

export interface ResolvedManifest {
  /** Native, or the translation of a declared comparison. */
  manifest: Manifest;
  extension?: RunExtension;
}

function createFieldError(code: string, path: string, message: string): Error {
  return createInputError(code, `${path} ${message}`, [{ path, message }]);
}

/** Parses a native manifest, filling in the digests and endpoints from `input`. */
async function readNativeManifest(value: JsonObject, input: RunInput): Promise<Manifest> {
  if (input.prompt !== undefined) {
    throw createFieldError("invalid_manifest", "prompt", "is only for a declared comparison");
  }
  const workload = value.workload ??= {};
  if (isObject(workload) && input.trace && !workload.synthetic) {
    workload.trace_sha256 ??= await hashStream(readTraceSource(input.trace));
  }
  const tokenizerSha256 = input.tokenizer && await computeTokenizerDigest(input.tokenizer);
  if (isObject(workload) && tokenizerSha256) workload.tokenizer_sha256 ??= tokenizerSha256;
  for (const [name, endpoint] of Object.entries(input.endpoints ?? {})) {
    const engines = value.engines ?? {};
    if (isObject(engines)) {
      value.engines = { ...engines, [name]: { ...engines[name] as object, endpoint } };
    }
  }
  const manifest = parseManifest(value);
  if (manifest.workload.tokenizer_sha256 !== tokenizerSha256) {
    const message = tokenizerSha256
      ? "differs from the digest of the provided tokenizer"
      : "names a tokenizer that was not provided";
    throw createFieldError("tokenizer_mismatch", "workload.tokenizer_sha256", message);
  }
  return manifest;
}

/** Performs the preflight checks that do not need to parse the trace. */
export async function readManifest(input: RunInput): Promise<ResolvedManifest> {
  const value = parseManifestText(input.manifest);
  const resolved: ResolvedManifest = value.schema === DECLARED_SCHEMA
    ? await translateDeclared(value, input)
    : { manifest: await readNativeManifest(value, input) };
  rejectCredentials(resolved.manifest);
  validateCapabilities(resolved.manifest);
  if (input.trace && !resolved.manifest.workload.trace_sha256) {
    const message = "was provided, but the manifest defines another workload";
    throw createFieldError("invalid_manifest", "trace", message);
  }
  for (const [name, { endpoint, endpoint_sha256 }] of Object.entries(resolved.manifest.engines)) {
    if (!endpoint_sha256 || endpoint_sha256 === await hashEndpoint(endpoint)) continue;
    const message = "differs from the digest of the endpoint";
    throw createFieldError("declaration_mismatch", `engines.${name}.endpoint_sha256`, message);
  }
  return resolved;
}
