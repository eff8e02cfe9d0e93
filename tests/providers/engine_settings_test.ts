import { describeBodyDifferences } from "../../lib/analysis/body_differences.ts";
import { compareResults } from "../../lib/analysis/comparison.ts";
import { formatCorrectedCommand } from "../../lib/cli/corrected_command.ts";
import { verifyResults } from "../../lib/reports/verify_report.ts";
import { createWorkspace } from "../support/cli.ts";
import { sendCompletion, startMockEngine } from "../support/mock_engine.ts";
import { runPipeline } from "../support/pipeline.ts";
import { readDirectoryText, startService } from "../support/service.ts";
import { assert, test } from "../support/test.ts";

/** Rejects the first of `fields` that a body has, with the message of `describeField`. */
const startStrictEngine = (fields, describeField) =>
  startMockEngine((reply, post) => {
    const field = fields.find((field) => field in post.body);
    if (field) reply.respond(400, { error: { message: describeField(field) } });
    else sendCompletion(reply, post);
  });

const startReasoningEngine = () =>
  startStrictEngine(
    ["ignore_eos", "max_tokens", "temperature"],
    (field) => `Unsupported parameter: '${field}'`,
  );

test("an engine's settings override the workload's, and the comparison lists them", async () => {
  await using a = await startMockEngine();
  await using b = await startMockEngine();
  const extra = { top_p: 0.5, stream_options: null, ignore_eos: null };
  const { report } = await runPipeline(a.url, {
    workload: { extra: { top_p: 1, seed: 3 } },
    engines: {
      a: { endpoint: a.url },
      b: { endpoint: b.url, model: "other", extra, max_tokens_field: "max_completion_tokens" },
    },
  });
  const [{ messages, ...first }, { messages: otherMessages, ...second }] = [a, b]
    .map(({ posts }) => posts[0].body);
  const shared = { temperature: 0, seed: 3, stream: true };
  assert.deepEqual(otherMessages, messages);
  assert.deepEqual(second, { ...shared, model: "other", top_p: 0.5, max_completion_tokens: 2 });
  assert.deepEqual([first.top_p, first.ignore_eos, first.max_tokens], [1, true, 2]);
  assert.match(report.notes.join("\n"), /output length is not forced on b/);
  const [note] = describeBodyDifferences([report.manifest, "a"], [report.manifest, "b"]);
  // On a busy machine the steps are INVALID, and have no comparison.
  for (const { notes } of report.comparisons) {
    assert.deepEqual(notes.slice(0, 2), ["models differ: other against mock", note]);
  }
  assert.match(note, /request bodies differ: .*top_p 0.5 against 1; field stream_options removed/);
});

test("E2E and requests/s are ranked only at equal or forced output lengths", async () => {
  await using engine = await startMockEngine();
  const { result } = await runPipeline(engine.url);
  const getFindings = (output, planned_output) => {
    const other = { ...result, tokens: { ...result.tokens, output, planned_output } };
    return compareResults({ name: "a", result }, { name: "b", result: other }).metrics
      .filter(({ finding, ratio }) => finding === "incomparable" && ratio === null)
      .map(({ metric }) => metric);
  };
  const lengthDependent = ["e2e_p50_ms", "e2e_p99_ms", "requests_per_second"];
  assert.deepEqual(getFindings(1, 2), lengthDependent);
  assert.deepEqual(getFindings(null, 2), lengthDependent);
  assert.deepEqual(getFindings(2, 4), []);
  assert.deepEqual(getFindings(3, 3), []);
});

test("the warm-up finds a rejected field that the error does not name", async () => {
  await using engine = await startStrictEngine(["stream_options"], () => "invalid request");
  const { report } = await runPipeline(engine.url, { workload: { warmup: 1 } });
  assert.equal(report.verdict.state, "BLOCKED");
  assert.deepEqual(report.verdict.advice, [
    { action: "set", field: "workload.extra.stream_options", value: null, required: true },
  ]);
});

