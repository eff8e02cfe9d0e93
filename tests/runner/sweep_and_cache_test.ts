import {
  DONE,
  formatEvent,
  formatFinish,
  formatToken,
  sendCompletion,
  sleep,
  startMockEngine,
} from "../support/mock_engine.ts";
import { runPipeline } from "../support/pipeline.ts";
import { assert, test } from "../support/test.ts";

const RECORDED = [{ messages: [{ role: "user", content: "Hello" }], max_tokens: 2 }];

const createCachedHandler = (prompt_tokens, cached_tokens) => (reply) =>
  reply.end(
    formatToken() + formatFinish() + formatEvent({
      choices: [],
      usage: { prompt_tokens, completion_tokens: 2, prompt_tokens_details: { cached_tokens } },
    }) + DONE,
  );

test("a sweep runs its loads in order, each with its own binding and prompts", async () => {
  await using engine = await startMockEngine();
  const load = [{ concurrency: 2 }, { rate: 200 }, { rate: 400, concurrency: 1 }];
  const { report: { results } } = await runPipeline(engine.url, {
    load,
    workload: { requests: 3 },
  });
  assert.deepEqual(
    results.map(({ step, load, requests }) => [step, load, requests.ok]),
    load.map((stepLoad, step) => [step, stepLoad, 3]),
  );
  assert.equal(new Set(results.map(({ binding }) => binding.workload_sha256)).size, 3);
  assert.equal(new Set(engine.posts.map(({ text }) => text)).size, 9);
});

test("repeats rotate the engine order, and send every engine the same freshly salted bodies", async () => {
  const order = [];
  const startRecordingEngine = (name) =>
    startMockEngine((reply, post) => (order.push(name), sendCompletion(reply, post)));
  await using a = await startRecordingEngine("a");
  await using b = await startRecordingEngine("b");
  const engines = { a: { endpoint: a.url }, b: { endpoint: b.url } };
  const { result } = await runPipeline(a.url, { engines, repeats: 4 });
  assert.equal(order.join(""), "abbaabba");
  const [bodiesA, bodiesB] = [a, b].map(({ posts }) => posts.map(({ text }) => text));
  assert.deepEqual(bodiesA, bodiesB);
  assert.equal(new Set(bodiesA).size, 4);

  const values = result.repeats.map(({ e2e_p50_ms }) => e2e_p50_ms);
  const mean = values.reduce((sum, ms) => sum + ms) / 4;
  const deviation = Math.sqrt(values.reduce((sum, ms) => sum + (ms - mean) ** 2, 0) / 3);
  assert.ok(Math.abs(result.intervals.e2e_p50_ms.high - (mean + 3.182446 * deviation / 2)) < 1e-3);
});

test("--cache reset empties the cache before each repeat, and salts each too", async () => {
  const postsAtReset = [];
  const handleReset = () => (postsAtReset.push(engine.posts.length), "");
  await using engine = await startMockEngine(sendCompletion, {
    gets: { "/reset_prefix_cache": handleReset },
  });
  const { report } = await runPipeline(engine.url, { repeats: 3, workload: { cache: "reset" } });
  assert.deepEqual([report.cache.state, postsAtReset], ["RESET", [0, 1, 2]]);
  assert.equal(new Set(engine.posts.map(({ text }) => text)).size, 3);
});

test("an engine that cannot reset its cache is not measured", async () => {
  await using engine = await startMockEngine();
  const { report } = await runPipeline(engine.url, { workload: { cache: "reset" } });
  assert.deepEqual([report.verdict.state, engine.posts], ["BLOCKED", []]);
  assert.match(report.verdict.reasons[0], /did not reset its cache/);
});

test("recorded prompts are SALTED by default, and UNCONTROLLED if verbatim", async () => {
  await using engine = await startMockEngine();
  const verbatimRun = await runPipeline(engine.url, {
    trace: RECORDED,
    workload: { cache: "verbatim" },
  });
  assert.equal(verbatimRun.report.cache.state, "UNCONTROLLED");
  assert.match(verbatimRun.report.notes.join(), /may have been warm/);
  const saltedRun = await runPipeline(engine.url, { trace: RECORDED, repeats: 2 });
  assert.equal(saltedRun.report.cache.state, "SALTED");
  assert.equal(new Set(engine.posts.map(({ text }) => text)).size, 3);
  assert.ok(engine.controlRequests.every(({ method }) => method === "GET"));
});

