import { hashCanonicalJson } from "../util/hash.ts";
import { isObject } from "../util/json.ts";
import type { Source } from "../util/source.ts";
import { parseStrictJson } from "../util/strict_json.ts";
import type { PublicKey, Report } from "../schema/report.ts";
import type { Verification } from "../schema/verification.ts";
import { parseReportHtml } from "./embedded_report.ts";
import { createCheckError } from "../signing/envelope.ts";
import { isKnownViewer } from "./viewers.ts";
import { type VerifiedReport, verifyReport } from "./verify_report.ts";
import { parseDeclaredText } from "../declared/manifest.ts";
import { verifyUnsignedResults } from "../declared/verify_unsigned.ts";

export function isHtmlText(text: string): boolean {
  return /^\s*</.test(text);
}

/** Parses report.json or report.html. Rejects duplicate keys, on which parsers disagree. */
async function parseReportText(text: string): Promise<unknown> {
  if (!isHtmlText(text)) return parseStrictJson(text, "the report");
  const { json, ...viewer } = parseReportHtml(text);
  if (await isKnownViewer(viewer)) return parseStrictJson(json, "the report");
  throw createCheckError(
    "unknown_viewer",
    "the script, style or policy of this report.html matches no known release of runbind, so it " +
      "may display values that were not signed; use report.json, or upgrade runbind if a later " +
      "release wrote the file",
  );
}

/** Verifies the text of a report.json or a report.html. */
export async function verifyReportText(
  text: string,
  trustedKeys: PublicKey[],
): Promise<VerifiedReport> {
  return verifyReport(await parseReportText(text), trustedKeys);
}

/** Whether `document` is szl-engine-bench output, and not a signed report without its envelope. */
function isUnsigned(document: unknown): boolean {
  return isObject(document) && ["manifest", "receipt", "results"].some((key) => key in document) &&
    !["envelope", "report", "results_sha256"].some((key) => key in document);
}

/**
 * Verifies a signed report, as JSON or HTML, or unsigned szl-engine-bench results, which have no
 * `report`. `manifestText` is a declared comparison that the document must be bound to.
 */
export async function readVerifiedDocument(
  text: string,
  trustedKeys: PublicKey[],
  results?: Source,
  manifestText?: string,
): Promise<{ verification: Verification; report?: Report }> {
  const document = await parseReportText(text);
  if (!isHtmlText(text) && isUnsigned(document)) {
    return { verification: await verifyUnsignedResults(text, manifestText) };
  }
  const declared = manifestText === undefined ? undefined : parseDeclaredText(manifestText);
  const { report, verification } = await verifyReport(document, trustedKeys, results);
  if (declared && await hashCanonicalJson(declared) !== report.manifest_sha256) {
    const message = "the report's manifest_sha256 is not the digest of the specified manifest";
    throw createCheckError("binding_mismatch", message);
  }
  if (isHtmlText(text)) verification.checks.push("viewer");
  return { report, verification };
}

export async function verifyDocument(...args: Parameters<typeof readVerifiedDocument>) {
  return (await readVerifiedDocument(...args)).verification;
}
