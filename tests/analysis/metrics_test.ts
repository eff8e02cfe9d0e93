import { computeMetrics } from "../../lib/analysis/metrics.ts";
import { SampleAccumulator } from "../../lib/analysis/sample_accumulator.ts";
import {
  approximateT975,
  computeConfidenceInterval,
  computeDistribution,
} from "../../lib/analysis/statistics.ts";
import { computeStallMetrics, evaluateStep } from "../../lib/analysis/verdict.ts";
import { assert, test } from "../support/test.ts";

function createSamples(records, slo) {
  const samples = new SampleAccumulator(slo);
  records.forEach((fields, index) => {
    const due_ms = fields.due_ms ?? 0;
    samples.add({
      index,
      turn: 0,
      outcome: "ok",
      due_ms,
      sent_ms: due_ms,
      held_ms: 0,
      ttft_ms: 100,
      first_answer_ms: 100,
      e2e_ms: 200,
      lag_ms: 0,
      gaps_ms: [50, 50],
      input_tokens: 10,
      output_tokens: 3,
      cached_tokens: null,
      planned_input_tokens: 10,
      planned_output_tokens: 3,
      request_sha256: "0".repeat(64),
      ...fields,
    });
  });
  return samples;
}

const computeTestMetrics = (records, slo) => computeMetrics([createSamples(records, slo)]);
const createRecords = (count, fields) =>
  Array.from(
    { length: count },
    (_, index) => typeof fields === "function" ? fields(index) : { ...fields },
  );
const createFailure = (outcome) => ({ outcome, error: "message", ended_ms: 200 });

test("percentiles interpolate at (n - 1)p, and mark those with under five samples above", () => {
  assert.deepEqual(computeDistribution([10, 20, 30, 40, 50]), {
    count: 5,
    mean: 30,
    stddev: 15.811388,
    min: 10,
    p50: 30,
    p90: 46,
    p95: 48,
    p99: 49.6,
    max: 50,
    too_few_samples: ["p50", "p90", "p95", "p99"],
  });
  assert.deepEqual([499, 500].map((n) => computeDistribution(Array(n).fill(1)).too_few_samples), [[
    "p99",
  ], []]);
  assert.deepEqual([computeDistribution([]).mean, computeDistribution([]).p50], [null, null]);
});

test("intervals use Student's t, as tabulated", () => {
  for (const [degrees, t] of [[1, 12.706], [4, 2.776], [5, 2.571], [9, 2.262], [30, 2.042]]) {
    assert.ok(Math.abs(approximateT975(degrees) - t) < 0.001);
  }
  const { mean, high } = computeConfidenceInterval([9, 10, 11]);
  assert.ok(mean === 10 && Math.abs(high - 10 - 4.303 / Math.sqrt(3)) < 0.001);
});

test("1 token, then 100 events of 4 tokens 40 ms apart: TPOT 10 ms, ITL 40 ms", () => {
  const { tpot_ms, itl_ms } = computeTestMetrics([{
    e2e_ms: 4100,
    gaps_ms: Array(100).fill(40),
    output_tokens: 401,
  }]);
  assert.deepEqual([tpot_ms.mean, itl_ms.mean, itl_ms.count], [10, 40, 100]);
  assert.equal(computeTestMetrics([{ output_tokens: 1 }]).tpot_ms.mean, null);
});

test("throughput counts ok requests from the first send to the last ok completion", () => {
  const { throughput, ttft_ms } = computeTestMetrics([{ due_ms: 1000 }, { due_ms: 2800 }, {
    ...createFailure("timeout"),
    due_ms: 1100,
    ended_ms: 600_000,
  }]);
  assert.deepEqual([
    throughput.duration_seconds,
    throughput.requests_per_second,
    throughput.output_tokens_per_second,
  ], [2, 1, 3]);
  assert.equal(ttft_ms.count, 2);
});

test("one reply without usage makes the token totals null, not smaller", () => {
  const { tokens, throughput } = computeTestMetrics([{}, { output_tokens: null }]);
  assert.deepEqual([
    tokens.output,
    tokens.cached,
    throughput.output_tokens_per_second,
    tokens.input,
  ], [null, null, null, 20]);
});

test("goodput is measured from due time over all requests, and a null metric misses the SLO", () => {
  const records = [{}, { sent_ms: 60, held_ms: 60 }, createFailure("http_error"), {
    output_tokens: null,
  }];
  assert.deepEqual(computeTestMetrics(records, { ttft_ms: 150, tpot_ms: 50 }).goodput, {
    met: 1,
    share: 0.25,
    per_second: 3.846154,
    unmeasured: ["tpot_ms"],
  });
  assert.equal(computeTestMetrics(records).goodput.share, null);
});

