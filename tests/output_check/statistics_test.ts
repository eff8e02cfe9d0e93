import { evaluateOutputCheck } from "../../lib/analysis/output_check.ts";
import { countProbes, getSignificance } from "../../lib/plan/probe_counts.ts";
import { computeFisherPValue, createPowerFunction } from "../../lib/util/fisher_exact.ts";
import { createSeededRandom } from "../../lib/util/random.ts";
import { assert, test } from "../support/test.ts";

const createCounts = (passed, checked) => ({ passed, checked });
const assertClose = (actual, expected) =>
  assert.ok(Math.abs(actual - expected) < 1e-9, `${actual} is not ${expected}`);

function createRecords(probe, counts, planned_input_tokens = 48) {
  return Object.entries(counts).flatMap(([result, count]) =>
    Array(count).fill({ probe, result, planned_input_tokens })
  );
}

test("Fisher's test gives the hypergeometric tail", () => {
  // The tea-tasting experiment: 1 and 17 of the 70 ways to choose 4 of 8.
  assertClose(computeFisherPValue(createCounts(4, 4), createCounts(0, 4)), 1 / 70);
  assertClose(computeFisherPValue(createCounts(3, 4), createCounts(1, 4)), 17 / 70);
  assertClose(computeFisherPValue(createCounts(0, 4), createCounts(4, 4)), 1);
  assertClose(computeFisherPValue(createCounts(4, 4), createCounts(0, 0)), 1);
});

test("the power against a perfect reference is a binomial tail", () => {
  // At 0.02, only 0 of 4 is rejected (1/70); at 0.1, 1 of 4 is too (5/70).
  assertClose(createPowerFunction(createCounts(4, 4), 4, 0.02)(0.5), 1 / 16);
  assertClose(createPowerFunction(createCounts(4, 4), 4, 0.1)(0.5), 5 / 16);
});

/** The fraction of 300 runs in which some step fails, if the first step's tool calls are faulty. */
function simulateFailureRate(manifest, idlePassRate, faultRate) {
  const random = createSeededRandom(1), count = countProbes(manifest);
  const sampleCounts = (checked, rate) =>
    createCounts(Array.from({ length: checked }, random).filter((x) => x < rate).length, checked);
  const failsKind = (kindIndex) => {
    const idle = sampleCounts(2 * count, idlePassRate);
    return manifest.load.some((_, step) => {
      const rate = idlePassRate * (step === 0 && kindIndex === 0 ? 1 - faultRate : 1);
      return computeFisherPValue(idle, sampleCounts(count, rate)) < getSignificance(manifest);
    });
  };
  return Array.from({ length: 300 }).filter(() => [0, 1, 2].some(failsKind)).length / 300;
}

for (const stepCount of [1, 8]) {
  test(`the default count finds a 25% fault and spares a sound engine in ${stepCount} steps`, () => {
    const manifest = { load: Array(stepCount).fill({ concurrency: 1 }), check_output: {} };
    assert.ok(simulateFailureRate(manifest, 1, 0.25) >= 0.95);
    assert.ok(simulateFailureRate(manifest, 0.8, 0) <= 0.01);
  });
}

test("a check passes only if the model can answer and enough probes were checked", () => {
  const getState = (idle, loaded) =>
    evaluateOutputCheck(createRecords("code", idle), createRecords("code", loaded), 0.003).state;
  assert.equal(getState({ passed: 98 }, { passed: 49 }), "passed");
  assert.equal(getState({ passed: 98 }, { passed: 37, loop: 12 }), "failed");
  assert.equal(getState({ passed: 98 }, { passed: 3 }), "inconclusive");
  assert.equal(getState({ passed: 98 }, {}), "inconclusive");
  // 22 probes find a 25% fault rate in fewer than 95% of runs, which suffices only if it was planned.
  assert.equal(getState({ passed: 98 }, { passed: 22 }), "inconclusive");
  assert.equal(getState({ passed: 44 }, { passed: 22 }), "passed");
  // p = (49 × 48 × 47) / (147 × 146 × 145) = 0.036, and 0.11 for two failures.
  assert.equal(getState({ passed: 98 }, { passed: 46, loop: 3 }), "inconclusive");
  assert.equal(getState({ passed: 98 }, { passed: 47, loop: 2 }), "passed");
  assert.equal(getState({ passed: 98 }, { passed: 30, cut: 19 }), "inconclusive");
  assert.equal(getState({ passed: 98 }, { passed: 30, error: 19 }), "inconclusive");
  assert.equal(getState({ passed: 40, missing_code: 58 }, { passed: 49 }), "untested");
  assert.equal(getState({ error: 3 }, {}), "untested");
  assert.equal(getState({ missing_code: 15, foreign_code: 1 }, {}), "failed");
});

test("idle failures above one length are a truncated context only if the controls pass", () => {
  const getLength = (control, ...codeRecords) =>
    evaluateOutputCheck([createRecords("control", control, 900), ...codeRecords].flat(), [], 0.003)
      .truncated_at_tokens;
  const lost = createRecords("code", { missing_code: 16 }, 900);
  assert.equal(getLength({ passed: 16 }, lost), 900);
  assert.equal(getLength({ passed: 16 }, createRecords("code", { passed: 80 }, 500), lost), 900);
  assert.equal(getLength({ missing_code: 16 }, lost), null);
  const shortPasses = createRecords("code", { passed: 80 }, 500);
  assert.equal(getLength({ missing_code: 4 }, shortPasses, lost), null);
  assert.equal(getLength({ cut: 4 }, shortPasses, lost), null);
  const altered = createRecords("code", { altered_code: 5 }, 900);
  assert.equal(getLength({ passed: 16 }, lost, altered), null);
  assert.equal(getLength({ passed: 16 }, lost, altered.slice(0, 1)), 900);
  assert.equal(getLength({ passed: 16 }, lost, createRecords("code", { passed: 1 }, 900)), null);
  assert.equal(getLength({ passed: 16 }, createRecords("code", { error: 16 }, 900)), null);
});
