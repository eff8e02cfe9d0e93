import { compareReports as compareReportTexts } from "../reports/compare_reports.ts";
import { createExplanation } from "../reports/explain_report.ts";
import { readVerifiedDocument, verifyReportText } from "../reports/verify_document.ts";
import { parsePublicKey } from "../signing/keys.ts";
import { createInputError } from "../util/error.ts";
import { toSource } from "./file_input.ts";
import type {
  CompareOutcome,
  Explanation,
  FileInput,
  PublicKey,
  Report,
  SignedReport,
  Verification,
} from "./types.ts";

/** Options of {@linkcode verifyReport}. */
export interface VerifyOptions {
  /** The accepted signers, each a JWK, or text: PEM, a JWK or its `x`. No other key is trusted. */
  trustedKeys: (PublicKey | string)[];
  /** The run's results.jsonl, from which every metric is then recomputed. */
  results?: FileInput;
  /** The text of a declared comparison that the report must be bound to. */
  manifest?: string;
}

/** Options of {@linkcode compareReports}. */
export interface CompareOptions extends Pick<VerifyOptions, "trustedKeys"> {
  /** Enables the regression gate: the percentage by which a metric may be worse. */
  maxRegression?: number;
  /** A name for each report, such as its path, for error messages. */
  names?: string[];
}

/** Options of {@linkcode explainReport}. */
export interface ExplainOptions extends Pick<VerifyOptions, "trustedKeys"> {
  /** The run's results.jsonl. It is required if `top` exceeds 5, or the report has no `tail`. */
  results?: FileInput;
  /** The slowest requests to list for each latency, from 1 to 1,000. The default is 5. */
  top?: number;
}

function toText(value: object | string): string {
  return typeof value === "string" ? value : JSON.stringify(value);
}

function parseKeys(keys: VerifyOptions["trustedKeys"] = []): Promise<PublicKey[]> {
  return Promise.all(keys.map((key) => parsePublicKey(toText(key))));
}

/**
 * Verifies a signed report, or the text of report.json or report.html, and rejects if a check
 * fails. The result has no `report` for the unsigned output of szl-engine-bench.
 */
export async function verifyReport(
  report: SignedReport | string,
  { trustedKeys, results, manifest }: VerifyOptions = { trustedKeys: [] },
): Promise<{ verification: Verification; report?: Report }> {
  const source = results === undefined ? undefined : toSource(results);
  return readVerifiedDocument(toText(report), await parseKeys(trustedKeys), source, manifest);
}

/** Verifies each report and compares it with the first. All must be MEASURED, on one workload. */
export async function compareReports(
  reports: (SignedReport | string)[],
  { trustedKeys, maxRegression, names }: CompareOptions = { trustedKeys: [] },
): Promise<CompareOutcome> {
  if (maxRegression !== undefined && !(Number.isFinite(maxRegression) && maxRegression >= 0)) {
    const [path, message] = ["maxRegression", "must be a percentage, 0 or more"];
    throw createInputError("invalid_option", `${path} ${message}`, [{ path, message }]);
  }
  const keys = await parseKeys(trustedKeys);
  return compareReportTexts(reports.map(toText), keys, { max_regression: maxRegression, names });
}

/** Verifies a report, and says what distinguishes the slowest requests of each step. */
export async function explainReport(
  report: SignedReport | string,
  { trustedKeys, results, top }: ExplainOptions = { trustedKeys: [] },
): Promise<Explanation> {
  const verified = await verifyReportText(toText(report), await parseKeys(trustedKeys));
  const source = results === undefined ? undefined : toSource(results);
  return createExplanation(verified.report, source, { top });
}
