import * as fc from "fast-check";
import { describeTail } from "../../lib/analysis/describe_tail.ts";
import { computeGroupPercentiles } from "../../lib/analysis/grouped_percentiles.ts";
import { computeGammaTail } from "../../lib/analysis/tail_causes.ts";
import { listTailSummaries } from "../../lib/cli/tail_text.ts";
import { computePercentile } from "../../lib/util/percentile.ts";
import { assert, test } from "../support/test.ts";
import * as model from "./tail_model.ts";

const { computeRecordMetrics, createRecord, simulateTail } = model;
const RUN_COUNT = 30;

/** 100 requests, 25 ms apart, each with a TTFT of 20 ms and 10 gaps of 10 ms. */
function createSteadyRecords(getFields = (_index) => ({})) {
  return Array.from({ length: 100 }, (_, index) => {
    const { ttftMs = 20, gaps = new Array(10).fill(10), ...fields } = getFields(index);
    return createRecord(index, 25 * index, ttftMs, gaps, fields);
  });
}

/** Eight streams in lockstep, in ten rounds. Each stream's third gap of round 4 lasts 400 ms. */
function createStalledRecords(stalledFields = {}) {
  return Array.from({ length: 80 }, (_, index) => {
    const round = Math.floor(index / 8), gaps = new Array(8).fill(10);
    if (round === 4) gaps[2] = 400;
    const sentMs = 100 * round + (round > 4 ? 390 : 0);
    return createRecord(index, sentMs, 20, gaps, round === 4 ? stalledFields : {});
  });
}

for (const scenario of [...model.PLANTED_CAUSES, ...model.NOISE_KINDS]) {
  test(`the explanation is correct in 90% of modelled runs with ${scenario}`, () => {
    const correctCount = Array.from({ length: RUN_COUNT }, (_, run) => {
      const records = simulateTail(scenario, 5000 + run, { requestCount: 200 });
      return model.isExplainedCorrectly(scenario, computeRecordMetrics(records).tail);
    }).filter(Boolean).length;
    assert.ok(correctCount >= 0.9 * RUN_COUNT, `${correctCount} of ${RUN_COUNT}`);
  });
}

test("the slowest requests have their ids, claims and in-flight counts", () => {
  const slowFields = { server_request_id: "id-50", server_queue_ms: 70, server_prefill_ms: 15 };
  const records = createSteadyRecords((index) => index === 50 ? { ttftMs: 90, ...slowFields } : {});
  const { tail } = computeRecordMetrics(createSteadyRecords(), records);
  assert.equal(tail.ttft.slowest.length, 5);
  assert.deepEqual(tail.ttft.slowest[0], {
    repeat: 1,
    index: 50,
    sent_ms: 1250,
    ttft_ms: 90,
    max_gap_ms: 10,
    e2e_ms: 190,
    input_tokens: 100,
    cached_tokens: null,
    output_tokens: 11,
    // Requests last 120 ms, so those sent 25, 50, 75 and 100 ms earlier are in flight.
    in_flight: 4,
    ...slowFields,
  });
  assert.equal(tail.ttft.cause, "too_few_requests");
});

test("a mid-stream stall is located, and sets the ITL and E2E tails", () => {
  const { tail, timeline } = computeRecordMetrics(createStalledRecords());
  assert.deepEqual([tail.ttft.cause, tail.itl.cause, tail.e2e.cause], [
    "no_tail",
    "stall",
    "stall",
  ]);
  // The last event before the stall is at 400 + 20 + 2 × 10 ms, in the 1 ms bin that ends at 441.
  const longest = { repeat: 0, start_ms: 441, duration_ms: 399, in_flight: 8 };
  assert.deepEqual(tail.itl.stalls, { count: 1, long_prefill_count: 0, longest });
  assert.match(describeTail(tail)[1].text, /all streams .*\[measured\], so .* \[inferred\]\.$/);
  const slice = Math.floor(0.84 / timeline.slice_seconds);
  assert.equal(timeline.percentiles.itl_ms.max[slice], 400);
});

test("the client's own stall is not attributed to the engine", () => {
  for (const fields of [{ gap_lag_ms: 390 }, { uncertain_events: [[3, 2, 390]] }]) {
    const { tail } = computeRecordMetrics(createStalledRecords(fields));
    assert.deepEqual([tail.itl.cause, tail.e2e.cause], ["client", "client"]);
  }
  const lagged = createSteadyRecords((index) =>
    index >= 50 && index < 56 ? { ttftMs: 300, lag_ms: 280, input_tokens: 900 } : {}
  );
  assert.equal(computeRecordMetrics(lagged).tail.ttft.cause, "client");
  // Uncertainty about another event does not excuse the gap.
  const unrelated = createStalledRecords({ uncertain_events: [[4, 2, 390]] });
  assert.equal(computeRecordMetrics(unrelated).tail.itl.cause, "stall");
});

