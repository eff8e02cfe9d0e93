// Request and response bodies that are specific to the REST API.
import * as v from "valibot";
import { RunFilter } from "./history.ts";
import { EngineName } from "./manifest.ts";
import { AnyObject, createIntegerSchema, createNumberSchema, Sha256 } from "./parse.ts";
import { AdviceSchema, PublicKey } from "./report.ts";
import { Run, RunId } from "./run.ts";
import { MetadataPatch, RunMetadata } from "./run_metadata.ts";
import { ReadOptions, SampleOptions } from "./trace_options.ts";

export const MAX_PAGE_SIZE = 200;
export const MAX_COMPARED_REPORTS = 16;

/** A JSON document, as an object or as text. */
const JsonDocument = v.union([v.string(), AnyObject], "must be an object or its JSON text");

const ApiKey = v.pipe(
  v.string(),
  v.regex(/^[!-~]{1,4096}$/, "must be 1 to 4096 visible ASCII characters"),
);

/** The body of `POST /v1/runs` and `POST /v1/preflight`. */
export const RunRequest = v.strictObject({
  manifest: JsonDocument,
  ...RunMetadata.entries,
  /** The run that this one repeats. If that run was gated, this one's gate is `pending`. */
  rerun_of: v.optional(RunId),
  /** The trace's text. An uploaded trace is named by the manifest's `workload.trace_sha256`. */
  trace: v.optional(v.string()),
  /** `prompt` and `endpoints` apply only to a declared comparison. */
  prompt: v.optional(v.string()),
  endpoints: v.optional(v.record(EngineName, v.string())),
  /** By engine name. Sent as bearer tokens, and kept in memory only. */
  api_keys: v.optional(v.record(EngineName, ApiKey)),
  /** By engine name, other request headers, such as `api-key`. Kept in memory only. */
  headers: v.optional(v.record(EngineName, v.record(v.string(), v.string()))),
  /** By engine name, the value of each `{secret:NAME}` of the manifest. Kept in memory only. */
  secrets: v.optional(v.record(EngineName, v.record(v.string(), ApiKey))),
  /** The texts of `tokenizer.json`, `tokenizer_config.json` and the chat template. */
  tokenizer: v.optional(v.strictObject({
    tokenizer: v.string(),
    config: v.optional(v.string()),
    template: v.optional(v.string()),
  })),
});
export type RunRequest = v.InferOutput<typeof RunRequest>;

/** The body of `POST /v1/runs/{id}/rerun`: changes, and the inputs that the store does not keep. */
export const RerunRequest = v.strictObject({
  ...v.omit(RunRequest, ["rerun_of"]).entries,
  ...MetadataPatch.entries,
  /** A JSON merge patch of the run's manifest. */
  manifest: v.optional(AnyObject),
});
export type RerunRequest = v.InferOutput<typeof RerunRequest>;

/** A body for `POST /v1/runs` that repeats a run with a fresh salt, and the inputs that it lacks. */
export const RunTemplate = v.object({
  request: v.pick(RunRequest, ["manifest", "name", "labels", "endpoints"]),
  missing: v.array(v.picklist(["trace", "tokenizer", "prompt", "api_keys"])),
});
export type RunTemplate = v.InferOutput<typeof RunTemplate>;

export const WaitQuery = v.strictObject({ wait: v.optional(v.boolean("must be true or false")) });

export const IdempotencyKey = v.optional(v.pipe(
  v.string(),
  v.regex(/^[!-~]{1,255}$/, "must be 1 to 255 visible ASCII characters"),
));

export const ReportQuery = v.strictObject({
  format: v.optional(v.picklist(["json", "csv", "markdown", "timeline", "vllm"]), "json"),
});

/** Newest first. `next` is the `cursor` of the following page, or null on the last page. */
export const RunPage = v.object({
  runs: v.array(Run),
  next: v.nullable(v.string()),
  /** The number of runs that match the filter, on all pages. */
  total: v.number(),
});
export type RunPage = v.InferOutput<typeof RunPage>;

/** An engine's full error message, which the report omits or truncates. */
export const EngineMessage = v.object({ engine: v.string(), message: v.string() });
export type EngineMessage = v.InferOutput<typeof EngineMessage>;

export const EngineMessages = v.object({ messages: v.array(EngineMessage) });
export type EngineMessages = v.InferOutput<typeof EngineMessages>;

