import { compareResults } from "../../lib/analysis/comparison.ts";
import { describeDrift, describeSloMiss } from "../../lib/analysis/describe_ramp.ts";
import { describeRampOverload } from "../../lib/analysis/ramp_validity.ts";
import { SampleAccumulator } from "../../lib/analysis/sample_accumulator.ts";
import { isQueueGrowing } from "../../lib/analysis/saturation.ts";
import { computeStepMetrics } from "../../lib/analysis/step_metrics.ts";
import { createSeededRandom } from "../../lib/util/random.ts";
import { assert, test } from "../support/test.ts";
import { simulateQueue } from "./queue_model.ts";

const SLO = { ttft_ms: 120 };
const createRamp = (from, to, duration_seconds, field = "rate") => ({
  stages: [{ duration_seconds, [field]: { from, to } }],
  ...field === "rate" && { arrival: "constant" },
});

function createResult(load, repeats, stopped = null) {
  return { ...computeStepMetrics(repeats, { load, stopped }), load, stopped, state: "MEASURED" };
}

/** `getFields(index, dueMs)` overrides a record with a TTFT of 10 ms and an E2E of 20 ms. */
function createSamples(dueTimesMs, getFields = () => ({})) {
  const samples = new SampleAccumulator(SLO);
  dueTimesMs.forEach((due_ms, index) => {
    const { ttft_ms = 10, lateMs = 0, ...fields } = getFields(index, due_ms);
    const times = { due_ms, sent_ms: due_ms + lateMs, held_ms: 0, ttft_ms, e2e_ms: ttft_ms + 10 };
    const tokens = { input_tokens: 8, output_tokens: 2, gaps_ms: [10], tpot_ms: 10 };
    samples.add({ outcome: "ok", turn: 0, ...times, ...tokens, ...fields });
  });
  return samples;
}

const listTimesMs = (length, getMs) => Array.from({ length }, (_, index) => getMs(index));
/** The arrivals of 0..100 req/s over 100 s, where the rate equals the time: t² / 2 = k. */
const RAMP_TIMES_MS = listTimesMs(5000, (k) => 1000 * Math.sqrt(2 * k));
const measureRamp = (getFields) =>
  createResult(createRamp(0, 100, 100), [createSamples(RAMP_TIMES_MS, getFields)]);

test("a ramp misses the SLO where the queue of an engine with known capacity reaches the limit", () => {
  // 10 slots of 200 ms serve 50 req/s. At a slope of s req/s², the wait t seconds after the rate
  // passes 50 is s · t² / (2 · 50), so the SLO's 100 ms of waiting are reached at 50 + √(10 · s).
  for (const seconds of [80, 800]) {
    const load = createRamp(10, 90, seconds);
    const samples = simulateQueue(
      { slots: 10, serviceMs: () => 200, slo: SLO },
      load,
      50 * seconds,
    );
    const result = createResult(load, [samples]), { slo_miss, intervals } = result.ramp;
    const expected = 50 + Math.sqrt(10 * 80 / seconds);
    for (const rate of [slo_miss.onset_load, slo_miss.load]) {
      assert.ok(Math.abs(rate - expected) < 0.3);
    }
    assert.equal(slo_miss.later_goodput_share, 0);
    assert.deepEqual(
      intervals.map((
        row,
      ) => [
        row.load_from,
        Math.round(row.offered_per_second),
        Math.round(row.requests_per_second),
      ]),
      listTimesMs(10, (part) => [10 + 8 * part, 14 + 8 * part, Math.min(50, 14 + 8 * part)]),
    );
    assert.deepEqual([result.throughput.steady, isQueueGrowing(result)], [null, false]);
  }
});

test("four outliers are no miss of the SLO, and the fifth miss within 400 requests is", () => {
  const measureMisses = (isMiss) => measureRamp((index) => ({ ttft_ms: isMiss(index) ? 500 : 10 }));
  const outliers = measureMisses((index) => index >= 100 && index < 104);
  assert.equal(outliers.ramp.slo_miss, null);
  assert.equal(describeSloMiss(outliers).text, "met the SLO throughout the ramp, up to 100 req/s");
  // 1 miss in 100 is exactly the permitted share.
  assert.equal(measureMisses((index) => index % 100 === 0).ramp.slo_miss, null);
  // Request 1,800 is due at 60 s, and request 1,804 at √3,608 s.
  const { load, onset_load } =
    measureMisses((index) => index === 50 || index >= 1800).ramp.slo_miss;
  assert.deepEqual([onset_load, load.toFixed(4)], [60, Math.sqrt(3608).toFixed(4)]);
  const burst = measureMisses((index) => index >= 200 && index < 205).ramp.slo_miss;
  assert.deepEqual([burst.onset_load, burst.later_goodput_share], [20, 1]);
});

