import { request } from "node:http";
import { createAccessPolicy } from "../../lib/service/access.ts";
import { createWorkspace } from "../support/cli.ts";
import {
  assertProblem,
  createApiClient,
  createSmallTrace,
  readDirectoryText,
  startEngine,
  startService,
  waitUntil,
} from "../support/service.ts";
import { assert, test } from "../support/test.ts";

/** Uses node:http, because `fetch` does not allow setting the Host header. */
function postWithHost(url, host, body) {
  return new Promise((resolve, reject) => {
    const options = { method: "POST", headers: { host }, agent: false };
    request(url, options, (response) => resolve(response.resume().statusCode))
      .on("error", reject).end(JSON.stringify(body));
  });
}

async function assertNoRunsOrRequests(api, ...engines) {
  assert.deepEqual((await api.get("/v1/runs")).json.runs, []);
  for (const engine of engines) assert.deepEqual(engine.requests, []);
}

test("on loopback, a foreign Host or Origin is rejected", async () => {
  await using engine = startEngine();
  await using api = await startService();
  const body = { manifest: engine.createManifest() };
  for (const host of ["example.test", "localhost.example.test", "127.0.0.1.example.test:80"]) {
    assert.equal(await postWithHost(`${api.url}/v1/runs`, host, body), 403, host);
  }
  for (const origin of ["http://example.test", "null", engine.url]) {
    assertProblem(await api.post("/v1/runs", body, { origin }), 403, "foreign_origin");
  }
  await assertNoRunsOrRequests(api, engine);
  assert.equal(await postWithHost(`${api.url}/v1/preflight`, "localhost:9", body), 200);
  assert.equal((await api.get("/v1/runs", { origin: api.url })).status, 200);
});

for (const hostname of ["0.0.0.0", null]) {
  test(`with hostname ${hostname}, the service generates and requires a token`, async () => {
    await using engine = startEngine();
    await using api = await startService({
      hostname,
      env: { RUNBIND_ALLOWED_TARGETS: engine.url },
    });
    assert.match(api.service.access.token, /^[0-9a-f]{48}$/);
    const publicPaths = ["/", "/assets/:name", "/healthz", "/openapi.json"];
    const protectedRoutes = api.app.routes.filter((route) => route.method !== "ALL")
      .filter(({ path }) => !publicPaths.includes(path));
    assert.ok(protectedRoutes.length > 15);
    for (const client of [createApiClient(api.url), createApiClient(api.url, "wrong-token")]) {
      for (const { method, path } of protectedRoutes) {
        const body = method === "POST" ? { manifest: engine.createManifest() } : undefined;
        const response = await client.call(method, path, body);
        assertProblem(response, 401, "unauthorized");
        assert.equal(response.headers.get("www-authenticate"), "Bearer");
      }
    }
    assert.equal((await createApiClient(api.url).get("/healthz")).json.token_required, true);
    await assertNoRunsOrRequests(api, engine);
  });
}

test("a configured token and allowed targets are enforced on loopback too", async () => {
  await using allowed = startEngine();
  await using other = startEngine();
  const env = { RUNBIND_TOKEN: "test-token", RUNBIND_ALLOWED_TARGETS: allowed.url };
  await using api = await startService({ env });
  assertProblem(await createApiClient(api.url).get("/v1/runs"), 401, "unauthorized");
  assertProblem(
    await api.post("/v1/runs", { manifest: other.createManifest() }),
    403,
    "target_not_allowed",
  );
  await assertNoRunsOrRequests(api, allowed, other);
});

test("on a non-loopback address, only the allowed origins receive requests", async () => {
  await using allowed = startEngine();
  await using other = startEngine();
  await using noTargetsApi = await startService({ hostname: null });
  const response = await noTargetsApi.post("/v1/runs", { manifest: allowed.createManifest() });
  assertProblem(response, 403, "target_not_allowed");

  const env = { RUNBIND_ALLOWED_TARGETS: `${allowed.url}/v1` };
  await using api = await startService({ hostname: null, env });
  const postRun = (endpoint, path = "/v1/runs") => {
    const engines = { a: { endpoint: allowed.url }, b: { endpoint } };
    return api.post(path, { manifest: allowed.createManifest({}, { engines }) });
  };
  assertProblem(await postRun(other.url), 403, "target_not_allowed");
  assertProblem(await postRun(other.url, "/v1/preflight"), 403, "target_not_allowed");
  assertProblem(await postRun(`${other.url}/${allowed.url}`), 403, "target_not_allowed");
  assertProblem(await postRun(allowed.url.replace("http", "https")), 403, "target_not_allowed");
  assertProblem(await postRun(`${allowed.url}@${other.url.slice(7)}`), 400, "invalid_manifest");
  await assertNoRunsOrRequests(api, allowed, other);

  await api.post("/v1/runs?wait=true", { manifest: allowed.createManifest() });
  assert.equal(allowed.getPostRequests().length, 4);
});

