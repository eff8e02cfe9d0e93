import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { fetchAndResetStats } from "../../lib/simulator/calibration_stats.ts";
import { startCalibrationServer } from "../../lib/executor/calibration_server.ts";
import { runPipeline } from "../support/pipeline.ts";
import { assert, test } from "../support/test.ts";

const ZERO_LATENCY = { ttft_ms: 0, itl_ms: 0 };

for (const [api, transport] of [["chat", "socket"], ["completions", "fetch"]]) {
  test(`the calibration server counts ${api} requests and events on ${transport}`, async () => {
    using server = await startCalibrationServer({ ttft_ms: 20, itl_ms: 2 });
    const startEpochMs = Date.now();
    const { result, lines, report } = await runPipeline(server.url, {
      workload: { api, synthetic: { input_tokens: 30_000, output_tokens: 5 }, requests: 6 },
      load: [{ concurrency: 3 }],
      client: { transport },
    });
    assert.deepEqual([result.requests.ok, result.tokens.output, report.simulated], [6, 30, true]);
    assert.ok(
      lines.every((record) => record.gaps_ms.length === 4 && record.finish_reason === "length"),
    );

    const stats = await fetchAndResetStats(server.url);
    assert.deepEqual([stats.requests, stats.events], [6, 30]);
    assert.ok(stats.peak_streams >= 1 && stats.peak_streams <= 3);
    assert.ok(stats.request_bytes > 6 * 30_000);
    // Only lower bounds hold on a loaded machine.
    assert.ok(stats.mean_ttft_ms >= 20 && stats.mean_e2e_ms >= stats.mean_ttft_ms + 4 * 2);
    assert.ok(Math.abs(stats.first_request_epoch_ms - startEpochMs) < 600_000);
    const resetStats = await fetchAndResetStats(server.url);
    assert.deepEqual([resetStats.requests, resetStats.mean_ttft_ms], [0, null]);
  });
}

test("the calibration server reads a request that arrives in one-byte chunks", async () => {
  using server = await startCalibrationServer(ZERO_LATENCY);
  const body = '{"max_completion_tokens": 1}';
  const head = `POST /v1/completions HTTP/1.1\r\nContent-Length: ${body.length}\r\n\r\n`;
  const socket = connect(Number(new URL(server.url).port), "127.0.0.1").setNoDelay(true);
  for (const byte of head + body) await new Promise((resolve) => socket.write(byte, resolve));
  const reply = await text(socket.end());
  assert.match(reply, /"completion_tokens":1,.*data: \[DONE\]\n\n\r\n0\r\n\r\n$/s);
});

test("the calibration server responds to probes without counting them", async () => {
  using server = await startCalibrationServer(ZERO_LATENCY);
  const fetchStatus = async (path, init?) => {
    const response = await fetch(server.url + path, init);
    await response.json();
    return response.status;
  };
  assert.equal(await fetchStatus("/health"), 200);
  assert.equal(await fetchStatus("/v1/models"), 200);
  assert.equal(await fetchStatus("/tokenize", { method: "POST", body: "{}" }), 404);
  assert.equal((await fetchAndResetStats(server.url)).events, 0);
});
