import * as fc from "fast-check";
import { expandLoadLists, formatLoadList, parseLoadList } from "../../lib/load/load_list.ts";
import { createLoadProfile } from "../../lib/load/profiles.ts";
import { createUniformSessions } from "../../lib/plan/request_source.ts";
import { prepareRun } from "../../lib/runner/prepare_run.ts";
import { checkLoad, LIMITS } from "../../lib/service/limits.ts";
import { createRunInput } from "../support/pipeline.ts";
import { assert, test } from "../support/test.ts";

const createStage = (duration_seconds, from, to, field = "rate") => ({
  duration_seconds,
  [field]: to === undefined ? from : { from, to },
});

function listArrivalSeconds(load, { seed = 0, turnCount = 1 } = {}) {
  const profile = createLoadProfile(load), timeline = createUniformSessions(Infinity, turnCount);
  const { requestCount } = profile.getStepSize(timeline, Infinity);
  return [...profile.createArrivalTimes(timeline, requestCount, seed)].map((ms) => ms / 1000);
}

function assertArrivals(stages, expected, options) {
  const actual = listArrivalSeconds({ stages, arrival: "constant" }, options);
  assert.deepEqual(actual.map((seconds) => seconds.toFixed(6)), expected.map((s) => s.toFixed(6)));
}

/** The integral of the rate from 0 to `seconds`, as a sum of trapezoids. */
function integrateRate(stages, seconds) {
  let sum = 0;
  for (const { duration_seconds, rate: { from, to } } of stages) {
    const elapsed = Math.max(0, Math.min(seconds, duration_seconds));
    sum += elapsed * (2 * from + (to - from) * elapsed / duration_seconds) / 2;
    seconds -= duration_seconds;
  }
  return sum;
}

test("constant arrival k of a ramp is due when the integrated rate reaches k", () => {
  const createTimes = (length, getSeconds) => Array.from({ length }, (_, k) => getSeconds(k));
  // 10 t + t² / 2 = k
  assertArrivals([createStage(80, 10, 90)], createTimes(4000, (k) => Math.sqrt(100 + 2 * k) - 10));
  // t² = k
  assertArrivals([createStage(3, 0, 6)], createTimes(9, Math.sqrt));
  // 6 t − t² = k
  assertArrivals([createStage(3, 6, 0)], createTimes(9, (k) => 3 - Math.sqrt(9 - k)));
  // A session of three requests starts at every third arrival.
  assertArrivals([createStage(3, 0, 6)], [0, 3, 6].map(Math.sqrt), { turnCount: 3 });
});

test("stages carry a fractional arrival over their boundary, and a rate of 0 is a pause", () => {
  const stages = [createStage(1, 2.5), createStage(5, 0), createStage(0.625, 4)];
  assertArrivals(stages, [0, 0.4, 0.8, 6.125, 6.375]);
  assertArrivals([createStage(2, 0), createStage(1, 2), createStage(1, 0)], [2, 2.5]);
});

test("random arrivals are ordered, inside the stages, and follow the integrated rate", async () => {
  const rate = fc.integer({ min: 0, max: 60 });
  const stage = fc.tuple(fc.integer({ min: 1, max: 40 }), rate, rate);
  await fc.assert(
    fc.property(
      fc.array(stage, { minLength: 1, maxLength: 4 }),
      fc.constantFrom(0.5, 1, 4),
      fc.nat(),
      (tuples, burstiness, seed) => {
        const stages = tuples.map(([quarters, from, to]) => createStage(quarters / 4, from, to));
        const integral = integrateRate(stages, Infinity);
        fc.pre(integral >= 1);
        const times = listArrivalSeconds({ stages, arrival: "gamma", burstiness }, { seed });
        assert.equal(times.length, Math.round(integral));
        assert.deepEqual(times, times.toSorted((a, b) => a - b));
        assert.ok(times.at(-1) < tuples.reduce((sum, [quarters]) => sum + quarters / 4, 0));
        // Kolmogorov's bound, which a renewal process exceeds with a probability of about 10⁻⁵.
        const bound = 2.5 * Math.sqrt(integral / burstiness) + 1;
        times.forEach((seconds, k) =>
          assert.ok(Math.abs(integrateRate(stages, seconds) - k) < bound)
        );
      },
    ),
    { seed: 2 },
  );
});

