// Verifies the output of szl-engine-bench. It is unsigned, so only consistency can be checked.
import * as v from "valibot";
import { type CohortSpec, evaluateCohort, validateCohort } from "./cohort.ts";
import { createInputError } from "../util/error.ts";
import { hashCanonicalJson } from "../util/hash.ts";
import { isObject, type JsonObject } from "../util/json.ts";
import { parseStrictJson } from "../util/strict_json.ts";
import { DECLARED_ENGINES, parseDeclaredText } from "./manifest.ts";
import { AnyObject, createIntegerSchema, Sha256 } from "../schema/parse.ts";
import type { Verification } from "../schema/verification.ts";
import { createCheckError } from "../signing/envelope.ts";

const UNSIGNED_MEANING = "These results are unsigned: their origin is unknown, and anyone could " +
  "have written or changed the values.";
const RECEIPT_ONLY_MEANING = " They were checked against their own receipt only; provide the " +
  "manifest to check them against the declaration.";

/** The fields used from the receipt, which szl-engine-bench prints instead of the manifest. */
const Receipt = v.object({
  self_hash: Sha256,
  run: v.object({
    manifest_sha256: Sha256,
    config: v.object({
      model: v.string(),
      runs: createIntegerSchema(1, 1000),
      engines: v.pipe(
        v.array(v.picklist(DECLARED_ENGINES)),
        v.check((names) => new Set(names).size >= 2),
      ),
    }),
    result_sha256: v.record(v.string(), Sha256),
  }),
});
type Receipt = v.InferOutput<typeof Receipt>;

const Results = v.array(AnyObject);

async function verifyReceipt(receipt: unknown, results: JsonObject[]): Promise<Receipt> {
  if (!v.is(Receipt, receipt)) {
    throw createCheckError("results_mismatch", "the receipt is not that of a declared comparison");
  }
  if (await hashCanonicalJson({ ...receipt, self_hash: undefined }) !== receipt.self_hash) {
    throw createCheckError("results_mismatch", "the receipt's digest differs from its self_hash");
  }
  const resultDigests = Object.values(receipt.run.result_sha256);
  for (const result of results) {
    if (resultDigests.includes(await hashCanonicalJson(result))) continue;
    const message = "a result's digest is not in the receipt's result_sha256";
    throw createCheckError("results_mismatch", message);
  }
  return receipt;
}

/** Without a manifest, the shared digests are taken from the first engine's binding. */
function inferCohortSpec(
  receipt: Receipt,
  results: JsonObject[],
): CohortSpec {
  const { config, manifest_sha256 } = receipt.run;
  const getBinding = (name: string): JsonObject => {
    const binding = results.find(({ engine }) => engine === name)?.binding;
    return isObject(binding) ? binding : {};
  };
  const { subject_sha256, workload_sha256, hardware_sha256 } = getBinding(config.engines[0]);
  const engines = config.engines.map((name) => {
    const { build_sha256, configuration_sha256, endpoint_sha256 } = getBinding(name);
    return [name, { build_sha256, configuration_sha256, hardware_sha256, endpoint_sha256 }];
  });
  const shared = { manifest_sha256, subject_sha256, workload_sha256 };
  return { ...config, shared, engines: Object.fromEntries(engines) };
}

/** Checks `{manifest, results}` or the output of szl-engine-bench, with or without its manifest. */
export async function verifyUnsignedResults(
  text: string,
  manifestText?: string,
): Promise<Verification> {
  const options = { keepAsText: "manifest", markFloats: true };
  const document = parseStrictJson(text, "the report", options) as JsonObject;
  const { results, manifest: embeddedManifest } = document;
  const manifest = manifestText ?? embeddedManifest;
  const hasSpec = manifest === undefined ? "receipt" in document : typeof manifest === "string";
  if (!v.is(Results, results) || !hasSpec) {
    const message = "unsigned results need a manifest and a list of results";
    throw createInputError("not_a_report", message);
  }
  const declared = typeof manifest === "string" ? parseDeclaredText(manifest) : undefined;
  const receipt = "receipt" in document && await verifyReceipt(document.receipt, results);
  const verdict = declared
    ? await evaluateCohort(declared, results)
    : await validateCohort(inferCohortSpec(receipt as Receipt, results), results);
  if (verdict.state !== "MEASURED") {
    const message = `these unsigned results are ${verdict.state}: ${verdict.reasons.join("; ")}`;
    throw createCheckError("cohort_mismatch", message);
  }
  const checks: Verification["checks"] = declared ? ["bindings", "cohort"] : ["cohort"];
  if (receipt) checks.push("results");
  const meaning = declared ? UNSIGNED_MEANING : UNSIGNED_MEANING + RECEIPT_ONLY_MEANING;
  return { verified: true, signed: false, key_fingerprint: null, checks, verdict, meaning };
}
