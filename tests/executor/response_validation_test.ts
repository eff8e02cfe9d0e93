// Responses with unusual output or usage, over real sockets on both transports.
// tpot_test.ts has the timing cases on an exact clock.
import {
  countWords,
  DONE,
  formatDelta,
  formatEvent,
  formatFinish,
  formatToken,
  formatUsage,
  sendCompletion,
  sleep,
  startMockEngine,
} from "../support/mock_engine.ts";
import { runPipeline } from "../support/pipeline.ts";
import { assert, test } from "../support/test.ts";

const formatUsageFields = (fields) =>
  formatEvent({ choices: [], usage: { prompt_tokens: 8, ...fields } });
const repeatEvery = (intervalMs, count, text) => Array(count).fill([intervalMs, text]).flat();
const createSyntheticFields = (input_tokens, output_tokens, fields) => ({
  workload: { synthetic: { input_tokens, output_tokens }, ...fields },
});

/** A handler that sends each string and waits for each number of milliseconds. */
const createScriptedHandler = (...steps) => async (reply) => {
  for (const step of steps) typeof step === "number" ? await sleep(step) : reply.send(step);
  reply.end();
};

for (const transport of ["fetch", "socket", "epoll"]) {
  const runWithHandler = async (handler, fields = {}) => {
    await using engine = await startMockEngine(handler);
    const outcome = await runPipeline(engine.url, { client: { transport }, ...fields });
    return { ...outcome, record: outcome.lines[0] };
  };

  test(`${transport}: hidden reasoning is recorded, and does not lower TPOT`, async () => {
    const details = { completion_tokens: 50, completion_tokens_details: { reasoning_tokens: 40 } };
    const { record, result } = await runWithHandler(
      createScriptedHandler(
        800,
        ...repeatEvery(20, 10, formatToken()),
        formatFinish(),
        formatUsageFields(details),
        DONE,
      ),
      { ...createSyntheticFields(8, 50), slo: { tpot_ms: 10 } },
    );
    assert.deepEqual([record.reasoning_tokens, result.tokens.reasoning, result.tokens.output], [
      40,
      40,
      50,
    ]);
    assert.ok(record.tpot_ms > 14, `${record.tpot_ms}`);
    assert.equal(result.goodput.share, 0);
  });

  test(`${transport}: a reply in one event has no TPOT, and a correct steady throughput`, async () => {
    const { result, report } = await runWithHandler(
      createScriptedHandler(
        100,
        formatToken(" x".repeat(50)) + formatFinish() + formatUsage(50) + DONE,
      ),
      {
        ...createSyntheticFields(8, 50, { requests: 16 }),
        load: [{ concurrency: 4 }],
        slo: { tpot_ms: 1000 },
      },
    );
    assert.deepEqual([result.tpot_ms.p50, result.goodput.share, result.goodput.unmeasured], [
      null,
      0,
      ["tpot_ms"],
    ]);
    assert.match(report.notes.join(), /TPOT is null for 16 of 16/);
    // Four streams of 50 tokens in 100 ms.
    assert.ok(result.throughput.steady.output_tokens_per_second <= 2040);
  });

  test(`${transport}: a reply with no output fails, unless its tokens have no text`, async () => {
    for (
      const finalEvents of [
        formatFinish("stop") + formatUsage(0),
        formatFinish("stop"),
        formatUsage(0),
      ]
    ) {
      const { record, result } = await runWithHandler(
        createScriptedHandler(formatDelta({ role: "assistant", content: "" }), finalEvents, DONE),
        createSyntheticFields(8, 2, { warmup: 1 }),
      );
      assert.deepEqual([record.outcome, result.state], ["empty_reply", "FAILED"]);
    }
    const { record } = await runWithHandler(
      createScriptedHandler(formatToken("").repeat(40), formatFinish(), formatUsage(40), DONE),
      createSyntheticFields(8, 40),
    );
    assert.deepEqual([record.outcome, record.output_tokens, record.ttft_ms, record.tpot_ms], [
      "ok",
      40,
      null,
      null,
    ]);
    assert.ok(record.e2e_ms > 0);
  });

  test(`${transport}: usage that contradicts the request or the stream fails with both values`, async () => {
    const cases = [
      [formatUsage(100, 1000), /100 output tokens .* limit was 50/],
      [formatUsage(50_000, 1000), /50000 output tokens .* limit was 50/],
      [formatUsage(10, 1000), /10 output tokens where 50 events/],
      [formatUsage(50, 1_000_000), /1000000 prompt tokens where 1000 were sent/],
    ];
    for (const [usageEvent, reason] of cases) {
      const { result } = await runWithHandler(
        createScriptedHandler(formatToken().repeat(50), formatFinish(), usageEvent, DONE),
        createSyntheticFields(1000, 50),
      );
      assert.deepEqual([result.state, result.failures[0].outcome], ["FAILED", "usage_mismatch"]);
      assert.match(result.reasons[0], reason);
      assert.equal(result.throughput.output_tokens_per_second, null);
    }
  });

  test(`${transport}: a request without a token limit is checked too`, async () => {
    const trace = [{ messages: [{ role: "user", content: "word ".repeat(1000) }] }];
    const cases = [[
      formatUsage(1e6, 1000),
      /1000000 output tokens/,
    ]];
    for (const [usageEvent, reason] of cases) {
      const { record } = await runWithHandler(
        createScriptedHandler(formatToken().repeat(10), formatFinish("stop"), usageEvent, DONE),
        {
          trace,
        },
      );
      assert.match(record.error, reason);
    }
  });

  test(`${transport}: valid differences in usage are accepted`, async () => {
    const reasoning = { completion_tokens_details: { reasoning_tokens: 30 } };
    const cases = [
      [{ prompt_tokens: 750, completion_tokens: 51 }, [750, 51]],
      [{ prompt_tokens: 3000, completion_tokens: 50 }, [3000, 50]],
      [{ prompt_tokens: 1000, completion_tokens: 80, ...reasoning }, [1000, 80]],
      [{ prompt_tokens: 1000, completion_tokens: 50, total_tokens: 1080, ...reasoning }, [
        1000,
        80,
      ]],
      [{ prompt_tokens: 100, completion_tokens: 50, cache_read_input_tokens: 900 }, [1000, 50]],
    ];
    for (const [fields, expected] of cases) {
      const { record } = await runWithHandler(
        createScriptedHandler(
          formatToken().repeat(50),
          formatFinish(),
          formatUsageFields(fields),
          DONE,
        ),
        createSyntheticFields(1000, 50),
      );
      assert.deepEqual([record.outcome, record.input_tokens, record.output_tokens], [
        "ok",
        ...expected,
      ]);
    }
  });

  test(`${transport}: only known finish reasons succeed, and the error names any other`, async () => {
    for (const reason of ["stop", "tool_calls", "eos_token", "STOP", "end_turn"]) {
      assert.equal(
        (await runWithHandler(createScriptedHandler(formatToken(), formatFinish(reason), DONE)))
          .record.outcome,
        "ok",
      );
    }
    for (
      const reason of ["insufficient_system_resource", "aborted", "content_filter", "preempted"]
    ) {
      const { record } = await runWithHandler(
        createScriptedHandler(formatToken(), formatFinish(reason), DONE),
      );
      assert.deepEqual([record.outcome, record.error.includes(reason)], ["stream_error", true]);
    }
    const earlyStop = formatEvent({
      choices: [{ delta: {}, finish_reason: "stop" }],
      x_groq: { error: "over_capacity" },
    });
    assert.equal(
      (await runWithHandler(createScriptedHandler(formatToken(), earlyStop, DONE))).record.error,
      "over_capacity",
    );
  });

  test(`${transport}: list-valued content is output, and a named ping is ignored`, async () => {
    const thinking = formatDelta({
      content: [{ type: "thinking", thinking: [{ type: "text", text: "Hm." }] }],
    });
    const text = formatDelta({ content: [{ type: "text", text: " Yes" }] });
    const { record } = await runWithHandler(
      createScriptedHandler(
        "event: ping\ndata: keep-alive\n\n",
        thinking,
        30,
        text,
        formatFinish("stop"),
        formatUsage(2),
        DONE,
      ),
      { client: { transport, store_text: true } },
    );
    assert.deepEqual([record.outcome, record.reply_text, record.gaps_ms.length], [
      "ok",
      "Hm. Yes",
      1,
    ]);
  });

  test(`${transport}: a stream left open releases its slot, and late usage still counts`, async () => {
    // The first stream gets its usage only once the second request has arrived, and never ends.
    let firstReply;
    const { lines } = await runWithHandler((reply, request) => {
      if (request.index === 0) {
        return (firstReply = reply).send(formatToken() + formatToken() + formatFinish());
      }
      firstReply.send(formatUsage(2, countWords(request.text)));
      sendCompletion(reply, request);
    }, createSyntheticFields(8, 2, { requests: 2, timeout_seconds: 600 }));
    assert.deepEqual(lines.map((record) => [record.outcome, record.output_tokens]), [["ok", 2], [
      "ok",
      2,
    ]]);
  });

  test(`${transport}: an endless stream of large events is aborted`, async () => {
    const { lines } = await runWithHandler(async (reply) => {
      for (let count = 0; count < 50 && reply.socket.writable; count++) {
        reply.send(formatToken("x".repeat(1e6)));
        await sleep(5);
      }
    }, { workload: { synthetic: { input_tokens: 8, output_tokens: 2, turns: 2 }, requests: 2 } });
    assert.deepEqual(lines.map(({ outcome }) => outcome), ["stream_error", "cancelled"]);
    assert.match(lines[0].error, /limit of 1048640 bytes of text/);
  });
}

