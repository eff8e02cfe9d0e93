// Opt-in: real workloads on real servers. docs/engines.md says how to start and name them.
import { createWorkspace } from "../support/cli.ts";
import { assert, test } from "../support/test.ts";

const MODEL = Deno.env.get("RUNBIND_TEST_MODEL") ?? "HuggingFaceTB/SmolLM2-135M-Instruct";
const TOKENIZER = Deno.env.get("RUNBIND_TEST_TOKENIZER") ?? MODEL;

const ENGINES = [
  { variable: "RUNBIND_TEST_VLLM", caches: true, publishes: true, resets: true },
  { variable: "RUNBIND_TEST_LLAMACPP", caches: true, publishes: true },
  { variable: "RUNBIND_TEST_TRANSFORMERS", rejectsIgnoreEos: true },
].map((engine) => ({ ...engine, url: Deno.env.get(engine.variable) }));

/** Requests whose correct responses resemble those that response validation rejects. */
const EDGE_CASE_PAYLOADS = {
  "a reply of only the end-of-text token": {
    prompt: "<|im_start|>user\nWhat is 2+2?<|im_end|>\n<|im_start|>assistant\n2 + 2 = 4.",
  },
  "a reply that begins with its stop string": { prompt: "1, 2, 3, 4,", stop: [" 5"] },
  "text held back for a stop string": { prompt: "1, 2, 3, 4,", stop: [", 7"] },
  "a reply with several tokens to a character": { prompt: "😀🎉🚀".repeat(4) },
  "a prompt with many characters to a token": { prompt: `Title\n${" ".repeat(1500)}\nThe` },
  "a one-token reply to a prompt shorter than the chat template": {
    messages: [{ role: "user", content: "Hi" }],
    max_tokens: 1,
  },
  "a request whose tools the chat template omits": {
    messages: [{ role: "user", content: "What is the weather in Oslo?" }],
    tools: [{
      type: "function",
      function: {
        name: "get_weather",
        description: "Returns the weather forecast for a city. ".repeat(100),
        parameters: { type: "object", properties: { city: { type: "string" } } },
      },
    }],
  },
};

test("some engine is named", () => {
  const otherVariables = ["EMBEDDINGS", "RERANK", "TRANSCRIPTION", "VISION", "SMALL_CONTEXT"];
  if (otherVariables.some((name) => Deno.env.has(`RUNBIND_TEST_${name}`))) return;
  const variables = ENGINES.map(({ variable }) => variable).join(", ");
  assert.ok(ENGINES.some(({ url }) => url), `give a base URL in one of ${variables}`);
});

