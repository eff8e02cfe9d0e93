import { compareResults } from "../../lib/analysis/comparison.ts";
import { listDefinitionChanges } from "../../lib/analysis/definition_changes.ts";
import { evaluateGate } from "../../lib/analysis/gate.ts";
import { listUngatedTails } from "../../lib/analysis/gate_tails.ts";
import { computeCriticalValue } from "../../lib/analysis/statistics.ts";
import { formatComparison } from "../../lib/cli/comparison_text.ts";
import { assert, test } from "../support/test.ts";
import { simulateMeasurement } from "./latency_model.ts";

const V1 = { schema: "runbind.report/v1" };

/** Both sides use one seed, so they differ only by their options. */
function runGate(baselineOptions, candidateOptions, sharedOptions = {}) {
  const [baseline, candidate] = [baselineOptions, candidateOptions].map((options, side) => ({
    ...simulateMeasurement(0, { drift: 0, ...sharedOptions, ...options }),
    name: ["before", "after"][side],
  }));
  const { status, checks, notes } = evaluateGate([{ baseline, candidate }], 5);
  const byMetric = Object.fromEntries(checks.map((check) => [check.metric, check]));
  return { status, notes, checks: byMetric, comparison: compareResults(baseline, candidate) };
}

const scaleTtft = (factor) => ({ transformTtfts: (ttfts) => ttfts.map((ms) => factor * ms) });
const overrideRecords = (fields) => ({ transformRecord: () => fields });

test("computeCriticalValue matches the tables of Student's t", () => {
  const table = [[0.025, 1, 12.706], [0.005, 2, 9.925], [0.001, 5, 5.893], [0.05, 30, 1.697]];
  for (const [alpha, degrees, expected] of table) {
    assert.ok(Math.abs(computeCriticalValue(alpha, degrees) - expected) < 1e-3, `${degrees}`);
  }
});

test("8% of requests with 19 times the TTFT regress the tail and goodput", () => {
  const transformTtfts = (ttfts) => ttfts.map((_, index) => index % 25 < 2 ? 3800 : 200);
  const constantTtft = { transformTtfts: (ttfts) => ttfts.map(() => 200) };
  for (const requestCount of [100, 200, 500]) {
    const { status, checks } = runGate(constantTtft, { transformTtfts }, { requestCount });
    assert.deepEqual([status, checks.ttft_p50_ms.status], ["regressed", "passed"]);
    const { value, status: goodputStatus } = checks.goodput_share;
    assert.deepEqual([value, goodputStatus], [0.92, "regressed"]);
    assert.equal(checks.ttft_p95_ms.worse_by_percent, 1800);
    assert.equal(checks.ttft_p99_ms.status, requestCount === 500 ? "regressed" : "inconclusive");
  }
});

test("outliers in an ungated p99 are inconclusive, and a pass lists ungated percentiles", () => {
  const createOutlierOptions = (count) => ({
    transformTtfts: (ttfts) =>
      ttfts.map((_, index) => index % 37 === 0 && index < 37 * count ? 3800 : 200),
  });
  const evaluateOutliers = (count) =>
    runGate(createOutlierOptions(0), createOutlierOptions(count), { requestCount: 300, slo: null });
  const { status, checks } = evaluateOutliers(8);
  assert.deepEqual([status, checks.ttft_p99_ms.status], ["inconclusive", "inconclusive"]);
  assert.equal(evaluateOutliers(2).status, "passed");
  assert.deepEqual(evaluateOutliers(0).notes, [
    "after at 10 req/s: too few samples to gate TTFT p99; TPOT p99; E2E p99",
  ]);
  assert.deepEqual(runGate({}, {}).notes, []);
});

test("an unchanged engine has outliers in an ungated tail in at most 1% of comparisons", () => {
  for (const model of ["trace", "logNormal", "heavyTail", "queue"]) {
    for (const requestCount of [30, 300]) {
      const flagged = Array.from(
        { length: 100 },
        (_, seed) =>
          [2 * seed, 2 * seed + 1].map((runSeed) =>
            simulateMeasurement(runSeed, { model, requestCount, workloadSeed: seed }).result
          ),
      )
        .filter(([baseline, candidate]) =>
          listUngatedTails(baseline, candidate).some(({ hasOutliers }) => hasOutliers)
        );
      assert.ok(flagged.length <= 1, `${model}, ${requestCount} requests: ${flagged.length}`);
    }
  }
});

test("a percentile is checked only with four samples above it", () => {
  const listPercentiles = (requestCount) =>
    Object.keys(runGate({}, {}, { requestCount }).checks).flatMap((metric) =>
      metric.match(/^ttft_(p\d+)/)?.[1] ?? []
    ).join();
  assert.deepEqual(
    [39, 40, 80, 399, 400].map(listPercentiles),
    ["p50", "p50,p90", "p50,p90,p95", "p50,p90,p95", "p50,p90,p95,p99"],
  );
});

test("TTFT that is 126% worse inside the wide interval of two repeats is inconclusive", () => {
  const createRepeatOptions = (...ttftsMs) => ({
    transformTtfts: (ttfts) => ttfts.fill(ttftsMs.shift()),
  });
  const { status, checks } = runGate(createRepeatOptions(90, 110), createRepeatOptions(150, 302), {
    repeatCount: 2,
    requestCount: 50,
  });
  const { worse_by_percent, aggregation } = checks.ttft_p50_ms;
  assert.deepEqual([worse_by_percent, aggregation], [126, "mean_of_repeats"]);
  assert.deepEqual([checks.ttft_p50_ms.status, status], ["inconclusive", "inconclusive"]);
});