const createText = (seed, wordCount) =>
  Array.from({ length: wordCount }, (_, index) => `w${seed}x${index}`).join(" ");
const createRows = (getMessages) =>
  [0, 1, 2, 3].map((index) => ({ messages: getMessages(index), max_tokens: 1 }));
const createUserMessage = (content) => ({ role: "user", content });

const TRUNCATED_WORKLOADS = {
  "synthetic prompts": createSyntheticFields(1000, 1),
  "a long shared prefix": {
    workload: {
      synthetic: { input_tokens: 1000, prefix_tokens: 950, output_tokens: 1 },
      requests: 4,
    },
  },
  "sessions": {
    workload: { synthetic: { input_tokens: 1000, output_tokens: 1, turns: 2 }, requests: 4 },
  },
  "hash ids": {
    trace: [1, 2, 3].map((id) => ({
      timestamp: 0,
      input_length: 1000,
      output_length: 1,
      hash_ids: [0, id],
    })),
  },
  "long system messages": {
    trace: createRows((
      index,
    ) => [{ role: "system", content: createText(index, 1000) }, createUserMessage("Why?")]),
  },
  "one long prompt among short ones": {
    trace: createRows((index) => [createUserMessage(createText(index, index === 2 ? 1000 : 10))]),
  },
  "Chinese text": {
    trace: createRows((index) => [createUserMessage(`${index}${"模型可以".repeat(400)}`)]),
  },
};
for (const [name, fields] of Object.entries(TRUNCATED_WORKLOADS)) {
  test(`a prompt truncated to a tenth fails the step, with ${name}`, async () => {
    await using engine = await startMockEngine(
      createScriptedHandler(formatToken(), formatFinish(), formatUsage(1, 100), DONE),
    );
    const { result } = await runPipeline(engine.url, fields);
    assert.equal(result.state, "FAILED");
    assert.match(result.reasons.join(), /100 prompt tokens where (1000|at least \d+) were sent/);
  });
}

