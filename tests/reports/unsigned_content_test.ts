import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { compareReports } from "../../lib/reports/compare_reports.ts";
import { verifyDocument } from "../../lib/reports/verify_document.ts";
import { embedReport, parseReportHtml } from "../../lib/reports/embedded_report.ts";
import { parsePublicKey } from "../../lib/signing/keys.ts";
import { signReport } from "../../lib/signing/sign_report.ts";
import { isKnownViewer } from "../../lib/reports/viewers.ts";
import { renderReportHtml } from "../../lib/web/report_html.ts";
import { ROOT } from "../support/cli.ts";
import { startMockEngine } from "../support/mock_engine.ts";
import { runPipeline } from "../support/pipeline.ts";
import { assertProblem, startService } from "../support/service.ts";
import { assert, test } from "../support/test.ts";
import { SIGNING_KEY } from "../web/synthetic_report.ts";

const engine = await startMockEngine();
const { report } = await runPipeline(engine.url).finally(engine.close);
// At every alignment, these characters put both `+` and `/` into the payload's base64.
const signed = await signReport({ ...report, notes: ["~~~???"] }, SIGNING_KEY);
const html = await renderReportHtml(signed);
const verifyText = (text) => verifyDocument(text, [SIGNING_KEY.publicKey]);

function editSigned(edit) {
  const copy = structuredClone(signed);
  edit(copy);
  return copy;
}

const ADDITIONS = {
  "a top-level field": [(copy) => copy.audited_by = "someone", /"audited_by"/],
  "a field of the key": [(copy) => copy.public_key.owner = "someone", /"public_key.owner"/],
  "a field of the envelope": [(copy) => copy.envelope.note = "", /"envelope.note"/],
  "a field of the signature": [(copy) => copy.envelope.signatures[0].cert = "", /0.cert"/],
  "a changed keyid": [(copy) => copy.envelope.signatures[0].keyid = "0".repeat(64), /keyid/],
  "a removed keyid": [(copy) => delete copy.envelope.signatures[0].keyid, /keyid/],
  "a signature after the valid one": [
    ({ envelope }) => envelope.signatures.push({ keyid: "someone", sig: "AAAA" }),
    /has 2 entries/,
  ],
  "a signature before the valid one": [
    ({ envelope }) => envelope.signatures.unshift({ keyid: "someone", sig: "A".repeat(86) }),
    /has 2 entries/,
  ],
};
for (const [name, [edit, message]] of Object.entries(ADDITIONS)) {
  test(`verify rejects ${name}, in JSON and in HTML`, async () => {
    const edited = editSigned(edit);
    for (const text of [JSON.stringify(edited), await renderReportHtml(edited)]) {
      await assert.rejects(verifyText(text), { code: "unsigned_content", message });
    }
  });
}

test("verify accepts URL-safe base64, with or without padding", async () => {
  assert.match(signed.envelope.payload, /\+.*\/|\/.*\+/);
  for (const omitPadding of [false, true]) {
    const encodeText = (text) =>
      Uint8Array.fromBase64(text).toBase64({ alphabet: "base64url", omitPadding });
    const edited = editSigned(({ envelope }) => {
      envelope.payload = encodeText(envelope.payload);
      envelope.signatures[0].sig = encodeText(envelope.signatures[0].sig);
    });
    assert.equal((await verifyText(JSON.stringify(edited))).verified, true);
  }
});

test("this build's report.html verifies, also with CRLF line endings", async () => {
  for (const text of [html, html.replaceAll("\n", "\r\n")]) {
    assert.equal((await verifyText(text)).checks.at(-1), "viewer");
  }
});

for (const part of ["script", "style", "policy"]) {
  test(`verify and compare reject a report.html with an edited ${part}`, async () => {
    const parts = parseReportHtml(html);
    const edited = embedReport({ ...parts, [part]: `${parts[part]};` });
    await assert.rejects(verifyText(edited), { code: "unknown_viewer" });
    await assert.rejects(compareReports([edited, html], [SIGNING_KEY.publicKey]), {
      code: "unknown_viewer",
    });
  });
}

test("POST /v1/verify checks the viewer of a report.html, as the body or inside it", async () => {
  await using api = await startService();
  const page = await renderReportHtml(await signReport(report, await api.store.getSigningKey()));
  const edited = page.replace('<script type="module">', "$&void 0;");
  assert.ok((await api.post("/v1/verify", page)).json.checks.includes("viewer"));
  for (const body of [edited, { report: edited }]) {
    assertProblem(await api.post("/v1/verify", body), 422, "unknown_viewer");
  }
});

test("every report.html of 0.1.0 verifies", async () => {
  const directory = join(ROOT, "tests/fixtures/release_0.1.0");
  const readFixture = (name) => readFileSync(join(directory, name));
  const key = await parsePublicKey(String(readFixture("public.pem")));
  const names = readdirSync(directory, { recursive: true }).filter((name) =>
    name.endsWith(".html.gz")
  );
  assert.notEqual(names.length, 0);
  for (const name of names) {
    const page = String(gunzipSync(readFixture(name)));
    assert.ok((await verifyDocument(page, [key])).checks.includes("viewer"), name);
  }
});

test("released_viewers.json lists the current viewer", async () => {
  assert.ok(
    await isKnownViewer(parseReportHtml(html)),
    "the viewer changed: run `deno task viewer`, or later builds will reject its report.html",
  );
});
