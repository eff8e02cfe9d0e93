import { computeSessionMetrics, SessionAccumulator } from "../../lib/analysis/session_metrics.ts";
import { toCsv } from "../../lib/reports/exporters.ts";
import { verifyResults } from "../../lib/reports/verify_report.ts";
import {
  countWords,
  DONE,
  formatEvent,
  formatFinish,
  formatToken,
  startMockEngine,
} from "../support/mock_engine.ts";
import { runPipeline } from "../support/pipeline.ts";
import { assert, test } from "../support/test.ts";

function createRecord(index, turn, sent_ms, e2e_ms, fields = {}) {
  const tokens = { input_tokens: 100, cached_tokens: 30, reusable_tokens: 40 };
  const times = { due_ms: sent_ms, sent_ms, e2e_ms, ttft_ms: 1, tpot_ms: null };
  return { index, turn, outcome: "ok", session_requests: 4, ...times, ...tokens, ...fields };
}

function summarizeRecords(records) {
  const accumulator = new SessionAccumulator();
  for (const record of records) accumulator.add(record);
  return computeSessionMetrics([accumulator]);
}

test("overlapping children count once in the engine wait, and only whole sessions complete", () => {
  const child = { agent_role: "child", cached_tokens: null, reusable_tokens: 0 };
  const records = [
    createRecord(0, 0, 10, 90, { due_ms: 0 }),
    createRecord(1, 1, 100, 200, child),
    createRecord(2, 2, 150, 50, child),
    createRecord(3, 3, 900, 100),
    createRecord(7, 3, 0, 5000),
    createRecord(8, 0, 0, null, { outcome: "timeout" }),
    createRecord(9, 1, null, null, { outcome: "cancelled" }),
  ];
  const sessions = summarizeRecords(records);
  const { started, completed, partial, failed, parent } = sessions;
  assert.deepEqual([started, completed, partial, failed], [3, 1, 1, 1]);
  assert.equal(sessions.completion_ms.p50, 1000);
  assert.equal(sessions.engine_wait_share, (90 + 200 + 100) / 1000);
  assert.deepEqual([sessions.cached_share, sessions.ideal_cached_share], [90 / 500, 120 / 500]);
  assert.deepEqual([parent.ok, parent.failed, sessions.child.ok], [3, 1, 2]);
  assert.deepEqual(summarizeRecords(records.toReversed()), sessions);
});

test("an unknown overlap nulls the ideal, and single requests have no session metrics", () => {
  const records = [createRecord(0, 0, 0, 1), createRecord(1, 1, 2, 1, { reusable_tokens: null })];
  assert.equal(summarizeRecords(records).ideal_cached_share, null);
  assert.equal(summarizeRecords([createRecord(0, 0, 0, 1, { session_requests: undefined })]), null);
});

/** Counts one token per word of the messages. */
function sendCountedCompletion(reply, { body: { messages, max_tokens } }) {
  const prompt_tokens = messages.reduce((sum, { content }) => sum + countWords(content.trim()), 0);
  const usage = formatEvent({
    choices: [],
    usage: { prompt_tokens, completion_tokens: max_tokens },
  });
  reply.end(formatToken().repeat(max_tokens) + formatFinish() + usage + DONE);
}

test("a synthetic agent has the declared lengths and joins, and verify recomputes its metrics", async () => {
  await using engine = await startMockEngine(sendCountedCompletion);
  const synthetic = {
    input_tokens: 100,
    append_tokens: 10,
    output_tokens: 5,
    turns: 3,
    think_ms: 20,
    fan_out: 2,
    spawn_every: 2,
    child_turns: 2,
    child_input_tokens: 40,
  };
  const { report, result, lines, text } = await runPipeline(engine.url, {
    workload: { synthetic, requests: 7 },
  });
  assert.deepEqual(lines.map((line) => line.input_tokens), [100, 115, 40, 55, 40, 55, 130]);
  assert.deepEqual(lines.map((line) => line.reusable_tokens), [0, 105, 0, 45, 0, 45, 120]);
  const dependencies = [[1, [0], 20], [2, [1], 0], [3, [2], 20], [4, [1], 0], [6, [3, 5], 0]];
  for (const [index, earlier, delayMs] of dependencies) {
    const endMs = Math.max(...earlier.map((index) => lines[index].ended_ms));
    assert.ok(Math.abs(lines[index].due_ms - endMs - delayMs) < 0.01, `request ${index}`);
  }
  const { sessions } = result;
  assert.deepEqual([sessions.completed, sessions.parent.ok, sessions.child.ok], [1, 3, 4]);
  assert.ok(Math.abs(sessions.ideal_cached_share - 315 / 535) < 1e-6);
  const [names, cells] = toCsv(report).split("\r\n").map((row) => row.split(","));
  assert.equal(cells[names.indexOf("child_ok")], "4");

  const results = { bytes: new TextEncoder().encode(text) };
  await verifyResults(report, results);
  sessions.engine_wait_share += 0.1;
  await assert.rejects(verifyResults(report, results), { code: "metrics_mismatch" });
});

test("a synthetic child's failure cancels its parent's join, and not its sibling", async () => {
  let childCount = 0;
  await using engine = await startMockEngine((reply, request) => {
    const isChild = countWords(request.body.messages[0].content.trim()) === 40;
    if (isChild && childCount++ === 0) return reply.end(formatEvent({ error: { message: "x" } }));
    sendCountedCompletion(reply, request);
  });
  const lengths = { input_tokens: 100, child_input_tokens: 40, output_tokens: 2 };
  const synthetic = { ...lengths, turns: 2, fan_out: 2 };
  const { lines } = await runPipeline(engine.url, { workload: { synthetic, requests: 4 } });
  const outcomes = lines.map(({ outcome }) => outcome);
  assert.deepEqual(outcomes.slice(1, 3).sort(), ["ok", "stream_error"]);
  assert.deepEqual([outcomes[0], outcomes[3]], ["ok", "cancelled"]);
});
