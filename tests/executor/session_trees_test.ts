// Replays session trees from traces, against a mock engine.
import * as fc from "fast-check";
import { DONE, formatFinish, formatToken, startMockEngine } from "../support/mock_engine.ts";
import { runPipeline } from "../support/pipeline.ts";
import { assert, test } from "../support/test.ts";
import { getExample, parseLines } from "../traces/support.ts";

/** Records round their times to microseconds. */
const ROUNDING_MS = 0.002;

/** The engine replies "re: " and the last message, or with HTTP 500 to `failingLimit` tokens. */
async function replayTrace(trace, fields, failingLimit) {
  await using engine = await startMockEngine((reply, { body }) => {
    if (body.max_tokens === failingLimit) return reply.respond(500, { error: "injected failure" });
    reply.end(
      formatToken(`re: ${body.messages.at(-1).content.slice(0, 20)}`) + formatFinish() + DONE,
    );
  });
  const { lines, result } = await runPipeline(engine.url, { trace, ...fields });
  const records = new Map(lines.map((record) => [record.request_id, record]));
  return { lines, records, result, bodies: engine.posts.map(({ body }) => body) };
}

/** Rows in any order, each of which waits for a subset of the rows with lower ids. */
const randomRows = fc
  .array(fc.record({ mask: fc.nat(255), delay: fc.nat(8), tool_wait_ms: fc.nat(8) }), {
    minLength: 2,
    maxLength: 9,
  })
  .map((nodes) =>
    nodes.map(({ mask, ...delays }, index) => ({
      request_id: String(index),
      input_length: 8,
      output_length: index + 1,
      wait_for: [...Array(index).keys()].filter((bit) => mask >> bit & 1).map(String),
      ...delays,
    }))
  )
  .chain((rows) => fc.shuffledSubarray(rows, { minLength: rows.length }));

test("each request is sent once, after its dependencies and delay, unless one failed", async () => {
  const property = fc.asyncProperty(
    randomRows,
    fc.nat(12),
    fc.boolean(),
    async (rows, failingIndex, isOpenLoop) => {
      const load = [isOpenLoop ? { rate: 500 } : { concurrency: 2 }];
      const { records, bodies } = await replayTrace(rows, { load }, failingIndex + 1);
      const expectedLimits = [];
      for (const row of rows.toSorted((a, b) => a.output_length - b.output_length)) {
        const { outcome, sent_ms, session_id } = records.get(row.request_id);
        const dependencies = row.wait_for.map((id) => records.get(id));
        assert.ok(dependencies.every((dependency) => dependency.session_id === session_id));
        if (dependencies.some((dependency) => dependency.outcome !== "ok")) {
          assert.deepEqual([outcome, sent_ms], ["cancelled", null]);
          continue;
        }
        expectedLimits.push(row.output_length);
        assert.equal(outcome, row.output_length === failingIndex + 1 ? "http_error" : "ok");
        for (const { ended_ms } of dependencies) {
          assert.ok(sent_ms >= ended_ms + row.delay + row.tool_wait_ms - ROUNDING_MS);
        }
      }
      assert.deepEqual(bodies.map((body) => body.max_tokens).sort(), expectedLimits);
    },
  );
  await fc.assert(property, { seed: 17, numRuns: 20 });
});

test("concurrency counts trees, and records name their tree, agent and role", async () => {
  const trace = parseLines(getExample("weka.jsonl"));
  const { lines, records } = await replayTrace(trace);
  assert.deepEqual(lines.map((line) => `${line.session_id} ${line.agent_id} ${line.agent_role}`), [
    "fix-bug main parent",
    "fix-bug search child",
    "fix-bug lint child",
    "fix-bug search child",
    "fix-bug main parent",
    "fix-bug main parent",
    "explain main parent",
    "explain main parent",
  ]);
  assert.ok(records.get("explain:0").sent_ms >= records.get("fix-bug:5").ended_ms - ROUNDING_MS);
  // The delay of a join follows the parent's previous request, and not the child's end.
  const expectedDueMs = Math.max(
    records.get("fix-bug:0").ended_ms + 800,
    records.get("fix-bug:2").ended_ms,
  );
  assert.ok(Math.abs(records.get("fix-bug:4").due_ms - expectedDueMs) <= ROUNDING_MS);
});

test("prompts share exactly the blocks that their hash ids share, on any thread count", async () => {
  const trace = parseLines(getExample("weka.jsonl"));
  const recorded = trace.flatMap(({ id, requests }) =>
    requests.flatMap((entry) => entry.requests ?? entry).map((request, index) => ({
      ...request,
      id,
      index,
    }))
  );
  const replayOnThreads = (threads) =>
    replayTrace(trace, {
      load: [{ speedup: 100 }],
      workload: { salt: "s" },
      client: { threads, store_text: true },
    });
  const [single, threaded] = [await replayOnThreads(1), await replayOnThreads(2)];
  assert.deepEqual(
    threaded.lines.map((line) => line.request_sha256),
    single.lines.map((line) => line.request_sha256),
  );
  const getWords = ({ id, index }) =>
    JSON.parse(single.records.get(`${id}:${index}`).request_text).messages[0].content.split(" ");
  const countShared = (a, b) => [...a, NaN].findIndex((item, index) => item !== b[index]);
  for (const a of recorded) {
    assert.equal(getWords(a).length, a.in);
    for (const b of recorded.filter((b) => b !== a)) {
      const expectedBlocks = a.id === b.id ? countShared(a.hash_ids, b.hash_ids) : 0;
      assert.equal(Math.floor(countShared(getWords(a), getWords(b)) / 64), expectedBlocks);
    }
  }
});

test("a fork inherits its parent's history and live reply, and a spawn starts with none", async () => {
  const { bodies } = await replayTrace(getExample("dag_jsonl.jsonl"), {
    workload: { cache: "verbatim" },
  });
  const plan = ["Plan a release.", "re: Plan a release."];
  assert.deepEqual(bodies.map(({ messages }) => messages.map(({ content }) => content)).sort(), [
    ["List three smoke tests."],
    ["List three smoke tests.", "re: List three smoke tes", "Which one is slowest?"],
    ["Plan a release."],
    [...plan, "Name a risk of this plan."],
    [...plan, "Summarize the test results."],
  ]);
});

test("a request limit takes trees in order, and max_input_tokens ends a tree", async () => {
  const listIds = async (workload) => {
    const { records } = await replayTrace(getExample("weka.jsonl"), {
      load: [{ speedup: 1000 }],
      workload,
    });
    return [...records.keys()];
  };
  assert.deepEqual(await listIds({ requests: 3 }), ["fix-bug:0", "fix-bug:1", "fix-bug:3"]);
  assert.deepEqual(await listIds({ max_input_tokens: 265 }), [
    "fix-bug:0",
    "fix-bug:1",
    "fix-bug:3",
    "explain:0",
    "explain:1",
  ]);
});
