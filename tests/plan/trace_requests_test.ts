// The request bodies and report notes that a trace's rows produce.
import { prepareRun } from "../../lib/runner/prepare_run.ts";
import {
  DONE,
  formatDelta,
  formatFinish,
  formatToken,
  startMockEngine,
} from "../support/mock_engine.ts";
import { createRunInput, runPipeline } from "../support/pipeline.ts";
import { assert, test } from "../support/test.ts";
import { getFixture } from "../traces/support.ts";

const STREAMING = { model: "mock", stream: true, stream_options: { include_usage: true } };
const createUserMessage = (content) => ({ role: "user", content });
const messages = [createUserMessage("Name a river.")];

async function replayTrace(trace, fields = {}, handler = undefined) {
  await using engine = await startMockEngine(handler);
  const outcome = await runPipeline(engine.url, {
    trace,
    workload: { cache: "verbatim" },
    ...fields,
  });
  return { ...outcome, bodies: engine.posts.map(({ body }) => body) };
}

test("timed chat rows send their parameters at their times, without the timestamp", async () => {
  const { bodies, lines } = await replayTrace(getFixture("traces/timed_chat_rows.jsonl"), {
    load: [{ speedup: 10 }],
  });
  const response_format = { type: "json_object" };
  assert.deepEqual(bodies.toSorted((a, b) => a.max_tokens - b.max_tokens), [
    { ...STREAMING, messages, max_tokens: 7, temperature: 0.9, response_format },
    {
      ...STREAMING,
      messages: [createUserMessage("Name a lake.")],
      max_tokens: 9,
      temperature: 0.9,
    },
  ]);
  assert.deepEqual(lines.map(({ due_ms }) => due_ms), [0, 100]);
});

test("a delta turn follows the earlier messages and the live reply", async () => {
  const { bodies } = await replayTrace(
    getFixture("traces/delta_messages.jsonl"),
    {},
    (reply) => reply.end(formatToken("Rhine") + formatFinish("stop") + DONE),
  );
  assert.deepEqual(bodies[1], {
    ...STREAMING,
    max_tokens: 5,
    messages: [
      { role: "system", content: "Be brief." },
      ...messages,
      { role: "assistant", content: "Rhine" },
      createUserMessage("Another one."),
    ],
  });
});

test("a delta turn carries the live tool calls, and inherits the tools", async () => {
  const row = { session_id: "s", assistant_responses: "live", output_length: 20 };
  const tools = [{ type: "function", function: { name: "f" } }];
  const result = { role: "tool", tool_call_id: "c0", content: "ok" };
  const fragments = [
    { index: 0, id: "c0", type: "function", function: { name: "f", arguments: '{"a"' } },
    { index: 1, id: "c1", type: "function", function: { name: "f", arguments: "{}" } },
    { index: 0, function: { arguments: ":1}" } },
  ];
  const events = fragments.map((fragment) => formatDelta({ tool_calls: [fragment] })).join("");
  const { bodies, lines } = await replayTrace(
    [{ ...row, messages, tools }, { ...row, messages: [result] }],
    {},
    (reply) => reply.end(events + formatFinish("tool_calls") + DONE),
  );
  const tool_calls = [["c0", '{"a":1}'], ["c1", "{}"]].map(([id, text]) => (
    { id, type: "function", function: { name: "f", arguments: text } }
  ));
  assert.deepEqual(bodies[1].messages, [
    ...messages,
    { role: "assistant", content: "", tool_calls },
    result,
    // The trace has no result for the second live call.
    { ...result, tool_call_id: "c1" },
  ]);
  assert.deepEqual([bodies[1].tools, lines[1].outcome], [tools, "ok"]);
});

test("a dataset row sends neither its reply nor its label, which the report names", async () => {
  const { bodies, report } = await replayTrace(getFixture("traces/ends_with_assistant.jsonl"));
  // "The Nile." has nine characters, at four characters per token.
  assert.deepEqual(bodies, [{ ...STREAMING, messages, max_tokens: 3 }]);
  assert.deepEqual(report.workload.unused_fields, ["label"]);
  assert.ok(report.notes.includes("unused fields of the trace: label"));
});

test("a sharegpt fragment starts with the user's message", async () => {
  const { bodies } = await replayTrace(getFixture("traces/sharegpt_fragment.json"));
  assert.deepEqual(bodies.map((body) => body.messages), [[createUserMessage("hi")]]);
});

test("the report names the models that the planned rows request", async () => {
  const payloadRow = { payload: { model: "own", messages } };
  const cases = [
    [[payloadRow], {}, "own"],
    [[payloadRow, { text_input: "a" }], {}, "own, mock"],
    [[{ input_length: 1, extra: { model: "adapter" } }], {}, "adapter"],
    [[{ payload: { model: "mock", messages } }, payloadRow], { requests: 1 }, "mock"],
  ];
  for (const [trace, workload, expected] of cases) {
    const { report, bodies } = await replayTrace(trace, { workload });
    assert.equal(report.model, expected);
    assert.equal(bodies.map(({ model }) => model).join(", "), expected);
    assert.equal(report.notes.some((note) => /their own model/.test(note)), expected !== "mock");
  }
});

test("preflight reports each step's planned duration", async () => {
  const row = { input_length: 1, output_length: 1 };
  const trace = [
    { ...row, timestamp: 1000 },
    { ...row, timestamp: 61_000, session_id: "s" },
    { ...row, delay: 20_000, session_id: "s" },
  ];
  const load = [{ speedup: 1 }, { speedup: 4 }, { rate: 2 }, { concurrency: 1 }];
  const getDurations = async (workload) => {
    const { summary } = await prepareRun(
      createRunInput("http://127.0.0.1:1", { trace, load, workload }),
    );
    return summary.steps.map(({ planned_seconds }) => planned_seconds);
  };
  assert.deepEqual(await getDurations({}), [80, 20, 1.5, null]);
  assert.deepEqual(await getDurations({ duration_seconds: 70 }), [70, 20, 1.5, 70]);
});
