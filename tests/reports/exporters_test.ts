import { parse } from "csv-parse/sync";
import { toCsv, toVllmResults } from "../../lib/reports/exporters.ts";
import { assert, test } from "../support/test.ts";
import { createStepResult, simulateQueue } from "../analysis/queue_model.ts";

/** Three sequential requests of 100, 200 and 300 ms, each with 8 input and 2 output tokens. */
function createReport(model, load = { concurrency: 1 }) {
  const serviceTimesMs = [100, 200, 300];
  const samples = simulateQueue(
    { slots: 1, serviceMs: () => serviceTimesMs.shift() },
    { concurrency: 1 },
    3,
  );
  const result = createStepResult(load, [samples]);
  const requests = { ...result.requests, planned: 3 };
  return {
    model,
    manifest: { workload: { api: "chat" } },
    started_at: "2030-04-05T06:07:08.900Z",
    verdict: { state: "MEASURED" },
    cache: { state: "SALTED" },
    results: [{ ...result, requests, engine: "a", step: 0, binding: {} }],
  };
}

const parseFirstRow = (report) => parse(toCsv(report), { columns: true })[0];

test("CSV has one row per result, with empty cells for null metrics", () => {
  const row = parseFirstRow(createReport("m"));
  assert.deepEqual(
    [row.engine, row.concurrency, row.rate, row.e2e_p50_ms, row.ttft_max_ms, row.cached_tokens],
    ["a", "1", "", "200", "30", ""],
  );
  assert.deepEqual([row.requests_per_second, row.goodput_share, row.state], ["5", "", "MEASURED"]);
});

test("CSV escapes separators and formula prefixes in a model name", () => {
  const cells = {
    'a,"b"': 'a,"b"',
    "=1+1": "'=1+1",
    "\t@SUM(A1)": "' @SUM(A1)",
    "-2": "'-2",
    "a;=1\r\n+2": "a;'=1  +2",
    "org/model-7b": "org/model-7b",
  };
  for (const [name, cell] of Object.entries(cells)) {
    assert.equal(parseFirstRow(createReport(name)).model, cell);
  }
});

test("the vLLM export uses vLLM's field names and the population standard deviation", () => {
  const [result] = toVllmResults(createReport("m"));
  const expected = {
    date: "20300405-060708",
    backend: "openai-chat",
    model_id: "m",
    num_prompts: 3,
    request_rate: "inf",
    max_concurrency: 1,
    duration: 0.6,
    completed: 3,
    failed: 0,
    total_input_tokens: 24,
    total_output_tokens: 6,
    request_throughput: 5,
    request_goodput: null,
    output_throughput: 10,
    total_token_throughput: 50,
    mean_ttft_ms: 20,
    median_tpot_ms: 180,
    median_itl_ms: 180,
    p99_e2el_ms: 298,
    std_e2el_ms: Number(Math.sqrt(20_000 / 3).toFixed(6)),
    runbind_state: "MEASURED",
  };
  assert.deepEqual(result, { ...result, ...expected });
  const [rateResult] = toVllmResults(
    createReport("m", { rate: 2, arrival: "gamma", burstiness: 0.5 }),
  );
  assert.deepEqual([rateResult.request_rate, rateResult.burstiness, rateResult.max_concurrency], [
    2,
    0.5,
    null,
  ]);
});

test("a timed replay exports its planned rate, or null if the report has none", () => {
  const report = createReport("m", { speedup: 2 });
  for (const planned_rate of [7.5, null, undefined]) {
    report.results[0].planned_rate = planned_rate;
    const [result] = toVllmResults(report);
    assert.deepEqual([result.request_rate, result.burstiness], [planned_rate ?? null, null]);
  }
});