test("a count that excludes cached tokens without itemizing them is accepted", async () => {
  await using engine = await startMockEngine((reply, { index }) =>
    reply.end(formatToken() + formatFinish() + formatUsage(1, index === 0 ? 3000 : 5) + DONE)
  );
  const trace = createRows((
    index,
  ) => [createUserMessage(`${createText(0, 1000)} Question ${index}?`)]);
  assert.equal((await runPipeline(engine.url, { trace })).result.state, "MEASURED");
});

test("usage above the token limit is accepted only if streamed reasoning accounts for it", async () => {
  const reasoning = formatDelta({ reasoning_content: " x" }).repeat(50);
  for (const [answerCount, outcome] of [[0, "usage_mismatch"], [50, "ok"]]) {
    await using engine = await startMockEngine(
      createScriptedHandler(
        reasoning + formatToken().repeat(answerCount),
        formatFinish(),
        formatUsage(100),
        DONE,
      ),
    );
    assert.equal(
      (await runPipeline(engine.url, createSyntheticFields(8, 50))).lines[0].outcome,
      outcome,
    );
  }
});

test("a stopped run reports the cause and the planned request count", async () => {
  const controller = new AbortController();
  await using engine = await startMockEngine(() => controller.abort("the service shut down"));
  const { report, lines } = await runPipeline(
    engine.url,
    createSyntheticFields(8, 2, { requests: 7 }),
    {
      signal: controller.signal,
    },
  );
  assert.match(report.verdict.reasons[0], /^the service shut down after 0 of 7 planned requests/);
  assert.equal(lines[0].error, "the service shut down");
});

test("an unresponsive engine is reported as the cause, with the planned request count", async () => {
  await using engine = await startMockEngine((reply) => reply.socket.destroy());
  const { report, text } = await runPipeline(engine.url, {
    ...createSyntheticFields(8, 2, { requests: 100_000 }),
    load: [{ concurrency: 8 }],
  });
  assert.match(
    report.verdict.reasons.join(),
    /of 100,000 planned requests, because the engine is not responding/,
  );
  assert.doesNotMatch(text, /the run was cancelled/);
});

test("a timed replay reports the request rate that its schedule offers", async () => {
  await using engine = await startMockEngine();
  const trace = [0, 100, 400].map((timestamp) => ({
    timestamp,
    input_length: 8,
    output_length: 1,
  }));
  // Two intervals in 400 ms, at twice the speed.
  assert.equal(
    (await runPipeline(engine.url, { trace, load: [{ speedup: 2 }] })).result.planned_rate,
    10,
  );
});
