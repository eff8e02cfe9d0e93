import { createHash } from "node:crypto";
import { createParser } from "eventsource-parser";
import {
  assertProblem,
  createSmallTrace,
  startEngine,
  startService,
  waitUntil,
} from "../support/service.ts";
import { assert, test } from "../support/test.ts";

const computeSha256 = (text) => createHash("sha256").update(text).digest("hex");

function parseEvents(text) {
  const events = [];
  createParser({ onEvent: ({ event, data }) => events.push({ event, data: JSON.parse(data) }) })
    .feed(text);
  return events;
}

test("a run is queued, watched, fetched and deleted", async () => {
  await using engine = startEngine();
  await using api = await startService();
  engine.hold(2);
  const created = await api.post("/v1/runs", { manifest: engine.createManifest() });
  const path = `/v1/runs/${created.json.id}`;
  assert.deepEqual([created.status, created.json.state], [202, "queued"]);
  assert.equal(created.headers.get("location"), path);

  await waitUntil("progress", async () => (await api.get(path)).json.progress?.ok === 2);
  assertProblem(await api.get(`${path}/report`), 409, "run_not_ended");
  assertProblem(await api.call("DELETE", path), 409, "run_not_ended");
  const eventStream = await fetch(`${api.url}${path}/events`);
  engine.release();
  const events = parseEvents(await eventStream.text());
  assert.deepEqual(events.slice(0, 2).map(({ event }) => event), ["state", "progress"]);
  assert.deepEqual([events.at(-1).event, events.at(-1).data.state], ["done", "completed"]);

  const { report } = (await api.get(`${path}/report`)).json;
  const results = (await api.get(`${path}/results`)).text;
  assert.equal(report.results[0].requests.ok, 4);
  assert.equal(report.results_sha256, computeSha256(results));
  assert.deepEqual(
    results.trimEnd().split("\n").map((line) => JSON.parse(line).request_sha256),
    engine.getPostRequests().map(({ body }) => computeSha256(body)),
  );
  assert.equal((await api.get(`${path}/report?format=csv`)).text.trim().split("\n").length, 2);
  assert.equal((await api.get(`${path}/report?format=vllm`)).json[0].completed, 4);
  const page = await api.get(`${path}/report.html`);
  assert.equal((await api.post("/v1/verify", page.text)).json.verified, true);

  assert.equal((await api.call("DELETE", path)).status, 204);
  assertProblem(await api.get(path), 404, "run_not_found");
  assert.deepEqual(api.store.files.list("runs"), []);
});

test("wait=true returns the signed report, for an inline trace too", async () => {
  await using engine = startEngine();
  await using api = await startService();
  const trace = createSmallTrace(3);
  const manifest = JSON.stringify(
    engine.createManifest({ synthetic: undefined, requests: undefined }),
  );
  const { status, json } = await api.post("/v1/runs?wait=true", { manifest, trace });
  assert.equal(status, 200);
  assert.equal(json.report.manifest.workload.trace_sha256, computeSha256(trace));
  assert.equal(json.report.results[0].requests.ok, 3);
});

test("wait=true keeps the connection alive during the run", async () => {
  await using engine = startEngine();
  await using api = await startService({ limits: { keep_alive_seconds: 0.05 } });
  engine.hold();
  const body = JSON.stringify({ manifest: engine.createManifest() });
  const response = await fetch(`${api.url}/v1/runs?wait=true`, { method: "POST", body });
  let text = "";
  for await (const chunk of response.body.pipeThrough(new TextDecoderStream())) {
    text += chunk;
    if (text.startsWith("\n\n")) engine.release();
  }
  assert.equal(JSON.parse(text).report.results[0].requests.ok, 4);
});

