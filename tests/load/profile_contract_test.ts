import * as fc from "fast-check";
import * as v from "valibot";
import {
  compareLoads,
  createLoadProfile,
  describeLoad,
  LOAD_PROFILES,
} from "../../lib/load/profiles.ts";
import { createUniformSessions } from "../../lib/plan/request_source.ts";
import { generateSessionSchedule, getShardSlotCount } from "../../lib/plan/session_schedule.ts";
import { Load } from "../../lib/schema/manifest.ts";
import { assert, test } from "../support/test.ts";

/** 100 sessions that start 1 s apart. Each has a second request with a delay of 400 ms. */
const TIMELINE = {
  ...createUniformSessions(100, 2),
  getSessionStartMs: (sessionIndex) => 1000 * sessionIndex,
  getRequest: () => ({ at_ms: NaN, delay_ms: 400 }),
};

function createRamp(range) {
  return { stages: [{ duration_seconds: 10, ...range }] };
}

/** Per profile: a load, its description, and its step size on TIMELINE with a duration of 10 s. */
const EXAMPLES = {
  stages: [
    [createRamp({ rate: { from: 1, to: 9 } }), "1..9 req/s over 10 s", 50, 10],
    [createRamp({ rate: { from: 8, to: 0 } }), "8..0 req/s over 10 s", 40, 10],
    [createRamp({ concurrency: { from: 1, to: 6 } }), "concurrency 1..6 over 10 s", 200, 10],
  ],
  concurrency: [[{ concurrency: 3 }, "concurrency 3", 200, 10]],
  rate: [
    [{ rate: 5 }, "5 req/s", 50, 10],
    [{ rate: 5, arrival: "constant", concurrency: 2 }, "5 req/s, max concurrency 2", 50, 10],
    [{ rate: 50, arrival: "gamma", burstiness: 0.5 }, "50 req/s", 200, 4],
  ],
  // Session 19 is the last to start within 10 s: at 9.5 s, with its second request at 9.7 s.
  speedup: [
    [{ speedup: 2 }, "2× trace speed", 40, 9.7],
    [{ speedup: 2, concurrency: 4 }, "2× trace speed, max concurrency 4", 40, 9.7],
  ],
};

test("every registered profile has a contract example", () => {
  assert.deepEqual(Object.keys(EXAMPLES).sort(), Object.keys(LOAD_PROFILES).sort());
});

for (const [field, examples] of Object.entries(EXAMPLES)) {
  for (const [load, description, requestCount, plannedSeconds] of examples) {
    const profile = createLoadProfile(load);

    test(`${description}: every value on the search axis is a valid load of this profile`, () => {
      const { axis } = profile;
      assert.equal(describeLoad(load), description);
      // A search rejects stages, whose axis only orders loads by their peak.
      if (profile.stages) return assert.equal(axis.value, profile.getPeakLoad()[axis.field]);
      assert.equal(axis.field, field);
      const [lowest, highest] = [axis.min, axis.max].map((value) => {
        const varied = v.parse(Load, { ...load, [field]: value });
        assert.deepEqual(createLoadProfile(varied).axis, { ...axis, value });
        return varied;
      });
      assert.ok(compareLoads(lowest, load) < 0 && compareLoads(load, highest) < 0);
    });

    test(`${description}: arrivals are reproducible and ordered, or null in a closed loop`, () => {
      const count = profile.stages ? requestCount : 200;
      const createTimes = () => profile.createArrivalTimes(TIMELINE, count, 7);
      assert.equal(createTimes() === null, profile.isClosedLoop);
      if (profile.isClosedLoop) return;
      const timesMs = [...createTimes()];
      assert.deepEqual([timesMs.length, timesMs[0]], [count / 2, 0]);
      assert.deepEqual([...createTimes()], timesMs.toSorted((a, b) => a - b));
      if (profile.stages) return assert.ok(timesMs.at(-1) < profile.stages.at(-1).endMs);
      const offeredRate = 200 / (timesMs.at(-1) / 1000);
      assert.ok(Math.abs(offeredRate / profile.getPeakLoad(TIMELINE).rate - 1) < 0.1);
    });

    test(`${description}: the step size respects the request limit and the duration`, () => {
      assert.deepEqual(profile.getStepSize(TIMELINE, 200, 10), { requestCount, plannedSeconds });
      assert.equal(profile.getStepSize(TIMELINE, 7).requestCount, 7);
      // The shortest trace prefix that covers the duration must contain all of the step's requests.
      for (let count = 1; count < requestCount; count++) {
        assert.ok(!profile.coversDuration(10, count, 1000 * Math.floor((count - 1) / 2)));
      }
      assert.equal(profile.coversDuration(10, 1e9, 1e9), !profile.isClosedLoop);
    });

    test(`${description}: concurrency limits start at 0 and reach the peak load`, () => {
      const limits = profile.getConcurrencyLimits(10_000);
      assert.equal(limits[0].startMs, 0);
      assert.deepEqual(limits, limits.toSorted((a, b) => a.startMs - b.startMs));
      const { concurrency = Infinity } = profile.getPeakLoad();
      assert.equal(Math.max(...limits.map(({ limit }) => limit)), concurrency);
    });

    test(`${description}: a request is never due before its dependencies end`, () => {
      assert.equal(profile.getDueMs({ at_ms: NaN, delay_ms: 0 }, 50), 50);
      assert.ok(profile.getDueMs({ at_ms: 0, delay_ms: 10 }, 50) > 50);
      const isDelayedByTimestamp = profile.getDueMs({ at_ms: 1e6, delay_ms: 0 }, 50) > 50;
      assert.equal(isDelayedByTimestamp, profile.requiresTimestamps);
    });

    test(`${description}: shards partition the schedule by session, and the slots`, async () => {
      const createInteger = (max) => fc.integer({ min: 1, max });
      await fc.assert(
        fc.property(
          createInteger(9),
          createInteger(200),
          createInteger(5),
          (concurrency, requests, shardCount) => {
            const isClosedRamp = profile.stages && profile.isClosedLoop;
            const ramp = createRamp({ concurrency: { from: 1, to: concurrency } });
            const step = { load: isClosedRamp ? ramp : { ...load, concurrency }, requests };
            const getSessions = (shard) => [...generateSessionSchedule(TIMELINE, step, 1, shard)];
            const shards = Array.from({ length: shardCount }, (_, shardIndex) => ({
              shardIndex,
              shardCount,
            }));
            const merged = shards.flatMap(getSessions).sort((a, b) =>
              a.sessionIndex - b.sessionIndex
            );
            assert.deepEqual(merged, getSessions());
            assert.equal(merged.reduce((sum, session) => sum + session.requestCount, 0), requests);
            const slotCounts = shards.map((shard) => getShardSlotCount(concurrency, shard));
            assert.equal(slotCounts.reduce((sum, count) => sum + count), concurrency);
            assert.ok(
              shards.every((shard, index) => slotCounts[index] || !getSessions(shard).length),
            );
          },
        ),
        { seed: 4 },
      );
    });
  }
}
