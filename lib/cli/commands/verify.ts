import { join } from "node:path";
import type { Command } from "commander";
import { verifyReport } from "../../library/reports.ts";
import { isHtmlText, verifyReportText } from "../../reports/verify_document.ts";
import { verifyResults } from "../../reports/verify_report.ts";
import type { PublicKey, Report } from "../../schema/report.ts";
import type { Verification } from "../../schema/verification.ts";
import { createCheckError } from "../../signing/envelope.ts";
import { getErrorMessage, RunbindError } from "../../util/error.ts";
import { isJsonEqual } from "../../util/json.ts";
import { type CliContext, resolveUserPath } from "../context.ts";
import { isDirectory, readManifestText } from "../files.ts";
import { addKeyFlag } from "../flags.ts";
import {
  loadTrustedKeys,
  readReportFile,
  resolveReportLocation,
  RUN_FILES,
} from "../report_files.ts";
import { formatReport, formatVerdict } from "../report_text.ts";
import { applyStyle, printJson, sanitizeText } from "../terminal.ts";

export const HELP_FOOTER = `
A report verifies only under a key that you trust: one passed with --key, or else this
installation's own. Given a run's directory, it checks report.json, results.jsonl and report.html,
and lists any other entry as not checked.

Examples:
  runbind verify run
  runbind verify report.json --key signer.pem --results results.jsonl`;

const CHECK_DESCRIPTIONS: Record<Verification["checks"][number], string> = {
  key: "the key is trusted",
  signature: "the signature matches the payload",
  report: "the readable report equals the signed one",
  bindings: "the digests match the manifest",
  cohort: "every declared engine was measured, on the same request bytes",
  results: "the results match the report's digest",
  metrics: "every metric matches its recomputed value",
  viewer: "report.html contains this report and an unmodified viewer",
};

function formatVerification(
  { signed, checks, key_fingerprint, meaning, unchecked_files = [] }: Verification,
): string {
  return [
    signed
      ? `${applyStyle("green", "Verified")}, signed by ${key_fingerprint}`
      : applyStyle("yellow", "Consistent, but unsigned"),
    ...checks.map((check) => `  ✓ ${CHECK_DESCRIPTIONS[check]}`),
    ...signed && !checks.includes("metrics")
      ? [applyStyle("dim", "  - the metrics were not recomputed; pass --results")]
      : [],
    ...unchecked_files.map((name) =>
      applyStyle("yellow", `  - not checked: ${sanitizeText(name)}`)
    ),
    applyStyle("dim", meaning),
  ].join("\n");
}

async function verifyPage(
  html: string,
  expected: Report | undefined,
  trustedKeys: PublicKey[],
): Promise<void> {
  if (!isHtmlText(html)) throw createCheckError("page_mismatch", "report.html is not HTML");
  const { report } = await verifyReportText(html, trustedKeys).catch((error) => {
    // report.json has already verified, so a malformed report.html is a failed check (exit status 1).
    const code = error instanceof RunbindError && error.kind === "check"
      ? error.code
      : "page_mismatch";
    throw createCheckError(code, `report.html: ${getErrorMessage(error)}`);
  });
  if (!isJsonEqual(report, expected)) {
    throw createCheckError(
      "page_mismatch",
      "report.html contains a different report from report.json",
    );
  }
}

/** Checks the other files of a run's directory against its verified report.json. */
async function verifyDirectory(
  directory: string,
  { report, verification }: { report?: Report; verification: Verification },
  trustedKeys: PublicKey[],
  context: CliContext,
): Promise<Verification> {
  const names = Array.from(Deno.readDirSync(directory), ({ name }) => name).sort();
  const checks = new Set(verification.checks);
  if (report && names.includes("results.jsonl")) {
    await verifyResults(report, { path: join(directory, "results.jsonl") });
    checks.add("results").add("metrics");
  }
  if (names.includes("report.html")) {
    const { text } = await readReportFile(join(directory, "report.html"), context);
    await verifyPage(text, report, trustedKeys);
    checks.add("viewer");
  }
  const checkedNames = report ? RUN_FILES : ["report.json"];
  const unchecked_files = names.filter((name) => !checkedNames.includes(name));
  return { ...verification, checks: [...checks], unchecked_files };
}

async function runVerify(
  location: string,
  flags: { key?: string[]; results?: string; manifest?: string; json?: boolean },
  context: CliContext,
): Promise<void> {
  const path = await resolveReportLocation(location, context);
  const { text } = await readReportFile(path, context);
  const trustedKeys = await loadTrustedKeys(flags.key, context);
  const document = await verifyReport(text, {
    trustedKeys,
    results: flags.results ? resolveUserPath(context, flags.results) : undefined,
    manifest: flags.manifest && await readManifestText(resolveUserPath(context, flags.manifest)),
  });
  const verification = await isDirectory(path)
    ? await verifyDirectory(path, document, trustedKeys, context)
    : document.verification;
  if (flags.json) return printJson(verification);
  const summary = document.report
    ? formatReport(document.report)
    : formatVerdict(verification.verdict);
  console.log(`${summary}\n\n${formatVerification(verification)}`);
}

export function defineCommand(command: Command, context: CliContext): void {
  addKeyFlag(command)
    .argument(
      "<report>",
      "report.json, report.html, a run's directory or id, or szl-engine-bench output",
    )
    .option("--results <file>", "recompute every metric from this results.jsonl")
    .option("--manifest <file>", "a declared comparison that the results must be bound to")
    .option("--json", "print one JSON document on stdout")
    .action((path, flags) => runVerify(path, flags, context));
}