test("the error rate is checked from a baseline of 0", () => {
  const failFirst = (count) => ({
    transformRecord: (_, index) => index < count && { outcome: "http_error" },
  });
  const statuses = [[1, 500], [4, 100], [10, 1000], [20, 500]].map(([count, requestCount]) =>
    runGate({}, failFirst(count), { requestCount, slo: null }).checks.error_rate.status
  );
  assert.deepEqual(statuses, ["passed", "inconclusive", "regressed", "regressed"]);
});

test("a null metric is inconclusive on either side or both, and keeps its row", () => {
  const noUsage = overrideRecords({ output_tokens: null });
  for (const sides of [[{}, noUsage], [noUsage, {}], [noUsage, noUsage]]) {
    const { status, checks } = runGate(...sides);
    assert.deepEqual([status, checks.tpot_p50_ms.status], ["inconclusive", "inconclusive"]);
  }
  const { checks, comparison } = runGate({}, noUsage);
  assert.equal(checks.output_tokens_per_second.reason, "not measured in after");
  assert.match(formatComparison(comparison), /^TPOT p50 \(ms\) +[\d.]+ +– +– +– +untested$/m);
});

test("a metric that most replies lack is inconclusive", () => {
  const transformRecord = (_, index) => index % 2 === 0 && { ttft_ms: null };
  const { checks } = runGate({}, { transformRecord }, { slo: null });
  assert.match(checks.tpot_p50_ms.reason, /measured for 50% of the replies in after and 100%/);
});

test("TPOT of one-token replies and goodput without an SLO are not checked", () => {
  const options = { ...overrideRecords({ output_tokens: 1 }), slo: null };
  const { status, checks } = runGate({}, {}, options);
  assert.deepEqual([status, "tpot_p50_ms" in checks, "goodput_share" in checks], [
    "passed",
    false,
    false,
  ]);
});

test("goodput is inconclusive when the SLOs differ or one run has none", () => {
  for (const slo of [{ ttft_ms: 8000 }, null]) {
    assert.equal(runGate({}, { slo }).checks.goodput_share.status, "inconclusive");
  }
});

test("replies an eighth as long, or prompts a tenth as long, are inconclusive", () => {
  const { status, checks } = runGate(overrideRecords({ output_tokens: 64 }), {
    transformRecord: ({ ttft_ms, e2e_ms }) => ({ e2e_ms: ttft_ms + (e2e_ms - ttft_ms) / 9 }),
  });
  assert.equal(status, "inconclusive");
  assert.match(checks.e2e_p50_ms.reason, /output length is 8.0 tokens in after and 64.0 in before/);
  const truncated = runGate({}, overrideRecords({ input_tokens: 51 }));
  assert.match(truncated.checks.ttft_p50_ms.reason, /input length is 51.0 tokens in after/);
});

test("goodput that rises from 0 keeps its row, and passes", () => {
  for (const [repeatCount, finding] of [[1, "untested"], [3, "better"]]) {
    const { status, comparison } = runGate(scaleTtft(100), scaleTtft(0.1), { repeatCount });
    assert.deepEqual(comparison.metrics.at(-1), {
      metric: "goodput_share",
      baseline: 0,
      value: 1,
      ratio: null,
      interval: null,
      finding,
    });
    assert.equal(status, "passed");
  }
});

test("a v1 baseline is gated where the definitions agree", () => {
  assert.equal(runGate({ report: V1 }, {}).status, "passed");
  assert.equal(runGate({ report: V1 }, scaleTtft(2)).status, "regressed");
});

test("a v1 TPOT that hidden tokens lowered does not cause a regression", () => {
  // The v1 baseline spreads the decode time over 40 tokens, of which 8 were streamed.
  const { checks } = runGate({ report: V1, ...overrideRecords({ output_tokens: 40 }) }, {});
  assert.equal(checks.tpot_p50_ms.status, "inconclusive");
  assert.match(checks.tpot_p50_ms.reason, /before is a v1 report with fewer events than tokens/);
});

test("failures that v1 counts as ok do not cause a regression against a v1 baseline", () => {
  const failWith = (error) => ({
    transformRecord: (_, index) => index % 10 === 0 && { outcome: "stream_error", error },
  });
  const statuses = ["an unknown finish reason: preempted", "out of memory"]
    .map((error) => runGate({ report: V1 }, failWith(error)).checks.error_rate.status);
  assert.deepEqual(statuses, ["inconclusive", "regressed"]);
});

test("the gate is inconclusive where a warm cache in an unsalted run could explain the result", () => {
  const report = { ...V1, cache: { state: "UNCONTROLLED" } };
  const statuses = [
    runGate({ report }, scaleTtft(2)),
    runGate({ report }, {}),
    runGate({}, { report }),
    runGate({ report, ...overrideRecords({ cached_tokens: 0 }) }, scaleTtft(2)),
  ].map(({ status }) => status);
  assert.deepEqual(statuses, ["inconclusive", "passed", "inconclusive", "regressed"]);
});

test("definition changes are listed only between schemas, and salting only if it applies", () => {
  const [v2, v1, unsalted] = [{}, V1, { ...V1, cache: { state: "UNCONTROLLED" } }]
    .map((report) => simulateMeasurement(0, { requestCount: 1, report }).report);
  assert.deepEqual([[v1, v1], [v2, v2]].flatMap(listDefinitionChanges), []);
  assert.match(JSON.stringify(listDefinitionChanges([v1, v2])), /tpot_ms.*error_rate.*ttft_ms/);
  assert.doesNotMatch(JSON.stringify(listDefinitionChanges([v1, v2])), /salts/);
  assert.match(JSON.stringify(listDefinitionChanges([unsalted, v2])), /salts/);
});
