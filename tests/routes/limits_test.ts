import { once } from "node:events";
import { connect } from "node:net";
import { sleep } from "../support/mock_engine.ts";
import { assertProblem, startEngine, startService, waitUntil } from "../support/service.ts";
import { assert, test } from "../support/test.ts";

const createSynthetic = (input_tokens, rest = {}) => ({ input_tokens, output_tokens: 2, ...rest });

/** A Mooncake trace with a request of `tokenCount` tokens every `intervalMs`. */
function createTrace(rowCount, tokenCount, intervalMs) {
  return Array.from(
    { length: rowCount },
    (_, index) =>
      JSON.stringify({ timestamp: index * intervalMs, input_length: tokenCount, output_length: 2 }),
  ).join("\n");
}

test("a plan with too many bytes in flight is rejected, for every load profile", async () => {
  await using engine = startEngine();
  await using api = await startService();
  const timed = { requests: undefined, duration_seconds: 60 };
  const search = { search: {}, slo: { ttft_ms: 100 } };
  const traced = { synthetic: undefined, requests: undefined };
  const trace = createTrace(100, 1e6, 60_000);
  for (
    const [workload, load, rest, traceText] of [
      [{ ...timed, synthetic: createSynthetic(1e7) }, { concurrency: 10_000 }],
      [{ ...timed, synthetic: createSynthetic({ min: 1, max: 1e7 }) }, { concurrency: 100 }],
      [{ ...timed, synthetic: createSynthetic(1e6) }, { rate: 20 }],
      [{ ...timed, images: 10, image_size: "4096x4096" }, { concurrency: 100 }],
      [{ ...timed, synthetic: createSynthetic(1e5, { turns: 1000 }) }, { concurrency: 1 }],
      [{ ...timed, synthetic: createSynthetic(5e6) }, { rate: 0.1 }, { client: { threads: 32 } }],
      [{ requests: undefined, synthetic: createSynthetic(1e6) }, { concurrency: 100 }, search],
      [{ synthetic: createSynthetic(3e6) }, { concurrency: 2 }, { client: { store_text: true } }],
      [{ synthetic: createSynthetic(5e6, { turns: 2 }) }, { concurrency: 1 }],
      [traced, { concurrency: 100 }, {}, trace],
      [traced, { speedup: 1000 }, {}, trace],
    ]
  ) {
    const manifest = engine.createManifest(workload, { load: [load], ...rest });
    const response = await api.post("/v1/runs", { manifest, trace: traceText });
    assertProblem(response, 413, "load_too_large");
    assert.equal(response.json.problems[0].path, "load.0");
  }
  assert.deepEqual(engine.requests, []);
});

test("a plan is accepted if its timing or its concurrency limit keeps few bytes in flight", async () => {
  await using engine = startEngine();
  // Each request is about 50 kB, so ten fit and a hundred do not.
  await using api = await startService({ limits: { in_flight_bytes: 600_000 } });
  const load = [{ speedup: 1 }, { speedup: 1000, concurrency: 10 }, { concurrency: 10 }];
  const manifest = engine.createManifest({ synthetic: undefined, requests: undefined }, { load });
  const trace = createTrace(100, 10_000, 2000);
  assert.equal((await api.post("/v1/preflight", { manifest, trace })).status, 200);
});

for (
  const [name, limits, workload, load, expected] of [
    // The plan starts 25 sessions of 50 kB within the timeout; sessions between turns add to that.
    [
      "bytes",
      { in_flight_bytes: 3e6 },
      {
        synthetic: createSynthetic(5000, { turns: 2, think_ms: 60_000 }),
        requests: 4000,
        timeout_seconds: 0.5,
      },
      { rate: 100, arrival: "constant" },
      /3,000,000 bytes of requests in flight/,
    ],
    ["requests", { requests: 20 }, { requests: undefined, duration_seconds: 600 }, {
      concurrency: 1,
    }, /20 requests/],
    ["streams", { concurrency: 5 }, { requests: 4000 }, { rate: 50 }, /5 streams/],
  ]
) {
  test(`a run that exceeds the limit on ${name} is stopped with a partial report`, async () => {
    await using engine = startEngine();
    await using api = await startService({ limits });
    if (name === "streams") engine.hold();
    const manifest = engine.createManifest(workload, { load: [load] });
    const { id } = (await api.post("/v1/runs", { manifest })).json;
    const { error, verdict } = await api.waitForState(id, "interrupted");
    assert.deepEqual([error.code, verdict], ["load_too_large", "INVALID"]);
    assert.match(error.message, expected);
  });
}

