// Builds a manifest from the flags of `declare`, and lists the content that is still to be hashed.
import {
  DECLARED_ENGINES,
  DECLARED_SCHEMA,
  parseDeclaredManifest,
} from "../../declared/manifest.ts";
import { rejectCredentials } from "../../schema/credentials.ts";
import {
  BaseEndpoint,
  getServerRoot,
  MANIFEST_SCHEMA,
  parseManifest,
  trimEndpoint,
} from "../../schema/manifest.ts";
import { parseWithSchema } from "../../schema/parse.ts";
import { CLAIM_BOUNDARY } from "../../schema/report.ts";
import type { JsonObject } from "../../util/json.ts";
import { type CliContext, resolveUserPath } from "../context.ts";
import { attributeProblems, throwFlagError } from "../flags.ts";
import { buildManifestFromFlags, parseEndpointFlags } from "../manifest_from_flags.ts";
import { groupValuesByEngine, redactSecrets, resolveDescription } from "./descriptions.ts";
import { createFileSource, createTextSource, type DigestSource } from "./digest_source.ts";
import { findAdapter, findModel, findTokenizer } from "./model_files.ts";
import { getHubModelName, resolveSnapshot } from "./revision.ts";

type ModelFlag = "model" | "revision" | "tokenizer" | "template" | "adapter";
type TextFlag = ModelFlag | "quantization" | "precision" | "prompt" | "suite" | "out";
type NumberFlag = "requests" | "outputTokens" | "timeout" | "temperature" | "topP" | "seed";
export type DeclareFlags = Partial<
  & Record<TextFlag, string>
  & Record<NumberFlag, number>
  & Record<"url" | "build" | "config" | "hardware", string[]>
  & { json: boolean }
>;

export interface Declaration {
  /** All fields except digests and revisions. */
  manifest: JsonObject;
  /** The content to hash, with the key path of its manifest field. */
  sources: [keys: string[], source: DigestSource][];
  endpoints: Record<string, string>;
}

const DESCRIPTION_FIELDS = {
  build: "build_sha256",
  config: "configuration_sha256",
  hardware: "hardware_sha256",
} as const;

const COMPARISON_FLAGS: Record<NumberFlag | "suite", [flag: string, field: string]> = {
  suite: ["--suite", "suite_sha256"],
  requests: ["--requests", "runs"],
  outputTokens: ["--output-tokens", "max_tokens"],
  timeout: ["--timeout", "timeout_seconds"],
  temperature: ["--temperature", "temperature"],
  topP: ["--top-p", "top_p"],
  seed: ["--seed", "seed"],
};

const FLAG_BY_FIELD: Record<string, string> = {
  model_id: "--model",
  model_revision: "--revision",
  quantization: "--quantization",
  precision: "--precision",
  ...Object.fromEntries(Object.values(COMPARISON_FLAGS).map(([flag, field]) => [field, flag])),
};

/** Validates a manifest as `bench` will, and attributes each problem to its flag. */
export function validateManifest(manifest: JsonObject): void {
  try {
    (manifest.schema === DECLARED_SCHEMA ? parseDeclaredManifest : parseManifest)(manifest);
  } catch (error) {
    throw attributeProblems(error, (path) => FLAG_BY_FIELD[path.split(".").at(-1)!] ?? path);
  }
}

function parseEndpoints({ url, prompt }: DeclareFlags): Record<string, string> {
  const endpoints = parseEndpointFlags(
    url ?? throwFlagError("specify each engine's URL with --url"),
  );
  for (const [name, endpoint] of Object.entries(endpoints)) {
    parseWithSchema(BaseEndpoint, endpoint, { label: "--url", code: "invalid_flag" });
    rejectCredentials({ engines: { [name]: { endpoint } } });
    if (prompt === undefined) continue;
    if (!DECLARED_ENGINES.some((engine) => engine === name)) {
      throwFlagError(
        `with --prompt, --url NAME=URL needs a NAME of ${DECLARED_ENGINES.join(", ")}`,
      );
    }
    if (getServerRoot(endpoint) !== trimEndpoint(endpoint)) {
      throwFlagError(
        `omit /v1 from the --url of ${name}: /v1/completions is appended`,
      );
    }
  }
  return endpoints;
}