test("one blocked run prints a command that every engine accepts", async () => {
  using workspace = createWorkspace();
  await using a = await startReasoningEngine();
  await using b = await startStrictEngine(["ignore_eos"], (field) => `Unknown name "${field}"`);
  const args = ["bench", "--url", `a=${a.url}`, "--url", `b=${b.url}`, "--model", "b=other"]
    .concat("--requests", "1", "--concurrency", "1", "--json");
  const { stderr } = await workspace.run(args);
  const words = /^ {2}runbind (.*)$/m.exec(stderr)[1].replaceAll("'", "").split(" ");
  const { report } = (await workspace.run(words)).json;
  assert.deepEqual(report.results.map(({ requests }) => requests.ok), [1, 1]);
  assert.deepEqual([a, b].map(({ posts }) => posts.at(-1).body.model), ["mock", "other"]);
  assert.equal(b.posts.at(-1).body.temperature, 0);
});

test("the corrected command omits a credential header's value", () => {
  const advice = [{ action: "set", field: "workload.ignore_eos", value: false, required: true }];
  assert.equal(
    formatCorrectedCommand(["bench", "--header=api-key: abc", "--header", "x-team: b"], advice),
    "runbind bench --header 'api-key: VALUE' --header 'x-team: b' --no-ignore-eos",
  );
});

test("REST headers reach their engine, and are not stored", async () => {
  using workspace = createWorkspace();
  await using engine = await startMockEngine();
  await using api = await startService({ env: { RUNBIND_DATA: workspace.directory } });
  const manifest = {
    schema: "runbind.benchmark/v1",
    subject: { model_id: "mock" },
    workload: { synthetic: { input_tokens: 8, output_tokens: 2 }, requests: 1, warmup: 0 },
    engines: { a: { endpoint: engine.url } },
  };
  const { json } = await api.post("/v1/runs", {
    manifest,
    headers: { a: { "Api-Key": "hunter2" } },
  });
  await api.waitForState(json.id, "completed");
  assert.equal(engine.posts[0].headers["api-key"], "hunter2");
  assert.doesNotMatch(await readDirectoryText(workspace.directory), /hunter2/);
});

test("a mix assigns whole sessions by weight, and its metrics verify", async () => {
  await using engine = await startMockEngine();
  const synthetic = { input_tokens: 4, output_tokens: 2, turns: 2 };
  const { report, result, lines, text } = await runPipeline(engine.url, {
    workload: { synthetic, requests: 400, model_mix: { lora: 1, base: 3 } },
    load: [{ concurrency: 4 }],
    client: { threads: 2, store_text: true },
  });
  for (const [index, { model, request_text }] of lines.entries()) {
    assert.equal(model, JSON.parse(request_text).model);
    assert.equal(model, lines[index - index % 2].model);
  }
  const loraCount = engine.posts.filter(({ body }) => body.model === "lora").length;
  // 200 sessions at p = 0.25 have a mean of 50 and a standard deviation of 6.1.
  assert(Math.abs(loraCount / 2 - 50) < 19);
  assert.deepEqual(
    result.by_model.map(({ model, ok, output_tokens }) => [model, ok, output_tokens]),
    [["base", 400 - loraCount, 800 - 2 * loraCount], ["lora", loraCount, 2 * loraCount]],
  );
  await verifyResults(report, { bytes: new TextEncoder().encode(text) });
});

test("the warm-up blocks a mix with a model that the engine lacks", async () => {
  await using engine = await startMockEngine((reply, post) =>
    post.body.model === "mock" ? sendCompletion(reply, post) : reply.respond(404, "no such model")
  );
  const workload = { warmup: 1, model_mix: { mock: 1, typo: 1 } };
  const { report } = await runPipeline(engine.url, { workload });
  assert.match(report.verdict.reasons[0], /failed the warm-up of typo/);
});

test("a model for one engine replaces the model of a trace's rows for every engine", async () => {
  await using engine = await startMockEngine();
  using workspace = createWorkspace();
  const messages = [{ role: "user", content: "Hello" }];
  const trace = workspace.write("trace.jsonl", [
    { payload: { model: "y", messages } },
    { messages, output_length: 2, extra: { model: "y" } },
  ]);
  const listRequestedModels = async (...flags) => {
    const { stderr } = await workspace.run(["bench", "--trace", trace, "--warmup=0", ...flags]);
    assert.ok(engine.posts.length > 0, stderr);
    return engine.posts.splice(0).map(({ body }) => body.model);
  };
  const [urlA, urlB] = ["a", "b"].map((name) => `--url=${name}=${engine.url}`);
  assert.deepEqual(await listRequestedModels(urlA, "--model=a=x"), ["x", "x"]);
  assert.deepEqual(
    await listRequestedModels(urlA, urlB, "--model=x", "--model=b=y"),
    ["x", "x", "y", "y"],
  );
});