test("the bytes of ended requests do not count towards the limit", async () => {
  await using engine = startEngine();
  await using api = await startService({ limits: { in_flight_bytes: 250_000 } });
  const manifest = engine.createManifest({
    synthetic: createSynthetic(5000, { turns: 2 }),
    requests: 40,
  });
  const { id } = (await api.post("/v1/runs", { manifest })).json;
  await api.waitForState(id, "completed");
  assert.equal(engine.getPostRequests().length, 40);
});

/** Declares `declaredBytes`, or with null a chunked body, and sends `sentBytes` of it. */
async function startUpload(api, path, declaredBytes, sentBytes) {
  const socket = connect(Number(new URL(api.url).port), "127.0.0.1").on("error", () => {});
  const framing = declaredBytes
    ? `Content-Length: ${declaredBytes}\r\n\r\n`
    : `Transfer-Encoding: chunked\r\n\r\n${sentBytes.toString(16)}\r\n`;
  await once(socket, "connect");
  socket.write(`POST ${path} HTTP/1.1\r\nHost: localhost\r\n${framing}${" ".repeat(sentBytes)}`);
  const response = new Promise((resolve) => socket.once("data", (data) => resolve(String(data))));
  return { socket, response, [Symbol.dispose]: () => socket.destroy() };
}

test("buffered bodies are bounded in total over all routes", async () => {
  await using api = await startService({ limits: { buffered_body_bytes: 1000 } });
  using first = await startUpload(api, "/v1/verify", 500, 400);
  using _second = await startUpload(api, "/v1/runs", null, 400);
  await waitUntil("both bodies to be buffered", () => api.service.bufferedBytes === 800);
  const body = "{}".padEnd(300);
  for (const path of ["/v1/runs", "/v1/preflight", "/v1/verify", "/v1/compare"]) {
    assertProblem(await api.post(path, body), 429, "too_many_bytes");
    assertProblem(await api.post(path, new Blob([body]).stream()), 429, "too_many_bytes");
  }
  assert.equal((await api.get("/v1/runs")).status, 200);
  first.socket.destroy();
  await waitUntil("the first body to be released", () => api.service.bufferedBytes === 400);
  assertProblem(await api.post("/v1/runs", body), 400, "invalid_request");
  assert.equal(api.service.bufferedBytes, 400);
});

test("a body that stalls or is below the minimum rate times out", async () => {
  await using api = await startService({ limits: { body_idle_seconds: 0.3 } });
  using stalled = await startUpload(api, "/v1/verify", 2e6, 1e6);
  using trace = await startUpload(api, "/v1/traces", null, 100);
  using slow = await startUpload(api, "/v1/runs", 1e6, 1);
  const timer = setInterval(() => slow.socket.write(" "), 20);
  const responses = await Promise.all([stalled.response, trace.response, slow.response]);
  clearInterval(timer);
  for (const response of responses) assert.match(response, /^HTTP\/1.1 408/);
  assert.equal(api.service.bufferedBytes, 0);
  assert.deepEqual(api.store.files.list("scratch"), []);
});

test("a body at the minimum rate may take longer than body_idle_seconds", async () => {
  await using api = await startService({ limits: { body_idle_seconds: 1 } });
  using upload = await startUpload(api, "/v1/runs", 15 * 20_000, 0);
  for (let chunkCount = 0; chunkCount < 15; chunkCount++) {
    await sleep(100);
    upload.socket.write(" ".repeat(20_000));
  }
  assert.match(await upload.response, /^HTTP\/1.1 400/);
});

test("a body within the size limit is rejected if parsing it would exhaust memory", async () => {
  await using api = await startService();
  for (const unit of [" ", "[],"]) {
    assertProblem(await api.post("/v1/verify", `[${unit.repeat(14e6)}0]`), 413, "too_large");
  }
});
