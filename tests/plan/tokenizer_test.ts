import { createRequestSource } from "../../lib/plan/run_plan.ts";
import { DEFAULT_VOCABULARY } from "../../lib/plan/vocabulary.ts";
import { prepareRun } from "../../lib/runner/prepare_run.ts";
import { DONE, formatFinish, formatToken, sleep, startMockEngine } from "../support/mock_engine.ts";
import { createRunInput, runPipeline } from "../support/pipeline.ts";
import { assert, test } from "../support/test.ts";
import { getFixture } from "../traces/support.ts";

/** Encodes 100 vocabulary words as one token each, and other text as one token per letter. */
const SINGLE_TOKEN_WORDS = DEFAULT_VOCABULARY.slice(0, 100);
const LETTERS = [..."abcdefghijklmnopqrstuvwxyz"];
const tokenizer = {
  tokenizer: JSON.stringify({
    added_tokens: [],
    normalizer: null,
    pre_tokenizer: { type: "WhitespaceSplit" },
    post_processor: null,
    decoder: null,
    model: {
      type: "WordPiece",
      unk_token: "?",
      continuing_subword_prefix: "##",
      vocab: Object.fromEntries(
        ["?", ...SINGLE_TOKEN_WORDS, ...LETTERS, ...LETTERS.map((letter) => `##${letter}`)].map((
          word,
          id,
        ) => [word, id]),
      ),
    },
  }),
  config: JSON.stringify({
    bos_token: "b",
    // One token first, one for each tool, two around each message, and one to prompt the reply.
    chat_template: "{{ bos_token }} {% for tool in tools or [] %}t {% endfor %}" +
      "{% for message in messages %}m {{ message.content }} e {% endfor %}{% if add_generation_prompt %}g{% endif %}",
  }),
};

test("with a tokenizer, prompts use only its single-token words, and the plan counts the template", async () => {
  await using engine = await startMockEngine();
  const synthetic = { input_tokens: 300, output_tokens: 2, turns: 2 };
  const { lines } = await runPipeline(engine.url, {
    tokenizer,
    workload: { synthetic, requests: 2 },
  });
  const words = engine.posts[0].body.messages[0].content.split(" ");
  assert.ok(words.length === 300 && words.every((word) => SINGLE_TOKEN_WORDS.includes(word)));
  assert.deepEqual(lines.map(({ planned_input_tokens }) => planned_input_tokens), [
    2 + 302,
    2 + 302 + 4 + 302,
  ]);
});

test("a recorded request is counted with its tools, and a reply without usage after the step", async () => {
  await using engine = await startMockEngine(async (reply) => {
    reply.send(formatToken(SINGLE_TOKEN_WORDS[0]));
    await sleep(100);
    reply.end(formatToken(" xyz") + formatFinish() + DONE);
  });
  const trace = [{
    messages: [{ role: "user", content: `${SINGLE_TOKEN_WORDS[1]} qq` }],
    tools: [{}, {}],
  }];
  const workload = { cache: "verbatim" };
  const { lines: [line], result } = await runPipeline(engine.url, { tokenizer, trace, workload });
  assert.deepEqual([line.planned_input_tokens, line.output_tokens, line.counted_by], [
    1 + 2 + 2 + 3 + 1,
    1 + 3,
    "tokenizer",
  ]);
  assert.equal(result.tpot_ms.count, 1);
  const withoutTokenizer = await runPipeline(engine.url, { trace });
  assert.deepEqual([withoutTokenizer.result.tokens.output, withoutTokenizer.result.tpot_ms.mean], [
    null,
    null,
  ]);
});

test("a missing, different or invalid tokenizer is rejected", async () => {
  const workload = { tokenizer_sha256: "0".repeat(64) };
  await assert.rejects(runPipeline("http://127.0.0.1:1", { workload }), {
    code: "tokenizer_mismatch",
  });
  await assert.rejects(runPipeline("http://127.0.0.1:1", { workload, tokenizer }), {
    code: "tokenizer_mismatch",
  });
  await assert.rejects(runPipeline("http://127.0.0.1:1", { tokenizer: { tokenizer: "{}" } }), {
    code: "invalid_tokenizer",
  });
});

async function planInputTokens(trace, template) {
  const input = createRunInput("http://127.0.0.1:1", {
    trace,
    tokenizer: { ...tokenizer, template },
  });
  const source = createRequestSource((await prepareRun(input)).runPlan.data);
  return Array.from(
    { length: source.requestCount },
    (_, index) => source.getRequest(index).input_tokens,
  );
}

test("tool call arguments are passed to the template as an object", async () => {
  const template = "{% for message in messages %}m {% for call in message.tool_calls or [] %}" +
    "{% for name, value in call.function.arguments|items %}k v {% endfor %}{% endfor %}{% endfor %}";
  assert.deepEqual(await planInputTokens(getFixture("traces/tool_call_history.jsonl"), template), [
    3 + 2,
  ]);
});

test("a template's error names the line, and is quoted only if it holds no prompt", async () => {
  const trace = ["a", "marker"].map((content) => ({ messages: [{ role: "user", content }] }));
  const createTemplate = (argument) =>
    `{% if messages[0].content|length > 5 %}{{ raise_exception(${argument}) }}{% endif %}`;
  await assert.rejects(
    planInputTokens(trace, createTemplate("'too long'")),
    /line 2: .*: too long$/,
  );
  await assert.rejects(
    planInputTokens(trace, createTemplate("'bad: ' + messages[0].content")),
    /line 2: the chat template rejects messages or tools$/,
  );
});

test("a delta turn's planned length includes the history and its replies", async () => {
  const row = { session_id: "s", message_mode: "delta", output_length: 5 };
  const trace = [["system", "user"], ["user"]].map((roles) => ({
    ...row,
    messages: roles.map((role) => ({ role, content: SINGLE_TOKEN_WORDS[0] })),
  }));
  // Two tokens around the conversation, and two around each message.
  assert.deepEqual(await planInputTokens(trace), [2 + 3 + 3, 2 + 3 + 3 + 7 + 3]);
});
