import * as fc from "fast-check";
import { fetchServerInfo } from "../../lib/engines/server_info.ts";
import { resetCache } from "../../lib/engines/cache_reset.ts";
import { parseMetricsSnapshot } from "../../lib/engines/prometheus.ts";
import { mergeServerMetrics } from "../../lib/engines/metrics_scraper.ts";
import { startMockEngine } from "../support/mock_engine.ts";
import { assert, test } from "../support/test.ts";

const EMPTY_SNAPSHOT = { queue: null, kvUsage: null, hits: null, queries: null };

test("series are summed, KV usage is their maximum, and a metric name must match exactly", () => {
  const text = [
    "# HELP vllm:num_requests_waiting 99",
    'vllm:num_requests_waiting{engine="0",model_name="a} 7"} 2.0',
    'vllm:num_requests_waiting{engine="1"} 3 1700000000000',
    'vllm:num_requests_waiting_by_reason{reason="capacity"} 5.0',
    'vllm:kv_cache_usage_perc{engine="0"} 0.25',
    'vllm:kv_cache_usage_perc{engine="1"} 0.5',
    "vllm:prefix_cache_hits_total 1.2e+03",
    "vllm:external_prefix_cache_hits_total 9",
    "vllm:prefix_cache_queries_total NaN",
  ].join("\r\n");
  assert.deepEqual(parseMetricsSnapshot(text), {
    queue: 5,
    kvUsage: 0.5,
    hits: 1209,
    queries: null,
  });
});

test("the queue depth of SGLang, llama.cpp and TGI is parsed", () => {
  for (const name of ["sglang:num_queue_reqs", "llamacpp:requests_deferred", "tgi_queue_size"]) {
    assert.deepEqual(parseMetricsSnapshot(`${name} 4\n`), { ...EMPTY_SNAPSHOT, queue: 4 });
  }
});

test("the queue depth is null or a finite count for any input", async () => {
  const value = fc.oneof(fc.string(), fc.double().map(String), fc.constant("1e308"));
  const isCount = (values) => {
    const { queue } = parseMetricsSnapshot(
      values.map((text) => `tgi_queue_size ${text}`).join("\n"),
    );
    return queue === null || (Number.isFinite(queue) && queue >= 0);
  };
  await fc.assert(fc.property(fc.array(value), isCount), { seed: 1 });
});

test("merging repeats takes the maximum gauges and the mean hit share", () => {
  const createMetrics = (max_queue, cache_hit_share) => (
    { max_queue, max_kv_usage: null, cache_hit_share, samples: [] }
  );
  const merged = mergeServerMetrics([
    createMetrics(1, 0.25),
    createMetrics(4, null),
    createMetrics(null, 0.75),
  ]);
  assert.deepEqual(merged, createMetrics(4, 0.5));
  assert.equal(mergeServerMetrics([]), null);
});

test("only the version is read from SGLang's settings, with an echoed key redacted", async () => {
  await using engine = await startMockEngine(undefined, {
    gets: {
      "/v1/models": { data: [{ id: "m", owned_by: "sglang", max_model_len: 41234 }] },
      "/server_info": { version: "0.5 for 1234", api_key: "launch-secret" },
    },
  });
  const headers = { authorization: "Bearer 1234" };
  const { claims } = await fetchServerInfo({ endpoint: `${engine.url}/v1`, headers }, "m");
  assert.deepEqual(claims, { version: "0.5 for [redacted]", models: ["m"], context_length: 41234 });
});

test("a cache reset succeeds only if the response body confirms it", async () => {
  const cases = [
    [{ "/reset_prefix_cache": "" }, true],
    [{ "/reset_prefix_cache": { success: true } }, true],
    [{ "/flush_cache": "Cache flushed.\nPlease check backend logs" }, true],
    [{ "/reset_prefix_cache": { success: false } }, false],
    [{ "/reset_prefix_cache": "<html>Welcome</html>", "/flush_cache": { status: "up" } }, false],
    [{}, false],
  ];
  for (const [gets, expected] of cases) {
    await using engine = await startMockEngine(undefined, { gets });
    const error = await resetCache({ endpoint: engine.url, headers: {} });
    assert.equal(error === undefined, expected, JSON.stringify(gets));
    // That route would shut down `transformers serve`.
    assert.ok(engine.controlRequests.every(({ path }) => path !== "/reset"));
  }
});
