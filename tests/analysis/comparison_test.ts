import {
  compareEngines,
  compareResults,
  computeDifference,
} from "../../lib/analysis/comparison.ts";
import { createSeededRandom, sampleNormal } from "../../lib/util/random.ts";
import { assert, test } from "../support/test.ts";
import { createStepResult, simulateQueue } from "./queue_model.ts";

const LOAD = { concurrency: 4 };

/** Service time varies by 3% between repeats, and by a further 10% between requests. */
function simulateNoisyResult(random, ms, repeats) {
  return createStepResult(
    LOAD,
    Array.from({ length: repeats }, () => {
      const drift = Math.exp(0.03 * sampleNormal(random));
      const getServiceMs = () => ms * drift * Math.exp(0.1 * sampleNormal(random));
      return simulateQueue({ slots: 4, serviceMs: getServiceMs, slo: { e2e_ms: 110 } }, LOAD, 60);
    }),
  );
}

const comparePair = (baseline, candidate) =>
  compareResults({ name: "a", result: baseline }, { name: "b", result: candidate });

/** By metric: the number of 200 seeded comparisons whose finding is in `findings`. */
function countFindings(ms, repeats, findings) {
  const counts = {};
  for (let seed = 0; seed < 200; seed++) {
    const random = createSeededRandom(seed);
    const { metrics } = comparePair(
      simulateNoisyResult(random, 100, repeats),
      simulateNoisyResult(random, ms, repeats),
    );
    for (const { metric, finding } of metrics) {
      counts[metric] = (counts[metric] ?? 0) + Number(findings.includes(finding));
    }
  }
  assert.equal(Object.keys(counts).length, 9);
  return counts;
}

test("the false-positive rate for identical engines is at most about 5%", () => {
  for (const repeats of [2, 5]) {
    const counts = countFindings(100, repeats, ["better", "worse"]);
    // At a true 5%, 16 of 200 is two deviations above the mean.
    assert.ok(Math.max(...Object.values(counts)) <= 16, JSON.stringify(counts));
  }
});

test("five repeats find a 10% slowdown in 90% of 200 comparisons", () => {
  const counts = countFindings(110, 5, ["worse"]);
  for (const metric of ["ttft_p50_ms", "tpot_p50_ms", "e2e_p50_ms", "output_tokens_per_second"]) {
    assert.ok(counts[metric] >= 180, JSON.stringify(counts));
  }
});

test("the interval is Welch's, on the logarithm of the ratio", () => {
  // Each mean has a relative variance of 0.01 / 3, so there are 4 degrees of freedom: t = 2.7764.
  const margin = Math.exp(2.776445 * Math.sqrt(0.02 / 3));
  const { ratio, interval, finding } = computeDifference("e2e_p50_ms", [90, 100, 110], [
    180,
    200,
    220,
  ]);
  assert.deepEqual([ratio, finding], [2, "worse"]);
  assert.ok(Math.abs(interval.low - 2 / margin) + Math.abs(interval.high - 2 * margin) < 1e-5);
  assert.equal(
    computeDifference("requests_per_second", [90, 100, 110], [180, 200, 220]).finding,
    "better",
  );
});

test("a single repeat is untested, and a metric that both sides lack has no row", () => {
  const { interval, finding } = computeDifference("ttft_p50_ms", [100, 101], [900]);
  assert.deepEqual([interval, finding], [null, "untested"]);
  assert.equal(computeDifference("tpot_p50_ms", [], []), undefined);
});

test("a goodput of 0 is worse only if the baseline's interval excludes 0", () => {
  assert.equal(computeDifference("goodput_share", [1, 0.99, 1], [0, 0, 0]).finding, "worse");
  assert.equal(
    computeDifference("goodput_share", [0, 0, 0.01], [0, 0, 0]).finding,
    "indistinguishable",
  );
});

test("one SLO miss per repeat is indistinguishable, even with zero variance", () => {
  const simulateSloMisses = (missCount) =>
    createStepResult(
      LOAD,
      Array.from({ length: 3 }, () => {
        let requestCount = 0;
        const getServiceMs = () => requestCount++ < missCount ? 200 : 100;
        return simulateQueue({ slots: 4, serviceMs: getServiceMs, slo: { e2e_ms: 110 } }, LOAD, 20);
      }),
    );
  const findings = [1, 15].map((missCount) =>
    comparePair(simulateSloMisses(0), simulateSloMisses(missCount)).metrics.find(({ metric }) =>
      metric === "goodput_share"
    )
  ).map(({ ratio, finding }) => [ratio, finding]);
  assert.deepEqual(findings, [[0.95, "indistinguishable"], [0.25, "worse"]]);
});

test("notes report different token lengths and cache hit rates", () => {
  const baseline = simulateNoisyResult(createSeededRandom(0), 100, 1);
  assert.deepEqual(comparePair(baseline, baseline).notes, []);
  const tokens = { ...baseline.tokens, output: 60, cached: 240 };
  assert.deepEqual(comparePair(baseline, { ...baseline, tokens }).notes, [
    "output lengths differ: replies averaged 1.0 tokens against 2.0",
    "cache hits differ: 50% against not reported",
    "E2E and requests/s depend on the output length, so they are not ranked",
  ]);
  const withoutUsage = { ...baseline, tokens: { ...baseline.tokens, output: null } };
  assert.match(comparePair(baseline, withoutUsage).notes[0], /output lengths are unknown/);
});

test("a run's engines are compared only where both were MEASURED", () => {
  const result = simulateNoisyResult(createSeededRandom(0), 100, 1);
  const results = [["a", 0], ["b", 0], ["c", 0, "FAILED"], ["a", 1, "INVALID"], ["b", 1]]
    .map(([engine, step, state = "MEASURED"]) => ({ ...result, engine, step, state }));
  assert.deepEqual(compareEngines(results, "a").map(({ engine }) => engine), ["b"]);
});
