import { join } from "node:path";
import { evaluateGate } from "../../lib/analysis/gate.ts";
import { computeMetrics } from "../../lib/analysis/metrics.ts";
import { SampleAccumulator } from "../../lib/analysis/sample_accumulator.ts";
import { isQueueGrowing } from "../../lib/analysis/saturation.ts";
import { formatReport } from "../../lib/cli/report_text.ts";
import { toVllmResults } from "../../lib/reports/exporters.ts";
import { prepareRun } from "../../lib/runner/prepare_run.ts";
import { startSimulator } from "../../lib/simulator/server.ts";
import { SimulatorSettings } from "../../lib/simulator/settings.ts";
import { createAudioTrace } from "../../mod.ts";
import * as v from "valibot";
import { createAudioRows, createWav, startBodyServer, WAV_HEADER_BYTES } from "../support/audio.ts";
import { createRunInput, runPipeline } from "../support/pipeline.ts";
import { startService } from "../support/service.ts";
import { createTemporaryDirectory } from "../support/temporary_directory.ts";
import { assert, test } from "../support/test.ts";

const createEmbeddings = (count) => ({ data: Array(count).fill({ embedding: [0.5, 0.5] }) });
const embedAll = ({ body }) => createEmbeddings([body.input].flat().length);
const SYNTHETIC = { api: "embeddings", synthetic: { input_tokens: 8 } };
const AUDIO = { trace: createAudioRows(createWav(0.5), createWav(2)) };

function startTestSimulator() {
  const server = startSimulator(v.parse(SimulatorSettings, { model: "mock", ttft_ms: 1 }));
  const url = `http://127.0.0.1:${server.addr.port}`;
  return { url, [Symbol.asyncDispose]: () => server.shutdown() };
}

test("a batched run reports items per second, and omits the metrics of streams", async () => {
  await using server = startTestSimulator();
  for (const [api, tokenCount] of [["embeddings", 96], ["rerank", 288], ["rerank-tei", null]]) {
    const { report, result } = await runPipeline(server.url, {
      workload: { ...SYNTHETIC, api, batch_size: 4, requests: 3, warmup: 1 },
    });
    const { items_per_second, requests_per_second } = result.throughput;
    assert.deepEqual([result.requests.ok, result.tokens.input], [3, tokenCount]);
    assert.ok(Math.abs(items_per_second - 4 * requests_per_second) < 1e-4);
    assert.equal(result.binding.requests_sha256, result.sent_sha256);
    assert.match(formatReport(report), /items\/s/);
    assert.doesNotMatch(formatReport(report), /TTFT|TPOT|ITL|output tokens|reply tokens/);
    const side = { name: "a", report, result };
    const { status, checks } = evaluateGate([{ baseline: side, candidate: side }], 5);
    assert.deepEqual(
      [status, checks.map(({ metric }) => metric)],
      ["passed", ["e2e_p50_ms", "requests_per_second", "error_rate"]],
    );
  }
});

test("consecutive rows form a batch, which is salted and due with its last row", async () => {
  await using server = startBodyServer(embedAll);
  const trace = [..."abcde"].map((text_input, index) => ({ text_input, timestamp: 10 * index }));
  const fields = { trace, load: [{ speedup: 1 }] };
  const workload = { api: "embeddings", batch_size: 2 };
  const { lines } = await runPipeline(server.url, { ...fields, workload });
  assert.deepEqual(lines.map(({ due_ms, items }) => [due_ms, items]), [[0, 2], [20, 2], [30, 1]]);
  const inputs = server.posts.splice(0).flatMap(({ body }) => body.input);
  assert.deepEqual(inputs.map((text) => text.split("\n")[1]).sort(), [..."abcde"]);
  await runPipeline(server.url, {
    trace,
    workload: { ...workload, requests: 2, cache: "verbatim" },
  });
  assert.deepEqual(server.posts.map(({ body }) => body.input), [["a", "b"], ["c", "d"]]);
});

test("a recorded body keeps its form, and its own items are counted", async () => {
  await using server = startBodyServer(embedAll);
  const bodies = [{ input: "a" }, { input: ["a", "b"], dimensions: 2 }];
  const { lines } = await runPipeline(server.url, {
    trace: bodies.map((payload) => ({ payload })),
    workload: { api: "embeddings", cache: "verbatim" },
  });
  assert.deepEqual(
    server.posts.map(({ body }) => body),
    bodies.map((body) => ({ model: "mock", ...body })),
  );
  assert.deepEqual(lines.map(({ outcome, items }) => [outcome, items]), [["ok", 1], ["ok", 2]]);
});

