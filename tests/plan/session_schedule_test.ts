import { createRequestSource } from "../../lib/plan/run_plan.ts";
import { generateSessionSchedule } from "../../lib/plan/session_schedule.ts";
import { prepareRun } from "../../lib/runner/prepare_run.ts";
import { createRunInput } from "../support/pipeline.ts";
import { assert, test } from "../support/test.ts";

const createSource = (lengths = {}) =>
  createRequestSource({
    kind: "synthetic",
    lengths: { input_tokens: 8, output_tokens: 2, ...lengths },
    seed: 0,
    template_tokens: [0],
  });
const getStartTimes = (load, requests, seed) =>
  Array.from(
    generateSessionSchedule(createSource(), { load, requests }, seed),
    (session) => session.startMs,
  );
const prepareFields = (fields) => prepareRun(createRunInput("http://127.0.0.1:1", fields));

async function planSessions(trace, workload, load = { speedup: 1 }) {
  const { runPlan, stepsByLoad, workloadInfo } = await prepareFields({
    trace,
    workload,
    load: [load],
  });
  const source = createRequestSource(runPlan.data);
  const schedule = generateSessionSchedule(source, stepsByLoad[0][0].step);
  const sessions = Array.from(schedule, ({ firstRequestIndex, requestCount: length, startMs }) => ({
    startMs,
    turns: Array.from({ length }, (_, offset) => source.getRequest(firstRequestIndex + offset)),
  }));
  const ids = sessions.map(({ turns }) => turns.map(({ request_id }) => request_id).join("+"));
  return { sessions, workloadInfo, ids };
}

test("arrivals have the configured rate and coefficient of variation", () => {
  assert.deepEqual(getStartTimes({ rate: 4, arrival: "constant" }, 3), [0, 250, 500]);
  // A gamma distribution of shape k has a coefficient of variation of 1 / sqrt(k).
  for (const [shape, variation] of [[undefined, 1], [0.25, 2], [4, 0.5]]) {
    const times = getStartTimes(
      { rate: 100, arrival: shape && "gamma", burstiness: shape },
      40_000,
    );
    const gaps = times.slice(1).map((timeMs, index) => timeMs - times[index]);
    const deviation = Math.sqrt(gaps.reduce((sum, gap) => sum + (gap - 10) ** 2, 0) / gaps.length);
    assert.ok(Math.abs(times.at(-1) / 400_000 - 1) < 0.001);
    assert.ok(Math.abs(deviation / 10 / variation - 1) < 0.03);
  }
  assert.deepEqual(getStartTimes({ rate: 5 }, 9, 7), getStartTimes({ rate: 5 }, 9, 7));
  assert.notDeepEqual(getStartTimes({ rate: 5 }, 9, 7), getStartTimes({ rate: 5 }, 9, 8));
});

test("sampled lengths cover their range, including both bounds", () => {
  const source = createSource({ input_tokens: { min: 3, max: 6 } });
  const lengths = new Set(
    Array.from({ length: 200 }, (_, index) => source.getRequest(index).input_tokens),
  );
  assert.deepEqual([...lengths].sort(), [3, 4, 5, 6]);
});

test("Azure times ending .103, .106 and .118 are due at 0, 3 and 15 ms", async () => {
  const rows = ["103", "106", "118"].map((ms) => `2023-11-16 18:17:03.${ms}0000,8,2`);
  const { sessions } = await planSessions(
    ["TIMESTAMP,ContextTokens,GeneratedTokens", ...rows].join("\n"),
  );
  assert.deepEqual(sessions.map(({ startMs }) => Math.round(startMs * 1000) / 1000), [0, 3, 15]);
});

test("10,000 rows with no session are 10,000 independent requests", async () => {
  const { sessions } = await planSessions(
    Array(10_000).fill({ timestamp: 5, input_length: 4, output_length: 1 }),
  );
  assert.equal(sessions.length, 10_000);
  assert.ok(sessions.every(({ startMs, turns }) => startMs === 0 && turns.length === 1));
});

const createRow = (request_id, timestamp, fields) => ({
  request_id,
  timestamp,
  input_length: 10,
  output_length: 5,
  ...fields,
});
const TRACE = [
  createRow("late", 9000),
  createRow("s1", 2000, { session_id: "s" }),
  createRow("first", 1000),
  createRow("s2", 8000, { session_id: "s" }),
  createRow("mid", 3000, { input_length: 20 }),
];

test("rows are sorted by time, rebased, scaled by speedup, and limited to the earliest", async () => {
  const unlimited = await planSessions(TRACE, {}, { speedup: 2 });
  assert.deepEqual(unlimited.ids, ["first", "s1+s2", "mid", "late"]);
  assert.deepEqual(unlimited.sessions.map(({ startMs }) => startMs), [0, 500, 1000, 4000]);
  assert.deepEqual((await planSessions(TRACE, { requests: 3 })).ids, ["first", "s1", "mid"]);
  assert.deepEqual((await planSessions(TRACE, { duration_seconds: 2 })).ids, ["first", "s1+s2"]);
});

test("max_input_tokens includes a turn's history, and the skipped rows are counted", async () => {
  assert.equal((await planSessions(TRACE)).sessions[1].turns[1].input_tokens, 10 + 5 + 10);
  const { ids, workloadInfo } = await planSessions(TRACE, { max_input_tokens: 20 });
  assert.deepEqual([ids, workloadInfo.left_out], [["first", "s1", "mid", "late"], {
    over_max_input_tokens: 1,
  }]);
});

test("workload.sample filters the trace, and trace_sha256 remains the whole file's digest", async () => {
  const unsampled = await prepareFields({ trace: TRACE });
  const sampled = await prepareFields({ trace: TRACE, workload: { sample: { min_turns: 2 } } });
  assert.deepEqual([sampled.summary.requests, sampled.workloadInfo.sample.session_count], [2, 1]);
  assert.equal(sampled.manifest.workload.trace_sha256, unsampled.manifest.workload.trace_sha256);
  assert.notEqual(
    sampled.summary.bindings.a.workload_sha256,
    unsampled.summary.bindings.a.workload_sha256,
  );
});

test("a session whose first turn is skipped starts at its second turn", async () => {
  const createTurn = (chat_id, timestamp, input_length) => ({
    chat_id,
    parent_chat_id: chat_id === 2 ? 1 : -1,
    timestamp,
    input_length,
    output_length: 1,
  });
  const { sessions } = await planSessions([
    createTurn(0, 1, 5),
    createTurn(1, 2, 50),
    createTurn(2, 3, 5),
  ], {
    max_input_tokens: 10,
  });
  assert.deepEqual(sessions.map(({ startMs }) => startMs), [0, 2000]);
});
