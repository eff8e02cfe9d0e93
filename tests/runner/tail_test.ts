import { parse as parseCsv } from "csv-parse/sync";
import { explainReport } from "../../mod.ts";
import { LagProbe } from "../../lib/executor/lag_probe.ts";
import { setGapLag } from "../../lib/executor/tail_fields.ts";
import { PROTOCOLS } from "../../lib/protocols/registry.ts";
import { parseBodyMetadata, parseHeaderMetadata } from "../../lib/protocols/response_metadata.ts";
import { verifyResults } from "../../lib/reports/verify_report.ts";
import { getFixturePath, readFixture } from "../compatibility/support.ts";
import { AVAILABLE_TRANSPORTS, decodeResponse, toBytes } from "../protocols/support.ts";
import { createWorkspace } from "../support/cli.ts";
import * as mock from "../support/mock_engine.ts";
import { createRunInput, runPipeline } from "../support/pipeline.ts";
import { assertProblem, startService } from "../support/service.ts";
import { assert, test } from "../support/test.ts";

const formatStream = (id, fields = {}) =>
  mock.formatEvent({ id, choices: [{ delta: { content: " x" } }] }) + mock.formatFinish() +
  mock.formatEvent({ id, usage: { prompt_tokens: 8, completion_tokens: 1 }, ...fields }) +
  mock.DONE;

test("each engine's queue and prefill times are converted to ms", () => {
  const seconds = { queue_time: 0.25, prompt_time: 0.5 };
  for (
    const [body, expected] of [
      [{ metrics: { queue_time_ms: 12.3, time_to_first_token_ms: 85.2 } }, [12.3, 85.2]],
      [{ timings: { prompt_ms: 30.5 } }, [undefined, 30.5]],
      [{ x_groq: { usage: seconds } }, [250, 500]],
      [{ usage: seconds }, [250, 500]],
      [{ usage: {}, time_info: seconds }, [250, 500]],
      [{ metrics: { queue_time_ms: -1 }, timings: { prompt_ms: "3" } }, [undefined, undefined]],
    ]
  ) {
    const { queueMs, prefillMs } = parseBodyMetadata(body);
    assert.deepEqual([queueMs, prefillMs], expected);
  }
  for (
    const [headers, expected] of [
      [{ "x-queue-time": "7", "x-inference-time": "90" }, [7, undefined]],
      [{ "x-queue-time": "0.05" }, [undefined, undefined]],
      [{ "fireworks-prefill-queue-duration": "0.25", "fireworks-prefill-duration": "0.5" }, [
        250,
        500,
      ]],
    ]
  ) {
    const { queueMs, prefillMs } = parseHeaderMetadata((name) => headers[name] ?? "");
    assert.deepEqual([queueMs, prefillMs], expected);
  }
});

test("the Messages and Responses APIs give the response's id", () => {
  for (
    const [api, event] of [
      ["messages", { type: "message_start", message: { id: "id_1" } }],
      ["responses", { type: "response.completed", response: { id: "id_1" } }],
    ]
  ) {
    const { response } = decodeResponse(PROTOCOLS[api], [[0, mock.formatEvent(event)]]);
    assert.equal(response.metadata.requestId, "id_1");
  }
});

for (const transport of AVAILABLE_TRANSPORTS) {
  test(`${transport}: a record has the server's id and times, if they are valid`, async () => {
    const key = "sk-0123456789abcdef";
    const metrics = { queue_time_ms: 2, time_to_first_token_ms: 60_000 };
    const responses = [
      ["X-Request-Id: Req_AbC1\r\n", formatStream("body-1", { metrics })],
      ["", formatStream("chatcmpl-2", { timings: { prompt_ms: 1.5 } })],
      ["", formatStream("=cmd|\x1b[2J<b>3")],
      ["", formatStream("4".repeat(129))],
      [`x-request-id: ${key}\r\n`, formatStream("body-5")],
      ["request-id: failed-6\r\n", "{}", 500],
    ];
    await using engine = await mock.startMockEngine(async (reply, { index }) => {
      const [headers, body, status = 200] = responses[index];
      await mock.sleep(10);
      reply.respond(status, body, headers);
    });
    const { lines } = await runPipeline(
      engine.url,
      { workload: { requests: responses.length }, client: { transport } },
      { headers: { a: { authorization: `Bearer ${key}` } } },
    );
    assert.deepEqual(
      lines.map(({ server_request_id }) => server_request_id),
      ["Req_AbC1", "chatcmpl-2", undefined, undefined, "[redacted]", "failed-6"],
    );
    // A prefill of 60 s contradicts the measured TTFT.
    assert.deepEqual(
      lines.slice(0, 2).map((line) => [line.server_queue_ms, line.server_prefill_ms]),
      [[2, undefined], [undefined, 1.5]],
    );
  });
}