test("a Poisson ramp has intervals with a squared coefficient of variation of 1", () => {
  const stages = [createStage(200, 0, 100)];
  const counts = listArrivalSeconds({ stages }).map((seconds) => integrateRate(stages, seconds));
  const squareSum = counts.slice(1).reduce(
    (sum, count, k) => sum + (count - counts[k] - 1) ** 2,
    0,
  );
  // The standard error for 10,000 exponential intervals is √(8 / 10,000) = 0.028.
  assert.ok(Math.abs(squareSum / counts.length - 1) < 0.1);
});

test("each concurrency of a ramp lasts an equal time, upward and downward", () => {
  const stages = [[8, 1, 4], [1, 9], [3, 3, 1]].map(([seconds, from, to]) =>
    createStage(seconds, from, to, "concurrency")
  );
  assert.deepEqual(
    createLoadProfile({ stages }).getConcurrencyLimits().map((
      { startMs, limit },
    ) => [startMs / 1000, limit]),
    [[0, 1], [2, 2], [4, 3], [6, 4], [8, 9], [9, 3], [10, 2], [11, 1]],
  );
});

test("a load list has numbers and ramps, and its text round-trips", async () => {
  assert.deepEqual(parseLoadList("8, 0.5..2.5,90..10"), [8, { from: 0.5, to: 2.5 }, {
    from: 90,
    to: 10,
  }]);
  for (const text of ["", "1..", "..2", "1...2", "1..2..3", "1-2", "a"]) {
    assert.equal(parseLoadList(text), undefined, text);
  }
  const number = fc.nat(99_999).map((value) => value / 1000);
  const values = fc.array(
    fc.oneof(number, fc.record({ from: number, to: number }, { noNullPrototype: true })),
    { minLength: 1 },
  );
  await fc.assert(
    fc.property(values, (list) => assert.deepEqual(parseLoadList(formatLoadList(list)), list)),
    { seed: 1 },
  );
});

test("a ramp needs a duration, and is a rate or the concurrency of a closed loop", () => {
  const ramp = [{ from: 1, to: 2 }];
  assert.throws(() => expandLoadLists({ rate: ramp }), /the ramp 1..2 needs a duration/);
  assert.throws(() => expandLoadLists({ speedup: ramp }, 1), /only a rate or a concurrency/);
  assert.throws(() => expandLoadLists({ rate: [1], concurrency: ramp }, 1), /cap of an open loop/);
});

test("settings that would cut a ramp short are rejected before it starts", async () => {
  const rateRamp = [{ stages: [createStage(2, 1, 9)] }];
  const trace = Array.from({ length: 9 }, () => ({ input_length: 8, output_length: 2 }));
  const cases = [
    [{ load: rateRamp }, /workload.requests must not be set/],
    [
      { load: rateRamp, trace, workload: { duration_seconds: 1 } },
      /duration of the stages \(2 s\)/,
    ],
    [{ load: rateRamp, trace, search: {}, slo: { ttft_ms: 1 } }, /search needs a constant/],
    [{ load: rateRamp, trace }, /needs 10 requests, but the trace has 9/],
    [{ load: [{ stages: [createStage(2, 1, 10, "concurrency")] }], trace }, /needs 10 sessions/],
    [{ load: [{ stages: [createStage(1, 0)] }], trace }, /must have a rate above 0/],
    [{ load: [{ ...rateRamp[0], rate: 1 }], trace }, /accepts with stages no rate/],
    [
      { load: [{ stages: [createStage(1, 1), createStage(1, 1, 2, "concurrency")] }], trace },
      /must all have rate/,
    ],
  ];
  for (const [fields, message] of cases) {
    await assert.rejects(prepareRun(createRunInput("http://127.0.0.1:9", fields)), message);
  }
});

test("the service's limits apply to the peak, the integral and the duration of stages", () => {
  const listProblems = (stages) => {
    const manifest = { workload: {}, repeats: 1, engines: { a: {} }, load: [{ stages }] };
    try {
      checkLoad(manifest, { ...LIMITS, rate: 90, requests: 500, run_seconds: 10, concurrency: 9 });
      return [];
    } catch ({ problems }) {
      return problems.map(({ path }) => path);
    }
  };
  assert.deepEqual(listProblems([createStage(10, 10, 90)]), []);
  assert.deepEqual(listProblems([createStage(10, 0, 91)]), ["load.0.rate"]);
  assert.deepEqual(listProblems([createStage(10, 11, 90)]), ["workload"]);
  assert.deepEqual(listProblems([createStage(6, 1), createStage(5, 1)]), [
    "workload.duration_seconds",
  ]);
  assert.deepEqual(listProblems([createStage(1, 10, 1, "concurrency")]), ["load.0.concurrency"]);
});
