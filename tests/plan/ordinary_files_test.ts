// The requests and reports that Batch API files, logs and multi_turn files produce.
import { createWorkspace } from "../support/cli.ts";
import { DONE, formatFinish, formatToken, startMockEngine } from "../support/mock_engine.ts";
import { createRunInput, runPipeline } from "../support/pipeline.ts";
import { prepareRun } from "../../lib/runner/prepare_run.ts";
import { assertProblem, startService } from "../support/service.ts";
import { assert, test } from "../support/test.ts";
import { assertTraceError, getFixture } from "../traces/support.ts";

const STREAMING = { model: "mock", stream: true, stream_options: { include_usage: true } };
const createUserMessage = (content) => ({ role: "user", content });

async function replayTrace(trace, workload = {}, handler = undefined) {
  await using engine = await startMockEngine(handler);
  const fields = { trace, workload: { cache: "verbatim", ...workload } };
  const outcome = await runPipeline(engine.url, fields);
  return { ...outcome, bodies: engine.posts.map(({ body }) => body) };
}

test("a Batch API row is sent to the API that its url names", async () => {
  const trace = getFixture("traces/batch_completions.jsonl");
  const { bodies } = await replayTrace(trace, { api: "completions" });
  assert.deepEqual(bodies, [{ ...STREAMING, prompt: "Rivers are", max_tokens: 5 }]);
  await assertTraceError(replayTrace(trace), "wrong_api", /"completions"/);

  const body = { model: "m", input: ["a", "b"], dimensions: 2 };
  const embeddings = [{ custom_id: "a", method: "POST", url: "/v1/embeddings", body }];
  const sent = await replayTrace(embeddings, { api: "embeddings" });
  assert.deepEqual(sent.bodies, [{ ...body, model: "mock" }]);
  const input = createRunInput("http://127.0.0.1:1", { trace: embeddings });
  await assertTraceError(prepareRun(input), "wrong_api", /"embeddings"/);
});

test("a multi_turn row is one session that carries the live reply", async () => {
  const { bodies, lines } = await replayTrace(
    getFixture("traces/multi_turn.jsonl"),
    {},
    (reply) => reply.end(formatToken("Rhine") + formatFinish("stop") + DONE),
  );
  assert.deepEqual(lines.map(({ session_id, turn }) => [session_id, turn]), [["a", 0], ["a", 1]]);
  const reply = { role: "assistant", content: "Rhine" };
  assert.deepEqual(bodies[1].messages, [
    createUserMessage("Name a river."),
    reply,
    createUserMessage("Another."),
  ]);
});

test("a log's other fields reach neither the engine nor the report", async () => {
  const fields = {
    user_api_key: "sk-example",
    session_id: "sk-example",
    messages: [createUserMessage("a")],
  };
  const { session_id: _, ...sessionless } = fields;
  const litellmFields = { call_type: "completion", startTime: 1_700_000_000 };
  const lengths = { prompt_tokens: 3, completion_tokens: 2 };
  const logs = [
    [getFixture("traces/gateway_log.jsonl"), {}],
    [[{ ...sessionless, created_at: "2026-03-02T09:00:00Z" }], {}],
    [[{ ...fields, ...lengths }], { format: "table" }],
    [[{ ...fields, ...lengths, ...litellmFields, model_parameters: { user: "sk-example" } }], {}],
  ];
  for (const [trace, workload] of logs) {
    const { bodies, report, text } = await replayTrace(trace, workload);
    assert.ok(bodies.length > 0);
    assert.doesNotMatch(JSON.stringify([bodies, report, text]), /user_api_key|sk-example/);
  }
});

const CUSTOM_LOG = "ts,tokens in,tokens out\n1700000000,20,5\n1700000003,30,5\n";

test("an upload suggests a column mapping, and accepts one", async () => {
  await using api = await startService();
  const rejection = await api.post("/v1/traces", CUSTOM_LOG);
  assertProblem(rejection, 400, "unknown_format");
  const columns = rejection.json.advice[0].value;
  const { json } = await api.post(`/v1/traces?${new URLSearchParams({ columns })}`, CUSTOM_LOG);
  assert.deepEqual([json.input_tokens, json.output_tokens, json.duration_seconds], [50, 10, 3]);
  const sample = await api.post(`/v1/traces/${json.sha256}/sample`, {
    columns: json.columns,
    max_requests: 1,
  });
  assert.equal(sample.json.input_tokens, 20);
  assertProblem(await api.post("/v1/traces?columns=size=ts", CUSTOM_LOG), 400, "invalid_query");
});

test("--column is repeatable", async () => {
  using workspace = createWorkspace();
  const columns = { time: "ts", input_tokens: "tokens in", output_tokens: "tokens out" };
  const flags = Object.entries(columns).flatMap((entry) => ["--column", entry.join("=")]);
  flags.push("--json");
  const { json } = await workspace.run([
    "inspect",
    workspace.write("log.csv", CUSTOM_LOG),
    ...flags,
  ]);
  assert.deepEqual(json.columns, columns);
});