test("a blocked event loop is recorded as the client's part of the longest gap", async () => {
  const probe = await LagProbe.open(false);
  probe.start(() => {});
  const firstAt = performance.now();
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 200);
  const gapMs = performance.now() - firstAt;
  await mock.sleep(10);
  probe.stop();
  const [blocked, earlier, later] = [firstAt, firstAt - 5000, firstAt + 60_000].map((startMs) => {
    const record = { gaps_ms: [0, gapMs, 1] };
    setGapLag(record, startMs, probe);
    return record.gap_lag_ms;
  });
  assert.ok(blocked >= 190 && blocked <= gapMs + 0.001, `gap_lag_ms is ${blocked}`);
  assert.deepEqual([earlier, later], [undefined, undefined]);
});

test("long prompts are found on real sockets, and verify recomputes the tail", async () => {
  const [requestCount, longCount] = [48, 6], shortRepliesSent = Promise.withResolvers();
  let remainingCount = requestCount - longCount;
  // Long prompts are answered last, so that they are the slowest on a busy machine too.
  await using engine = await mock.startMockEngine(async (reply, { text, index }) => {
    const prompt_tokens = text.split(" ").length;
    if (prompt_tokens > 400) await shortRepliesSent.promise.then(() => mock.sleep(500));
    else if (--remainingCount === 0) shortRepliesSent.resolve();
    const usage = { prompt_tokens, completion_tokens: 1 };
    reply.respond(200, formatStream(`cmpl-${index}`, { usage }));
  });
  const { report, result, lines, text } = await runPipeline(engine.url, {
    trace: Array.from({ length: requestCount }, (_, index) => ({
      input_length: index < longCount ? 800 : 100,
      output_length: 1,
    })),
    load: [{ concurrency: longCount + 1 }],
  });
  assert.equal(result.tail.ttft.cause, "long_prompts");
  const [slowest] = lines.toSorted((a, b) => b.ttft_ms - a.ttft_ms);
  assert.match(slowest.server_request_id, /^cmpl-\d+$/);
  assert.equal(result.tail.ttft.slowest[0].server_request_id, slowest.server_request_id);
  await verifyResults(report, { bytes: toBytes(text) });
  for (
    const damageStep of [
      ({ tail }) => tail.ttft.cause = "none",
      ({ tail }) => tail.ttft.slowest[0].server_request_id = "other",
      ({ timeline }) => timeline.percentiles.ttft_ms.max[0] = 1e6,
    ]
  ) {
    const damaged = structuredClone(report);
    damageStep(damaged.results[0]);
    await assert.rejects(verifyResults(damaged, { bytes: toBytes(text) }), {
      code: "metrics_mismatch",
    });
  }
});

test("a 0.1.0 report is explained from its records, which must match it", async () => {
  const report = readFixture("reports/slo/report.json");
  const results = readFixture("reports/slo/results.jsonl");
  const trustedKeys = [readFixture("public.pem")];
  const { source, steps } = await explainReport(report, { trustedKeys, results: toBytes(results) });
  assert.equal(source, "results");
  const expectedMs = JSON.parse(report).report.results.map(({ ttft_ms }) => ttft_ms.max);
  assert.deepEqual(steps.map(({ tail }) => tail.ttft.slowest[0].ttft_ms), expectedMs);
  await assert.rejects(explainReport(report, { trustedKeys }), { code: "missing_results" });
  await assert.rejects(explainReport(report, { trustedKeys, results: toBytes(`${results}\n`) }), {
    code: "results_mismatch",
  });
  using workspace = createWorkspace();
  const args = ["explain", getFixturePath("reports/slo"), "--key", getFixturePath("public.pem")];
  const { code, stdout, stderr } = await workspace.run(args);
  assert.equal(code, 0, stderr);
  assert.match(stdout, /TTFT: [^]*In flight[^]*median/);
  assert.doesNotMatch(stdout, /undefined|NaN|null/);
});

test("the service explains a run and exports its timeline", async () => {
  await using engine = await mock.startMockEngine();
  await using service = await startService();
  const { manifest } = createRunInput(engine.url, { workload: { requests: 12 } });
  const { json: { id } } = await service.post("/v1/runs", { manifest: JSON.parse(manifest) });
  await service.waitForState(id, "completed");
  for (const [top, source] of [[2, "report"], [9, "results"]]) {
    const { json } = await service.get(`/v1/runs/${id}/explanation?top=${top}`);
    assert.deepEqual([json.source, json.steps[0].tail.ttft.slowest.length], [source, top]);
  }
  assertProblem(await service.get(`/v1/runs/${id}/explanation?top=0`), 400, "invalid_query");
  const { json: { report } } = await service.get(`/v1/runs/${id}/report`);
  const { text } = await service.get(`/v1/runs/${id}/report?format=timeline`);
  const maxima = parseCsv(text, { columns: true }).map((row) => Number(row.ttft_max_ms));
  assert.equal(Math.max(...maxima), report.results[0].ttft_ms.max);
});
