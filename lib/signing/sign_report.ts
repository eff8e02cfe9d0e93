import { encodeUtf8 } from "../util/hash.ts";
import { toCanonicalJson } from "../util/json.ts";
import type { Report, SignedReport } from "../schema/report.ts";
import {
  encodePreAuthentication,
  PAYLOAD_TYPE,
  PREDICATE_TYPE,
  STATEMENT_TYPE,
} from "./envelope.ts";
import { computeFingerprint } from "./fingerprint.ts";
import type { SigningKey } from "./keys.ts";

export async function signReport(report: Report, key: SigningKey): Promise<SignedReport> {
  const payload = encodeUtf8(toCanonicalJson({
    _type: STATEMENT_TYPE,
    subject: [
      { name: "manifest", digest: { sha256: report.manifest_sha256 } },
      { name: "results.jsonl", digest: { sha256: report.results_sha256 } },
    ],
    predicateType: PREDICATE_TYPE,
    predicate: report,
  }));
  const bytes = encodePreAuthentication(PAYLOAD_TYPE, payload);
  const sig = new Uint8Array(await crypto.subtle.sign("Ed25519", key.privateKey, bytes)).toBase64();
  return {
    report,
    envelope: {
      payloadType: PAYLOAD_TYPE,
      payload: payload.toBase64(),
      signatures: [{ keyid: await computeFingerprint(key.publicKey), sig }],
    },
    public_key: key.publicKey,
  };
}
