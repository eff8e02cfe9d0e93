import { join } from "node:path";
import { generateKeyPem, importSigningKey } from "../../lib/signing/keys.ts";
import {
  compareReports,
  createApp,
  inspectTrace,
  preflightBenchmark,
  runBenchmark,
  verifyReport,
} from "../../mod.ts";
import { createWorkspace, ROOT } from "../support/cli.ts";
import { sendCompletion, startMockEngine } from "../support/mock_engine.ts";
import { createRunInput } from "../support/pipeline.ts";
import { assert, test } from "../support/test.ts";

const createManifest = (url, workload) => JSON.parse(createRunInput(url, { workload }).manifest);

test("runBenchmark sends the headers and secrets, and signs with signingKey", async () => {
  await using engine = await startMockEngine();
  const signingKey = await generateKeyPem();
  const manifest = createManifest(engine.url, { salt: "s", extra: { api_key: "{secret:KEY}" } });
  const signed = await runBenchmark(manifest, {
    signingKey,
    headers: { a: { Authorization: "Bearer header-value" } },
    secrets: { a: { KEY: "secret-value" } },
  });
  const [{ headers, body }] = engine.posts;
  assert.deepEqual([headers.authorization, body.api_key], ["Bearer header-value", "secret-value"]);
  assert.doesNotMatch(JSON.stringify(signed.report), /header-value|secret-value/);
  const { bindings } = await preflightBenchmark(JSON.stringify(manifest));
  assert.deepEqual(signed.report.results[0].binding, bindings.a);
  const { publicKey } = await importSigningKey(signingKey);
  assert.ok((await verifyReport(signed, { trustedKeys: [publicKey] })).verification.verified);
  await assert.rejects(verifyReport(signed, { trustedKeys: [] }), { code: "untrusted_key" });
  await assert.rejects(verifyReport(signed), { code: "untrusted_key" });
});

test("runBenchmark rejects invalid options before any request", async () => {
  await using engine = await startMockEngine();
  const cases = [
    [{ headers: { a: { "x-tenant": "one\r\ntwo" } } }, "invalid_header"],
    [{ headers: { a: { "x tenant": "one" } } }, "invalid_header"],
    [{ headers: { a: { "Content-Length": "1" } } }, "invalid_header"],
    [{ headers: { unknown: {} } }, "invalid_header"],
    [{ signingKey: "not a key" }, "invalid_key"],
    [{ signal: AbortSignal.abort() }, "cancelled"],
  ];
  for (const [options, code] of cases) {
    await assert.rejects(runBenchmark(createManifest(engine.url), options), { code });
  }
  const manifest = createManifest(engine.url, { extra: { api_key: "{secret:KEY}" } });
  await assert.rejects(runBenchmark(manifest), { code: "secret_missing" });
  assert.deepEqual([engine.posts, engine.controlRequests], [[], []]);
});

test("an abort during the run gives a partial report, stored in storeDirectory", async () => {
  using workspace = createWorkspace();
  const controller = new AbortController();
  await using engine = await startMockEngine((reply, request) =>
    request.index < 2 ? sendCompletion(reply, request) : controller.abort()
  );
  const signed = await runBenchmark(createManifest(engine.url, { requests: 10 }), {
    signal: controller.signal,
    storeDirectory: workspace.directory,
  });
  const { verdict, results } = signed.report;
  assert.deepEqual([verdict.state, results[0].requests.ok], ["INVALID", 2]);
  const [{ name: runId }] = Deno.readDirSync(workspace.path("runs"));
  assert.deepEqual(JSON.parse(workspace.read(`runs/${runId}/report.json`)), signed);
});

test("inspectTrace gives the same result for a path and for bytes", async () => {
  const path = join(ROOT, "examples/traces/bailian.jsonl");
  assert.deepEqual(await inspectTrace(path), await inspectTrace(Deno.readFileSync(path)));
  await assert.rejects(inspectTrace(path, { block_size: 0 }), { code: "invalid_option" });
});

test("compareReports passes a report against itself, as an object and as text", async () => {
  const readExample = (name) => Deno.readTextFileSync(join(ROOT, "examples/comparison", name));
  const reports = [readExample("report.json"), JSON.parse(readExample("report.json"))];
  const trustedKeys = [readExample("public.pem")];
  assert.equal((await compareReports(reports, { trustedKeys, maxRegression: 5 })).status, "passed");
  await assert.rejects(compareReports(reports, { trustedKeys, maxRegression: NaN }), {
    code: "invalid_option",
  });
});

test("createApp without a hostname requires its generated token", async () => {
  await using app = await createApp();
  const getStatus = async (headers) =>
    (await app.fetch(new Request("http://localhost/v1/runs", { headers }))).status;
  assert.equal(await getStatus({}), 401);
  assert.equal(await getStatus({ authorization: `Bearer ${app.token}` }), 200);
});
