// The bytes that a server receives.
import { createHash } from "node:crypto";
import { executeRun } from "../../lib/runner/execute_run.ts";
import { prepareRun } from "../../lib/runner/prepare_run.ts";
import {
  DONE,
  formatFinish,
  formatToken,
  sendCompletion,
  startMockEngine,
} from "../support/mock_engine.ts";
import { createRunInput, runPipeline } from "../support/pipeline.ts";
import { assert, test } from "../support/test.ts";

const STREAMING = { stream: true, stream_options: { include_usage: true } };
const HELLO = [{ role: "user", content: "hello" }];
const hashText = (text) => createHash("sha256").update(text).digest("hex");
const getPromptWords = ({ body }) => body.messages[0].content.split(" ");

async function runAndCapture(fields, handler) {
  await using engine = await startMockEngine(handler);
  const outcome = await runPipeline(engine.url, fields);
  return { ...outcome, posts: engine.posts, bodies: engine.posts.map(({ body }) => body) };
}

test("a synthetic prompt has input_tokens words, and its request sets ignore_eos", async () => {
  const synthetic = { input_tokens: 40_000, output_tokens: 3 };
  const { posts: [post] } = await runAndCapture({
    workload: { synthetic, api: "completions", extra: { top_k: 5 } },
  });
  const { prompt, ...rest } = post.body;
  assert.match(prompt, /^[a-z]+( [a-z]+){39999}$/);
  assert.deepEqual(rest, {
    model: "mock",
    temperature: 0,
    ignore_eos: true,
    top_k: 5,
    max_tokens: 3,
    ...STREAMING,
  });
  assert.equal(post.path, "/v1/completions");
  assert.equal(
    "ignore_eos" in (await runAndCapture({ workload: { ignore_eos: false } })).bodies[0],
    false,
  );
});

test("prompts share exactly the prefixes that their hash ids do", async () => {
  const rows = [["1,2,3", 48], ["1,2,4", 40], ["1,5", 32], ["1,2", 20], ["6,2", 32], [
    "9007199254740992",
    16,
  ], ["9007199254740993", 16]];
  const trace = rows.map(([ids, length]) =>
    `{"input_length":${length},"output_length":1,"hash_ids":[${ids}]}`
  ).join("\n");
  const prompts = (await runAndCapture({ trace, workload: { block_size: 16, salt: "fixed" } }))
    .posts
    .map(getPromptWords);
  const countSharedWords = (a, b) => {
    const index = prompts[b].findIndex((word, wordIndex) => word !== prompts[a][wordIndex]);
    return index < 0 ? prompts[b].length : index;
  };
  assert.deepEqual(prompts.map(({ length }) => length), rows.map(([, length]) => length));
  assert.deepEqual([
    countSharedWords(0, 1),
    countSharedWords(0, 2),
    countSharedWords(0, 3),
    countSharedWords(0, 4),
    countSharedWords(5, 6),
  ], [
    32,
    16,
    20,
    0,
    0,
  ]);
  assert.deepEqual(prompts[4].slice(16), prompts[0].slice(16, 32));
});

test("an openai row's fields override extra; only model, streaming and token limit are replaced", async () => {
  const trace =
    '{"model":"recorded","messages":[{"role":"user","content":"hello"}],"max_completion_tokens":7,' +
    '"stream":false,"seed":12345678901234567890,"top_p":0.5,"tools":[{"type":"function"}],"custom":{"a":null}}';
  const { posts: [{ body: { seed: _, ...body }, text }] } = await runAndCapture({
    trace,
    workload: { extra: { top_p: 1, top_k: 2 }, cache: "verbatim" },
  });
  const rowFields = {
    messages: HELLO,
    top_p: 0.5,
    tools: [{ type: "function" }],
    custom: { a: null },
  };
  assert.deepEqual(body, { model: "mock", top_k: 2, max_tokens: 7, ...rowFields, ...STREAMING });
  assert.match(text, /"seed":12345678901234567890[,}]/);
  const other = await runAndCapture({
    trace,
    workload: { output_tokens: 3, max_tokens_field: "max_completion_tokens" },
  });
  assert.deepEqual([other.bodies[0].max_completion_tokens, other.bodies[0].max_tokens], [
    3,
    undefined,
  ]);
});