export const PageQuery = v.strictObject({
  limit: v.optional(createIntegerSchema(1, MAX_PAGE_SIZE), 50),
  cursor: v.optional(v.pipe(v.string(), v.regex(/^[0-9]{1,15}$/, "must be a page cursor"))),
});
export type PageQuery = v.InferOutput<typeof PageQuery>;

export const RunQuery = v.strictObject({ ...PageQuery.entries, ...RunFilter.entries });
export type RunQuery = v.InferOutput<typeof RunQuery>;
export type PartialRunQuery = Partial<RunQuery>;

/** An uploaded trace. It also has the fields of `Inspection`. */
export const StoredTrace = v.looseObject({
  sha256: Sha256,
  bytes: v.number(),
  created_at: v.string(),
  /** The file name, if an upload has specified one. */
  name: v.optional(v.string()),
  /** The options that the statistics were read with. A run takes its own from the manifest. */
  read_options: v.optional(ReadOptions),
});
export type StoredTrace = v.InferOutput<typeof StoredTrace>;

export const UploadQuery = v.strictObject({
  ...ReadOptions.entries,
  name: v.optional(v.pipe(
    v.string(),
    v.check(
      (name) => /^\P{Cc}{1,255}$/u.test(name),
      "must be 1 to 255 characters, with no control character",
    ),
  )),
});
export type UploadQuery = v.InferOutput<typeof UploadQuery>;

export const TracePage = v.object({ traces: v.array(StoredTrace), next: v.nullable(v.string()) });
export type TracePage = v.InferOutput<typeof TracePage>;

/** The response is the sample as a `StoredTrace`, plus the sampler's `summary`. */
export const SampleRequest = v.strictObject({ ...ReadOptions.entries, ...SampleOptions.entries });
export type SampleRequest = v.InferOutput<typeof SampleRequest>;

/** A public key as PEM, a JWK or the JWK's `x`. It replaces the service's trusted keys. */
const TrustedKey = v.optional(v.union([v.string(), AnyObject], "must be a public key"));

/** The body of `POST /v1/verify`. The route also accepts a bare report. */
export const VerifyRequest = v.strictObject({
  report: JsonDocument,
  /** The text of results.jsonl. */
  results: v.optional(v.string()),
  /** The text of a declared comparison, to which the report must be bound. */
  manifest: v.optional(v.string()),
  key: TrustedKey,
});

function createComparedListSchema<S extends v.GenericSchema>(item: S) {
  const message = `must have 2 to ${MAX_COMPARED_REPORTS} items`;
  return v.pipe(v.array(item), v.minLength(2, message), v.maxLength(MAX_COMPARED_REPORTS, message));
}

export const CompareRequest = v.pipe(
  v.strictObject({
    reports: v.optional(createComparedListSchema(JsonDocument)),
    runs: v.optional(createComparedListSchema(RunId)),
    key: TrustedKey,
    /** In percent. */
    max_regression: v.optional(createNumberSchema(0, 1e6)),
  }),
  v.check(({ reports, runs }) => !reports !== !runs, "must have exactly one of reports and runs"),
);
export type CompareRequest = v.InferOutput<typeof CompareRequest>;

/** A JWK Set: the current signing key, then previous keys. `kid` is a key's fingerprint. */
export const KeySet = v.object({
  keys: v.array(v.object({
    ...PublicKey.entries,
    kid: v.string(),
    pem: v.string(),
    current: v.boolean(),
  })),
});
export type KeySet = v.InferOutput<typeof KeySet>;

/** The web page prompts for a token if `token_required` is true. */
export const Health = v.object({
  status: v.literal("ok"),
  version: v.string(),
  token_required: v.boolean(),
});
export type Health = v.InferOutput<typeof Health>;

/** RFC 9457, sent as `application/problem+json`. `code` is stable; `detail` may change. */
export const ProblemDocument = v.object({
  type: v.string(),
  title: v.string(),
  status: v.number(),
  detail: v.string(),
  code: v.string(),
  problems: v.array(v.object({ path: v.string(), message: v.string() })),
  advice: v.array(AdviceSchema),
  /** Only for `workload_mismatch`. `report` starts at 1, the baseline. Null means not set. */
  differences: v.optional(v.array(v.object({
    report: v.number(),
    field: v.string(),
    baseline_value: v.unknown(),
    value: v.unknown(),
  }))),
});
export type ProblemDocument = v.InferOutput<typeof ProblemDocument>;