test("the steady-state rate excludes ramp-up and drain", () => {
  const { throughput, client, timeline } = computeTestMetrics(
    createRecords(20, (index) => ({ due_ms: 100 * index, e2e_ms: 500 })),
  );
  assert.deepEqual([throughput.requests_per_second, throughput.steady.requests_per_second], [
    8.333333,
    10,
  ]);
  assert.deepEqual([client.peak_in_flight, Math.max(...timeline.in_flight)], [5, 5]);
});

test("queue_growth is 0.1 when TTFT grows by 0.1 s per second", () => {
  const growingQueueRecords = createRecords(
    90,
    (index) => ({ due_ms: 100 * index, ttft_ms: 10 * index, e2e_ms: 10 * index + 100 }),
  );
  assert.ok(Math.abs(computeTestMetrics(growingQueueRecords).queue_growth - 0.1) < 0.002);
  assert.equal(
    computeTestMetrics(createRecords(90, (index) => ({ due_ms: 100 * index }))).queue_growth,
    0,
  );
});

test("repeats pool their samples, and each gives one value to the interval", () => {
  const pooled = computeMetrics([
    createSamples(createRecords(3, { ttft_ms: 10 })),
    createSamples([{ ttft_ms: 30 }]),
  ]);
  assert.deepEqual([
    pooled.ttft_ms.mean,
    pooled.intervals.ttft_p50_ms.mean,
    pooled.throughput.duration_seconds,
  ], [15, 20, 0.4]);
});

function evaluateRecords(
  records,
  stalls_ms = [],
  { load = { rate: 5 }, transport = "fetch", search } = {},
) {
  const metrics = computeTestMetrics(records);
  const stalls = computeStallMetrics([[{ duration_ms: 1000, stalls_ms }]], metrics.itl_ms.p50);
  const step = { ...metrics, load, stopped: null, client: { ...metrics.client, ...stalls } };
  return evaluateStep(step, { manifest: { max_error_rate: 0.01, search }, transport });
}
const getState = (count, fields, stalls) =>
  evaluateRecords([...createRecords(count, fields), ...createRecords(100 - count)], stalls).state;

test("a step is FAILED above the error rate", () => {
  assert.deepEqual([1, 2].map((count) => getState(count, createFailure("http_error"))), [
    "MEASURED",
    "FAILED",
  ]);
});

test("a step is INVALID when over 5% were late by more than 10 ms and a tenth of the TTFT", () => {
  assert.deepEqual(
    [[5, 11], [6, 11], [6, 10]].map(([count, sent_ms]) => getState(count, { sent_ms })),
    ["MEASURED", "INVALID", "MEASURED"],
  );
  assert.equal(getState(100, { sent_ms: 50, ttft_ms: 600, e2e_ms: 700 }), "MEASURED");
  assert.equal(getState(100, { sent_ms: 50, held_ms: 50 }), "MEASURED");
});

test("a step is INVALID when stalls longer than the median ITL exceed 5% of its time", () => {
  assert.deepEqual([[40, 40], [51]].map((stalls) => getState(0, {}, stalls)), [
    "MEASURED",
    "INVALID",
  ]);
});

test("a step is INVALID when stalls shorter than the median ITL exceed 25% of its time", () => {
  assert.deepEqual([6, 7].map((count) => getState(0, {}, Array(count).fill(40))), [
    "MEASURED",
    "INVALID",
  ]);
});

test("a step is INVALID when first tokens were read late", () => {
  assert.match(evaluateRecords(createRecords(9, { lag_ms: 15 })).reasons[0], /15 ms late/);
  assert.equal(getState(100, { lag_ms: 15, ttft_ms: 1000, e2e_ms: 1100 }), "MEASURED");
  assert.equal(evaluateRecords(createRecords(9, { lag_ms: 8, ttft_ms: 58 })).state, "INVALID");
  assert.equal(getState(100, { lag_ms: 4, ttft_ms: 8 }), "MEASURED");
});

test("overload advice names only the settings that apply to the run", () => {
  const getFields = (settings) =>
    evaluateRecords(createRecords(9, { lag_ms: 15 }), [], settings).advice.map(({ field }) =>
      field
    );
  const shardFields = ["client.threads", "client.workers"];
  const portFailures = createRecords(9, {
    ...createFailure("client_error"),
    error: "the client ran out of local ports",
  });
  assert.deepEqual(
    evaluateRecords(portFailures, [], { transport: "socket" }).advice.map(({ field }) => field),
    ["load.rate", "client.workers"],
  );
  assert.deepEqual(getFields({}), ["load.rate", ...shardFields, "client.transport"]);
  assert.deepEqual(getFields({ transport: "socket" }), ["load.rate", ...shardFields]);
  assert.deepEqual(getFields({ transport: "socket", search: { share: 1 } }), shardFields);
  assert.deepEqual(getFields({ load: { concurrency: 1 } }), ["client.transport"]);
});

test("client errors make a step INVALID, not FAILED", () => {
  assert.equal(getState(50, createFailure("client_error")), "INVALID");
});
