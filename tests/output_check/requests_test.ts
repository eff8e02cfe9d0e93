import { describeAnswers } from "../../lib/analysis/answer.ts";
import { prepareRun } from "../../lib/runner/prepare_run.ts";
import {
  DONE,
  formatDelta,
  formatFinish,
  formatToken,
  formatUsage,
  sendCompletion,
  startMockEngine,
} from "../support/mock_engine.ts";
import { createRunInput } from "../support/pipeline.ts";
import { assert, test } from "../support/test.ts";
import { runChecked, startEngine } from "./support.ts";

const FIELDS = { check_output: { probes: 1 }, load: [{ concurrency: 1 }] };
const WORKLOAD = { stream: true, requests: 2 };
const findCode = ({ text }) => /ticket number is (\d{12})/.exec(text)?.[1];

/** Rejects tools and formats, and reasons for `reasoningTokens` before it answers a code probe. */
function createHandler(reasoningTokens = 0) {
  return (reply, post) => {
    const { tools, response_format, max_tokens } = post.body, code = findCode(post);
    if (!code) return sendCompletion(reply, post);
    if (tools || response_format) return reply.respond(400, { error: { message: "unsupported" } });
    const reasoning = reasoningTokens > 0 ? formatDelta({ reasoning_content: "Hmm" }) : "";
    const answer = max_tokens > reasoningTokens
      ? formatToken(code) + formatFinish("stop")
      : formatFinish("length");
    reply.end(reasoning + answer + formatUsage(Math.min(max_tokens, reasoningTokens + 1)) + DONE);
  };
}

async function runOnMock(handler, { workload, ...fields } = {}) {
  await using engine = await startMockEngine(handler);
  const run = await runChecked(engine.url, {
    ...FIELDS,
    ...fields,
    workload: { ...WORKLOAD, ...workload },
  });
  const { probe = [], workload: workloadPosts } = Object.groupBy(
    engine.posts,
    (post) => findCode(post) ? "probe" : "workload",
  );
  return { ...run, probePosts: probe, workloadTexts: workloadPosts.map(({ text }) => text) };
}

test("probes change no workload request, force no length, and may be rejected", async () => {
  const workload = { extra: { min_tokens: 128, nvext: { ignore_eos: true }, top_k: 1, n: 1 } };
  const plain = await runOnMock(createHandler(), { workload, check_output: undefined });
  const { probePosts, workloadTexts, check, result } = await runOnMock(createHandler(), {
    workload,
  });
  assert.deepEqual([plain.probePosts, plain.check], [[], undefined]);
  assert.deepEqual(workloadTexts, plain.workloadTexts);
  assert.equal(result.binding.workload_sha256, plain.result.binding.workload_sha256);
  for (const { text, body } of probePosts) {
    assert.doesNotMatch(text, /ignore_eos|min_tokens|"n":/);
    assert.equal(body.top_k, 1);
  }
  assert.equal(new Set(probePosts.map(findCode)).size, probePosts.length);
  assert.deepEqual([check.kinds.tool_call.state, check.kinds.json.state], ["untested", "untested"]);
  assert.match(check.reasons.join(), /tool-call probes are untested: .*HTTP 400: unsupported/);
  assert.deepEqual([result.requests.failed, result.failures], [0, []]);
  assert.notEqual(result.state, "FAILED");
});

test("a model that reasons gets a higher limit, unless the limit is set", async () => {
  const raised = await runOnMock(createHandler(500));
  assert.equal(raised.check.kinds.code.idle.passed, 2);
  assert.equal(raised.probePosts.at(-1).body.max_tokens, 4096);
  const { idle } = raised.check.binding;
  assert.equal(idle.sent_sha256, idle.planned_sha256);

  const fixed = await runOnMock(createHandler(500), {
    check_output: { probes: 1, max_tokens: 64 },
  });
  assert.deepEqual([fixed.check.state, fixed.check.kinds.code.idle.cut], ["untested", 2]);
  assert.ok(fixed.result.advice.some(({ field }) => field === "check_output.max_tokens"));
});

test("a probe is about as long as a trace's prompts, and fits a context that they fit", async () => {
  await using engine = startEngine({ context_length: 1008 });
  const trace = [500, 1000].map((input_length) => ({ input_length, output_length: 8 }));
  const { probes } = await runChecked(engine.url, {
    ...FIELDS,
    trace,
    check_output: { probes: 4 },
  });
  assert.deepEqual(new Set(probes.map(({ result }) => result)), new Set(["passed"]));
  // The reply needs 88 tokens more than the workload's.
  const lengths = probes.filter(({ probe }) => probe === "code").map((r) => r.planned_input_tokens);
  assert.deepEqual(new Set(lengths), new Set([412, 912]));
});

const prepareChecked = (workload, fields) =>
  prepareRun(createRunInput("http://127.0.0.1:1", { ...FIELDS, workload, ...fields }));

