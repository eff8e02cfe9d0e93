import { signReport } from "../../lib/signing/sign_report.ts";
import { writeFileAtomic } from "../../lib/store/files.ts";
import { assertProblem, startEngine, startService } from "../support/service.ts";
import { assert, test } from "../support/test.ts";

async function executeRun(api) {
  await using engine = startEngine();
  const { headers, json } = await api.post("/v1/runs?wait=true", {
    manifest: engine.createManifest(),
  });
  const path = headers.get("location");
  return {
    id: path.split("/").at(-1),
    signed: json,
    results: (await api.get(`${path}/results`)).text,
  };
}

test("verify accepts each report form, and trusts only the store's keys or the request's key", async () => {
  await using api = await startService();
  await using otherApi = await startService();
  const { signed, results } = await executeRun(api);
  const padded = JSON.stringify(signed) + " ".repeat(200_000);
  for (const body of [signed, padded, { report: signed }, { report: JSON.stringify(signed) }]) {
    assert.equal((await api.post("/v1/verify", body)).json.verified, true);
  }
  const withResults = await api.post("/v1/verify", { report: signed, results });
  assert.ok(withResults.json.checks.includes("metrics"));

  const [{ pem, kid }] = (await api.get("/v1/keys")).json.keys;
  for (const key of [pem, signed.public_key, signed.public_key.x]) {
    const { json } = await otherApi.post("/v1/verify", { report: signed, key });
    assert.equal(json.key_fingerprint, kid);
  }
  const failures = [
    await otherApi.post("/v1/verify", signed),
    await api.post("/v1/verify", { ...signed, report: { ...signed.report, model: "other" } }),
    await api.post("/v1/verify", { report: signed, results: results.replace('"ok"', '"timeout"') }),
  ];
  assert.deepEqual(failures.map(({ status }) => status), [422, 422, 422]);
  assert.equal(new Set(failures.map(({ json }) => json.code)).size, 3);
});

test("an old report still verifies after the key changes", async () => {
  await using api = await startService();
  const before = (await executeRun(api)).signed;
  await api.store.rotateKey();
  const after = (await executeRun(api)).signed;
  assert.deepEqual(
    (await api.get("/v1/keys")).json.keys.map(({ x, current }) => [x, current]),
    [[after.public_key.x, true], [before.public_key.x, false]],
  );
  assert.equal((await api.post("/v1/verify", before)).status, 200);
});

test("compare accepts reports or run ids", async () => {
  await using api = await startService();
  const { id, signed: { report } } = await executeRun(api);
  // A run this short can be INVALID on a busy machine, and compare requires MEASURED.
  report.verdict = { state: "MEASURED", reasons: [] };
  Object.assign(report.results[0], report.verdict);
  const signed = await signReport(report, await api.store.getSigningKey());
  await writeFileAtomic(
    api.store.files,
    `runs/${id}/report.json`,
    JSON.stringify(signed),
  );

  const byReport = await api.post("/v1/compare", { reports: [signed, JSON.stringify(signed)] });
  assert.equal(byReport.status, 200, byReport.text);
  assert.match(byReport.text, /"ratio":1\b/);
  assert.deepEqual((await api.post("/v1/compare", { runs: [id, id] })).json, byReport.json);
  assertProblem(await api.post("/v1/compare", { runs: [id] }), 400, "invalid_request");
  assertProblem(await api.post("/v1/compare", {}), 400, "invalid_request");
});
