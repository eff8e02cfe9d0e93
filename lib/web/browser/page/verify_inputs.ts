// Classifies the inputs of the verify view by content, and extracts what is needed to match them.
import { sha256 } from "@noble/hashes/sha2.js";
import { bytesToHex } from "@noble/hashes/utils.js";
import { parseReportHtml } from "../../../reports/embedded_report.ts";
import { isObject, parseJsonOrKeep } from "../../../util/json.ts";

/** The files are sent in one JSON string, and browsers limit the length of a string. */
export const MAX_UPLOAD_BYTES = 256 * 1024 * 1024;
const HEAD_BYTES = 64 * 1024;
/** The Base64 of an Ed25519 SubjectPublicKeyInfo: a constant prefix, then the key (RFC 8410). */
const SPKI_PATTERN = /^MCowBQYDK2VwAyEA([A-Za-z0-9+/]{43})=?$/;

/** `embeddedKey` and `resultsSha256` are unverified, and only select the inputs to check against. */
export interface ReportInput {
  kind: "report";
  name: string;
  file: File;
  embeddedKey?: unknown;
  resultsSha256?: unknown;
}

export interface ResultsInput {
  kind: "results";
  name: string;
  file: File;
  sha256: string;
}

/** `keys` holds the `x` of each JWK, and is empty if the text is not a public key. */
export interface KeyInput {
  kind: "key";
  name: string;
  keys: string[];
  isPrivate: boolean;
}

export interface UnreadableInput {
  kind: "unreadable";
  name: string;
  reason: string;
}

export type VerifyInput = ReportInput | ResultsInput | KeyInput | UnreadableInput;

/** Reads PEM blocks, a JWK, a JWK Set or a JWK's `x`. */
export function parseKeyInput(name: string, text: string): KeyInput {
  const json = parseJsonOrKeep(text);
  const jwks = isObject(json) ? [json.keys ?? json].flat().filter(isObject) : [];
  const pemKeys = [...text.matchAll(/-----BEGIN PUBLIC KEY-----([^-]*)-----END/g)]
    .map(([, base64]) => SPKI_PATTERN.exec(base64.replace(/\\n|\s/g, ""))?.[1])
    .map((base64) => base64?.replaceAll("+", "-").replaceAll("/", "_"));
  const isPrivate = text.includes("PRIVATE KEY-----") || jwks.some((jwk) => "d" in jwk);
  const keys = [...pemKeys, ...jwks.map(({ x }) => x), text.trim()]
    .filter((x): x is string => typeof x === "string" && /^[\w-]{43}$/.test(x));
  return { kind: "key", name, keys: isPrivate ? [] : keys, isPrivate };
}

/** Returns the signed report in the text of a report.json or a report.html. */
export function parseSignedReport(text: string): unknown {
  return JSON.parse(/^\s*</.test(text) ? parseReportHtml(text).json : text);
}

async function readReportInput(file: File): Promise<ReportInput> {
  const input: ReportInput = { kind: "report", name: file.name, file };
  const text = await file.text();
  try {
    const { public_key, report } = parseSignedReport(text) as Record<
      string,
      Record<string, unknown>
    >;
    return { ...input, embeddedKey: public_key.x, resultsSha256: report.results_sha256 };
  } catch {
    // The service reports why the file is not a signed report.
    return input;
  }
}

/** Web Crypto is unavailable over plain HTTP, and cannot hash a stream. */
async function hashFile(file: File): Promise<string> {
  const hash = sha256.create();
  await file.stream().pipeTo(new WritableStream({ write: (chunk) => void hash.update(chunk) }));
  return bytesToHex(hash.digest());
}

async function classifyFile(file: File): Promise<VerifyInput> {
  const { name } = file;
  if (file.size > MAX_UPLOAD_BYTES) {
    const reason = "the file exceeds the 256 MiB upload limit; verify it on the command line";
    return { kind: "unreadable", name, reason };
  }
  const head = await file.slice(0, HEAD_BYTES).text();
  const firstLine = parseJsonOrKeep(head.split("\n", 1)[0]);
  const isRequestRecord = isObject(firstLine) && "engine" in firstLine && "repeat" in firstLine;
  if (isRequestRecord || /\.jsonl$/i.test(name)) {
    return { kind: "results", name, file, sha256: await hashFile(file) };
  }
  // A report can quote a key, so a file that starts like JSON or HTML is not PEM.
  const json = parseJsonOrKeep(head);
  const isKey = /^([^{<]*-----BEGIN |\s*[\w-]{43}\s*$)/.test(head) ||
    isObject(json) && ("kty" in json || "keys" in json);
  return isKey ? parseKeyInput(name, head) : readReportInput(file);
}

export function readVerifyInput(file: File): Promise<VerifyInput> {
  const reason = "the file cannot be read; for a directory, select the files in it";
  return classifyFile(file).catch(() => ({ kind: "unreadable", name: file.name, reason }));
}
