// DSSE v1 around an in-toto Statement. Uses web APIs only, as the page runs it too.
import { createInputError, RunbindError } from "../util/error.ts";
import { isJsonEqual, isObject } from "../util/json.ts";
import type { PublicKey, Report, SignedReport } from "../schema/report.ts";
import { computeFingerprint } from "./fingerprint.ts";

export const PAYLOAD_TYPE = "application/vnd.in-toto+json";
export const STATEMENT_TYPE = "https://in-toto.io/Statement/v1";
export const PREDICATE_TYPE = "urn:runbind:report:v1";

const MAX_FIELD_NAME_CHARACTERS = 64;

/** DSSE's pre-authentication encoding, which is the input of the signature. */
export function encodePreAuthentication(
  payloadType: string,
  payload: Uint8Array,
): Uint8Array<ArrayBuffer> {
  const header = new TextEncoder().encode(
    `DSSEv1 ${payloadType.length} ${payloadType} ${payload.length} `,
  );
  const bytes = new Uint8Array(header.length + payload.length);
  bytes.set(header);
  bytes.set(payload, header.length);
  return bytes;
}

export function createCheckError(code: string, message: string): RunbindError {
  return new RunbindError("check", code, message);
}

/** Returns `signed.public_key`, or throws if `signed` lacks the fields of a signed report. */
export function getEmbeddedKey(signed: unknown): PublicKey {
  if (
    isObject(signed) && isObject(signed.report) && isObject(signed.envelope) &&
    isObject(signed.public_key) && typeof signed.public_key.x === "string"
  ) {
    return { kty: "OKP", crv: "Ed25519", x: signed.public_key.x };
  }
  throw createInputError(
    "not_a_report",
    "this is not a signed report: it needs report, envelope and public_key",
  );
}

/** DSSE requires a verifier to accept both the standard and the URL-safe alphabet. */
function decodeBase64(text: string): Uint8Array<ArrayBuffer> {
  return Uint8Array.fromBase64(text, { alphabet: /[-_]/.test(text) ? "base64url" : "base64" });
}

async function readVerifiedPayload(
  { envelope, public_key }: SignedReport,
): Promise<Uint8Array | null> {
  try {
    const { kty, crv, x } = public_key;
    const key = await crypto.subtle.importKey("jwk", { kty, crv, x }, "Ed25519", false, ["verify"]);
    const payload = decodeBase64(envelope.payload);
    const bytes = encodePreAuthentication(envelope.payloadType, payload);
    for (const { sig } of envelope.signatures) {
      if (await crypto.subtle.verify("Ed25519", key, decodeBase64(sig), bytes)) {
        return payload;
      }
    }
  } catch {
    // A key or an envelope that cannot be decoded has no valid signature either.
  }
  return null;
}

/** The signature covers only the payload, so every other field must be one that `signReport` writes. */
async function checkUnsignedFields(signed: SignedReport): Promise<void> {
  const { envelope, public_key } = signed;
  const [signature, ...extraSignatures] = envelope.signatures;
  const throwUnsigned = (cause: string): never => {
    throw createCheckError("unsigned_content", `${cause}; the file was edited after it was signed`);
  };
  const allowedFields: [prefix: string, object, names: string[]][] = [
    ["", signed, ["report", "envelope", "public_key"]],
    ["public_key.", public_key, ["kty", "crv", "x"]],
    ["envelope.", envelope, ["payloadType", "payload", "signatures"]],
    ["envelope.signatures.0.", signature, ["keyid", "sig"]],
  ];
  if (extraSignatures.length > 0) {
    throwUnsigned(`envelope.signatures has ${envelope.signatures.length} entries, expected 1`);
  }
  for (const [prefix, object, names] of allowedFields) {
    const extra = Object.keys(object).find((name) => !names.includes(name));
    if (extra === undefined) continue;
    const path = JSON.stringify(prefix + extra.slice(0, MAX_FIELD_NAME_CHARACTERS));
    throwUnsigned(`the signature does not cover the field ${path}`);
  }
  if (signature.keyid !== await computeFingerprint(public_key)) {
    throwUnsigned("envelope.signatures.0.keyid is not the fingerprint of public_key");
  }
}

function parseStatement(payload: Uint8Array): unknown {
  try {
    return JSON.parse(new TextDecoder().decode(payload));
  } catch {
    return null;
  }
}

/**
 * Checks the signature against the embedded key, and the readable report against the payload. This
 * proves integrity only; the caller must check that the key is trusted.
 */
export async function verifyEnvelope(
  document: unknown,
): Promise<{ report: Report; publicKey: PublicKey }> {
  const publicKey = getEmbeddedKey(document);
  const signed = document as SignedReport;
  const payload = await readVerifiedPayload(signed);
  if (!payload) throw createCheckError("bad_signature", "the signature does not match the payload");
  const statement = parseStatement(payload);
  if (
    signed.envelope.payloadType !== PAYLOAD_TYPE || !isObject(statement) ||
    statement._type !== STATEMENT_TYPE || statement.predicateType !== PREDICATE_TYPE
  ) {
    throw createCheckError("wrong_payload", "the payload is signed, but is not a runbind report");
  }
  await checkUnsignedFields(signed);
  if (!isJsonEqual(statement.predicate, signed.report)) {
    throw createCheckError("report_mismatch", "the readable report differs from the signed one");
  }
  return { report: statement.predicate as Report, publicKey };
}