test("preflight returns the digests and sends no requests", async () => {
  await using engine = startEngine();
  await using api = await startService();
  const manifest = engine.createManifest({ salt: "test-salt" });
  const summary = (await api.post("/v1/preflight", { manifest })).json;
  assert.deepEqual([summary.requests, summary.salt, engine.requests], [4, "test-salt", []]);
  await api.post("/v1/runs?wait=true", { manifest });
  const sent = JSON.stringify(engine.getPostRequests().map(({ body }) => computeSha256(body)));
  assert.equal(summary.bindings.a.requests_sha256, computeSha256(sent));
});

test("a declared comparison preserves float notation, and its endpoints must be allowed targets", async () => {
  await using vllm = startEngine();
  await using sglang = startEngine();
  const endpoints = { vllm: vllm.url, sglang: sglang.url };
  const createDigests = (...names) =>
    Object.fromEntries(names.map((name) => [`${name}_sha256`, computeSha256(name)]));
  const declareEngine = (url) => ({
    ...createDigests("build", "configuration", "hardware"),
    endpoint_sha256: computeSha256(url),
  });
  const manifest = {
    schema: "szl.engine-comparison/v1",
    claim_boundary: "OPERATOR_DECLARED_NOT_RUNTIME_ATTESTED",
    subject: {
      ...createDigests("weights", "tokenizer", "template", "adapter"),
      model_id: "m",
      model_revision: "a".repeat(40),
      tokenizer_revision: "b".repeat(40),
      quantization: "none",
      precision: "bfloat16",
    },
    workload: {
      ...createDigests("suite", "prompt"),
      runs: 2,
      max_tokens: 2,
      timeout_seconds: 30,
      sampling: { temperature: JSON.rawJSON("0.0"), top_p: 1, seed: 1 },
      concurrency: 1,
      cache_state: "UNCONTROLLED",
    },
    engines: { vllm: declareEngine(vllm.url), sglang: declareEngine(sglang.url) },
  };
  const body = { manifest, prompt: "prompt", endpoints };

  await using restrictedApi = await startService({ env: { RUNBIND_ALLOWED_TARGETS: vllm.url } });
  assertProblem(await restrictedApi.post("/v1/runs", body), 403, "target_not_allowed");
  assert.deepEqual([vllm.requests, sglang.requests], [[], []]);
  await using api = await startService();
  const { json, text } = await api.post("/v1/runs?wait=true", body);
  assert.equal(json.report?.szl_results.length, 2, text);
  assert.match(sglang.getPostRequests()[1].body, /"temperature":0\.0,/);
  const results = json.report.szl_results.map((result) => ({ ...result, state: "MEASURED" }));
  assert.equal((await api.post("/v1/verify", { manifest, results })).json.signed, false);
});

test("an invalid body, manifest or trace row returns a 4xx that identifies it", async () => {
  await using engine = startEngine();
  await using api = await startService();
  const postRun = (body) => api.post("/v1/runs", body);
  assertProblem(await postRun("{"), 400, "invalid_json");
  assertProblem(await postRun('{"manifest":{"schema":1,"schema":2}}'), 400, "invalid_json");
  assertProblem(await postRun(new Uint8Array([0xff])), 400, "not_utf8");
  assertProblem(await postRun([]), 400, "invalid_request");
  assertProblem(await api.post("/v1/runs?wait=yes", {}), 400, "invalid_query");

  const invalidResponse = await postRun({ manifest: engine.createManifest({ requests: 0 }) });
  assertProblem(invalidResponse, 400, "invalid_manifest");
  assert.equal(invalidResponse.json.problems[0].path, "workload.requests");
  const manifest = engine.createManifest({ synthetic: undefined });
  const row = await postRun({ manifest, trace: `${createSmallTrace(2)}{"input_length":-1}\n` });
  assert.deepEqual([row.status, /line 3/.test(row.json.detail)], [400, true], row.text);
  const missingTraceManifest = engine.createManifest({
    synthetic: undefined,
    trace_sha256: "0".repeat(64),
  });
  assertProblem(await postRun({ manifest: missingTraceManifest }), 404, "trace_not_found");

  assert.deepEqual([engine.requests, (await api.get("/v1/runs")).json.runs], [[], []]);
});

