import { parse } from "csv-parse/sync";
import { compareResults } from "../../lib/analysis/comparison.ts";
import { formatReport } from "../../lib/cli/report_text.ts";
import { buildReport } from "../../lib/reports/build_report.ts";
import { toCsv, toVllmResults } from "../../lib/reports/exporters.ts";
import { assert, test } from "../support/test.ts";
import { runPipeline } from "../support/pipeline.ts";
import { sendCompletion, startMockEngine } from "../support/mock_engine.ts";

test("extra cannot change the prompt or the output limit under an API's own field name", async () => {
  await using engine = await startMockEngine();
  const cases = [
    ["responses", "input", "hi"],
    ["responses", "max_output_tokens", null],
    ["embeddings", "input", null],
    ["rerank", "documents", ["a"]],
  ];
  for (const [api, field, value] of cases) {
    const extra = { [field]: value }, message = new RegExp(`extra must not set ${field}`);
    const synthetic = { input_tokens: 8, ...api === "responses" && { output_tokens: 2 } };
    await assert.rejects(runPipeline(engine.url, { workload: { synthetic, api, extra } }), message);
    const engines = { a: { endpoint: engine.url, api, extra } };
    await assert.rejects(runPipeline(engine.url, { workload: { synthetic }, engines }), message);
  }
  assert.equal(engine.posts.length, 0);
});

const RECORDED_BODY = {
  model: "recorded",
  messages: [{ role: "user", content: "Hi" }],
  max_tokens: 2,
  temperature: 0.5,
};

test("an engine's extra and limit field override a row's recorded fields", async () => {
  for (const row of [RECORDED_BODY, { payload: RECORDED_BODY }]) {
    await using engine = await startMockEngine();
    const extra = { temperature: 1, top_k: 3 };
    const settings = { endpoint: engine.url, extra, max_tokens_field: "max_completion_tokens" };
    await runPipeline(engine.url, {
      trace: [row],
      workload: { warmup: 1 },
      engines: { a: settings },
    });
    assert.deepEqual(
      engine.posts.map((
        { body },
      ) => [body.temperature, body.top_k, body.max_tokens, body.max_completion_tokens]),
      [[1, 3, undefined, 8], [1, 3, undefined, 2]],
    );
  }
});

test("the warm-up finds a rejected limit field in a payload", async () => {
  await using engine = await startMockEngine((reply, post) =>
    "max_tokens" in post.body
      ? reply.respond(400, { error: { message: "Unsupported parameter: 'max_tokens'" } })
      : sendCompletion(reply, post)
  );
  const trace = [{ payload: RECORDED_BODY }];
  const { report } = await runPipeline(engine.url, { trace, workload: { warmup: 1 } });
  assert.deepEqual(report.verdict.advice, [{
    action: "set",
    field: "workload.max_tokens_field",
    value: "max_completion_tokens",
    engine: "a",
    required: true,
  }]);
});

test("the exports and the heading attribute each result to its engine's model", async () => {
  await using engine = await startMockEngine();
  const engines = { a: { endpoint: engine.url }, b: { endpoint: engine.url, model: "other" } };
  const { report } = await runPipeline(engine.url, { engines });
  const expected = ["mock", "other"];
  assert.deepEqual(parse(toCsv(report), { columns: true }).map(({ model }) => model), expected);
  assert.deepEqual(toVllmResults(report).map(({ model_id }) => model_id), expected);
  assert.match(formatReport(report), /a: mock; b: other/);
});

test("a comparison requests and reports different models, even if the rows name one", async () => {
  await using engine = await startMockEngine();
  const engines = { a: { endpoint: engine.url }, b: { endpoint: engine.url, model: "other" } };
  for (const model of ["recorded", undefined]) {
    const trace = [{ payload: { ...RECORDED_BODY, model } }];
    const { report, prepared } = await runPipeline(engine.url, { trace, engines });
    // On a busy machine the steps are INVALID, and have no comparison.
    const results = report.results.map((result) => ({ ...result, state: "MEASURED" }));
    const { comparisons } = await buildReport(
      prepared,
      { ...report, results, verdicts: [] },
      report,
    );
    assert.deepEqual(engine.posts.splice(0).map(({ body }) => body.model), ["mock", "other"]);
    assert.ok(comparisons[0].notes.includes("models differ: other against mock"));
  }
});

test("the CSV export has a row for each model of a mix", async () => {
  await using engine = await startMockEngine();
  const workload = { requests: 20, model_mix: { base: 1, lora: 1 } };
  const { report } = await runPipeline(engine.url, { workload });
  const loraCount = engine.posts.filter(({ body }) => body.model === "lora").length;
  const columns = ["engine", "scope", "model", "requests_ok", "e2e_count", "output_tokens"];
  assert.deepEqual(
    parse(toCsv(report), { columns: true }).map((row) => columns.map((name) => row[name])),
    [["step", "base, lora", 20], ["model", "base", 20 - loraCount], ["model", "lora", loraCount]]
      .map(([scope, model, count]) => ["a", scope, model, count, count, 2 * count].map(String)),
  );
});

test("the warm-up's output limit exceeds a thinking budget, and counts in the token total", async () => {
  await using engine = await startMockEngine((reply, { body }) =>
    body.max_tokens > body.thinking.budget_tokens
      ? reply.respond(200, { content: [{ type: "text", text: "Hi" }], stop_reason: "end_turn" })
      : reply.respond(400, { error: { message: "max_tokens must exceed thinking.budget_tokens" } })
  );
  const { result, prepared } = await runPipeline(engine.url, {
    workload: {
      api: "messages",
      stream: false,
      synthetic: { input_tokens: 8, output_tokens: 2048 },
      extra: { thinking: { type: "enabled", budget_tokens: 1024 } },
      warmup: 1,
    },
  });
  assert.equal(result.requests.ok, 1);
  assert.equal(prepared.summary.tokens.warmup, 88 + 1025);
});

test("session time is not ranked across different output lengths", async () => {
  await using engine = await startMockEngine();
  const synthetic = { input_tokens: 8, output_tokens: 2, turns: 2 };
  const { result } = await runPipeline(engine.url, { workload: { synthetic, requests: 2 } });
  const shorter = { ...result, tokens: { ...result.tokens, output: 2 } };
  const { metrics } = compareResults({ name: "a", result }, { name: "b", result: shorter });
  assert.equal(metrics.find(({ metric }) => metric === "session_p50_ms").finding, "incomparable");
});