test("the salt determines the probes", async () => {
  const [first, second, other] = await Promise.all(
    ["a", "a", "b"].map(async (salt) => (await prepareChecked({ salt })).summary.probes),
  );
  assert.deepEqual(first, second);
  assert.notEqual(first[0].planned_sha256, other[0].planned_sha256);
});

test("the token budget covers the probes", async () => {
  const { tokens } = (await prepareChecked({})).summary;
  assert.equal(tokens.total, 8 + 2 + tokens.probes);
  await assert.rejects(prepareChecked({}, { max_total_tokens: tokens.total - 1 }), {
    code: "over_budget",
  });
  await using engine = startEngine();
  const { report, lines } = await runChecked(engine.url, {
    ...FIELDS,
    max_total_tokens: 12000,
    load: [{ concurrency: 8 }],
    workload: { requests: undefined, duration_seconds: 30 },
  });
  assert.match(report.verdict.reasons[0], /the budget of 12000 tokens stopped the run/);
  assert.ok(lines.reduce((sum, line) => sum + line.input_tokens + line.output_tokens, 0) <= 12000);
});

test("an API without generated text rejects the check", async () => {
  await assert.rejects(
    prepareChecked({ api: "embeddings", synthetic: { input_tokens: 8 } }),
    /check_output does not apply to the embeddings API/,
  );
});

test("cancelling a run ends an idle probe that gets no response", async () => {
  const controller = new AbortController();
  await using engine = await startMockEngine(() => controller.abort());
  const { report, probes } = await runChecked(engine.url, FIELDS, { signal: controller.signal });
  assert.equal(report.verdict.state, "INVALID");
  assert.deepEqual(probes.map(({ error }) => error), ["cancelled"]);
});

const formatReply = (text, finishReason) =>
  formatToken(text) + formatFinish(finishReason) + formatUsage(1) + DONE;

test("a sound engine is untested if its model refuses the filler, seldom recalls a code or is verbose", async () => {
  let codeProbeCount = 0;
  const refusesFiller = ({ text }) => text.includes("Notes:");
  const missesCode = ({ text }) => /\d{12}.*Notes:/.test(text) && ++codeProbeCount !== 20;
  const startsWithCode = ({ text }) => /\d{12}.*Notes:/.test(text);
  for (
    const [isMissed, finishReason] of [[refusesFiller, "stop"], [missesCode, "stop"], [
      startsWithCode,
      "length",
    ]]
  ) {
    const { check, result } = await runOnMock(
      (reply, post) =>
        findCode(post) && isMissed(post)
          ? reply.end(formatReply("These notes are random words", finishReason))
          : createHandler()(reply, post),
      { check_output: { probes: 12 } },
    );
    assert.deepEqual([check.state, check.truncated_at_tokens], ["untested", null]);
    assert.notEqual(result.state, "FAILED");
  }
});

test("a probe that a rate limit delays past its step is not sent to the idle engine", async () => {
  let isLoaded = false;
  const { check, probes } = await runOnMock((reply, post) => {
    isLoaded ||= !findCode(post);
    if (isLoaded && findCode(post)) return reply.respond(429, "", "retry-after: 30\r\n");
    createHandler()(reply, post);
  }, { check_output: { probes: 4 }, workload: { requests: undefined, duration_seconds: 0.5 } });
  assert.deepEqual([check.state, check.added_load.requests], ["inconclusive", 1]);
  assert.equal(probes.filter(({ step, result }) => step === 0 && result !== "error").length, 0);
});

test("a warm-up request that times out does not cancel the idle probes", async () => {
  const { check } = await runOnMock((reply, post) => {
    if (post.index > 0) createHandler()(reply, post);
  }, { workload: { warmup: 2, timeout_seconds: 1 } });
  assert.equal(check.kinds.code.idle.passed, 2);
});

/** Runs a search whose first workload reply holds the code of an idle probe. */
async function runLeakingSearch(concurrency) {
  let leakedCode, hasLeaked = false;
  const { report } = await runOnMock((reply, post) => {
    leakedCode ??= findCode(post);
    if (hasLeaked || findCode(post)) return createHandler()(reply, post);
    hasLeaked = true;
    reply.end(formatToken(leakedCode) + formatToken() + formatFinish() + formatUsage(2) + DONE);
  }, {
    load: [{ concurrency }],
    slo: { e2e_ms: 60_000 },
    search: {},
    workload: { synthetic: { input_tokens: 8, output_tokens: 2 }, requests: 12 },
  });
  return report;
}

test("a search continues only below a failed check", async () => {
  const { results: [first, ...later] } = await runLeakingSearch(4);
  assert.equal(first.state, "FAILED");
  assert.ok(later.length > 0 && later.every(({ load }) => load.concurrency < 4));
});

test("a failed check bounds a capacity search, and the answer says so", async () => {
  // No lower load exists, so a step that a busy client invalidates cannot become the bound.
  const report = await runLeakingSearch(1);
  const [{ bracket, output_check_failed }] = report.capacity;
  assert.deepEqual([bracket.high, output_check_failed], [{ concurrency: 1 }, true]);
  assert.match(describeAnswers(report)[0].text, /failed the output check at concurrency 1/);
});
