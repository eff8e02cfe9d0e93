import * as v from "valibot";
import { PrefixCache, tokenizePrompt } from "../../lib/simulator/prefix_cache.ts";
import { startSimulator } from "../../lib/simulator/server.ts";
import { SimulatorSettings } from "../../lib/simulator/settings.ts";
import { createWorkspace, spawnCli } from "../support/cli.ts";
import { runPipeline } from "../support/pipeline.ts";
import { assert, test } from "../support/test.ts";

const ZERO_LATENCY = {
  model: "mock",
  ttft_ms: 0,
  prefill_ms_per_token: 0,
  itl_ms: 0,
  itl_ms_per_request: 0,
};

async function runSimulated(settings, fields) {
  await using server = startSimulator(v.parse(SimulatorSettings, { ...ZERO_LATENCY, ...settings }));
  return await runPipeline(`http://127.0.0.1:${server.addr.port}`, fields);
}

test("the cache holds complete leading blocks, and evicts the least recently used", () => {
  const cache = new PrefixCache(48);
  const insertBlocks = (...blocks) =>
    cache.insertPrompt(
      tokenizePrompt(blocks.map((word) => `${word} `.repeat(16)).join("") + "tail"),
    );
  assert.deepEqual([
    insertBlocks("a", "b"),
    insertBlocks("a", "c"),
    insertBlocks("a", "b"),
    insertBlocks("b"),
  ], [0, 16, 32, 0]);
  assert.equal(insertBlocks("a", "c"), 16);
});

test("prefill time covers only uncached tokens, and the report is labelled as simulated", async () => {
  const synthetic = { input_tokens: 200, output_tokens: 2, prefix_tokens: 160 };
  const { lines, report } = await runSimulated({ prefill_ms_per_token: 1 }, {
    workload: { synthetic, requests: 2 },
  });
  assert.deepEqual(lines.map(({ input_tokens, cached_tokens }) => [input_tokens, cached_tokens]), [[
    200,
    0,
  ], [200, 160]]);
  assert.ok(lines[0].ttft_ms >= 200 && lines[1].ttft_ms >= 40);
  assert.deepEqual([report.simulated, report.cache.ideal_share], [true, 0.4]);
});

test("requests beyond the slots queue, and a batch decodes more slowly", async () => {
  const fields = {
    workload: { synthetic: { input_tokens: 4, output_tokens: 6 }, requests: 3 },
    load: [{ concurrency: 3 }],
  };
  const queued = await runSimulated({ slots: 1, ttft_ms: 100 }, fields);
  assert.ok(queued.result.throughput.duration_seconds >= 0.3);
  const batched = await runSimulated({ ttft_ms: 300, itl_ms_per_request: 20 }, fields);
  assert.ok(batched.result.e2e_ms.min >= 300 + 4 * 40);
});

test("with a replay trace, the simulator emits each request's recorded tokens", async () => {
  using workspace = createWorkspace();
  const trace = [
    { session_id: "s", text_input: "a", output_length: 2, output_token_ids: [5, 6] },
    { session_id: "s", text_input: "b", output_length: 1, output_token_ids: [7] },
    { text_input: "c", output_length: 0, output_token_ids: [] },
  ];
  const child = spawnCli(workspace.directory, [
    "simulate",
    "--port",
    0,
    "--model",
    "mock",
    "--replay-trace",
    workspace.write("t.jsonl", trace),
  ]);
  const reader = child.stdout.getReader();
  try {
    const [url] = /http:\S+/.exec(new TextDecoder().decode((await reader.read()).value));
    const { lines } = await runPipeline(url, {
      trace,
      client: { store_text: true },
      workload: { warmup: 1 },
    });
    assert.deepEqual(lines.map(({ reply_text, output_tokens }) => [reply_text, output_tokens]), [
      [" 5 6", 2],
      [" 7", 1],
      ["", 0],
    ]);
  } finally {
    child.kill();
    await Promise.all([child.status, reader.cancel(), child.stderr.cancel()]);
  }
});
