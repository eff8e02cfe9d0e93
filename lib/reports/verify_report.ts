import * as v from "valibot";
import { computeManifestBinding } from "../analysis/bindings.ts";
import { computeCost, getDeployment } from "../analysis/cost.ts";
import { computeEnergyRates } from "../analysis/energy.ts";
import { evaluateCohort } from "../declared/cohort.ts";
import { computeStepMetrics } from "../analysis/step_metrics.ts";
import { RunbindError } from "../util/error.ts";
import { hashCanonicalJson } from "../util/hash.ts";
import { isObject, type JsonObject, toCanonicalJson } from "../util/json.ts";
import type { Source } from "../util/source.ts";
import { parseStrictJson } from "../util/strict_json.ts";
import { parseDeclaredManifest } from "../declared/manifest.ts";
import { type PublicKey, Report } from "../schema/report.ts";
import type { Verification } from "../schema/verification.ts";
import { createCheckError, getEmbeddedKey, verifyEnvelope } from "../signing/envelope.ts";
import { computeFingerprint } from "../signing/fingerprint.ts";
import { computeOutputCheckFields } from "./verify_output_check.ts";
import { readResults, RESULTS_LABEL } from "./read_results.ts";

export interface VerifiedReport {
  report: Report;
  verification: Verification;
}

const SIGNATURE_MEANING =
  "The holder of this key signed these metrics, and they have not changed since. " +
  "The model and engine identities are declared by the operator, and are not attested.";

/** The path of the first value that is in both `stored` and `recomputed`, and differs. */
function findFirstDifference(
  stored: unknown,
  recomputed: unknown,
  path: string,
): string | undefined {
  if (typeof stored === "number" && typeof recomputed === "number") {
    // `Math.sqrt` and `**` may differ in the last decimal between machines.
    return Math.abs(stored - recomputed) <= 2e-6 ? undefined : path;
  }
  const areEqualLengthArrays = Array.isArray(stored) && Array.isArray(recomputed) &&
    stored.length === recomputed.length;
  if (!areEqualLengthArrays && !(isObject(stored) && isObject(recomputed))) {
    return stored === recomputed ? undefined : path;
  }
  for (const [key, value] of Object.entries(recomputed)) {
    // The release that signed the report may have had fewer metrics.
    if (!(key in stored)) continue;
    const difference = findFirstDifference((stored as JsonObject)[key], value, `${path}.${key}`);
    if (difference) return difference;
  }
}

async function checkBindings(report: Report): Promise<void> {
  const createMismatchError = (path: string): Error =>
    createCheckError("binding_mismatch", `${path} differs from its recomputed value`);
  const text = report.manifest_text;
  const manifest = text
    ? parseStrictJson(text, "manifest_text", { markFloats: true }) as JsonObject
    : report.manifest;
  if (text && toCanonicalJson(JSON.parse(text)) !== toCanonicalJson(report.manifest)) {
    throw createMismatchError("manifest_text");
  }
  if (await hashCanonicalJson(manifest) !== report.manifest_sha256) {
    throw createMismatchError("manifest_sha256");
  }
  for (const [index, result] of report.results.entries()) {
    const { engine, load, binding, requests, sent_sha256 } = result;
    const expected = {
      ...await computeManifestBinding(manifest, report.engines[engine].endpoint, load),
      ...(requests.sent === requests.planned && { requests_sha256: sent_sha256 }),
    };
    const path = findFirstDifference(binding, expected, `results.${index}.binding`) ??
      findFirstDifference(
        result,
        { cost: computeCost(result, getDeployment(report, engine)) },
        `results.${index}`,
      );
    if (path) throw createMismatchError(path);
  }
  if (!text || report.verdict.state !== "MEASURED") return;
  const cohort = await evaluateCohort(parseDeclaredManifest(manifest), report.szl_results ?? []);
  if (cohort.state !== "MEASURED") {
    throw createCheckError("cohort_mismatch", cohort.reasons.join("; "));
  }
}

async function checkResults(report: Report, source: Source): Promise<void> {
  const { steps, probeRecords } = await readResults(report, source);
  for (const [index, stored] of report.results.entries()) {
    const repeats = steps[index];
    const recomputed = {
      ...computeOutputCheckFields(report, stored, probeRecords),
      ...computeStepMetrics(repeats, stored),
      energy: computeEnergyRates(stored.energy?.windows ?? [], repeats, stored),
    };
    const path = findFirstDifference(stored, recomputed, `results.${index}`);
    if (path) {
      const message = `${path} differs from the value recomputed from ${RESULTS_LABEL}`;
      throw createCheckError("metrics_mismatch", message);
    }
  }
}

/** A signed payload can have any shape, so an unexpected error means `wrong_payload`. */
async function requireReportShape(check: () => Promise<void>): Promise<void> {
  await check().catch((error) => {
    if (error instanceof RunbindError) throw error;
    const message = "the signed payload or its results do not match the report schema";
    throw createCheckError("wrong_payload", message);
  });
}

/** Checks a results file against a verified report, and recomputes the metrics from it. */
export function verifyResults(report: Report, results: Source): Promise<void> {
  return requireReportShape(() => checkResults(report, results));
}

/** Verifies a signed report and, if specified, its results. Each check has its own error code. */
export async function verifyReport(
  document: unknown,
  trustedKeys: PublicKey[],
  results?: Source,
): Promise<VerifiedReport> {
  const { x } = getEmbeddedKey(document);
  if (!trustedKeys.some((key) => key.x === x)) {
    throw createCheckError("untrusted_key", "the report's key is not trusted").withAdvice({
      action: "set",
      field: "trusted_key",
      purpose: "to a public key obtained from the signer, not from the report",
    });
  }
  const { report, publicKey } = await verifyEnvelope(document);
  await requireReportShape(async () => {
    if (!v.is(Report, report)) throw new TypeError();
    await checkBindings(report);
  });
  if (results) await verifyResults(report, results);
  const checks: Verification["checks"] = ["key", "signature", "report", "bindings"];
  if (report.szl_results && report.verdict.state === "MEASURED") checks.push("cohort");
  if (results) checks.push("results", "metrics");
  const key_fingerprint = await computeFingerprint(publicKey);
  return {
    report,
    verification: {
      verified: true,
      signed: true,
      key_fingerprint,
      checks,
      verdict: report.verdict,
      meaning: SIGNATURE_MEANING,
    },
  };
}
