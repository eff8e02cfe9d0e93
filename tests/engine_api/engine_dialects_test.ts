import { fetchServerInfo } from "../../lib/engines/server_info.ts";
import { resetCache } from "../../lib/engines/cache_reset.ts";
import { parseMetricsSnapshot } from "../../lib/engines/prometheus.ts";
import { MetricsScraper } from "../../lib/engines/metrics_scraper.ts";
import { startMockEngine } from "../support/mock_engine.ts";
import { assert, test } from "../support/test.ts";

const createTarget = ({ url }) => ({ endpoint: url, headers: {} });

test("SGLang's queue is counted once for each data-parallel rank", () => {
  const lines = [];
  for (const [dpRank, total] of [[0, 5], [1, 7]]) {
    for (const [ppRank, tpRank] of [[0, 0], [0, 1], [1, 0], [1, 1]]) {
      for (const [priority, value] of [["", total], ["0", 2], ["9", total - 2]]) {
        const labels = `dp_rank="${dpRank}",moe_ep_rank="${tpRank}",model_name="m",` +
          `pp_rank="${ppRank}",priority="${priority}",tp_rank="${tpRank}"`;
        lines.push(`sglang:num_queue_reqs{${labels}} ${value}.0`);
      }
    }
  }
  assert.equal(parseMetricsSnapshot(lines.join("\n")).queue, 12);
});

test("Dynamo's queue is the sum of its stages, without the deprecated gauge", () => {
  const stages = 'dynamo_frontend_stage_requests{phase="",stage="preprocess"} 1\n' +
    'dynamo_frontend_stage_requests{phase="prefill",stage="dispatch"} 3\n';
  const deprecated = 'dynamo_frontend_queued_requests{model="m"} 6\n';
  assert.equal(parseMetricsSnapshot(deprecated + stages).queue, 4);
  assert.equal(parseMetricsSnapshot(deprecated).queue, 6);
});

test("trtllm-serve's queue and KV cache usage are read", () => {
  const { queue, kvUsage } = parseMetricsSnapshot(
    "trtllm_num_requests_waiting 3\ntrtllm_kv_cache_utilization 0.5",
  );
  assert.deepEqual([queue, kvUsage], [3, 0.5]);
});

// Each series has its value before and after a step; null means that it is absent.
const HIT_FRACTION_CASES = {
  "vLLM with a connector": [0.75, {
    "vllm:prefix_cache_hits_total": [10, 35],
    "vllm:prefix_cache_queries_total": [100, 200],
    "vllm:external_prefix_cache_hits_total": [0, 50],
    "vllm:external_prefix_cache_queries_total": [90, 165],
  }],
  "vLLM with only a connector": [0.5, {
    "vllm:prefix_cache_hits_total": [0, 0],
    "vllm:prefix_cache_queries_total": [0, 0],
    "vllm:external_prefix_cache_hits_total": [0, 50],
    "vllm:external_prefix_cache_queries_total": [100, 200],
  }],
  "SGLang before its first hit": [0, { "sglang:prompt_tokens_total": [100, 200] }],
  "SGLang with its first hits": [0.3, {
    "sglang:prompt_tokens_total": [100, 200],
    'sglang:cached_tokens_total{cache_source="device"}': [null, 20],
    'sglang:cached_tokens_total{cache_source="host"}': [null, 10],
  }],
  "llama.cpp": [0.8, {
    "llamacpp:prompt_tokens_total": [100, 120],
    "llamacpp:prompt_tokens_cached_total": [5, 85],
  }],
  "llama.cpp without a cached-token counter": [null, {
    "llamacpp:requests_deferred": [0, 0],
    "llamacpp:prompt_tokens_total": [100, 120],
  }],
  "Dynamo": [0.4, {
    "dynamo_frontend_cached_tokens_sum": [10, 50],
    "dynamo_frontend_cached_tokens_count": [1, 2],
    "dynamo_frontend_input_sequence_tokens_sum": [100, 200],
  }],
  "trtllm-serve": [0.25, {
    "trtllm_kv_cache_reused_blocks_total": [1, 3],
    "trtllm_kv_cache_missed_blocks_total": [4, 10],
  }, "/prometheus/metrics"],
};

for (const [name, [expected, series, path = "/metrics"]] of Object.entries(HIT_FRACTION_CASES)) {
  test(`cache hit share of ${name}`, async () => {
    let scrapeIndex = 0;
    const renderMetrics = () =>
      Object.entries(series).filter(([, values]) => values[scrapeIndex] !== null)
        .map(([key, values]) => `${key} ${values[scrapeIndex]}\n`).join("");
    await using engine = await startMockEngine(undefined, {
      gets: { "/metrics": [{ iter: 1 }], [path]: renderMetrics },
    });
    const scraper = await MetricsScraper.open(createTarget(engine));
    scrapeIndex++;
    assert.equal((await scraper.stop()).cache_hit_share, expected);
  });
}

test("the context length is the first valid field that an engine lists", async () => {
  const cases = [
    { context_window: 4096 },
    { max_input_tokens: 4096, max_output_tokens: 512 },
    { max_model_len: 0, context_length: "long", context_window: 4096, max_input_tokens: 2048 },
  ];
  for (const fields of cases) {
    const gets = { "/v1/models": { data: [{ id: "m", ...fields }] } };
    await using engine = await startMockEngine(undefined, { gets });
    assert.equal((await fetchServerInfo(createTarget(engine), "m")).claims.context_length, 4096);
  }
});

test("a router's flush counts only if every worker was flushed", async () => {
  const cases = [
    [200, { status: "success" }, true],
    [206, { status: "partial_success", successful: ["a"], failed: [{ worker: "b" }] }, false],
    [200, { successful: ["a", "b"], failed: [] }, true],
    [200, { successful: ["a"], failed: [{ worker: "b" }] }, false],
    [200, { successful: [], failed: [] }, false],
  ];
  for (const [status, body, expected] of cases) {
    const gets = { "/flush_cache": (reply) => reply.respond(status, body) };
    await using engine = await startMockEngine(undefined, { gets });
    assert.equal(
      await resetCache(createTarget(engine)) === undefined,
      expected,
      JSON.stringify(body),
    );
  }
});

test("a reset includes vLLM's connector and SGLang's storage tier", async () => {
  const [localPath, storagePath] = ["/reset_prefix_cache", "/hicache/storage-backend/clear"];
  const externalPath = `${localPath}?reset_external=true`;
  const cases = [
    [{ [externalPath]: "", [localPath]: "" }, externalPath],
    [{ [externalPath]: { success: false }, [localPath]: { success: true } }, localPath],
    [{ "/flush_cache": "Cache flushed.", [storagePath]: "cleared" }, storagePath],
    [
      { "/flush_cache": "Cache flushed.", [storagePath]: (reply) => reply.respond(400, "") },
      storagePath,
    ],
  ];
  for (const [gets, lastPath] of cases) {
    await using engine = await startMockEngine(undefined, { gets });
    assert.equal(await resetCache(createTarget(engine)), undefined);
    assert.equal(engine.controlRequests.at(-1).path, lastPath);
  }
});

test("a reset fails if clearing the storage tier gets no response", async () => {
  await using engine = await startMockEngine(undefined, {
    gets: {
      "/flush_cache": "Cache flushed.",
      "/hicache/storage-backend/clear": (reply) => void reply.socket.destroy(),
    },
  });
  assert.match(await resetCache(createTarget(engine)), /^\/hicache\/storage-backend\/clear: /);
});