test("an allowed target that is not an origin is rejected", () => {
  for (const entry of ["*", "gpu:8000", "http://*.lab", "http://gpu/team", "http://u:p@gpu"]) {
    const options = { hostname: null, allowedTargets: entry };
    assert.throws(() => createAccessPolicy(options), { code: "invalid_setting" }, entry);
  }
  const options = { hostname: null, allowedTargets: " HTTP://GPU:80/, https://b:8443/v1\n" };
  assert.deepEqual(createAccessPolicy(options).targets, ["http://gpu", "https://b:8443"]);
});

for (const transport of ["fetch", "socket", "epoll"]) {
  test(`a redirect is not followed over ${transport}`, async () => {
    await using other = startEngine();
    await using engine = startEngine(({ url }) => {
      return Response.redirect(other.url + new URL(url).pathname, 307);
    });
    const env = { RUNBIND_ALLOWED_TARGETS: engine.url };
    await using api = await startService({ hostname: null, env });
    const manifest = engine.createManifest({}, { client: { transport, server_metrics: true } });
    const { json } = await api.post("/v1/runs?wait=true", { manifest });
    assert.equal(json.report.verdict.state, "FAILED");
    assert.ok(engine.getPostRequests().length > 0);
    assert.deepEqual(other.requests, []);
  });
}

test("a request cannot name a file or a secret of the server", async () => {
  using workspace = createWorkspace();
  const path = workspace.path("trace.jsonl");
  Deno.writeTextFileSync(path, createSmallTrace());
  await using engine = startEngine();
  await using api = await startService({ env: { RUNBIND_API_KEY: "the-server's" } });
  const manifest = engine.createManifest({ synthetic: undefined });
  for (
    const body of [
      { manifest, trace: { path } },
      { manifest, trace: path },
      { manifest: engine.createManifest({ synthetic: undefined, trace_sha256: path }) },
      { manifest: engine.createManifest(), tokenizer: { path } },
      { manifest: path },
    ]
  ) assert.equal((await api.post("/v1/runs", body)).status, 400, JSON.stringify(body));
  assertProblem(await api.get("/v1/traces/..%2Fkeys%2Fsigning.pem"), 404, "trace_not_found");
  assertProblem(await api.call("DELETE", "/v1/runs/..%2Fkeys"), 404, "run_not_found");
  await assertNoRunsOrRequests(api, engine);

  await api.post("/v1/runs?wait=true", { manifest: engine.createManifest() });
  assert.deepEqual([...new Set(engine.requests.map(({ authorization }) => authorization))], [null]);
});

test("an API key is sent to its engine, and appears in no file, log or response", async () => {
  const key = "sk-very-secret-0123456789";
  using workspace = createWorkspace();
  await using first = startEngine();
  await using echo = startEngine(({ method, headers }) =>
    method === "POST"
      ? new Response(`bad ${headers.get("authorization")}`, { status: 401 })
      : undefined
  );
  await using api = await startService({ env: { RUNBIND_DATA: workspace.directory } });
  first.hold();
  const engines = { a: { endpoint: first.url }, b: { endpoint: echo.url } };
  const body = { manifest: first.createManifest({}, { engines }), api_keys: { b: key } };
  const { id } = (await api.post("/v1/runs", body, { "idempotency-key": "k" })).json;
  const textDuringRun = readDirectoryText(workspace.directory);
  first.release();
  await api.waitForState(id, "completed");
  const keyAsNameResponse = await api.post("/v1/runs", { ...body, api_keys: { [key]: "b" } });
  assertProblem(keyAsNameResponse, 400, "invalid_request");

  assert.equal(echo.getPostRequests()[0].authorization, `Bearer ${key}`);
  const outputs = [
    textDuringRun,
    readDirectoryText(workspace.directory),
    api.logs,
    first.requests,
    keyAsNameResponse.text,
  ];
  assert.ok(!JSON.stringify(outputs).includes(key));
});

