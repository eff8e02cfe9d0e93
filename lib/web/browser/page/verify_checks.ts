// Matches reports with keys and results files, and gives every input an outcome.
import type { Verification } from "../../../schema/verification.ts";
import { RunbindError } from "../../../util/error.ts";
import { formatError } from "../ui/advice.ts";
import { formatSentence } from "../ui/format.ts";
import { fetchJson } from "./api_client.ts";
import {
  type KeyInput,
  MAX_UPLOAD_BYTES,
  type ReportInput,
  type ResultsInput,
  type VerifyInput,
} from "./verify_inputs.ts";

/** `used` is the status of a key that verified a report. */
export type OutcomeStatus = "verified" | "used" | "unsigned" | "unchecked" | "failed";

export interface Outcome {
  input: VerifyInput;
  status: OutcomeStatus;
  message: string;
  verification?: Verification;
}

interface ReportCheck extends Outcome {
  input: ReportInput;
  key?: KeyInput;
  results?: ResultsInput;
}

const UNTRUSTED_KEY_MESSAGE = "The signing key is not trusted. Obtain the public key from the " +
  'signer, not from the report, and paste it into "Public key".';

function isSignedWith({ embeddedKey }: ReportInput, { keys }: KeyInput): boolean {
  return keys.includes(embeddedKey as string);
}

async function requestVerification(
  { file }: ReportInput,
  key: string | undefined,
  results: ResultsInput | undefined,
  signal: AbortSignal,
): Promise<Verification> {
  if (file.size + (results?.file.size ?? 0) > MAX_UPLOAD_BYTES) {
    const message = "the files exceed the 256 MiB upload limit; verify them on the command line";
    throw new RunbindError("too_large", "too_large", message);
  }
  const body = { report: await file.text(), key, results: await results?.file.text() };
  return fetchJson("v1/verify", { body, signal });
}

/**
 * A report is checked against the key that signed it, if that was supplied. Otherwise a supplied
 * key that signed no report applies, and only then the service's own keys.
 */
async function checkReport(
  input: ReportInput,
  inputs: VerifyInput[],
  signal: AbortSignal,
): Promise<ReportCheck> {
  const reports = inputs.filter((item) => item.kind === "report");
  const keys = inputs.filter((item) => item.kind === "key");
  const signingKey = keys.find((key) => isSignedWith(input, key));
  const key = signingKey ?? keys.find((key) => !reports.some((item) => isSignedWith(item, key)));
  const results = inputs.filter((item) => item.kind === "results")
    .find(({ sha256 }) => sha256 === input.resultsSha256);
  const check = { input, key, results };
  if (key?.keys.length === 0) {
    return { ...check, status: "unchecked", message: `No key could be read from ${key.name}.` };
  }
  try {
    const x = signingKey ? input.embeddedKey as string : key?.keys[0];
    const verification = await requestVerification(input, x, results, signal);
    const sources = [key?.name ?? "this service's key", results?.name].filter(Boolean).join(
      " and ",
    );
    return verification.signed
      ? { ...check, verification, status: "verified", message: `Checked against ${sources}.` }
      : {
        ...check,
        verification,
        status: "unsigned",
        message: formatSentence(verification.meaning),
      };
  } catch (error) {
    const isRejected = error instanceof RunbindError && error.kind === "input";
    const isUntrusted = isRejected && error.code === "untrusted_key";
    const message = isUntrusted ? UNTRUSTED_KEY_MESSAGE : formatError(error);
    return { ...check, status: isRejected ? "failed" : "unchecked", message };
  }
}

function evaluateKey(input: KeyInput, checks: ReportCheck[]): Omit<Outcome, "input"> {
  if (input.keys.length === 0) {
    const message = input.isPrivate
      ? "This is a private key. It was not sent; use the public key."
      : "This is not an Ed25519 public key as PEM, a JWK or a JWK's x.";
    return { status: "failed", message };
  }
  if (checks.length === 0) {
    return { status: "unchecked", message: "Add the report that it signed." };
  }
  const signed = checks.filter((check) => isSignedWith(check.input, input));
  if (signed.length === 0) return { status: "failed", message: "It signed none of these reports." };
  return { status: "used", message: `The key of ${listNames(signed)}.` };
}

function evaluateResults(input: ResultsInput, checks: ReportCheck[]): Omit<Outcome, "input"> {
  if (checks.length === 0) return { status: "unchecked", message: "Add the report of this run." };
  const matches = checks.filter(({ results }) => results?.sha256 === input.sha256);
  if (matches.length === 0) {
    const message = "Its SHA-256 is not the results_sha256 of any of these reports: it was " +
      "edited, or belongs to another run.";
    return { status: "failed", message };
  }
  const verified = matches.filter(({ status }) => status === "verified");
  return verified.length > 0
    ? { status: "verified", message: `It reproduces every metric of ${listNames(verified)}.` }
    : {
      status: "unchecked",
      message: `It needs a verified report: ${listNames(matches)}.`,
    };
}

function listNames(checks: ReportCheck[]): string {
  return checks.map(({ input }) => input.name).join(", ");
}

/** Returns one outcome per input, reports first. Requests are sequential, as bodies can be large. */
export async function checkInputs(inputs: VerifyInput[], signal: AbortSignal): Promise<Outcome[]> {
  const checks: ReportCheck[] = [];
  for (const input of inputs) {
    if (input.kind === "report" && !signal.aborted) {
      checks.push(await checkReport(input, inputs, signal));
    }
  }
  const otherOutcomes = inputs.filter((input) => input.kind !== "report").map((input): Outcome => {
    if (input.kind === "key") return { input, ...evaluateKey(input, checks) };
    if (input.kind === "results") return { input, ...evaluateResults(input, checks) };
    return { input, status: "unchecked", message: formatSentence(input.reason) };
  });
  return [...checks, ...otherOutcomes];
}
