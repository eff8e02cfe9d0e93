import { createReplyMessages } from "../../lib/protocols/chat_history.ts";
import {
  DONE,
  formatDelta,
  formatFinish,
  formatUsage,
  startMockEngine,
} from "../support/mock_engine.ts";
import { runPipeline } from "../support/pipeline.ts";
import { assert, test } from "../support/test.ts";

const CALL = { id: "live", type: "function", function: { name: "read", arguments: '{"a":1}' } };

function sendToolCall(reply) {
  const delta = formatDelta({ tool_calls: [{ index: 0, ...CALL }] });
  reply.end(delta + formatFinish("tool_calls") + formatUsage(2, 20) + DONE);
}

const SESSIONS = {
  synthetic: {
    workload: { synthetic: { input_tokens: 8, output_tokens: 4, turns: 2 }, requests: 2 },
  },
  lengths: { trace: [1, 2].map(() => ({ session_id: "s", input_length: 8, output_length: 4 })) },
  text: { trace: [1, 2].map(() => ({ session_id: "s", text_input: "a b", output_length: 4 })) },
  delta: {
    trace: [1, 2].map(() => ({
      session_id: "s",
      message_mode: "delta",
      messages: [{ role: "user", content: "a b" }],
    })),
  },
};

for (const [kind, fields] of Object.entries(SESSIONS)) {
  test(`a live tool call stays in the history of a ${kind} session, with a result`, async () => {
    await using engine = await startMockEngine(sendToolCall);
    const { result } = await runPipeline(engine.url, fields);
    const { messages } = engine.posts[1].body;
    assert.deepEqual(messages.map(({ role }) => role), ["user", "assistant", "tool", "user"]);
    assert.deepEqual(messages[1].tool_calls, [CALL]);
    assert.equal(messages[2].tool_call_id, "live");
    assert.equal(result.binding.requests_sha256, result.sent_sha256);
  });
}

test("recorded tool results answer the live calls in order, and none is left unmatched", () => {
  const recorded = ["a", "b"].map((content) => ({ role: "tool", tool_call_id: "old", content }));
  const getResults = (...ids) => {
    const toolCalls = ids.map((id) => ({ id, name: "f", arguments: "{}" }));
    return createReplyMessages({ reply: "", toolCalls }, recorded).slice(1)
      .map(({ role, tool_call_id, content }) => [role, tool_call_id, content]);
  };
  assert.deepEqual(getResults("x"), [["tool", "x", "a"], ["user", undefined, "b"]]);
  assert.deepEqual(getResults("x", "y", ""), [
    ["tool", "x", "a"],
    ["tool", "y", "b"],
    ["tool", "call00002", "ok"],
  ]);
});

test("truncated or empty tool arguments become a JSON object", () => {
  const toolCalls = ['{"path":"/et', ""].map((text) => ({ id: "x", name: "f", arguments: text }));
  const [{ tool_calls }] = createReplyMessages({ reply: "", toolCalls }, []);
  const parsed = tool_calls.map((call) => JSON.parse(call.function.arguments));
  assert.deepEqual(parsed, [{ text: '{"path":"/et' }, {}]);
});
