import { Backoff } from "../../lib/executor/backoff.ts";
import { prepareRun } from "../../lib/runner/prepare_run.ts";
import { RateLimitMonitor } from "../../lib/runner/rate_limit_monitor.ts";
import { parseRetryAfterMs } from "../../lib/transports/retry_after.ts";
import {
  DONE,
  formatFinish,
  formatToken,
  formatUsage,
  sendCompletion,
  startMockEngine,
} from "../support/mock_engine.ts";
import { createRunInput, runPipeline } from "../support/pipeline.ts";
import { assert, test } from "../support/test.ts";

const sendRateLimit = (reply, header = "") =>
  reply.respond(429, { error: { message: "Rate limit reached" } }, header && `${header}\r\n`);

test("Retry-After is read as milliseconds, seconds or a date", () => {
  const parseDelayMs = (headers) => parseRetryAfterMs(429, (name) => headers[name] ?? "");
  const date = "Sun, 06 Nov 1994 08:49:37 GMT";
  assert.equal(parseDelayMs({ "retry-after-ms": "250", "retry-after": "1" }), 250);
  assert.equal(parseDelayMs({ "retry-after": " 120\r" }), 120_000);
  assert.equal(
    parseDelayMs({ "retry-after": date.replace(":37", ":40").toLowerCase(), date }),
    3000,
  );
  for (const value of ["", "-1", "soon", "x GMT"]) {
    assert.equal(parseDelayMs({ "retry-after": value }), 0);
  }
});

test("the backoff doubles once per burst, and a success resets it", () => {
  const backoff = new Backoff();
  const responses = [[429, 0, 5], [429, 0, 6], [429, 1005, 1010], [200, 3010, 3020], [
    429,
    3020,
    3030,
  ]];
  const delays = responses
    .map(([status, sentAt, nowMs]) =>
      backoff.addResponse({ status, sentAt, retryAfterMs: 0 }, nowMs)
    );
  assert.deepEqual(delays, [1000, 1000, 2000, 0, 1000]);
});

test("a step stops if most recent requests are limited, but not for a fast minority", () => {
  const monitor = new RateLimitMonitor(1);
  const addCounts = (sent, limited, nowMs) => monitor.addCounts(0, { sent, limited }, nowMs);
  assert.equal(addCounts(64, 14, 0), false);
  assert.equal(addCounts(5000, 14, 60_000), false);
  assert.equal(addCounts(5100, 14, 65_000), false);
  assert.equal(addCounts(5300, 214, 69_000), true);
});

for (const transport of ["fetch", "socket"]) {
  test(`${transport}: a slot waits for Retry-After, and no request is resent`, async () => {
    await using engine = await startMockEngine((reply, post) =>
      post.index === 0 ? sendRateLimit(reply, "Retry-After-Ms: 300") : sendCompletion(reply, post)
    );
    const { lines } = await runPipeline(engine.url, {
      workload: { requests: 3 },
      client: { transport },
    });
    assert.deepEqual(lines.map(({ outcome }) => outcome), ["http_error", "ok", "ok"]);
    assert.equal(new Set(engine.posts.map(({ text }) => text)).size, 3);
    assert.equal(engine.posts.length, 3);
    assert(Math.abs(lines[1].due_ms - lines[0].ended_ms - 300) < 0.01);
    assert(lines[1].sent_ms >= lines[1].due_ms);
  });

  test(`${transport}: a step of 429s stops, and a limited probe is not repeated`, async () => {
    const gets = { "/v1/models": (reply) => void sendRateLimit(reply) };
    await using engine = await startMockEngine((reply) => sendRateLimit(reply, "Retry-After: 30"), {
      gets,
    });
    const { result } = await runPipeline(engine.url, {
      workload: { requests: 1000 },
      load: [{ concurrency: 12 }],
      client: { transport },
    });
    assert.deepEqual([result.state, result.stopped], ["FAILED", "rate_limited"]);
    assert.match(result.reasons.join(), /rate limit.*HTTP 429/);
    assert.equal(engine.posts.length, 12);
    // One request for the model list, and one probe.
    assert.equal(engine.controlRequests.filter(({ path }) => path === "/v1/models").length, 2);
  });
}

test("a Retry-After of an hour ends the run", async () => {
  await using engine = await startMockEngine((reply) => sendRateLimit(reply, "Retry-After: 3600"));
  const { report } = await runPipeline(engine.url, { workload: { requests: 5 }, repeats: 2 });
  assert.equal(engine.posts.length, 1);
  assert.match(report.verdict.reasons[0], /3600 s/);
});

test("preflight totals the tokens, and rejects a plan that exceeds the budget", async () => {
  const fields = {
    workload: { requests: 10 },
    load: [{ concurrency: 1 }, { rate: 5 }],
    repeats: 3,
  };
  const prepareWithBudget = (max_total_tokens) =>
    prepareRun(createRunInput("http://127.0.0.1:1", { ...fields, max_total_tokens }));
  // 60 requests of 8 + 2 tokens.
  const expected = { input: 480, output: 120, warmup: 0, total: 600, budget: 600 };
  assert.deepEqual((await prepareWithBudget(600)).summary.tokens, expected);
  await assert.rejects(prepareWithBudget(599), { code: "over_budget" });
  const trace = [{ payload: { messages: [{ role: "user", content: "hi" }] } }];
  const input = createRunInput("http://127.0.0.1:1", { trace, max_total_tokens: 1000 });
  await assert.rejects(prepareRun(input), { code: "unbounded_output" });
});

const BUDGET_CASES = {
  threads: {
    workload: { requests: undefined, duration_seconds: 60, warmup: 4 },
    load: [{ concurrency: 4 }],
    client: { threads: 2 },
  },
  repeats: { workload: { requests: 40, warmup: 1 }, repeats: 5 },
  search: { workload: { requests: 40 }, slo: { e2e_ms: 60_000 }, search: {} },
};
for (const [name, fields] of Object.entries(BUDGET_CASES)) {
  test(`the budget holds across ${name} if the engine counts more than planned`, async () => {
    let billedTokens = 0;
    await using engine = await startMockEngine((reply, { body: { max_tokens, messages } }) => {
      const promptTokens = messages[0].content.trim().split(" ").length + 30;
      billedTokens += promptTokens + max_tokens;
      reply.end(
        formatToken().repeat(max_tokens) + formatFinish() + formatUsage(max_tokens, promptTokens) +
          DONE,
      );
    });
    const { report } = await runPipeline(engine.url, { ...fields, max_total_tokens: 4000 });
    assert(billedTokens <= 4000 && billedTokens > 1500, `${billedTokens} tokens`);
    assert.equal(report.verdict.state, "INVALID");
    assert.match(report.verdict.reasons[0], /budget of 4000 tokens/);
  });
}

test("a report notes the time that a rate limit kept a slot idle", async () => {
  let requestCount = 0;
  await using engine = await startMockEngine((reply, post) =>
    ++requestCount === 2 ? sendRateLimit(reply, "retry-after-ms: 250") : sendCompletion(reply, post)
  );
  const { report, result } = await runPipeline(engine.url, { workload: { requests: 3 } });
  assert.equal(result.client.backoff_seconds, 0.25);
  assert.match(report.notes.join("\n"), /rate limits kept slots idle for up to 0.25/);
});