test("a response fails unless it has the requested number of results", async () => {
  const oneResult = { results: [{ index: 1, relevance_score: 0.5 }] };
  for (
    const [reply, workload, outcome] of [
      [createEmbeddings(0), {}, "empty_reply"],
      [createEmbeddings(2), {}, "stream_error"],
      [createEmbeddings(4), {}, "stream_error"],
      [oneResult, { api: "rerank" }, "stream_error"],
      [oneResult, { api: "rerank", extra: { top_n: 1 } }, "ok"],
    ]
  ) {
    await using server = startBodyServer(() => reply);
    const { lines } = await runPipeline(server.url, {
      workload: { ...SYNTHETIC, batch_size: 3, ...workload },
    });
    assert.equal(lines[0].outcome, outcome);
  }
});

test("a setting that the API does not support is rejected", async () => {
  const conversation = [{ session_id: "s", text_input: "a" }, { session_id: "s", text_input: "b" }];
  const payloads = [{ payload: { input: "a" } }];
  for (
    const [fields, pattern] of [
      [{ workload: SYNTHETIC, slo: { ttft_ms: 5 } }, /slo.ttft_ms needs streamed/],
      [{ workload: { api: "embeddings" } }, /output_tokens does not apply/],
      [{ workload: { batch_size: 2 } }, /batch_size does not apply to the chat/],
      [{ workload: { synthetic: { input_tokens: 8 } } }, /output_tokens is required/],
      [{ workload: { api: "transcription" } }, /needs audio files/],
      [{ workload: { api: "embeddings" }, trace: conversation }, /has conversations/],
      [{ workload: { api: "embeddings", batch_size: 2 }, trace: payloads }, /cannot be combined/],
      [AUDIO, /transcription request/],
    ]
  ) await assert.rejects(prepareRun(createRunInput("http://127.0.0.1:1", fields)), pattern);
});

test("queue growth follows E2E without streaming", () => {
  for (const growth of [0, 0.2]) {
    const samples = new SampleAccumulator(null);
    for (let index = 0; index < 300; index++) {
      const times = { due_ms: 10 * index, sent_ms: 10 * index, e2e_ms: 20 + growth * 10 * index };
      const record = { outcome: "ok", turn: 0, held_ms: 0, gaps_ms: [], streamed: false };
      samples.add({ ...record, ...times, index, ttft_ms: null, tpot_ms: null });
    }
    const metrics = computeMetrics([samples]);
    assert.ok(Math.abs(metrics.queue_growth - growth) < 0.002);
    assert.equal(isQueueGrowing({ ...metrics, load: { rate: 100 } }), growth > 0);
  }
});

test("transcription repeats its clips, salts their lowest bits and reports the real-time factor", async () => {
  await using server = startBodyServer(() => ({ text: "a tone" }));
  const { report, result, lines } = await runPipeline(server.url, {
    ...AUDIO,
    workload: { api: "transcription", requests: 3, extra: { language: "en" } },
  });
  assert.deepEqual(lines.map(({ audio_seconds }) => audio_seconds), [0.5, 2, 0.5]);
  const factors = lines.map(({ e2e_ms, audio_seconds }) => e2e_ms / 1000 / audio_seconds);
  assert.ok(Math.abs(result.real_time_factor.max - Math.max(...factors)) < 1e-5);
  const [{ rtfx, duration }] = toVllmResults(report);
  assert.ok(Math.abs(rtfx * duration - 3) < 0.01);
  assert.deepEqual(report.notes, []);

  const { file, ...fields } = server.posts[0].body;
  assert.deepEqual(fields, { model: "mock", response_format: "json", language: "en" });
  const [first, third] = [await file.bytes(), await server.posts[2].body.file.bytes()];
  assert.notDeepEqual(first, third);
  const original = createWav(0.5);
  assert.equal(first.length, original.length);
  assert.ok(original.every((byte, offset) => {
    const isLowByte = offset >= WAV_HEADER_BYTES && offset % 2 === 0;
    return (byte ^ first[offset]) <= Number(isLowByte);
  }));
});

test("an audio directory is uploaded as a trace, and transcribed over REST", async () => {
  using directory = createTemporaryDirectory();
  const files = { "b.WAV": createWav(2), "a.wav": createWav(0.5), "a.txt": "", "._a.wav": "" };
  for (const [name, content] of Object.entries(files)) {
    Deno.writeFileSync(join(directory.path, name), new Uint8Array(content));
  }
  const trace = await createAudioTrace(directory.path);
  const expected = AUDIO.trace.map((row) => `${JSON.stringify(row)}\n`).join("");
  assert.equal(new TextDecoder().decode(trace), expected);

  await using engine = startTestSimulator();
  await using service = await startService();
  const { sha256: trace_sha256 } = (await service.post("/v1/traces", trace)).json;
  const workload = { api: "transcription", trace_sha256, warmup: 1 };
  const { manifest } = createRunInput(engine.url, { ...AUDIO, workload });
  const { json } = await service.post("/v1/runs?wait=true", { manifest: JSON.parse(manifest) });
  assert.equal(json.report.results[0].real_time_factor.count, 2);

  Deno.writeTextFileSync(join(directory.path, "c.mp3"), "not audio");
  await assert.rejects(createAudioTrace(directory.path), /c\.mp3 is not WAV/);
});
