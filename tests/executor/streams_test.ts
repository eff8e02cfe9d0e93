// Stream handling on real sockets, with both transports. The mock engine uses timers, so only lower
// bounds on times are asserted; tests/protocols/ has the same cases on a fake clock.
import {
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

/** A timer may fire this much early. */
const TIMER_TOLERANCE_MS = 2;

for (const transport of ["fetch", "socket", "epoll"]) {
  /** Runs the pipeline, and asserts that the engine received each sent body exactly once. */
  const runWithEngine = async (handler, fields = {}) => {
    await using engine = await startMockEngine(handler);
    const outcome = await runPipeline(engine.url, { client: { transport }, ...fields });
    const texts = engine.posts.map(({ text }) => text);
    assert.equal(new Set(texts).size, texts.length);
    assert.equal(texts.length, outcome.result.requests.sent + (fields.workload?.warmup ?? 0));
    return { ...outcome, record: outcome.lines[0], posts: engine.posts };
  };
  const createHandler = (...steps) => async (reply) => {
    for (const step of steps) typeof step === "number" ? await sleep(step) : reply.send(step);
    reply.end();
  };
  const testTransport = (name, body) => test(`${transport}: ${name}`, body);

  testTransport("a role-only event is not the first token", async () => {
    const { record } = await runWithEngine(
      createHandler(
        formatDelta({ role: "assistant", content: "" }),
        300,
        formatToken(),
        formatFinish(),
        DONE,
      ),
    );
    assert.ok(record.ttft_ms >= 300 - TIMER_TOLERANCE_MS);
    assert.deepEqual(record.gaps_ms, []);
  });

  testTransport("reasoning is the first token, and the answer is timed separately", async () => {
    const { record } = await runWithEngine(
      createHandler(
        100,
        formatDelta({ reasoning: "hm" }),
        500,
        formatToken(),
        formatFinish(),
        DONE,
      ),
    );
    assert.ok(
      record.ttft_ms >= 100 - TIMER_TOLERANCE_MS && record.ttft_ms < record.first_answer_ms,
    );
    assert.ok(record.first_answer_ms >= 600 - 2 * TIMER_TOLERANCE_MS);
  });

  testTransport(
    "usage on an event with no choices is counted, and adds no ITL sample",
    async () => {
      const { record } = await runWithEngine(
        createHandler(formatToken(), formatToken(), formatUsage(2), DONE),
      );
      assert.deepEqual([record.outcome, record.output_tokens, record.gaps_ms.length], ["ok", 2, 1]);
    },
  );

  testTransport("an error inside a 200 stream fails the request, even before [DONE]", async () => {
    const { record, result } = await runWithEngine(
      createHandler(formatToken(), formatEvent({ error: { message: "out of memory" } }), DONE),
    );
    assert.deepEqual([record.outcome, record.error], ["stream_error", "out of memory"]);
    assert.deepEqual([result.ttft_ms.count, result.e2e_ms.mean, result.state], [0, null, "FAILED"]);
  });

  testTransport(
    "a body that ends or disconnects without a finish reason is truncated",
    async () => {
      const terminators = [(reply) => reply.end(), (reply) => reply.socket.end()];
      const { lines } = await runWithEngine((reply, { index }) => {
        reply.send(formatToken() + formatToken());
        terminators[index](reply);
      }, { workload: { requests: 2 } });
      assert.deepEqual(lines.map(({ outcome }) => outcome), ["truncated", "truncated"]);
    },
  );

  testTransport("comments are not tokens", async () => {
    const { record } = await runWithEngine(
      createHandler(": wait\n\n", ":\n\n", 200, formatToken(), formatFinish(), DONE),
    );
    assert.equal(record.outcome, "ok");
    assert.ok(record.ttft_ms >= 200 - TIMER_TOLERANCE_MS);
  });

  testTransport("a stream split at any byte decodes identically", async () => {
    const bytes = new TextEncoder().encode(
      'data:{"choices":[{"text":"€"}]}\r\n\r\ndata:{"choices":[{"text":"b"}]}\r\n\r\ndata:[DONE]\r\n\r\n',
    );
    const { lines } = await runWithEngine(
      (reply, { index }) =>
        createHandler(bytes.subarray(0, index + 1), 5, bytes.subarray(index + 1))(reply),
      {
        workload: { requests: bytes.length - 1 },
        load: [{ concurrency: 8 }],
        client: { transport, store_text: true },
      },
    );
    assert.equal(lines.length, bytes.length - 1);
    for (const { outcome, reply_text, gaps_ms } of lines) {
      assert.deepEqual([outcome, reply_text, gaps_ms.length], ["ok", "€b", 1]);
    }
  });

  testTransport("a short reply counts its actual tokens, and adds a note", async () => {
    const finalEvent = formatEvent({
      choices: [{ delta: { content: "" }, finish_reason: "stop" }],
      usage: { prompt_tokens: 8, completion_tokens: 5 },
    });
    const { result, report } = await runWithEngine(
      createHandler(formatToken().repeat(5), finalEvent, DONE),
      {
        workload: { synthetic: { input_tokens: 8, output_tokens: 200 } },
      },
    );
    assert.deepEqual([
      result.tokens.output,
      result.tokens.planned_output,
      result.tokens.short_replies,
    ], [5, 200, 1]);
    assert.match(report.notes.join(), /shorter than requested/);
  });

  testTransport("TPOT is per token, and ITL per event", async () => {
    const events = Array.from({ length: 10 }, () => [10, formatToken(" a b c d")]).flat();
    const { result } = await runWithEngine(
      createHandler(formatToken(), ...events, formatUsage(41), DONE),
      {
        workload: { synthetic: { input_tokens: 8, output_tokens: 41 } },
      },
    );
    assert.equal(result.itl_ms.count, 10);
    assert.ok(Math.abs(result.itl_ms.mean - 4 * result.tpot_ms.mean) < 0.01);
  });

  testTransport("one success among HTTP errors is a FAILED report with n = 1", async () => {
    const { result, report } = await runWithEngine(
      (reply, post) =>
        post.index === 0 ? sendCompletion(reply, post) : reply.respond(503, { error: "busy" }),
      { workload: { requests: 10 } },
    );
    assert.deepEqual([result.ttft_ms.count, result.requests.failed, report.verdict.state], [
      1,
      9,
      "FAILED",
    ]);
    assert.match(report.verdict.reasons[0], /HTTP 503: busy/);
  });

  testTransport("150 streams are open concurrently", async () => {
    const pending = [];
    const { result } = await runWithEngine((reply, post) => {
      if (pending.push([reply, post]) === 150) pending.forEach((args) => sendCompletion(...args));
    }, { workload: { requests: 150, timeout_seconds: 60 }, load: [{ concurrency: 150 }] });
    assert.deepEqual([result.requests.ok, result.client.peak_in_flight], [150, 150]);
  });

  testTransport(
    "the wait for a concurrency slot counts in held_ms and the from-due latency",
    async () => {
      const trace = [0, 100, 200].map((timestamp) => ({
        timestamp,
        input_length: 8,
        output_length: 1,
      }));
      const { lines, result } = await runWithEngine(
        createHandler(400, formatToken(), formatFinish(), DONE),
        {
          trace,
          load: [{ speedup: 1, concurrency: 1 }],
        },
      );
      assert.deepEqual(lines.map(({ due_ms }) => due_ms), [0, 100, 200]);
      const { min, p50, max } = result.e2e_from_due_ms;
      assert.ok(
        min >= 400 - TIMER_TOLERANCE_MS && p50 >= 700 - 2 * TIMER_TOLERANCE_MS &&
          max >= 1000 - 3 * TIMER_TOLERANCE_MS,
      );
      assert.ok(lines[2].held_ms >= 600 - 2 * TIMER_TOLERANCE_MS);
    },
  );

  testTransport("a second run shares no prefix with the first", async () => {
    const fields = {
      workload: {
        synthetic: { input_tokens: 64, output_tokens: 1, prefix_tokens: 32 },
        requests: 3,
      },
    };
    const getPrefixes = async () =>
      new Set(
        (await runWithEngine(sendCompletion, fields)).posts.map(({ body }) =>
          body.messages[0].content.slice(0, 40)
        ),
      );
    const [first, second] = [await getPrefixes(), await getPrefixes()];
    assert.deepEqual([first.size, second.size, first.intersection(second).size], [1, 1, 0]);
  });

  testTransport("a request on a connection that closes is not sent again", async () => {
    const { lines } = await runWithEngine(
      (reply, post) => post.index === 2 ? reply.socket.destroy() : sendCompletion(reply, post),
      { workload: { requests: 3, warmup: 1 } },
    );
    assert.deepEqual(lines.map(({ outcome }) => outcome === "ok"), [true, false, true]);
  });

  testTransport("no request fails if the engine closes idle connections", async () => {
    const { result } = await runWithEngine((reply, post) => {
      sendCompletion(reply, post);
      reply.socket.setTimeout(100, () => reply.socket.end());
    }, { workload: { requests: 3 }, load: [{ rate: 2.5, arrival: "constant" }] });
    assert.equal(result.requests.ok, 3);
  });

  testTransport(
    "no request fails if the engine closes a keep-alive connection immediately",
    async () => {
      const { result } = await runWithEngine((reply, post) => {
        sendCompletion(reply, post);
        reply.socket.end();
      }, { workload: { requests: 40, warmup: 2 }, load: [{ concurrency: 2 }] });
      assert.equal(result.requests.ok, 40);
    },
  );

  testTransport("an HTTP/1.0 body ends by closing, with no [DONE]", async () => {
    const { record, posts } = await runWithEngine(({ socket }) =>
      socket.end(`HTTP/1.0 200 OK\r\n\r\n${formatToken()}${formatFinish()}`)
    );
    assert.deepEqual([record.outcome, record.output_tokens], ["ok", null]);
    assert.equal(posts[0].headers["content-length"], String(posts[0].text.length));
    assert.equal(posts[0].headers["accept-encoding"], "identity");
  });

  testTransport("a stalled or endless stream fails only its own request", async () => {
    const sendEndlessStream = async (reply) => {
      while (!reply.socket.destroyed) reply.send(formatToken().repeat(5000)), await sleep(1);
    };
    const stalled = await runWithEngine(
      (reply, post) => post.index === 0 ? reply.send(formatToken()) : sendCompletion(reply, post),
      {
        workload: { requests: 2, timeout_seconds: 1 },
      },
    );
    const unterminatedRun = await runWithEngine(
      (reply, post) => post.index === 0 ? sendEndlessStream(reply) : sendCompletion(reply, post),
      {
        workload: { requests: 2 },
      },
    );
    assert.deepEqual(stalled.lines.map(({ outcome }) => outcome), ["timeout", "ok"]);
    assert.deepEqual(unterminatedRun.lines.map(({ outcome }) => outcome), ["stream_error", "ok"]);
  });

  testTransport("a body left open after [DONE] does not delay the end of the request", async () => {
    const { record } = await runWithEngine((reply) => reply.send(formatToken() + DONE));
    assert.equal(record.outcome, "ok");
  });

  testTransport("a redirect is not followed", async () => {
    await using other = await startMockEngine();
    const { record } = await runWithEngine((reply) =>
      reply.respond(307, "", `location: ${other.url}/v1/chat/completions\r\n`)
    );
    assert.deepEqual([record.outcome, other.posts.length], ["http_error", 0]);
  });

  testTransport("a response that is not an event stream is a stream_error", async () => {
    const { record } = await runWithEngine((reply) =>
      reply.respond(200, { choices: [{ text: "hi" }] })
    );
    assert.equal(record.outcome, "stream_error");
    assert.match(record.error, /not an event stream/);
  });

  testTransport(
    "a burst of lost connections does not stop a step with an active stream",
    async () => {
      let activeReply;
      const { result } = await runWithEngine((reply, post) => {
        if (post.index === 0) return (activeReply = reply).send(formatToken());
        reply.socket.destroy();
        if (post.index === 49) setTimeout(() => activeReply.end(formatFinish() + DONE), 300);
      }, { workload: { requests: 50 }, load: [{ concurrency: 2 }] });
      assert.deepEqual([result.stopped, result.requests.ok, result.requests.failed], [null, 1, 49]);
    },
  );

  testTransport("an unreachable engine stops the step early", async () => {
    const engine = await startMockEngine();
    await engine.close();
    const { result, lines } = await runPipeline(engine.url, {
      client: { transport },
      workload: { requests: 5000 },
      load: [{ rate: 100 }],
    });
    assert.deepEqual([result.state, result.stopped, result.requests.sent], [
      "FAILED",
      "engine_down",
      0,
    ]);
    assert.equal(lines[0].outcome, "connect_error");
  });
}