test("a payload is sent unchanged", async () => {
  const trace = [{ payload: { messages: HELLO, max_tokens: 2, stream: false } }, {
    payload: { model: "row-model", messages: HELLO },
  }];
  const { bodies } = await runAndCapture({
    trace,
    workload: { extra: { top_k: 2 }, cache: "verbatim" },
  });
  assert.deepEqual(bodies, [
    { messages: HELLO, max_tokens: 2, model: "mock", ...STREAMING },
    { messages: HELLO, model: "row-model", ...STREAMING },
  ]);
});

test("each kind of replay key is annotated, and the ids are never sent", async () => {
  const recorded = { output_length: 2, output_token_ids: [7, 8] };
  const trace = [
    {
      request_id: " r ",
      text_input: "a",
      ...recorded,
      extra: { nvext: { keep: 1, annotations: ["x"] } },
    },
    null,
    { session_id: "s", input_length: 4, output_length: 1 },
    { session_id: "s", input_length: 4, ...recorded },
    { payload: { messages: HELLO, nvext: null }, output_length: 0, output_token_ids: [] },
    {
      request_id: "again",
      text_input: "b",
      ...recorded,
      extra: { nvext: { annotations: ["output_replay_id:again"] } },
    },
  ].map((row) => row ? JSON.stringify(row) : "").join("\n");
  const { posts } = await runAndCapture({ trace, workload: { warmup: 1 } });
  assert.deepEqual(posts.slice(1).map(({ body }) => body.nvext), [
    { keep: 1, annotations: ["x", "output_replay_id:r"] },
    undefined,
    { annotations: ["output_replay_id:s:1"] },
    { annotations: ["output_replay_id:line:4"] },
    { annotations: ["output_replay_id:again"] },
  ]);
  assert.ok(posts.every(({ text }) => !text.includes("output_token_ids")));
  assert.doesNotMatch(posts[0].text, /output_replay_id/);
  await assert.rejects(runAndCapture({ trace, workload: { max_output_tokens: 1 } }), {
    code: "output_cap_too_low",
  });
});

const SESSION_TRACE = ["one", "two", "three"].map((text_input, index) => ({
  session_id: "s",
  text_input,
  output_length: 1,
  ...index && { delay: 30 },
}));