async function collectEngineSources(
  endpoints: Record<string, string>,
  flags: DeclareFlags,
  context: CliContext,
): Promise<Declaration["sources"]> {
  const names = Object.keys(endpoints);
  const sources: Declaration["sources"] = [];
  for (const name of names) {
    for (const key of ["build", "config", "hardware"] as const) {
      const description = groupValuesByEngine(flags[key] ?? [], `--${key}`, names).get(name);
      if (description === undefined && flags.prompt === undefined) continue;
      if (description === undefined) {
        throwFlagError(`a declared comparison needs --${key} for ${name}`);
      }
      const source = await resolveDescription(description, `--${key}`, context);
      const redacted = key === "config" ? await redactSecrets(source) : source;
      sources.push([["engines", name, DESCRIPTION_FIELDS[key]], redacted]);
    }
    const url = trimEndpoint(endpoints[name]);
    sources.push([["engines", name, "endpoint_sha256"], createTextSource(url, url)]);
  }
  return sources;
}

async function resolveSubject(
  modelPath: string,
  flags: DeclareFlags,
  context: CliContext,
): Promise<{ subject: JsonObject; sources: Declaration["sources"] }> {
  const resolvePath = (path: string): Promise<string> =>
    resolveSnapshot(resolveUserPath(context, path));
  const path = await resolvePath(modelPath);
  const model = {
    ...await findModel(path),
    ...flags.tokenizer !== undefined &&
      await findTokenizer(await resolvePath(flags.tokenizer), "--tokenizer"),
  };
  const sourceByField = {
    weights_sha256: model.weights,
    tokenizer_sha256: model.tokenizer ??
      throwFlagError("found no tokenizer; specify its directory with --tokenizer"),
    template_sha256: flags.template === undefined
      ? model.template
      : await createFileSource([resolveUserPath(context, flags.template)], "--template"),
    ...flags.adapter !== undefined &&
      { adapter_sha256: await findAdapter(await resolvePath(flags.adapter)) },
  };
  const subject = {
    model_id: flags.model ?? getHubModelName(path) ??
      throwFlagError("specify the name that the engines serve the model under with --model"),
    quantization: flags.quantization ?? model.quantization,
    precision: flags.precision ?? model.precision,
    adapter_sha256: null,
  };
  return {
    subject,
    sources: Object.entries(sourceByField).map(([key, source]) => [["subject", key], source]),
  };
}

/** Locates all of the manifest's inputs without hashing them. */
export async function buildDeclaration(
  model: string,
  flags: DeclareFlags,
  context: CliContext,
): Promise<Declaration> {
  const { prompt } = flags;
  const endpoints = parseEndpoints(flags);
  const { subject, sources } = await resolveSubject(model, flags, context);
  const engines = await collectEngineSources(endpoints, flags, context);
  if (prompt === undefined) {
    const unsupportedFlag = Object.entries(COMPARISON_FLAGS).find(([key]) => key in flags)?.[1][0];
    if (unsupportedFlag) {
      throwFlagError(`${unsupportedFlag} needs --prompt; otherwise bench sets the workload`);
    }
    const { workload, engines: engineEndpoints } = buildManifestFromFlags({ url: flags.url });
    const manifest = { schema: MANIFEST_SCHEMA, subject, workload, engines: engineEndpoints };
    return { manifest, sources: [...sources, ...engines], endpoints };
  }
  if (prompt === "") throwFlagError("--prompt is empty");
  const { requests = 20, outputTokens = 128, timeout = 120, temperature = 0, topP = 1 } = flags;
  const workload = {
    runs: requests,
    max_tokens: outputTokens,
    timeout_seconds: timeout,
    sampling: { temperature, top_p: topP, seed: flags.seed ?? 0 },
    concurrency: 1,
    cache_state: "UNCONTROLLED",
  };
  const promptSource = createTextSource(prompt, "the prompt");
  const suite = flags.suite === undefined
    ? promptSource
    : await resolveDescription(flags.suite, "--suite", context);
  sources.push([["workload", "suite_sha256"], suite]);
  sources.push([["workload", "prompt_sha256"], promptSource]);
  const manifest = { schema: DECLARED_SCHEMA, claim_boundary: CLAIM_BOUNDARY, subject, workload };
  return { manifest, sources: [...sources, ...engines], endpoints };
}
