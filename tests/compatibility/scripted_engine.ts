// The engine that the 0.1.0 fixtures were measured against, and that new runs are compared on.
import {
  DONE,
  formatDelta,
  formatEvent,
  formatFinish,
  formatUsage,
  sleep,
  startMockEngine,
} from "../support/mock_engine.ts";

const TTFT_MS = 300;
const TOKEN_INTERVAL_MS = 20;

async function streamTokens(reply, count, field = "content") {
  for (let index = 0; index < count; index++) {
    if (index > 0) await sleep(TOKEN_INTERVAL_MS);
    reply.send(formatEvent({ choices: [{ index: 0, text: " x", delta: { [field]: " x" } }] }));
  }
}

const createCompleteReply = (reason) => async (reply, count, promptTokens) => {
  await streamTokens(reply, count);
  reply.end(formatFinish(reason) + formatUsage(count, promptTokens) + DONE);
};

const sendComplete = createCompleteReply("length");

/** By requested model: the response handlers, used round-robin. */
const REPLIES = {
  failures: [
    sendComplete,
    (reply) => reply.respond(503, { error: { message: "overloaded" } }),
    (reply) =>
      reply.end(formatDelta({ content: " x" }) + formatEvent({ error: "out of memory" }) + DONE),
    (reply) => reply.end(formatDelta({ content: " x" })),
    createCompleteReply("abort"),
    () => {},
  ],
  one_event: [(reply, count, promptTokens) => {
    reply.end(
      formatDelta({ content: " x".repeat(count) }, "length") + formatUsage(count, promptTokens) +
        DONE,
    );
  }],
  empty: [
    sendComplete,
    (reply, _, promptTokens) =>
      reply.end(formatFinish("stop") + formatUsage(0, promptTokens) + DONE),
    (reply, count, promptTokens) =>
      reply.end(formatFinish() + formatUsage(count, promptTokens) + DONE),
    (reply) => reply.end(formatFinish("stop") + DONE),
  ],
  reasoning: [
    async (reply, count, prompt_tokens) => {
      await streamTokens(reply, 2);
      const completion_tokens_details = { reasoning_tokens: count - 2 };
      const counts = { prompt_tokens, completion_tokens: count, completion_tokens_details };
      reply.end(formatFinish() + formatEvent({ choices: [], usage: counts }) + DONE);
    },
    async (reply, count, promptTokens) => {
      await streamTokens(reply, 2, "reasoning_content");
      await sleep(TOKEN_INTERVAL_MS);
      await sendComplete(reply, count - 2, promptTokens);
    },
  ],
  finish_reasons: ["stop", "aborted", "insufficient_system_resource", "content_filter", "eos_token"]
    .map(createCompleteReply),
  wrong_usage: [async (reply, count) => {
    await streamTokens(reply, count);
    reply.end(formatFinish() + formatUsage(count * 1000, 1) + DONE);
  }],
};

/** Counts a word as a token. Model `two_slots` has three times the TTFT above two open requests. */
export async function startScriptedEngine() {
  let openCount = 0;
  return await startMockEngine(async (reply, { body, index }) => {
    const prompt = body.prompt ?? body.messages.map(({ content }) => content).join(" ");
    const replies = REPLIES[body.model] ?? [sendComplete];
    openCount++;
    await sleep(body.model === "two_slots" && openCount > 2 ? 3 * TTFT_MS : TTFT_MS);
    openCount--;
    await replies[index % replies.length](reply, body.max_tokens, prompt.match(/\S+/g).length);
  }, { gets: { "/v1/models": { data: [] } } });
}