test("a note reports cache hits above the workload's ideal share", async () => {
  // Of four prompts of 1,024 tokens, the last three repeat 512: 37.5%.
  const trace = [1, 2, 3, 4].map((id) => (
    { timestamp: 0, input_length: 1024, output_length: 2, hash_ids: [0, id] }
  ));
  for (const [cached, isWarm] of [[384, false], [1000, true]]) {
    await using engine = await startMockEngine(createCachedHandler(1024, cached));
    const { report, result } = await runPipeline(engine.url, { trace });
    assert.deepEqual([report.cache.ideal_share, result.tokens.cached], [0.375, 4 * cached]);
    assert.equal(/cache was warm/.test(report.notes.join()), isWarm);
  }
});

test("server metrics cover only the step, and the server info is recorded", async () => {
  const scraped = Promise.withResolvers();
  let scrapes = 0;
  const renderMetrics = () => {
    if (engine.posts.length > 0 && ++scrapes === 2) scraped.resolve();
    const sent = engine.posts.length;
    return `vllm:num_requests_waiting ${3 * sent}\nvllm:kv_cache_usage_perc ${sent / 2}\n` +
      `vllm:prefix_cache_hits_total ${900 + 25 * sent}\n` +
      `vllm:prefix_cache_queries_total ${1000 + 100 * sent}\n`;
  };
  await using engine = await startMockEngine(
    (reply, post) => scraped.promise.then(() => sendCompletion(reply, post)),
    { gets: { "/metrics": renderMetrics, "/version": { version: "1.2.3" } } },
  );
  const { report, result: { server } } = await runPipeline(engine.url);
  assert.deepEqual([server.max_queue, server.max_kv_usage, server.cache_hit_share], [3, 0.5, 0.25]);
  assert.ok(server.samples.some(({ queue }) => queue === 3));
  assert.equal(report.engines.a.claims.version, "1.2.3");
});

const BROKEN_METRICS_HANDLERS = {
  "is missing": () => null,
  "fails": (reply) => void reply.respond(500, "oops"),
  "is a web page": () => "<html></html>",
  "closes the connection": (reply) => void reply.socket.destroy(),
  "is not HTTP": (reply) => void reply.socket.end("\0\0\0"),
  "is huge": () => `tgi_queue_size 1\n${"#".repeat(5 << 20)}`,
  "never responds": () => undefined,
};
for (const [fault, handler] of Object.entries(BROKEN_METRICS_HANDLERS)) {
  test(`a /metrics that ${fault} is requested once, and does not affect the run`, async () => {
    await using engine = await startMockEngine(sendCompletion, { gets: { "/metrics": handler } });
    const { result } = await runPipeline(engine.url, { repeats: 2 });
    assert.deepEqual([result.requests.ok, result.server], [2, null]);
    assert.equal(engine.controlRequests.filter(({ path }) => path === "/metrics").length, 1);
  });
}

test("server metrics are null if /metrics fails during the step", async () => {
  const handleScrape = (reply) =>
    engine.posts.length ? void reply.socket.destroy() : "tgi_queue_size 0";
  await using engine = await startMockEngine(
    (reply, post) => sleep(400).then(() => sendCompletion(reply, post)),
    { gets: { "/metrics": handleScrape } },
  );
  const { result } = await runPipeline(engine.url);
  assert.deepEqual([result.requests.ok, result.server.cache_hit_share], [1, null]);
});

test("server_metrics: false sends no /metrics request", async () => {
  await using engine = await startMockEngine();
  await runPipeline(engine.url, { client: { server_metrics: false } });
  assert.ok(engine.controlRequests.every(({ path }) => path !== "/metrics"));
});

test("a cancelled step has the run's abort reason, and a planned count only if it has one", async () => {
  const cases = [
    [{ requests: 50 }, /^shutdown after \d+ of 50 planned requests$/],
    [{ duration_seconds: 30 }, /^shutdown after \d+ requests?$/],
  ];
  for (const [limit, expected] of cases) {
    const controller = new AbortController();
    await using engine = await startMockEngine((reply, post) => {
      if (post.index < 2) return sendCompletion(reply, post);
      controller.abort("shutdown");
    });
    const workload = { requests: undefined, ...limit };
    const { result } = await runPipeline(engine.url, { workload }, { signal: controller.signal });
    assert.match(result.reasons[0], expected);
  }
});
