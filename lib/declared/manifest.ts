import * as v from "valibot";
import { MANIFEST_SCHEMA, MAX_MANIFEST_BYTES } from "../schema/manifest.ts";
import { createInputError } from "../util/error.ts";
import { encodeUtf8 } from "../util/hash.ts";
import { createSizeError } from "../util/read_all.ts";
import { parseStrictJson } from "../util/strict_json.ts";
import { isObject, isRawNumber, type JsonObject, type RawNumber } from "../util/json.ts";
import { createIntegerSchema, parseWithSchema, Revision, Sha256 } from "../schema/parse.ts";
import { CLAIM_BOUNDARY } from "../schema/report.ts";

export const DECLARED_SCHEMA = "szl.engine-comparison/v1";
export const DECLARED_ENGINES = [
  "vllm",
  "sglang",
  "llamacpp",
  "mlx",
  "tgi",
  "transformers",
] as const;

/** An integer, or a float stored as its Python `repr`, on which the digests depend. */
export type PythonNumber = number | RawNumber;

export function isPythonNumber(value: unknown): value is PythonNumber {
  return typeof value === "number" || isRawNumber(value);
}

export function toNumber(value: PythonNumber): number {
  return isRawNumber(value) ? Number(value.rawJSON) : value;
}

function createRangeSchema(min: number, max: number, message?: string) {
  const isInRange = (value: unknown): boolean =>
    isPythonNumber(value) && toNumber(value) >= min && toNumber(value) <= max;
  return v.custom<PythonNumber>(isInRange, message ?? `must be a number from ${min} to ${max}`);
}

const Identifier = v.pipe(
  v.string(),
  v.regex(
    /^[A-Za-z0-9][A-Za-z0-9._/:+-]{0,199}$/,
    "must be 1 to 200 letters, digits or ._/:+- and begin with a letter or digit",
  ),
);

const Engine = v.strictObject({
  build_sha256: Sha256,
  configuration_sha256: Sha256,
  hardware_sha256: Sha256,
  endpoint_sha256: Sha256,
});
type Engines = Record<string, v.InferOutput<typeof Engine>>;

/** The manifest of the Python package szl-engine-bench, parsed with its floats marked. */
export const DeclaredManifest = v.strictObject({
  schema: v.literal(DECLARED_SCHEMA),
  claim_boundary: v.literal(CLAIM_BOUNDARY),
  subject: v.strictObject({
    model_id: Identifier,
    model_revision: Revision,
    weights_sha256: Sha256,
    tokenizer_revision: Revision,
    tokenizer_sha256: Sha256,
    template_sha256: Sha256,
    adapter_sha256: v.nullable(Sha256),
    quantization: Identifier,
    precision: Identifier,
  }),
  workload: v.strictObject({
    suite_sha256: Sha256,
    prompt_sha256: Sha256,
    runs: createIntegerSchema(1, 1000),
    max_tokens: createIntegerSchema(1, 65_536),
    timeout_seconds: createRangeSchema(0.01, 600),
    sampling: v.strictObject({
      temperature: createRangeSchema(0, 2),
      top_p: createRangeSchema(Number.MIN_VALUE, 1, "must be a number above 0 and at most 1"),
      seed: createIntegerSchema(0, 2 ** 31 - 1),
    }),
    concurrency: v.literal(1),
    cache_state: v.literal("UNCONTROLLED"),
  }),
  engines: v.pipe(
    v.strictObject(
      Object.fromEntries(DECLARED_ENGINES.map((name) => [name, v.optional(Engine)])),
    ) as unknown as v.GenericSchema<Engines>,
    v.minEntries(2, `must name at least two of ${DECLARED_ENGINES.join(", ")}`),
    v.check(
      (engines) =>
        new Set(Object.values(engines).map((engine) => engine.hardware_sha256)).size <= 1,
      "must share one hardware_sha256: different hardware is not an engine-only comparison",
    ),
  ),
});
export type DeclaredManifest = v.InferOutput<typeof DeclaredManifest>;

export function parseDeclaredManifest(value: unknown): DeclaredManifest {
  const options = { label: "the manifest", code: "invalid_manifest", hideUnknownKeys: true };
  return parseWithSchema(DeclaredManifest, value, options);
}

/** Parses a manifest of either schema without validating it. Marks a declared manifest's floats. */
export function parseManifestText(rawText: string): JsonObject {
  // File content that is embedded in a request body may still start with a byte-order mark.
  const text = rawText.replace(/^\uFEFF/, "");
  if (text.length > MAX_MANIFEST_BYTES || encodeUtf8(text).length > MAX_MANIFEST_BYTES) {
    throw createSizeError("the manifest", MAX_MANIFEST_BYTES);
  }
  const value = parseStrictJson(text, "the manifest");
  if (isObject(value) && value.schema === MANIFEST_SCHEMA) return value;
  if (isObject(value) && value.schema === DECLARED_SCHEMA) {
    return parseStrictJson(text, "the manifest", { markFloats: true }) as JsonObject;
  }
  const message = `must be "${MANIFEST_SCHEMA}" or "${DECLARED_SCHEMA}"`;
  throw createInputError("invalid_manifest", `the manifest is not valid: schema ${message}`, [{
    path: "schema",
    message,
  }]);
}

export function parseDeclaredText(text: string): DeclaredManifest {
  return parseDeclaredManifest(parseManifestText(text));
}
