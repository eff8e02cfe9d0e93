import * as fc from "fast-check";
import { Scheduler } from "../../lib/executor/scheduler.ts";
import { assert, test } from "../support/test.ts";

/** Runs sessions `{startMs, turns: [{latencyMs, delayMs}]}` on a fake clock. */
function simulateSchedule(sessions, { slotCount, timerAdvanceMs = 0, ...options }) {
  const [sent, dropped, inFlight] = [[], [], []];
  let nowMs = 0, nextSession = 0, peakInFlight = 0, isDrained = false, timer;
  const clock = {
    now: () => nowMs,
    setTimer(timeMs, callback) {
      const earlyMs = timeMs - timerAdvanceMs;
      timer = { timeMs: earlyMs > nowMs ? earlyMs : timeMs, callback };
    },
  };
  const scheduler = new Scheduler(clock, {
    isClosedLoop: false,
    concurrencyLimits: [{ startMs: 0, limit: slotCount }],
    durationMs: Infinity,
    maxBurstMs: 1,
    ...options,
  }, {
    getNextSessionStartMs: () =>
      nextSession < sessions.length ? sessions[nextSession].startMs ?? NaN : Infinity,
    takeSession: () => ({ session: nextSession++, turn: 0 }),
    sendRequest({ session, turn }, dueMs, readyMs) {
      sent.push({ session, turn, dueMs, readyMs, sentMs: nowMs });
      inFlight.push({ session, turn, endMs: nowMs + sessions[session].turns[turn].latencyMs });
      peakInFlight = Math.max(peakInFlight, inFlight.length);
    },
    dropRequest: (request, dueMs) =>
      dropped.push({ session: request?.session ?? nextSession++, dueMs }),
    onDrained: () => isDrained = true,
  });
  scheduler.start(0);
  while (!isDrained) {
    inFlight.sort((a, b) => a.endMs - b.endMs);
    nowMs = Math.min(timer.timeMs, inFlight[0]?.endMs ?? Infinity);
    assert.ok(nowMs < Infinity, "the scheduler has no timer and no request in flight");
    if (inFlight[0]?.endMs !== nowMs) {
      timer.callback();
      continue;
    }
    const { session, turn } = inFlight.shift();
    const nextTurn = sessions[session].turns[turn + 1];
    if (nextTurn) scheduler.scheduleRequest({ session, turn: turn + 1 }, nowMs + nextTurn.delayMs);
    scheduler.completeRequest(nowMs, !nextTurn);
  }
  return { sent, dropped, peakInFlight, sendTimesMs: sent.map(({ sentMs }) => sentMs) };
}

const createSession = (latencyMs, startMs) => ({ startMs, turns: [{ latencyMs }] });
const createSessions = (latencyMs, startsMs) => startsMs.map((ms) => createSession(latencyMs, ms));

test("the wait for a concurrency limit of 1 counts in the latency from the due time", () => {
  const { sent } = simulateSchedule(createSessions(400, [0, 100, 200]), { slotCount: 1 });
  assert.deepEqual(sent.map(({ sentMs, dueMs }) => sentMs + 400 - dueMs), [400, 700, 1000]);
  assert.deepEqual(sent.map(({ readyMs }) => readyMs), [0, 400, 800]);
});

test("a closed-loop session is due when a slot is free, and holds it between turns", () => {
  const conversation = { turns: [{ latencyMs: 10 }, { latencyMs: 10, delayMs: 100 }] };
  const sessions = [conversation, ...[50, 100, 5].map((latencyMs) => createSession(latencyMs))];
  const { sent } = simulateSchedule(sessions, { isClosedLoop: true, slotCount: 2 });
  assert.deepEqual(sent.map(({ session }) => session), [0, 1, 2, 0, 3]);
  assert.deepEqual(sent.map(({ dueMs }) => dueMs), [0, 0, 50, 110, 120]);
});

test("maxIdleMs advances all scheduled requests equally, and only while none is in flight", () => {
  const createTurns = (latencyMs, delayMs) => ({ turns: [{ latencyMs }, { latencyMs, delayMs }] });
  const options = { isClosedLoop: true, slotCount: 2, maxIdleMs: 50 };
  // Idle from 20: the turns due at 1010 and 1050 both advance by 940.
  const idle = simulateSchedule([createTurns(10, 1000), createTurns(20, 1030)], options);
  assert.deepEqual(idle.sendTimesMs, [0, 0, 70, 110]);
  const busy = simulateSchedule([createTurns(10, 1000), createSession(2000)], options);
  assert.deepEqual(busy.sendTimesMs, [0, 0, 1010]);
});

