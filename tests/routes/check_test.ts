import { assertProblem, startEngine, startService, waitUntil } from "../support/service.ts";
import { assert, test } from "../support/test.ts";

const KEY = "correct-key-123";

test("POST /v1/check gives each engine's fault with one request each, and stores no run", async () => {
  await using engine = startEngine(({ url, headers }) => {
    const key = headers.get("authorization");
    if (key !== `Bearer ${KEY}`) return Response.json({ error: `bad ${key}` }, { status: 401 });
    if (url.includes("/wrong/")) return new Response(null, { status: 404 });
  });
  await using service = await startService();
  const engines = {
    good: { endpoint: engine.url },
    path: { endpoint: `${engine.url}/wrong` },
    key: { endpoint: engine.url },
  };
  const { json, text } = await service.post("/v1/check", {
    manifest: engine.createManifest({ warmup: 8 }, { engines }),
    api_keys: { good: KEY, path: KEY, key: "incorrect-key-456" },
  });
  assert.deepEqual(
    Object.values(json.engines).map(({ state, advice }) => [state, advice[0]?.field]),
    [["ready", undefined], ["failed", "engines.endpoint"], ["failed", "api_key"]],
  );
  assert.deepEqual(json.engines.good.claims.models, ["m"]);
  assert.doesNotMatch(text + JSON.stringify(service.logs), /-key-\d/);
  assert.equal(engine.getPostRequests().length, 3);
  assert.deepEqual((await service.get("/v1/runs")).json.runs, []);
});

test("POST /v1/check requires the token and an allowed target", async () => {
  await using engine = startEngine();
  await using allowedEngine = startEngine();
  const env = { RUNBIND_TOKEN: "token", RUNBIND_ALLOWED_TARGETS: allowedEngine.url };
  await using service = await startService({ env });
  const body = { manifest: engine.createManifest() };
  assertProblem(await service.post("/v1/check", body, { authorization: "" }), 401, "unauthorized");
  assertProblem(await service.post("/v1/check", body), 403, "target_not_allowed");
  assert.deepEqual(engine.requests, []);
});

test("POST /v1/check sends no generation request while a run is in progress", async () => {
  await using engine = startEngine(({ url }) =>
    url.includes("/wrong/") ? new Response(null, { status: 404 }) : undefined
  );
  await using service = await startService();
  engine.hold();
  await service.post("/v1/runs", { manifest: engine.createManifest() });
  await waitUntil("the run's first request", engine.isHolding);
  const { json } = await service.post("/v1/check", {
    manifest: engine.createManifest({ warmup: 1 }),
  });
  assert.deepEqual([json.engines.a.state, json.engines.a.claims.models], ["unchecked", ["m"]]);
  const engines = {
    a: { endpoint: engine.url, model: "x" },
    b: { endpoint: `${engine.url}/wrong` },
  };
  const manifest = engine.createManifest({ warmup: 1 }, { engines });
  const checks = Object.values((await service.post("/v1/check", { manifest })).json.engines);
  assert.deepEqual(checks.map(({ state, advice }) => [state, advice[0].field]), [
    ["failed", "subject.model_id"],
    ["failed", "engines.endpoint"],
  ]);
  assert.equal(engine.getPostRequests().length, 1);
});

test("a stored trace keeps its name and read options", async () => {
  await using service = await startService();
  const row = '{"timestamp":0,"input_length":8,"output_length":2}\n';
  const { sha256 } = (await service.post("/v1/traces?name=2024", row)).json;
  await service.post("/v1/traces?time_unit=s", row);
  const { name, read_options } = (await service.get(`/v1/traces/${sha256}`)).json;
  assert.deepEqual([name, read_options], ["2024", { time_unit: "s" }]);
  assertProblem(await service.post("/v1/traces?name=a%0Ab", row), 400, "invalid_query");

  const path = `/v1/traces/${sha256}`;
  const { json: trace } = await service.post(`${path}/reread?time_unit=us`);
  assert.deepEqual([trace.name, trace.read_options], ["2024", { time_unit: "us" }]);
  assert.equal((await service.post(`${path}/reread?format=azure`)).status, 400);
  assert.deepEqual((await service.get(path)).json, trace);
  assertProblem(await service.post(`/v1/traces/${"0".repeat(64)}/reread`), 404, "trace_not_found");
});