test("long gaps of a single stream are not a stall of all streams", () => {
  const records = Array.from(
    { length: 100 },
    (_, index) => createRecord(index, 1000 * index, 20, [10, index % 20 ? 10 : 400, 10]),
  );
  assert.equal(computeRecordMetrics(records).tail.itl.cause, "none");
});

test("no cause is named from too few requests or from missing cached counts", () => {
  const fewRecords = simulateTail("long_prompts", 1, { requestCount: 39, affectedFraction: 0.2 });
  assert.equal(computeRecordMetrics(fewRecords).tail.ttft.cause, "too_few_requests");
  const createMisses = (hitTokens, missTokens) =>
    createSteadyRecords((index) =>
      index % 10 ? { cached_tokens: hitTokens } : { ttftMs: 44, cached_tokens: missTokens }
    );
  // An engine may omit a count of 0.
  for (const missTokens of [0, null]) {
    assert.equal(
      computeRecordMetrics(createMisses(90, missTokens)).tail.ttft.cause,
      "cache_misses",
    );
  }
  const { tail } = computeRecordMetrics(createMisses(null, null));
  assert.equal(tail.ttft.cause, "none");
  assert.match(describeTail(tail)[0].text, /cache misses were not tested/);
});

test("slow failures are mentioned with every latency, and immediate ones are not", () => {
  const createFailure = (index, outcome, durationMs) => ({
    outcome,
    gaps: [],
    ttft_ms: null,
    ended_ms: 25 * index + durationMs,
  });
  const { tail } = computeRecordMetrics(
    createSteadyRecords((index) =>
      index % 20 === 0 ? createFailure(index, "timeout", 5000) : index % 20 < 3
        ? createFailure(
          index,
          index % 20 === 1 ? "http_error" : "cancelled",
          index % 20 === 1 ? 2 : 9000,
        )
        : {}
    ),
  );
  assert.deepEqual(tail.slow_failures, { count: 5, longest_ms: 5000 });
  for (const { text } of describeTail(tail)) {
    assert.match(text, /excludes 5 slow requests that failed, after up to 5,000 ms\.$/);
  }
});

test("a client delay that every request has does not explain the tail", () => {
  const records = createSteadyRecords((index) => ({
    due_ms: 25 * index - 400,
    lag_ms: 15,
    ...index % 10 === 0 && { ttftMs: 44, input_tokens: 900 },
  }));
  assert.equal(computeRecordMetrics(records).tail.ttft.cause, "long_prompts");
});

test("requests that are slow together, with free slots, are not said to be queued", () => {
  // Closed loop: only the first round is slow, as with connection setup or a cold engine.
  const records = Array.from({ length: 80 }, (_, index) => {
    const round = Math.floor(index / 8), sentMs = round === 0 ? 0 : 100 * round + 180;
    return createRecord(index, sentMs + index % 8, round === 0 ? 200 : 20, new Array(8).fill(10));
  });
  assert.equal(computeRecordMetrics(records).tail.ttft.cause, "shared_delay");
});

test("with two causes, the sentence counts the requests that have the named one", () => {
  const records = createSteadyRecords((index) =>
    index % 10 ? {} : { ttftMs: 44, ...index < 60 ? { lag_ms: 24 } : { input_tokens: 900 } }
  );
  assert.match(
    describeTail(computeRecordMetrics(records).tail)[0].text,
    /^6 of the 10 slowest requests .* in the client/,
  );
});

test("a reported queue time overrides a correlation with the prompt length", () => {
  const records = createSteadyRecords((index) =>
    index < 90 ? { server_queue_ms: 0 } : { ttftMs: 44, server_queue_ms: 24, input_tokens: 900 }
  );
  assert.equal(computeRecordMetrics(records).tail.ttft.evidence, "server_queue");
});

test("long prompts that are not slow themselves are not blamed for the requests behind them", () => {
  const records = createSteadyRecords((index) =>
    index % 10 === 4 ? { ttftMs: 26, input_tokens: 800 } : index % 10 === 5 ? { ttftMs: 110 } : {}
  );
  assert.equal(computeRecordMetrics(records).tail.ttft.cause, "none");
});

test("requests behind a cache miss are not attributed to longer prompts", () => {
  const records = createSteadyRecords((index) =>
    index % 10 === 4
      ? { ttftMs: 100, cached_tokens: 0 }
      : { cached_tokens: 90, ...index % 10 === 5 && { ttftMs: 110 } }
  );
  const { cause, evidence } = computeRecordMetrics(records).tail.ttft;
  assert.deepEqual([cause, evidence], ["cache_misses", "preceding_prompt"]);
});