test("a later turn carries the earlier ones and the live replies, after its delay", async () => {
  const { bodies, lines, result, posts } = await runAndCapture(
    { trace: SESSION_TRACE, workload: { cache: "verbatim" } },
    (reply, { index }) => reply.end(formatToken(`"r${index}`) + formatFinish() + DONE),
  );
  assert.deepEqual(
    bodies[2].messages,
    ["one", '"r0', "two", '"r1', "three"].map((content, index) => ({
      role: index % 2 ? "assistant" : "user",
      content,
    })),
  );
  assert.ok(
    Math.abs(lines[1].due_ms - lines[0].ended_ms - 30) < 0.002 &&
      lines[1].sent_ms >= lines[1].due_ms,
  );
  assert.deepEqual([result.requests.live, result.by_turn.map(({ ok }) => ok)], [2, [1, 1, 1]]);
  assert.deepEqual(
    lines.map(({ request_sha256 }) => request_sha256),
    posts.map(({ text }) => hashText(text)),
  );
  assert.equal(lines[2].planned_sha256, hashText(posts[2].text.replace(/\\"r\d/g, "")));
});

test("turns that needed a failed turn's reply are not sent", async () => {
  const { lines } = await runAndCapture(
    { trace: SESSION_TRACE },
    (reply) => reply.respond(500, "no"),
  );
  assert.deepEqual(lines.map(({ outcome, sent_ms }) => [outcome, sent_ms !== null]), [
    ["http_error", true],
    ["cancelled", false],
    ["cancelled", false],
  ]);
});

test("recorded prompts are salted per repeat, unless the cache mode is verbatim", async () => {
  const trace = [{ messages: HELLO }];
  const salted = await runAndCapture({ trace, repeats: 2 });
  const [first, second] = salted.bodies.map(({ messages }) => messages[0].content);
  assert.ok(first !== second && [first, second].every((text) => /^[a-z ]+\nhello$/.test(text)));
  assert.equal(salted.report.cache.state, "SALTED");
  const verbatim = await runAndCapture({ trace, repeats: 2, workload: { cache: "verbatim" } });
  assert.deepEqual([verbatim.bodies[1].messages, verbatim.report.cache.state], [
    HELLO,
    "UNCONTROLLED",
  ]);
});

test("engines get the same bytes unless they share an origin; warm-up uses no measured prompt", async () => {
  await using first = await startMockEngine();
  await using second = await startMockEngine();
  await runPipeline(first.url, {
    engines: { a: { endpoint: first.url }, b: { endpoint: `${second.url}/v1/` } },
    workload: { warmup: 1 },
  });
  assert.deepEqual([second.posts[1].text, second.posts[1].path], [
    first.posts[1].text,
    "/v1/chat/completions",
  ]);
  await runPipeline(first.url, {
    engines: { a: { endpoint: first.url }, b: { endpoint: first.url } },
  });
  assert.equal(new Set(first.posts.map((post) => getPromptWords(post).slice(0, 6).join())).size, 4);
});

test("the same salt reproduces the digests, which cover the bytes sent, on any number of threads", async () => {
  const workload = {
    synthetic: { input_tokens: { min: 5, max: 50 }, output_tokens: 1 },
    requests: 12,
  };
  const { summary } = await prepareRun(
    createRunInput("http://127.0.0.1:1", { workload, load: [{ concurrency: 4 }] }),
  );
  for (const threads of [1, 3]) {
    const { result, lines, posts } = await runAndCapture({
      workload: { ...workload, salt: summary.salt },
      load: [{ concurrency: 4 }],
      client: { threads },
    });
    const digests = lines.map(({ request_sha256 }) => request_sha256);
    assert.deepEqual(digests.toSorted(), posts.map(({ text }) => hashText(text)).sort());
    assert.equal(summary.bindings.a.requests_sha256, hashText(JSON.stringify(digests)));
    assert.equal(result.binding.requests_sha256, summary.bindings.a.requests_sha256);
    assert.equal(result.binding.workload_sha256, summary.bindings.a.workload_sha256);
  }
});

test("a closed loop bounded by time binds the requests that it sent", async () => {
  const { result, lines } = await runAndCapture({
    workload: { requests: undefined, duration_seconds: 0.3 },
    load: [{ concurrency: 2 }],
  }, sendCompletion);
  assert.equal(
    result.binding.requests_sha256,
    hashText(JSON.stringify(lines.map(({ request_sha256 }) => request_sha256))),
  );
  assert.ok(
    lines.length >= 2 && lines.every(({ due_ms, outcome }) => due_ms < 300 && outcome === "ok"),
  );
});

test("a trace or a body that differs from its digest is rejected, and nothing is sent", async () => {
  await using engine = await startMockEngine();
  const trace = [{ input_length: 4, output_length: 1 }];
  await assert.rejects(
    runPipeline(engine.url, { trace, workload: { trace_sha256: hashText("another") } }),
    {
      code: "trace_mismatch",
    },
  );
  const prepared = await prepareRun(createRunInput(engine.url, { trace }));
  prepared.runPlan.targets.a.model = "changed";
  await assert.rejects(executeRun(prepared), { code: "body_mismatch" });
  assert.equal(engine.posts.length, 0);
});
