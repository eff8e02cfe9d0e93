import { createHash } from "node:crypto";
import {
  exportPublicKeyPem,
  generateKeyPem,
  importSigningKey,
  parsePublicKey,
} from "../../lib/signing/keys.ts";
import { signReport } from "../../lib/signing/sign_report.ts";
import { verifyDocument } from "../../lib/reports/verify_document.ts";
import { startMockEngine } from "../support/mock_engine.ts";
import { runPipeline } from "../support/pipeline.ts";
import { assert, test } from "../support/test.ts";

const [key, otherKey] = await Promise.all(
  [0, 1].map(async () => importSigningKey(await generateKeyPem())),
);
const engine = await startMockEngine();
const validRun = await runPipeline(engine.url, {
  workload: { requests: 4 },
  repeats: 2,
  slo: { ttft_ms: 1000 },
}).finally(engine.close);

/**
 * Verifies the valid report after modifying it before signing, after signing, or in its results.
 */
async function verifyModified(
  { beforeSigning, afterSigning, results = validRun.text, trusted = [key.publicKey] },
) {
  const report = structuredClone(validRun.report);
  beforeSigning?.(report);
  const signed = structuredClone(await signReport(report, key));
  afterSigning?.(signed);
  return verifyDocument(JSON.stringify(signed), trusted, {
    bytes: new TextEncoder().encode(results),
  });
}

test("a report verifies, and its metrics are recomputed", async () => {
  assert.deepEqual((await verifyModified({})).checks, [
    "key",
    "signature",
    "report",
    "bindings",
    "results",
    "metrics",
  ]);
});

const modifiedResults = validRun.text.replace(/"ttft_ms":/, '"ttft_ms":1');
const MODIFICATIONS = [
  ["report_mismatch", "the readable report", {
    afterSigning: ({ report }) => report.results[0].ttft_ms.p50++,
  }],
  ["bad_signature", "the payload", {
    afterSigning: ({ envelope }) =>
      envelope.payload = btoa(atob(envelope.payload).replace("mock", "mack")),
  }],
  ["bad_signature", "the payload's type", {
    afterSigning: ({ envelope }) => envelope.payloadType = "text/plain",
  }],
  ["bad_signature", "the signatures", { afterSigning: ({ envelope }) => envelope.signatures = [] }],
  ["untrusted_key", "the key", {
    afterSigning: (signed) => signed.public_key = otherKey.publicKey,
  }],
  ["untrusted_key", "the trusted keys", { trusted: [otherKey.publicKey] }],
  ["results_mismatch", "a result line", { results: modifiedResults }],
  ["binding_mismatch", "the manifest, and signing again", {
    beforeSigning: ({ manifest }) => manifest.subject.model_id = "other",
  }],
  ["binding_mismatch", "a request digest, and signing again", {
    beforeSigning: ({ results }) => results[0].binding.requests_sha256 = "0".repeat(64),
  }],
  ["binding_mismatch", "a load, and signing again", {
    beforeSigning: ({ results }) => results[0].load = { concurrency: 99 },
  }],
  ["metrics_mismatch", "a metric, and signing again", {
    beforeSigning: ({ results }) => results[0].goodput.share = 0.123,
  }],
  ["metrics_mismatch", "a result line and its digest", {
    results: modifiedResults,
    beforeSigning: (report) =>
      report.results_sha256 = createHash("sha256").update(modifiedResults).digest("hex"),
  }],
  ["wrong_payload", "the fields, and signing again", {
    beforeSigning: (report) => report.engines = {},
  }],
  ["not_a_report", "the shape", { afterSigning: (signed) => delete signed.envelope }],
];
for (const [code, description, modification] of MODIFICATIONS) {
  test(`changing ${description} fails with ${code}`, () =>
    assert.rejects(verifyModified(modification), { code }));
}

test("a duplicate JSON key is rejected", async () => {
  const text = JSON.stringify(await signReport(validRun.report, key)).replace(
    '{"schema"',
    '{"model":"other","schema"',
  );
  await assert.rejects(verifyDocument(text, [key.publicKey]), { code: "invalid_json" });
});

test("the public key of RFC 8032's first vector parses from x, JWK and PEM", async () => {
  const seed = "9d61b19deffd5a60ba844af492ec2cc44449c5697b326919703bac031cae7f60";
  const x = "11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo";
  const { publicKey } = await importSigningKey(
    Uint8Array.fromHex(`302e020100300506032b657004220420${seed}`).toBase64(),
  );
  for (
    const text of [
      x,
      JSON.stringify(publicKey),
      exportPublicKeyPem(publicKey).replaceAll("\n", "\r\n"),
    ]
  ) {
    assert.deepEqual(await parsePublicKey(text), { kty: "OKP", crv: "Ed25519", x });
  }
  await assert.rejects(parsePublicKey("short"), { code: "invalid_key" });
});