test("TTFT is binned by uncached length", () => {
  const records = createSteadyRecords((index) =>
    index % 10 ? { cached_tokens: 90 } : { ttftMs: 100 + index, cached_tokens: 0 }
  );
  assert.deepEqual(computeRecordMetrics(records).tail.by_uncached_tokens, [
    { tokens: 10, count: 90, p50: 20, p99: 20, max: 20 },
    { tokens: 100, count: 10, p50: 145, p99: 189.1, max: 190 },
  ]);
});

test("longer replies explain only the E2E tail", () => {
  const records = createSteadyRecords((index) =>
    index % 10 ? {} : { gaps: new Array(50).fill(10) }
  );
  const { tail } = computeRecordMetrics(records);
  assert.deepEqual(describeTail(tail).map(({ cause }) => cause), [
    "no_tail",
    "no_tail",
    "long_replies",
  ]);
});

test("an API without streaming has only an E2E tail", () => {
  const records = simulateTail("long_prompts", 2, { isStreamed: false, itlMs: 1 });
  const { tail, timeline } = computeRecordMetrics(records);
  assert.deepEqual([tail.ttft, tail.itl, tail.e2e.cause], [null, null, "long_prompts"]);
  assert.deepEqual(Object.keys(timeline.percentiles), ["e2e_ms", "late_ms"]);
});

test("a step that is sampled keeps its cause, and its size is bounded", () => {
  const records = simulateTail("cache_misses", 3, { requestCount: 25_000, outputTokens: 2 });
  const { tail, timeline } = computeRecordMetrics(records);
  assert.deepEqual([tail.ttft.cause, tail.ttft.slow.count], ["cache_misses", 250]);
  assert.ok(JSON.stringify([tail, timeline]).length < 25_000);
  // No outlier is lost, including those of the last, partial slice.
  const maxMs = Math.max(...records.map(({ ttft_ms }) => ttft_ms));
  assert.ok(Math.abs(Math.max(...timeline.percentiles.ttft_ms.max) - maxMs) <= 0.0005);
});

test("grouped percentiles equal those of the sorted values", async () => {
  const microseconds = fc.oneof(fc.nat(1e6), fc.integer({ min: 4e9, max: 9e9 }));
  await fc.assert(
    fc.property(fc.array(fc.tuple(fc.nat(2), microseconds), { maxLength: 300 }), (entries) => {
      const groups = computeGroupPercentiles(2, (visit) => {
        for (const [group, value] of entries) visit(group, value / 1000);
      });
      for (const [index, { p50, p99, max }] of groups.entries()) {
        const sorted = entries.filter(([group]) => group === index).map(([, value]) => value)
          .sort((a, b) => a - b);
        const expected = [50, 99, 100].map((p) => Math.round(computePercentile(sorted, p)) / 1000);
        assert.deepEqual([p50, p99, max], expected);
      }
    }),
    { seed: 1 },
  );
});

test("Fisher's statistic follows the chi-squared table", () => {
  // The 95th percentiles of chi-squared with 2, 10 and 100 degrees of freedom.
  for (const [degrees, value] of [[2, 5.991], [10, 18.307], [100, 124.342]]) {
    assert.ok(Math.abs(computeGammaTail(degrees / 2, value / 2) - 0.05) < 1e-4);
  }
});

test("a length that many requests share exactly is still found", () => {
  const records = createSteadyRecords((index) =>
    index % 4 ? {} : { ttftMs: 40 + index / 100, input_tokens: 800 }
  );
  assert.equal(computeRecordMetrics(records).tail.ttft.cause, "long_prompts");
});

test("long prompts are named when the slowest requests are those sent behind them", () => {
  const records = createSteadyRecords((index) =>
    index % 10 === 4 ? { ttftMs: 100, input_tokens: 800 } : index % 10 === 5 ? { ttftMs: 110 } : {}
  );
  const { cause, evidence, slow } = computeRecordMetrics(records).tail.ttft;
  assert.deepEqual([cause, evidence, slow.input_tokens], ["long_prompts", "preceding_prompt", 100]);
});

test("the summary omits the tail of an INVALID step", () => {
  const { tail } = computeRecordMetrics(createStalledRecords());
  const listSummaries = (state) =>
    listTailSummaries({ results: [{ engine: "a", load: { concurrency: 8 }, state, tail }] });
  assert.match(listSummaries("MEASURED").join("\n"), /^ITL tail: /m);
  assert.deepEqual(listSummaries("INVALID"), []);
});
