import { isQueueGrowing } from "../../lib/analysis/saturation.ts";
import { CapacitySearch } from "../../lib/analysis/capacity_search.ts";
import { createSeededRandom } from "../../lib/util/random.ts";
import { assert, test } from "../support/test.ts";
import { createStepResult, simulateQueue } from "./queue_model.ts";

/** `transformStep` may modify each step result before the search receives it. */
function runSearch({ requests, ...engine }, start, transformStep = (step) => step) {
  const search = new CapacitySearch(start, 0.99, !requests);
  const steps = [];
  for (let trial; (trial = search.getNextTrial());) {
    trial.requests = requests ?? trial.requests;
    const samples = simulateQueue(engine, trial.load, trial.requests, 0.01 * trial.requests + 1e-9);
    const stopped = samples.count < trial.requests ? "hopeless" : null;
    steps.push(
      transformStep({ ...createStepResult(trial.load, [samples]), stopped }, steps.length),
    );
    search.addResult(steps.at(-1));
  }
  return { ...search.getCapacity("a"), steps };
}

/**
 * An engine with a capacity of `slots / ms` requests per ms, and an E2E SLO of `ms * sloFactor`.
 */
const createEngine = (slots, ms, sloFactor, seed) => (
  { slots, serviceMs: () => ms, slo: { e2e_ms: ms * sloFactor }, seed }
);

for (const [arrival, sloFactor] of [["constant", 1.5], ["constant", 1000], ["poisson", 1000]]) {
  test(`converges within 10% in 10 steps: ${arrival} arrivals, SLO ${sloFactor} times the service`, () => {
    for (const [slots, ms] of [[4, 100], [8, 2000], [64, 8000]]) {
      for (const factor of [0.03, 0.3, 1.3, 25]) {
        const capacity = 1000 * slots / ms;
        const outcome = runSearch(createEngine(slots, ms, sloFactor), {
          rate: factor * capacity,
          arrival,
        });
        const message = `${slots} × ${ms} ms from ${factor}: ${
          outcome.steps.map((step) => step.load.rate)
        }`;
        assert.ok(Math.abs(outcome.load.rate / capacity - 1) <= 0.1, message);
        assert.ok(outcome.steps.length <= 10, message);
        assert.ok(outcome.bracket.high.rate <= 1.1 * outcome.load.rate, message);
        assert.deepEqual([outcome.confirmed, outcome.limited_by], [true, "engine"], message);
      }
    }
  });
}

test("the capacity does not depend on the arrival seed", () => {
  for (let seed = 1; seed <= 10; seed++) {
    const { load } = runSearch(createEngine(4, 100, 1000, seed), { rate: seed % 2 ? 5 : 1000 });
    assert.ok(load.rate >= 36 && load.rate <= 41, `seed ${seed}: ${load.rate}`);
  }
});

test("the capacity is found from E2E alone if responses are not streamed", () => {
  for (let seed = 1; seed <= 10; seed++) {
    const engine = { ...createEngine(4, 100, 1000, seed), isStreamed: false };
    const { load, confirmed } = runSearch(engine, { rate: seed % 2 ? 5 : 1000 });
    assert.ok(confirmed && load.rate >= 36 && load.rate <= 41, `seed ${seed}: ${load.rate}`);
  }
});

test("planned disconnects count toward the rate that an engine sustains", () => {
  // Half of the requests take 100 ms and half 50 ms, so 4 slots sustain 4 / 0.075 = 53.3 req/s.
  for (const rate of [5, 20, 1000]) {
    const engine = { ...createEngine(4, 100, 1000), isDisconnected: (index) => index % 2 === 1 };
    const { load, confirmed, steps } = runSearch(engine, { rate, arrival: "constant" });
    const message = `from ${rate}: ${steps.map((step) => step.load.rate)}`;
    assert.ok(confirmed && load.rate >= 48 && load.rate <= 54 && steps.length <= 10, message);
  }
});

test("a step with a growing queue fails even if every request met the SLO", () => {
  const { steps: [first], load } = runSearch(createEngine(4, 100, 1000), {
    rate: 42,
    arrival: "constant",
  });
  assert.equal(first.goodput.share, 1);
  assert.ok(load.rate <= 40);
});