test("the client's lateness in a small part of a ramp is not reported as the engine's miss", () => {
  const late = measureRamp((index) => ({ lateMs: index >= 4900 ? 200 : 0 }));
  assert.equal(late.client.late_share, 0.02);
  assert.match(describeRampOverload(late)[0], /late with most of the requests that first missed/);
  assert.deepEqual(
    describeRampOverload(measureRamp((k) => ({ ttft_ms: k >= 4900 ? 200 : 10 }))),
    [],
  );
});

test("a ramp that was interrupted has only its completed intervals, and no miss from cancellation", () => {
  const samples = createSamples(
    RAMP_TIMES_MS.slice(0, 700),
    (k) => k >= 690 ? { outcome: "cancelled" } : {},
  );
  const result = createResult(createRamp(0, 100, 100), [samples], "cancelled");
  const { stages, intervals, slo_miss } = result.ramp;
  assert.deepEqual([stages, intervals.map((row) => row.requests), slo_miss], [
    [],
    [50, 150, 250],
    null,
  ]);
  assert.equal(describeSloMiss(result), undefined);
});

test("closed-loop ramps with different request counts per concurrency have no ranked latency", () => {
  const measureSide = (name, firstCount) => {
    const timesMs = listTimesMs(100, (index) => index < firstCount ? index : 1000 + index);
    return {
      name,
      result: createResult(createRamp(1, 2, 2, "concurrency"), [createSamples(timesMs)]),
    };
  };
  const getFinding = (firstCount, name) =>
    compareResults(measureSide("a", 50), measureSide("b", firstCount)).metrics
      .find(({ metric }) => metric === name).finding;
  assert.equal(getFinding(30, "ttft_p50_ms"), "incomparable");
  assert.equal(getFinding(30, "requests_per_second"), "untested");
  assert.equal(getFinding(49, "ttft_p50_ms"), "untested");
});

/** 10 req/s, with TTFTs that are uniform within ±20% of `getTtftMs(seconds)`. */
function measureDrift(getTtftMs, { seconds = 300, seed = 1, load = { rate: 10 } } = {}) {
  const random = createSeededRandom(seed);
  const samples = createSamples(
    listTimesMs(10 * seconds, (index) => 100 * index),
    (_, dueMs) => ({ ttft_ms: getTtftMs(dueMs / 1000) * (0.8 + 0.4 * random()) }),
  );
  return createResult(load, [samples]).drift?.metrics.find(({ metric }) =>
    metric === "ttft_p50_ms"
  );
}

test("a gradual or an abrupt slowdown is drift, and noise or a start-up transient is not", () => {
  // The windows are centered at 57 s and 273 s.
  const gradual = measureDrift((seconds) => 100 + seconds / 10);
  assert.ok(gradual.drifted && Math.abs(gradual.change - (127.3 / 105.7 - 1)) < 0.03);
  assert.ok(measureDrift((seconds) => seconds > 200 ? 120 : 100).drifted);
  assert.ok(!measureDrift((seconds) => seconds < 25 ? 300 : 100).drifted);
  assert.ok(!measureDrift((seconds) => seconds > 280 && seconds < 288 ? 900 : 100).drifted);
  for (let seed = 0; seed < 20; seed++) {
    assert.ok(!measureDrift(() => 100, { seed, seconds: 40 }).drifted);
  }
});

test("an engine that starts to fail has drift in its error rate and its throughput", () => {
  const samples = createSamples(
    listTimesMs(1000, (index) => 100 * index),
    (index) => index >= 700 ? { outcome: "http_error" } : {},
  );
  const text = describeDrift(createResult({ rate: 10 }, [samples]));
  assert.match(text, /requests\/s 10(\.0)? → 0, .*error rate 0% → 100%\. Latency was not tested/);
});

test("a short step and a timed replay have no drift test", () => {
  assert.equal(measureDrift(() => 100, { seconds: 25 }), undefined);
  assert.equal(measureDrift(() => 100, { load: { speedup: 1 } }), undefined);
});
