import { DatabaseSync } from "node:sqlite";
import { setImmediate } from "node:timers/promises";
import { createWorkspace } from "../support/cli.ts";
import { assertProblem, createSmallTrace, startEngine, startService } from "../support/service.ts";
import { assert, test } from "../support/test.ts";
import { addReportedRun, listIds } from "./support.ts";

/** Submits a run, and returns it with its report once it has ended. */
async function completeRun(api, path, body?, headers?) {
  const response = await api.post(`${path}?wait=true`, body, headers);
  assert.equal(response.status, 200, response.text);
  const run = (await api.get(response.headers.get("location"))).json;
  return { ...run, report: response.json.report };
}

test("a name and labels are editable and searchable, and are not in the report", async () => {
  await using engine = startEngine();
  await using api = await startService();
  const name = 'a "b"; ../é <i>';
  const manifest = engine.createManifest();
  const run = await completeRun(api, "/v1/runs", {
    manifest,
    name,
    labels: { build: "123", x: "y" },
  });
  assert.deepEqual([run.name, run.summary.endpoints], [name, { a: engine.url }]);
  assert.equal(run.summary.workload, "synthetic, 8 in, 2 out, 4 requests");
  assert.doesNotMatch(JSON.stringify(run.report), /<i>|"build"/);
  const download = await api.get(`/v1/runs/${run.id}/report`);
  assert.match(
    download.headers.get("content-disposition"),
    /^inline; filename="a-b-_-i-[\d-]+report\.json";/,
  );

  const editRun = (body) => api.call("PATCH", `/v1/runs/${run.id}`, body);
  const { json } = await editRun({ name: null, labels: { x: null, z: "true" } });
  assert.deepEqual([json.name, json.labels], [null, { build: "123", z: "true" }]);
  for (const query of ["search=123", "search=true", "label=build=123&label=z", "label=z"]) {
    const page = (await api.get(`/v1/runs?${query}`)).json;
    assert.deepEqual(page, { runs: [json], next: null, total: 1 }, query);
  }
  const invalidBodies = [
    { name: "" },
    { name: "x".repeat(121) },
    { name: "a\r\nb" },
    { name: "\u001b[2J" },
    { labels: { "a b": "c" } },
    { labels: { a: 1 } },
    { labels: { constructor: "a" } },
    { state: "failed" },
  ];
  for (const body of invalidBodies) assertProblem(await editRun(body), 400, "invalid_request");
  for (const query of ["label==a", "since=yesterday", "before=2026-02-30", "search=a&search=b"]) {
    assertProblem(await api.get(`/v1/runs?${query}`), 400, "invalid_query");
  }
  assert.equal((await api.get(`/v1/runs/${run.id}/report`)).text, download.text);
});

test("a rerun has a fresh salt and the changes, and needs what is not stored", async () => {
  await using engine = startEngine();
  await using api = await startService();
  const [trace, api_keys] = [createSmallTrace(), { a: "sk-secret" }];
  const manifest = engine.createManifest({ synthetic: undefined, salt: "fixed" });
  const first = await completeRun(api, "/v1/runs", {
    manifest,
    trace,
    api_keys,
    name: "n",
    labels: { a: "1" },
  });
  const { json: template, text } = await api.get(`/v1/runs/${first.id}/request`);
  assert.deepEqual(template.missing, ["trace", "api_keys"]);
  assert.doesNotMatch(text, /sk-secret|fixed/);

  const path = `/v1/runs/${first.id}/rerun`;
  assertProblem(await api.post(path), 400, "credentials_needed");
  assertProblem(await api.post(path, { api_keys }), 404, "trace_not_found");
  assertProblem(
    await api.post(path, { api_keys, trace: createSmallTrace(5) }),
    400,
    "trace_mismatch",
  );
  const body = { api_keys, trace, manifest: { load: [{ concurrency: 2 }] }, labels: { b: "2" } };
  const headers = { "idempotency-key": "k" };
  const second = await completeRun(api, path, body, headers);
  assert.equal((await api.post(path, body, headers)).json.id, second.id);
  assert.deepEqual([second.rerun_of, second.name, second.labels], [first.id, "n", {
    a: "1",
    b: "2",
  }]);
  assert.deepEqual([second.summary.workload_id, second.summary.load], [
    first.summary.workload_id,
    "concurrency 2",
  ]);
  assert.match(second.report.salt, /^[0-9a-f]{16}$/);
  assert.equal(engine.getPostRequests().at(-1).authorization, "Bearer sk-secret");
});

test("gate, trend and prune work over REST, and prune keeps uploaded traces", async () => {
  await using api = await startService();
  const labels = { suite: "a" };
  const runs = [];
  for (let count = 0; count < 2; count++) runs.push(await addReportedRun(api.store, { labels }));
  const { json: trace } = await api.post("/v1/traces", createSmallTrace());
  const gateRun = ({ id }) =>
    api.post(`/v1/runs/${id}/gate`, { baseline: ["suite=a"], max_regression: 5 });
  assert.equal((await gateRun(runs[0])).json.status, "no_baseline");
  // The fixture's key is not among the service's trusted keys.
  const { json: outcome } = await gateRun(runs[1]);
  assert.deepEqual(outcome.run.gate, { status: "inconclusive", baseline: runs[0].id });
  assert.match(outcome.reason, /report 1.*key/);

  const { json: trend } = await api.get("/v1/trend?label=suite=a&metric=e2e_p50_ms");
  assert.deepEqual(trend.series[0].points.map(({ run }) => run), listIds(runs));
  assertProblem(await api.post("/v1/prune", {}), 400, "no_criterion");
  assert.deepEqual(
    (await api.post("/v1/prune", { keep: 0 })).json.deleted,
    listIds(runs).reverse(),
  );
  assert.equal((await api.get(`/v1/traces/${trace.sha256}`)).status, 200);
});

test("a rerun of a gated run is pending, and a report has a Markdown export", async () => {
  await using engine = startEngine();
  await using api = await startService();
  const first = await completeRun(api, "/v1/runs", { manifest: engine.createManifest() });
  api.store.runs.edit(first.id, { gate: { status: "passed", baseline: null } });
  const rerun = await completeRun(api, `/v1/runs/${first.id}/rerun`);
  assert.deepEqual(rerun.gate, { status: "pending", baseline: first.id });
  const { text, headers } = await api.get(`/v1/runs/${first.id}/report?format=markdown`);
  assert.equal(headers.get("content-type"), "text/markdown; charset=utf-8");
  assert.match(text, /^## [^]*\n\| a, concurrency \d+ \|/);
});

test("the service yields to the event loop while a list indexes migrated runs", async () => {
  using workspace = createWorkspace();
  await using api = await startService({ env: { RUNBIND_DATA: workspace.directory } });
  using database = new DatabaseSync(workspace.path("index.sqlite"));
  database.exec(`
    WITH RECURSIVE ids (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM ids LIMIT 500)
    INSERT INTO runs (id, state, owner, document)
    SELECT id, 'failed', '', json_object('id', '' || id, 'engines', json_array()) FROM ids`);
  const countQuery = database.prepare("SELECT count(indexed_state) AS count FROM runs");
  let isListed = false;
  const response = api.get("/v1/runs").finally(() => isListed = true);
  const observedCounts = new Set();
  while (!isListed) {
    observedCounts.add(countQuery.get().count);
    await setImmediate();
  }
  assert.equal((await response).json.total, 500);
  assert.ok([...observedCounts].some((count) => count > 0 && count < 500));
});
