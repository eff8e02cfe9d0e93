// Engines with known token times, on an exact clock.
import * as fc from "fast-check";
import { createSeededRandom } from "../../lib/util/random.ts";
import { chat } from "../../lib/protocols/chat.ts";
import { computeTpotMs } from "../../lib/executor/tpot.ts";
import { DONE, formatDelta, formatEvent, formatFinish } from "../support/mock_engine.ts";
import { decodeResponse } from "../protocols/support.ts";
import { assert, test } from "../support/test.ts";

/** Each entry is one token. */
const VOCABULARIES = {
  short: [" the", " cat", " sat", " on", " a", " mat", " and", " slept"],
  prose:
    (" the| of| and| a| to| in| is| that| it| for| with| was| model| request| between| because" +
      "| different| system| through| people|,|.|ing|ed|s|'s| The| However| when| from").split("|"),
  cyrillic: [" это", " что", " модель", " для", "ами", " можно", ",", " время"],
  cjk: ["的", "是", "我们", "可以", "一个", "，", "。", "模型"],
};

/**
 * The engine generates a token every `intervalMs` after `prefillMs`. The first `hiddenCount` are
 * never streamed; the next `bufferedCount` are buffered; later events hold 1 to `maxBatch` tokens.
 */
function measureTpot({
  tokenCount = 50,
  intervalMs = 20,
  prefillMs = 0,
  hiddenCount = 0,
  isItemized = false,
  bufferedCount = 1,
  flushesEvents = false,
  flushGapMs = 0.002,
  minBatch = 1,
  maxBatch = minBatch,
  vocabulary = "short",
  finishReason = "length",
  seed = 1,
}) {
  const random = createSeededRandom(seed);
  const sampleInteger = (count) => Math.floor(random() * count);
  const words = VOCABULARIES[vocabulary];
  const chunks = [];
  const addChunk = (text, timeMs) => chunks.push([timeMs, text]);
  const getTokenTimeMs = (count) => prefillMs + count * intervalMs;
  // A reply that stops by itself ends with a token that has no text.
  const textCount = tokenCount - Number(finishReason === "stop");
  let timeMs = 0;
  addChunk(formatDelta({ role: "assistant", content: "" }), timeMs);
  for (let sentCount = hiddenCount; sentCount < textCount;) {
    const size = sentCount === hiddenCount
      ? bufferedCount
      : minBatch + sampleInteger(maxBatch - minBatch + 1);
    const texts = Array.from(
      { length: Math.min(size, textCount - sentCount) },
      () => words[sampleInteger(words.length)],
    );
    const contents = flushesEvents && sentCount === hiddenCount ? texts : [texts.join("")];
    sentCount += texts.length;
    timeMs = Math.max(timeMs, getTokenTimeMs(sentCount));
    for (const content of contents) addChunk(formatDelta({ content }), timeMs += flushGapMs);
  }
  const details = isItemized && { completion_tokens_details: { reasoning_tokens: hiddenCount } };
  const usage = { prompt_tokens: 8, completion_tokens: tokenCount, ...details };
  addChunk(
    formatFinish(finishReason) + formatEvent({ choices: [], usage }) + DONE,
    Math.max(timeMs, getTokenTimeMs(tokenCount)),
  );
  const { response } = decodeResponse(chat, chunks, { tokenLimit: tokenCount });
  return computeTpotMs(response, response.outputTokens, 0);
}

const EXACT_CASES = {
  "one token per event": {},
  "one token per event, after a long prefill": { prefillMs: 5000, vocabulary: "prose" },
  "itemized hidden reasoning": { hiddenCount: 40, isItemized: true },
  "itemized hidden reasoning before prose": {
    hiddenCount: 40,
    isItemized: true,
    vocabulary: "prose",
  },
  "hidden tokens that usage does not itemize": { hiddenCount: 40 },
  "a first event with 40 tokens": { bufferedCount: 40 },
  "40 buffered events flushed together": { bufferedCount: 40, flushesEvents: true },
  "40 buffered events released 1 ms apart": {
    bufferedCount: 40,
    flushesEvents: true,
    flushGapMs: 1,
    tokenCount: 150,
  },
  "ten tokens in every event": { bufferedCount: 10, minBatch: 10, prefillMs: 300 },
  "four tokens per event": { tokenCount: 41, minBatch: 4 },
  "four tokens per event, after a long prefill": { tokenCount: 41, minBatch: 4, prefillMs: 3000 },
  "speculative decoding of prose": {
    tokenCount: 200,
    maxBatch: 5,
    prefillMs: 3000,
    vocabulary: "prose",
  },
  "speculative decoding of CJK text": {
    tokenCount: 200,
    maxBatch: 5,
    prefillMs: 3000,
    vocabulary: "cjk",
  },
  "speculative decoding after itemized reasoning": {
    tokenCount: 90,
    hiddenCount: 40,
    isItemized: true,
    maxBatch: 4,
  },
};
for (const [name, engine] of Object.entries(EXACT_CASES)) {
  test(`TPOT is the token interval with ${name}`, () => {
    const tpotMs = measureTpot(engine);
    assert.ok(Math.abs(tpotMs - 20) < 0.6, `${tpotMs}`);
  });
}

test("TPOT is NaN for a reply that arrives in one burst, or has one token", () => {
  assert.equal(measureTpot({ bufferedCount: 50 }), NaN);
  assert.equal(measureTpot({ bufferedCount: 50, flushesEvents: true }), NaN);
  assert.equal(measureTpot({ tokenCount: 1 }), NaN);
});

test("with any batching, hiding and truncation, TPOT is within 10% of the token interval or NaN", async () => {
  const createCountOrZero = (max) => fc.oneof(fc.constant(0), fc.nat(max));
  const engines = fc.record({
    visibleCount: fc.integer({ min: 1, max: 300 }),
    intervalMs: fc.integer({ min: 2, max: 100 }),
    prefillMs: createCountOrZero(5000),
    hiddenCount: createCountOrZero(300),
    isItemized: fc.boolean(),
    bufferedCount: createCountOrZero(100).map((count) => count + 1),
    flushesEvents: fc.boolean(),
    maxBatch: createCountOrZero(7).map((count) => count + 1),
    vocabulary: fc.constantFrom(...Object.keys(VOCABULARIES)),
    finishReason: fc.constantFrom("length", "stop"),
    seed: fc.nat(),
    // The documented limit: outside English, a multi-token event's count is known only within a third.
  }).filter((engine) =>
    ["short", "prose"].includes(engine.vocabulary) || engine.isItemized || !engine.hiddenCount ||
    engine.maxBatch === 1
  );
  const results = (await fc.sample(engines, { seed: 1, numRuns: 1500 })).map((engine) => ({
    engine,
    ratio: measureTpot({ ...engine, tokenCount: engine.visibleCount + engine.hiddenCount }) /
      engine.intervalMs,
  }));
  const measured = results.filter(({ ratio }) => !Number.isNaN(ratio));
  const inaccurate = measured.filter(({ ratio }) => Math.abs(ratio - 1) > 0.1);
  assert.deepEqual(inaccurate, []);
  assert.ok(measured.length > results.length / 2);
});
