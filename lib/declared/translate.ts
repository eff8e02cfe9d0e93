import * as v from "valibot";
import { createInputError, type Problem } from "../util/error.ts";
import { computeSha256 } from "../util/hash.ts";
import { type JsonObject, toCanonicalJson } from "../util/json.ts";
import { type DeclaredManifest, parseDeclaredManifest, toNumber } from "./manifest.ts";
import {
  BaseEndpoint,
  type Manifest,
  MANIFEST_SCHEMA,
  parseManifest,
  type Slo,
} from "../schema/manifest.ts";
import { createRunExtension, type RunExtension } from "./run_extension.ts";

/** The run options of a declared comparison. Each one that is also declared must be equal to it. */
export interface DeclaredRunOptions {
  prompt?: string;
  endpoints?: Record<string, string>;
  model?: string;
  runs?: number;
  max_tokens?: number;
  timeout_seconds?: number;
  /** Not declared; it affects only goodput. */
  slo?: Slo;
  /** Not declared; it changes no request body. */
  client?: Manifest["client"];
}

/** szl-engine-bench's own default. */
const DEFAULT_SLO: Slo = { ttft_ms: 200 };

async function findMismatches(
  { subject, workload, engines }: DeclaredManifest,
  options: DeclaredRunOptions,
): Promise<Problem[]> {
  const problems: Problem[] = [];
  const checkField = (path: string, declared: unknown, actual: unknown, label = "value"): void => {
    if (actual === undefined || actual === declared) return;
    problems.push({ path, message: `differs from the specified ${label}` });
  };
  checkField("subject.model_id", subject.model_id, options.model);
  checkField("workload.runs", workload.runs, options.runs);
  checkField("workload.max_tokens", workload.max_tokens, options.max_tokens);
  checkField(
    "workload.timeout_seconds",
    toNumber(workload.timeout_seconds),
    options.timeout_seconds,
  );
  if (options.prompt?.isWellFormed() && options.prompt !== "") {
    const digest = await computeSha256(options.prompt);
    checkField("workload.prompt_sha256", workload.prompt_sha256, digest, "prompt");
  } else {
    problems.push({ path: "prompt", message: "is required, as Unicode text" });
  }
  for (const name in engines) {
    const url = options.endpoints?.[name];
    if (v.is(BaseEndpoint, url)) continue;
    const message = url
      ? "needs an http:// or https:// URL with no user, query or fragment"
      : "needs a URL under that name";
    problems.push({ path: `engines.${name}`, message });
  }
  if (Object.keys(options.endpoints ?? {}).some((name) => !Object.hasOwn(engines, name))) {
    const message = "does not declare every engine that was given a URL";
    problems.push({ path: "engines", message });
  }
  return problems;
}

/** Translates a declared comparison to a native manifest and a fixed request body. */
export async function translateDeclared(
  value: JsonObject,
  options: DeclaredRunOptions & { tokenizer?: unknown },
): Promise<{ manifest: Manifest; extension: RunExtension }> {
  const declared = parseDeclaredManifest(value);
  if (options.tokenizer) {
    const message = "cannot be used with a declared comparison";
    const problems = [{ path: "tokenizer", message }];
    throw createInputError("invalid_manifest", `tokenizer ${message}`, problems);
  }
  const problems = await findMismatches(declared, options);
  if (problems.length > 0) {
    const details = problems.map(({ path, message }) => `${path} ${message}`).join("; ");
    const message = `the run differs from its declaration: ${details}`;
    throw createInputError("declaration_mismatch", message, problems);
  }
  const { subject, workload: { runs, max_tokens, timeout_seconds, sampling } } = declared;
  const { transport = "auto" } = options.client ?? {};
  const engines = Object.entries(options.endpoints!)
    .map(([name, endpoint]) => [name, { ...declared.engines[name], endpoint }]);
  const manifest = parseManifest({
    schema: MANIFEST_SCHEMA,
    subject,
    workload: {
      // Only `output_tokens` is used: the fixed body replaces synthetic prompts.
      synthetic: { input_tokens: 1, output_tokens: max_tokens },
      api: "completions",
      requests: runs,
      warmup: 0,
      timeout_seconds: toNumber(timeout_seconds),
      cache: "verbatim",
    },
    load: [{ concurrency: 1 }],
    slo: options.slo ?? DEFAULT_SLO,
    max_error_rate: 0,
    client: {
      ...options.client,
      transport: transport === "auto" ? "fetch" : transport,
      server_metrics: false,
    },
    engines: Object.fromEntries(engines),
  });
  const body = toCanonicalJson({
    model: subject.model_id,
    prompt: options.prompt,
    max_tokens,
    stream: true,
    stream_options: { include_usage: true },
    ...sampling,
  });
  const data = { kind: "raw", source: "declared", body, max_tokens, requestCount: runs } as const;
  return { manifest, extension: await createRunExtension(declared, data, manifest.engines) };
}
