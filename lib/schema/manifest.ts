import * as v from "valibot";
import { applyPreset, findAgentProblems } from "./agent_options.ts";
import { DEPLOYMENT_ENTRIES, findDeploymentProblems } from "./deployment.ts";
import { CheckOutputOptions } from "./check_output_options.ts";
import {
  createIntegerSchema,
  createNumberSchema,
  parseWithSchema,
  Revision,
  Sha256,
} from "./parse.ts";
import { findStageProblems, hasRateStages, Stages } from "./stages.ts";
import { createValidationError } from "./validation_error.ts";
import { Api, Extra, Label, MaxTokensField, Workload } from "./workload.ts";

export * from "./workload.ts";

export const MANIFEST_SCHEMA = "runbind.benchmark/v1";
export const MAX_MANIFEST_BYTES = 65_536;
export const TRANSPORT_NAMES = ["fetch", "socket", "epoll"] as const;
export const EngineName = v.pipe(
  v.string(),
  v.regex(
    /^[A-Za-z0-9][A-Za-z0-9._:-]{0,63}$/,
    "must be up to 64 letters, digits, dots, colons, dashes or underscores",
  ),
);

/** Userinfo and a fragment could leak a secret into the report. `rejectCredentials` checks the rest. */
export const Endpoint = v.pipe(
  v.string(),
  v.maxLength(2048, "must be at most 2048 characters"),
  v.regex(
    /^https?:\/\/[^\s/\\?#@]+([/?][^\s\\#]*)?$/,
    "must be an http:// or https:// URL with no user or fragment",
  ),
  v.check((url) => URL.canParse(url), "must be a valid URL"),
);

/** The endpoint of a declared comparison, to which a fixed path is appended. */
export const BaseEndpoint = v.pipe(Endpoint, v.excludes("?", "must have no query"));

/** `concurrency` alone is a closed loop; with `rate`, `speedup` or rate `stages` it is a limit. */
export const Load = v.pipe(
  v.strictObject({
    concurrency: v.optional(createIntegerSchema(1, 100_000)),
    rate: v.optional(createNumberSchema(0.0001, 1_000_000)),
    arrival: v.optional(v.picklist(["poisson", "constant", "gamma"])),
    burstiness: v.optional(createNumberSchema(0.01, 1000)),
    speedup: v.optional(createNumberSchema(0.0001, 1_000_000)),
    stages: v.optional(Stages),
  }),
  v.check(
    (load) => Boolean(load.concurrency ?? load.rate ?? load.speedup ?? load.stages),
    "must have concurrency, rate, speedup or stages",
  ),
  v.check(
    (load) =>
      !load.stages || !(load.rate || load.speedup || load.concurrency && !hasRateStages(load)),
    "accepts with stages no rate or speedup, and concurrency only as the cap of a rate",
  ),
  v.check((load) => !(load.rate && load.speedup), "must not have both rate and speedup"),
  v.check(
    (load) => !load.arrival || Boolean(load.rate) || hasRateStages(load),
    "accepts arrival only with rate",
  ),
  v.check(
    (load) => (load.arrival === "gamma") === Boolean(load.burstiness),
    "must have burstiness if and only if arrival is gamma",
  ),
);
export type Load = v.InferOutput<typeof Load>;

export function getDefaultLoad(isTimedTrace: boolean): Load[] {
  return [isTimedTrace ? { speedup: 1 } : { concurrency: 8 }];
}

const Milliseconds = v.optional(createNumberSchema(0.001, 86_400_000));

export const Slo = v.strictObject({
  ttft_ms: Milliseconds,
  tpot_ms: Milliseconds,
  e2e_ms: Milliseconds,
});
export type Slo = v.InferOutput<typeof Slo>;

const ExporterList = v.pipe(
  v.array(Endpoint),
  v.minLength(1, "must list a URL"),
  v.maxLength(64, "must list at most 64 URLs"),
  v.check((urls) => new Set(urls).size === urls.length, "must not repeat a URL"),
);

const Engine = v.strictObject({
  endpoint: Endpoint,
  model: v.optional(Label),
  api: v.optional(Api),
  extra: v.optional(Extra),
  max_tokens_field: v.optional(MaxTokensField),
  /** One exporter, or one for each node. */
  power_metrics: v.optional(v.union([Endpoint, ExporterList], "must be a URL or a list of URLs")),
  ...DEPLOYMENT_ENTRIES,
  build_sha256: v.optional(Sha256),
  configuration_sha256: v.optional(Sha256),
  hardware_sha256: v.optional(Sha256),
  endpoint_sha256: v.optional(Sha256),
});

function hasSlo({ slo }: { slo?: Slo }): boolean {
  return Object.values(slo ?? {}).some(Boolean);
}

export const Manifest = v.pipe(
  v.strictObject({
    schema: v.literal(MANIFEST_SCHEMA),
    subject: v.strictObject({
      model_id: Label,
      model_revision: v.optional(Revision),
      weights_sha256: v.optional(Sha256),
      tokenizer_revision: v.optional(Revision),
      tokenizer_sha256: v.optional(Sha256),
      template_sha256: v.optional(Sha256),
      adapter_sha256: v.optional(v.nullable(Sha256)),
      quantization: v.optional(Label),
      precision: v.optional(Label),
    }),
    workload: Workload,
    load: v.optional(v.pipe(
      v.array(Load),
      v.minLength(1, "must have a step"),
      v.maxLength(64, "must have at most 64 steps"),
    )),
    repeats: v.optional(createIntegerSchema(1, 100), 1),
    slo: v.optional(Slo),
    search: v.optional(v.strictObject({ share: v.optional(createNumberSchema(0.01, 1), 0.99) })),
    max_error_rate: v.optional(createNumberSchema(0, 1), 0.01),
    check_output: v.optional(CheckOutputOptions),
    max_total_tokens: v.optional(createIntegerSchema(1, 1e15)),
    client: v.optional(v.strictObject({
      transport: v.optional(v.picklist(["auto", ...TRANSPORT_NAMES])),
      threads: v.optional(createIntegerSchema(1, 256)),
      workers: v.optional(createIntegerSchema(1, 1024)),
      store_text: v.optional(v.boolean()),
      server_metrics: v.optional(v.boolean()),
    })),
    engines: v.pipe(
      v.record(EngineName, Engine),
      v.minEntries(1, "must name an engine"),
      v.maxEntries(16, "must name at most 16 engines"),
    ),
  }),
  v.forward(
    v.check(
      ({ workload, engines }) =>
        !workload.model_mix || Object.values(engines).every(({ model }) => model === undefined),
      "cannot be combined with an engine's own model",
    ),
    ["workload", "model_mix"],
  ),
  v.forward(
    v.check((manifest) => !manifest.search || hasSlo(manifest), "requires an SLO"),
    ["search"],
  ),
  v.forward(
    v.check(
      (manifest) => !manifest.search || (manifest.load?.length ?? 1) === 1,
      "must have one step, the initial load of the search",
    ),
    ["load"],
  ),
);
export type Manifest = v.InferOutput<typeof Manifest>;
export type ManifestInput = v.InferInput<typeof Manifest>;

export function parseManifest(value: unknown): Manifest {
  const [label, code] = ["the manifest", "invalid_manifest"];
  const manifest = parseWithSchema(Manifest, applyPreset(value), { label, code });
  const problems = [
    ...findAgentProblems(manifest),
    ...findStageProblems(manifest),
    ...findDeploymentProblems(manifest.engines),
  ];
  if (problems.length > 0) throw createValidationError(code, label, problems);
  return manifest;
}

/** Normalizes an endpoint for hashing. */
export function trimEndpoint(endpoint: string): string {
  return endpoint.replace(/\/+$/, "");
}

/** The server's root, given a base URL with or without `/v1`. */
export function getServerRoot(endpoint: string): string {
  return trimEndpoint(endpoint).replace(/\/v1$/, "");
}
