import * as fc from "fast-check";
import { computeMetrics } from "../../lib/analysis/metrics.ts";
import { SampleAccumulator } from "../../lib/analysis/sample_accumulator.ts";
import { computeStallMetrics, evaluateStep } from "../../lib/analysis/verdict.ts";
import { computePercentile } from "../../lib/util/percentile.ts";
import { assert, test } from "../support/test.ts";

/** `getFields` returns the fields of each record that differ from an exact, punctual request. */
function computeTestMetrics(count, getFields) {
  const samples = new SampleAccumulator(null);
  for (let index = 0; index < count; index++) {
    const { ttft_uncertainty_ms = 0, ...fields } = getFields(index) || {};
    samples.add({
      ...{ index, turn: 0, outcome: "ok", due_ms: 0, sent_ms: 0, held_ms: 0 },
      ...{ ttft_ms: 100, e2e_ms: 120, gaps_ms: [10, 10], input_tokens: 10, output_tokens: 3 },
      ...{ ttft_uncertainty_ms, lag_ms: ttft_uncertainty_ms, ...fields },
    });
  }
  return computeMetrics([samples]);
}

/** Evaluates 100 requests in a step of 1 s. */
function evaluateRecords(getFields, { load = { rate: 5 }, lateStartFraction, ...probe } = {}) {
  const metrics = computeTestMetrics(100, getFields);
  const stalls = computeStallMetrics([[{ duration_ms: 1000, stalls_ms: [], ...probe }]], 10);
  const step = { ...metrics, load, stopped: null, client: { ...metrics.client, ...stalls } };
  const plan = { manifest: { max_error_rate: 0.01 }, transport: "epoll" };
  return evaluateStep(step, plan, { lateStartFraction });
}

test("the bounds of a worked example", () => {
  // True TTFTs are in [10, 10], [5, 20] and [30, 30]; the gaps of request 1 in [0, 15] and [10, 25].
  const { client } = computeTestMetrics(
    3,
    (index) =>
      index === 1
        ? { ttft_ms: 20, ttft_uncertainty_ms: 15, gaps_ms: [0, 10], uncertain_events: [[0, 2, 15]] }
        : { ttft_ms: 10 * (index + 1), gaps_ms: [] },
  );
  assert.deepEqual(client.error_bound, {
    ttft_ms: { mean: 5, p50: 10, p90: 2, p95: 1, p99: 0.2 },
    itl_ms: { p50: 15, p90: 15, p95: 15, p99: 15 },
  });
});

test("true ITL percentiles are within the bound, for any merged reads", async () => {
  // A read has true gaps and may end with other data, which makes its last event uncertain too.
  const read = fc.tuple(fc.array(fc.integer({ min: 1, max: 50 }), { minLength: 1 }), fc.nat(3));
  await fc.assert(fc.property(fc.array(read, { minLength: 2 }), (reads) => {
    const [trueTimes, stampedTimes, uncertain_events] = [[], [], []];
    let nowMs = 0;
    for (const [gapsMs, trailingMs] of reads) {
      const startIndex = trueTimes.length;
      for (const gapMs of gapsMs) trueTimes.push(nowMs += gapMs);
      nowMs += trailingMs;
      stampedTimes.push(...gapsMs.map(() => nowMs));
      const count = gapsMs.length - (trailingMs ? 0 : 1);
      if (count > 0) uncertain_events.push([startIndex, count, nowMs - trueTimes[startIndex]]);
    }
    const getGaps = (times) => times.slice(1).map((ms, index) => ms - times[index]);
    const fields = { gaps_ms: getGaps(stampedTimes), uncertain_events };
    const { itl_ms, client } = computeTestMetrics(1, () => fields);
    for (const [name, boundMs] of Object.entries(client.error_bound.itl_ms)) {
      const trueMs = computePercentile(Float64Array.from(getGaps(trueTimes)).sort(), name.slice(1));
      assert.ok(Math.abs(itl_ms[name] - trueMs) <= boundMs + 1e-5);
    }
  }));
});

test("a step is INVALID if its mean TTFT bound exceeds both 1 ms and 2%", () => {
  const getState = (trueMs, ttft_uncertainty_ms) =>
    evaluateRecords(() => ({ ttft_ms: trueMs + ttft_uncertainty_ms, ttft_uncertainty_ms })).state;
  assert.deepEqual([getState(10, 1), getState(10, 1.01)], ["MEASURED", "INVALID"]);
  assert.deepEqual([getState(100, 2), getState(100, 2.01)], ["MEASURED", "INVALID"]);
});

test("a step is INVALID if merged reads hide its median ITL", () => {
  const { state, reasons } = evaluateRecords(() => ({
    gaps_ms: [20, 0, 0],
    uncertain_events: [[1, 2, 20]],
  }));
  assert.equal(state, "INVALID");
  assert.match(reasons[0], /p50 ITL by up to 20(\.0+)? ms/);
});

test("a stall invalidates a step only if it reduced the load", () => {
  const stalled = { stalls_ms: [300], cpu_wait_ms: 250 };
  const closedLoop = { ...stalled, load: { concurrency: 4 } };
  assert.equal(evaluateRecords(() => {}, stalled).state, "MEASURED");
  assert.equal(evaluateRecords(() => {}, closedLoop).state, "MEASURED");
  // 4 slots were empty for 300 ms each, against 12 s of requests.
  const delayFour = (index) => index < 4 && { sent_ms: 300 };
  assert.equal(evaluateRecords(delayFour, closedLoop).state, "INVALID");
  assert.equal(
    evaluateRecords(() => {}, { ...closedLoop, lateStartFraction: 0.3 }).state,
    "INVALID",
  );
  assert.deepEqual(evaluateRecords((index) => index < 6 && { sent_ms: 300 }, stalled).reasons, [
    "the client is overloaded: it sent 6% of the requests late",
    "the machine was busy: the client waited for a CPU for at least 25% of the time",
  ]);
});