test("varying lengths in a short step are rarely classified as queue growth", () => {
  const load = { rate: 10, arrival: "constant" };
  const falsePositives = Array.from({ length: 100 }, (_, seed) => {
    const random = createSeededRandom(seed);
    return createStepResult(load, [
      simulateQueue({ slots: 200, serviceMs: () => 10_000 * random() }, load, 30),
    ]);
  }).filter(isQueueGrowing);
  assert.ok(falsePositives.length <= 8, `${falsePositives.length} of 100`);
});

test("finds the concurrency limit from a lower or a higher start", () => {
  // On 4 slots, E2E is 200 ms up to concurrency 8, and 300 ms for the ninth request.
  for (const concurrency of [1, 1000]) {
    const { bracket } = runSearch(createEngine(4, 100, 2.5), { concurrency });
    assert.deepEqual(bracket, { low: { concurrency: 8 }, high: { concurrency: 9 } });
  }
});

test("finds the speedup limit and preserves the concurrency cap", () => {
  // The model's trace has one request a second.
  const { load } = runSearch(createEngine(4, 100, 1.5), { speedup: 1, concurrency: 500 });
  assert.ok(load.speedup >= 36 && load.speedup <= 41, String(load.speedup));
  assert.equal(load.concurrency, 500);
});

test("an unattainable SLO ends the search after four steps, with a null load", () => {
  const { load, steps } = runSearch(createEngine(4, 100, 0.5), { rate: 10 });
  assert.deepEqual([load, steps.length], [null, 4]);
});

test("one INVALID step is retried, and repeated ones set limited_by to client", () => {
  const [engine, start] = [createEngine(4, 100, 1.5), { rate: 10, arrival: "constant" }];
  const invalidateIf = (predicate) => (step, index) =>
    predicate(step, index) ? { ...step, state: "INVALID" } : step;
  const stalledOnce = runSearch(engine, start, invalidateIf((_, index) => index === 0));
  assert.deepEqual([stalledOnce.load.rate >= 36, stalledOnce.limited_by], [true, "engine"]);
  const overloaded = runSearch(engine, start, invalidateIf(({ load }) => load.rate > 20));
  assert.deepEqual([overloaded.load.rate <= 20, overloaded.limited_by], [true, "client"]);
});

test("a load that fails its confirmation step is not reported", () => {
  const attemptCounts = new Map();
  const { load, confirmed } = runSearch(
    createEngine(4, 100, 1.5),
    { rate: 40, arrival: "constant" },
    (step) => {
      const count = (attemptCounts.get(step.load.rate) ?? 0) + 1;
      attemptCounts.set(step.load.rate, count);
      return step.load.rate === 40 && count > 1 ? { ...step, goodput: { share: 0.9 } } : step;
    },
  );
  assert.ok(load.rate >= 36 && load.rate < 40 && confirmed, String(load.rate));
});

test("steps are long enough for sessions to reach the load that is reported", () => {
  const sessions = { ...createEngine(4, 100, 10), turns: 5, thinkMs: 10_000 };
  const { load, confirmed } = runSearch(sessions, { rate: 10 });
  assert.ok(load.rate >= 32 && load.rate <= 42 && confirmed, String(load.rate));
  const { bracket } = runSearch({ ...createEngine(4, 100, 2.5), turns: 20 }, { concurrency: 1 });
  assert.deepEqual(bracket, { low: { concurrency: 8 }, high: { concurrency: 9 } });
});

test("with a fixed request count, the search stops at the load where a step is one burst", () => {
  const fixedSizeEngine = { ...createEngine(64, 100, 10), requests: 20 };
  const closed = runSearch(fixedSizeEngine, { concurrency: 2 });
  assert.deepEqual([closed.load, closed.confirmed, closed.limited_by], [
    { concurrency: 20 },
    false,
    "steps",
  ]);
  // At 640 requests/s, all 20 requests are sent before the first completes.
  const open = runSearch(fixedSizeEngine, { rate: 10, arrival: "constant" });
  assert.deepEqual([open.load.rate, open.confirmed, open.limited_by], [640, false, "steps"]);
});