test("sending stops at durationMs, and an open loop reports its backlog", () => {
  const sessions = createSessions(400, [0, 100, 200, 300]);
  const open = simulateSchedule(sessions, { slotCount: 1, durationMs: 500 });
  assert.deepEqual(open.sendTimesMs, [0, 400]);
  assert.deepEqual(open.dropped, [{ session: 2, dueMs: 200 }, { session: 3, dueMs: 300 }]);
  const options = { isClosedLoop: true, slotCount: 1, durationMs: 1000 };
  const closed = simulateSchedule(Array(9).fill(createSession(400)), options);
  assert.deepEqual([closed.sendTimesMs, closed.dropped], [[0, 400, 800], []]);
});

test("a concurrency limit can rise and fall during a step", () => {
  const concurrencyLimits = [[0, 0], [10, 1], [50, 3], [120, 1]]
    .map(([startMs, limit]) => ({ startMs, limit }));
  // From 120 ms, the slots released at 150 ms exceed the limit, and the one at 210 ms is reused.
  const expectedMs = [10, 50, 50, 110, 210, 310];
  for (const [isClosedLoop, startMs] of [[true, undefined], [false, 0]]) {
    const sessions = Array(6).fill(createSession(100, startMs));
    const { sent, sendTimesMs } = simulateSchedule(sessions, { isClosedLoop, concurrencyLimits });
    assert.deepEqual(sendTimesMs, expectedMs);
    assert.deepEqual(sent.map(({ readyMs }) => readyMs), expectedMs);
  }
});

test("each turn is sent once, at its ready time, within the concurrency limit", async () => {
  const turn = fc.record({ latencyMs: fc.integer({ min: 1, max: 300 }), delayMs: fc.nat(100) });
  const session = fc.record({
    startMs: fc.nat(1000),
    turns: fc.array(turn, { minLength: 1, maxLength: 3 }),
  });
  await fc.assert(
    fc.property(
      fc.array(session, { maxLength: 25 }),
      fc.constantFrom(1, 3, Infinity),
      fc.boolean(),
      (generated, slotCount, prefersClosedLoop) => {
        const isClosedLoop = prefersClosedLoop && slotCount < Infinity;
        const sessions = generated.toSorted((a, b) => a.startMs - b.startMs)
          .map(({ startMs, turns }) => isClosedLoop ? { turns } : { startMs, turns });
        const options = { isClosedLoop, slotCount, timerAdvanceMs: 0.6 };
        const { sent, peakInFlight } = simulateSchedule(sessions, options);
        const keys = new Set(sent.map(({ session, turn }) => `${session} ${turn}`));
        assert.equal(keys.size, sent.length);
        assert.equal(sent.length, sessions.flatMap(({ turns }) => turns).length);
        assert.ok(peakInFlight <= slotCount);
        for (const { sentMs, dueMs, readyMs, session, turn } of sent) {
          assert.ok(sentMs >= dueMs && sentMs === readyMs);
          if (!isClosedLoop && turn === 0) assert.equal(dueMs, sessions[session].startMs);
          if (isClosedLoop || slotCount === Infinity) assert.equal(sentMs, dueMs);
        }
      },
    ),
    { seed: 3, numRuns: 300 },
  );
});

test("a closed loop follows its limits up and down, and ends no request to do so", () => {
  const concurrencyLimits = [[0, 1], [100, 3], [300, 1]].map(([startMs, limit]) => ({
    startMs,
    limit,
  }));
  const sessions = Array.from({ length: 20 }, () => createSession(150));
  const options = { isClosedLoop: true, concurrencyLimits, durationMs: 600 };
  // Two slots are added at 100 ms. The requests that end at 300 ms and first at 400 ms lose theirs.
  assert.deepEqual(simulateSchedule(sessions, options).sendTimesMs, [
    0,
    100,
    100,
    150,
    250,
    250,
    400,
    550,
  ]);
});