for (const { variable, url, caches, publishes, resets, rejectsIgnoreEos } of ENGINES) {
  const testEngine = (name, body) => test(`${variable}: ${name}`, { skip: !url }, body);

  /** Runs `bench`, checks the verdict, and gives the report once `verify` has recomputed it. */
  const runBench = async (flags, options = {}) => {
    const { trace, plain, expectedState = "MEASURED", retryCount = 3 } = options;
    using workspace = createWorkspace();
    const { stdout, stderr, json } = await workspace.run([
      ...["bench", "--url", `e=${url}`, "--model", MODEL, "--out", "out", "--json"],
      ...rejectsIgnoreEos && !plain ? ["--no-ignore-eos"] : [],
      ...trace ? ["--trace", workspace.write("trace.jsonl", trace)] : [],
      ...flags.split(" "),
    ]);
    assert.ok(json.report, stdout + stderr);
    const { state, reasons } = json.report.verdict;
    // An engine on the same CPU can stall the client, which does not affect its responses.
    const isClientStalled = state === "INVALID" &&
      reasons[0].includes("the client is overloaded");
    if (isClientStalled && retryCount > 0) {
      return runBench(flags, { ...options, retryCount: retryCount - 1 });
    }
    assert.equal(state, expectedState, reasons.join("\n"));
    assert.equal((await workspace.run(["verify", "out"])).code, 0);
    const lines = workspace.read("out/results.jsonl").split("\n").filter(Boolean)
      .map((line) => JSON.parse(line)).sort((a, b) => a.index - b.index);
    return { report: json.report, result: json.report.results[0], lines };
  };

  for (const transport of ["fetch", "socket", "epoll"]) {
    for (const api of ["chat", "completions"]) {
      testEngine(`${api} over ${transport} gives the planned lengths`, async () => {
        const { report, result, lines } = await runBench(
          `--api ${api} --transport ${transport} --tokenizer ${TOKENIZER} --concurrency 2 ` +
            "--requests 3 --warmup 1 --input-tokens 64 --output-tokens 6",
        );
        assert.equal(report.transport, transport);
        assert.equal(result.requests.ok, 3, JSON.stringify(report.verdict));
        assert.equal(result.tokens.counted_by_tokenizer, 0);
        for (const line of lines) {
          const { input_tokens, output_tokens, ttft_ms, e2e_ms, gaps_ms } = line;
          assert.equal(input_tokens, line.planned_input_tokens);
          assert.ok(api === "chat" ? input_tokens >= 64 : input_tokens === 64);
          assert.ok(rejectsIgnoreEos ? output_tokens <= 6 : output_tokens === 6);
          // A reply may be an end-of-text token alone, which has no first text.
          assert.ok(ttft_ms === null || (ttft_ms > 0 && ttft_ms <= e2e_ms));
          assert.ok(gaps_ms.length < output_tokens);
        }
        assert.equal(result.server !== null, Boolean(publishes));
        if (publishes) assert.ok(report.engines.e.claims.version);
      });
    }
  }

  testEngine("a later turn carries the live reply", async () => {
    const { result, lines: [first, second] } = await runBench(
      "--turns 2 --requests 2 --concurrency 1 --input-tokens 16 --output-tokens 4",
    );
    assert.deepEqual([result.requests.ok, result.requests.live], [2, 1]);
    assert.ok(second.input_tokens >= first.input_tokens + 16);
  });

  testEngine("a trace's shared block is cached within a run, and not across runs", async () => {
    const trace = [[1, 2], [1, 3]].map((hash_ids) => (
      { timestamp: 0, input_length: 160, output_length: 2, hash_ids }
    ));
    for (let run = 0; run < (caches ? 2 : 1); run++) {
      const { result, lines } = await runBench("--block-size 128 --concurrency 1", { trace });
      assert.equal(result.requests.ok, 2);
      if (!caches) return assert.equal(result.tokens.cached, null);
      // The chat template's opening may be cached from the warm-up.
      assert.ok(lines[0].cached_tokens < 64, `${lines[0].cached_tokens} cached at first`);
      assert.ok(lines[1].cached_tokens >= 128, `${lines[1].cached_tokens} cached later`);
    }
  });

  testEngine("recorded prompts share a prefix within a run, and not across runs", async () => {
    const system = { role: "system", content: "Answer briefly and politely. ".repeat(30) };
    const trace = ["What is the capital of France?", "Name a prime number."].map((content) => (
      { messages: [system, { role: "user", content }], max_tokens: 12 }
    ));
    for (let run = 0; run < (caches ? 2 : 1); run++) {
      const { report, result, lines } = await runBench("--concurrency 1 --warmup 1", { trace });
      assert.deepEqual([report.cache.state, result.requests.ok], ["SALTED", 2]);
      assert.ok(result.tpot_ms.p50 > 0);
      if (!caches) return;
      assert.ok(lines[0].cached_tokens < 64, `${lines[0].cached_tokens} cached at first`);
      assert.ok(lines[1].cached_tokens >= 128, `${lines[1].cached_tokens} cached later`);
    }
  });

  testEngine("a timed replay of sessions is MEASURED", async () => {
    const trace = [
      { session_id: "a", timestamp: 0, text_input: "Name a city in Portugal.", output_length: 8 },
      { session_id: "b", timestamp: 200, input_length: 48, output_length: 4 },
      { session_id: "a", delay: 50, text_input: "And one in Spain?", output_length: 8 },
      { session_id: "b", delay: 50, input_length: 8, output_length: 4 },
    ];
    const { result } = await runBench("--warmup 1", { trace });
    assert.deepEqual([result.requests.ok, result.requests.live], [4, 2]);
  });

  for (const [name, payload] of Object.entries(EDGE_CASE_PAYLOADS)) {
    testEngine(`${name} is MEASURED`, async () => {
      const api = payload.messages ? "chat" : "completions";
      const { result } = await runBench(
        `--api ${api} --cache verbatim --concurrency 1 --warmup 0`,
        {
          trace: [{ payload: { max_tokens: 16, temperature: 0, ...payload } }],
        },
      );
      assert.equal(result.requests.ok, 1);
    });
  }

  testEngine("--cache reset empties the cache, or blocks the run", async () => {
    const { report, lines } = await runBench(
      "--cache reset --repeats 2 --requests 1 --concurrency 1 --input-tokens 160 --output-tokens 2",
      { expectedState: resets ? "MEASURED" : "BLOCKED" },
    );
    if (!resets) return assert.match(report.verdict.reasons[0], /did not reset its cache/);
    assert.equal(report.cache.state, "RESET");
    assert.deepEqual(lines.map(({ cached_tokens }) => cached_tokens), [0, 0]);
  });

  if (!rejectsIgnoreEos) continue;
  testEngine("a refused field stops the warm-up, and names the flag", async () => {
    const { report } = await runBench("--requests 1 --concurrency 1", {
      plain: true,
      expectedState: "BLOCKED",
    });
    assert.equal(report.verdict.advice[0].field, "workload.ignore_eos");
  });
}