test("runs execute in FIFO order, and can be cancelled while queued or running", async () => {
  await using engine = startEngine();
  await using api = await startService();
  engine.hold(1);
  const submitRun = async (requests) =>
    (await api.post("/v1/runs", { manifest: engine.createManifest({ requests }) })).json.id;
  const [first, second, third] = [await submitRun(4), await submitRun(5), await submitRun(3)];
  await waitUntil("the engine to hold a request", engine.isHolding);
  assert.equal(engine.getPostRequests().length, 2);
  const queued = (await api.get("/v1/runs?state=queued")).json.runs;
  assert.deepEqual(queued.map(({ id }) => id), [third, second]);

  const cancelledRun = (await api.post(`/v1/runs/${second}/cancel`)).json;
  assert.deepEqual([cancelledRun.state, cancelledRun.verdict], ["cancelled", null]);
  assertProblem(await api.get(`/v1/runs/${second}/report`), 404, "no_report");
  assert.equal((await api.post(`/v1/runs/${first}/cancel`)).json.state, "cancelled");
  engine.release();
  const partial = (await api.get(`/v1/runs/${first}/report`)).json;
  assert.notEqual(partial.report.verdict.state, "MEASURED");
  assert.equal(partial.report.results[0].requests.ok, 1);
  assert.equal((await api.post("/v1/verify", partial)).status, 200);

  await api.waitForState(third, "completed");
  assert.equal(engine.getPostRequests().length, 2 + 3);
  assert.equal((await api.post(`/v1/runs/${third}/cancel`)).json.state, "completed");
});

test("concurrent requests with one Idempotency-Key create one run", async () => {
  await using engine = startEngine();
  await using api = await startService();
  const body = { manifest: engine.createManifest() };
  const key = { "idempotency-key": "nightly-7" };
  const responses = await Promise.all([1, 2, 3].map(() => api.post("/v1/runs", body, key)));
  assert.equal(new Set(responses.map(({ json }) => json.id)).size, 1);
  const waitResponse = await api.post("/v1/runs?wait=true", body, key);
  assert.equal(waitResponse.json.report.results[0].requests.ok, 4);
  const other = { manifest: engine.createManifest({ requests: 5 }) };
  assertProblem(await api.post("/v1/runs", other, key), 409, "idempotency_key_reused");
  assert.deepEqual([engine.getPostRequests().length, api.store.files.list("runs").length], [4, 1]);
});

test("a rejected warm-up request is reported with the engine's error message", async () => {
  const createRejection = () =>
    Response.json({ error: { message: "no such model" } }, { status: 404 });
  await using engine = startEngine(({ method }) =>
    method === "POST" ? createRejection() : undefined
  );
  await using api = await startService();
  const response = await api.post("/v1/runs?wait=true", {
    manifest: engine.createManifest({ warmup: 1 }),
  });
  assert.ok(response.status < 500);
  assert.match(response.text, /no such model/);
  assert.equal(engine.getPostRequests().length, 1);
});

test("the demo needs no allowed target", async () => {
  await using api = await startService({ hostname: null });
  const { id } = (await api.post("/v1/demo")).json;
  const run = await api.waitForState(id, "completed");
  assert.deepEqual([run.simulated, run.engines.length], [true, 2]);
});

test("an in-memory store evicts its oldest runs", async () => {
  await using engine = startEngine();
  await using api = await startService({ limits: { runs_in_memory: 1 } });
  const paths = [];
  for (let count = 0; count < 3; count++) {
    const { headers } = await api.post("/v1/runs?wait=true", { manifest: engine.createManifest() });
    paths.push(headers.get("location"));
  }
  const responses = await Promise.all(paths.map((path) => api.get(path)));
  assert.deepEqual(responses.map(({ status }) => status), [404, 200, 200]);
});