test("a body, an upload or a nesting depth over its limit is rejected", async () => {
  await using engine = startEngine();
  const limits = { run_body_bytes: 1000, report_body_bytes: 1000, upload_bytes: 1000 };
  await using api = await startService({ limits });
  const text = JSON.stringify({ manifest: engine.createManifest(), prompt: "x".repeat(1000) });
  for (const path of ["/v1/runs", "/v1/preflight", "/v1/verify", "/v1/compare", "/v1/traces"]) {
    assertProblem(await api.post(path, text), 413, "too_large");
    assertProblem(await api.post(path, new Blob([text]).stream()), 413, "too_large");
  }
  assertProblem(await api.post("/v1/runs", "[".repeat(65) + "]".repeat(65)), 413, "too_deep");
  assert.deepEqual(api.store.files.list("scratch"), []);
  await assertNoRunsOrRequests(api, engine);
});

test("a load over its limit is rejected", async () => {
  await using engine = startEngine();
  await using api = await startService({ limits: { requests: 100, synthetic_tokens: 1000 } });
  for (
    const [path, workload, rest] of [
      ["workload", { requests: 101 }, {}],
      ["workload", { requests: 51 }, { repeats: 2 }],
      ["workload", { requests: undefined, duration_seconds: 11 }, { load: [{ rate: 10 }] }],
      ["workload.synthetic", { synthetic: { input_tokens: 251, output_tokens: 1 } }, {}],
      ["workload.duration_seconds", { duration_seconds: 86_401 }, {}],
      ["load.0.concurrency", {}, { load: [{ concurrency: 10_001 }] }],
      ["load.0.rate", {}, { load: [{ rate: 100_001 }] }],
      ["client.threads", {}, { client: { threads: 33 } }],
    ]
  ) {
    const response = await api.post("/v1/runs", {
      manifest: engine.createManifest(workload, rest),
    });
    assertProblem(response, 413, "load_too_large");
    assert.equal(response.json.problems[0].path, path);
  }
  const manifest = engine.createManifest({ synthetic: undefined, requests: undefined });
  assert.equal(
    (await api.post("/v1/runs", { manifest, trace: createSmallTrace(101) })).status,
    413,
  );
  await assertNoRunsOrRequests(api, engine);
});

test("the queue and the watchers are bounded", async () => {
  await using busy = startEngine();
  await using engine = startEngine();
  await using api = await startService({ limits: { queue: 1, watchers: 1 } });
  busy.hold();
  const { id } = (await api.post("/v1/runs", { manifest: busy.createManifest() })).json;
  const response = await api.post("/v1/runs", { manifest: engine.createManifest() });
  assertProblem(response, 429, "queue_full");
  assert.ok(Number(response.headers.get("retry-after")) > 0);
  assertProblem(await api.post("/v1/demo"), 429, "queue_full");

  const eventStream = await fetch(`${api.url}/v1/runs/${id}/events`);
  assertProblem(await api.get(`/v1/runs/${id}/events`), 429, "too_many_watchers");
  busy.release();
  await eventStream.text();
  await waitUntil("the watcher to disconnect", () => api.service.watcherCount === 0);
  assert.deepEqual(engine.requests, []);
});

test("tasks are bounded in count and in duration", async () => {
  await using engine = startEngine();
  const body = { manifest: engine.createManifest() };
  await using api = await startService({ limits: { jobs: 1, waiting_jobs: 1 } });
  const input = { name: "sample", bytes: new Uint8Array() };
  const tasks = [1, 2, 3].map(() => api.service.taskPool.runTask("parse", structuredClone(input)));
  const codes = (await Promise.allSettled(tasks)).map(({ reason }) => reason?.code);
  assert.deepEqual(codes, [undefined, undefined, "too_many_jobs"]);
  await using timeoutApi = await startService({ limits: { job_seconds: 0 } });
  assertProblem(await timeoutApi.post("/v1/runs", body), 413, "too_slow");
  await assertNoRunsOrRequests(timeoutApi, engine);
});

test("a run that exceeds run_seconds is stopped", async () => {
  await using engine = startEngine();
  await using api = await startService({ limits: { run_seconds: 0.2 } });
  engine.hold();
  const { id } = (await api.post("/v1/runs", { manifest: engine.createManifest() })).json;
  assert.equal((await api.waitForState(id, "interrupted")).error.code, "time_limit");
});
