// A queueing model of an engine, with a planted cause of tail latency and random parameters.
import TinyQueue from "tinyqueue";
import { computeMetrics } from "../../lib/analysis/metrics.ts";
import { SampleAccumulator } from "../../lib/analysis/sample_accumulator.ts";
import { createSeededRandom, sampleNormal } from "../../lib/util/random.ts";

export const PLANTED_CAUSES = ["long_prompts", "cache_misses", "queueing", "stall"];
export const NOISE_KINDS = ["lognormal", "pareto", "outliers"];

export function createRecord(index, sent_ms, ttft_ms, gaps_ms, fields = {}) {
  const e2e_ms = gaps_ms.reduce((sum, gapMs) => sum + gapMs, ttft_ms);
  return {
    outcome: "ok",
    index,
    turn: 0,
    due_ms: sent_ms,
    sent_ms,
    held_ms: 0,
    lag_ms: 0,
    ttft_ms,
    e2e_ms,
    gaps_ms,
    input_tokens: 100,
    output_tokens: gaps_ms.length + 1,
    cached_tokens: null,
    ...fields,
  };
}

export function computeRecordMetrics(...repeats) {
  return computeMetrics(repeats.map((records) => {
    const samples = new SampleAccumulator(null);
    for (const record of records) samples.add(record);
    return samples;
  }));
}

/** `scenario` is a planted cause or a kind of noise. `overrides` replace the random parameters. */
export function simulateTail(scenario, seed, overrides = {}) {
  const random = createSeededRandom(seed);
  const drawBetween = (low, high) => low * (high / low) ** random();
  const drawFactor = (sigma) => Math.exp(sigma * sampleNormal(random));
  const parameters = {
    requestCount: Math.round(drawBetween(150, 1000)),
    concurrency: Math.round(drawBetween(4, 32)),
    isClosedLoop: random() < 0.5,
    baseMs: drawBetween(15, 80),
    itlMs: drawBetween(5, 30),
    outputTokens: drawBetween(10, 40),
    inputTokens: drawBetween(300, 3000),
    jitter: drawBetween(0.05, 0.25),
    lengthSigma: drawBetween(0.02, 0.3),
    affectedFraction: drawBetween(0.04, 0.15),
    strength: drawBetween(5, 15),
    reportsCache: random() < 0.5,
    reportsQueue: random() < 0.25,
    ...overrides,
  };
  const { requestCount, concurrency, isClosedLoop, baseMs, itlMs, jitter, strength } = parameters;
  const isNoise = NOISE_KINDS.includes(scenario), isQueued = scenario === "queueing";
  const drawNoise = () =>
    scenario === "lognormal"
      ? drawFactor(3 * jitter + 0.3)
      : scenario === "pareto"
      ? random() ** -(0.4 + 2 * jitter)
      : drawFactor(jitter) * (scenario === "outliers" && random() < 0.03 ? 2 * strength : 1);
  // The prefill of a typical prompt takes as long as the fixed part of the TTFT.
  const cachedFraction = scenario === "cache_misses" ? 1 - 1 / strength : 0;
  const tokenMs = baseMs / parameters.inputTokens / (1 - cachedFraction);
  const serviceMs = 2 * baseMs + itlMs * parameters.outputTokens;
  const intervalMs = serviceMs / concurrency / (isQueued ? drawBetween(0.8, 0.95) : 1);
  const slotCount = !isQueued
    ? requestCount
    : isClosedLoop
    ? Math.max(2, Math.floor(concurrency * drawBetween(0.6, 0.9)))
    : concurrency;
  const stallStartMs = drawBetween(0.2, 0.7) * requestCount * intervalMs;
  const stallMs = scenario === "stall" ? strength * Math.max(2 * baseMs, 2 * itlMs) : 0;
  /** The time at which `workMs` of work ends, given that no work is done during the stall. */
  const advanceTime = (startMs, workMs) =>
    startMs + workMs +
    (startMs + workMs > stallStartMs
      ? Math.max(0, Math.min(stallMs, stallStartMs + stallMs - startMs))
      : 0);
  const slotFreeTimes = new TinyQueue(new Array(slotCount).fill(0));
  const sendTimes = new TinyQueue(Array.from({ length: concurrency }, (_, index) => index / 20));
  let sentMs = 0;
  return Array.from({ length: requestCount }, (_, index) => {
    sentMs = isClosedLoop ? sendTimes.pop() : sentMs - intervalMs * Math.log(random());
    const isAffected = random() < parameters.affectedFraction;
    const input_tokens = Math.round(
      parameters.inputTokens * drawFactor(parameters.lengthSigma) *
        (scenario === "long_prompts" && isAffected ? strength : 1),
    );
    const cachedTokens = isAffected ? 0 : Math.floor(input_tokens * cachedFraction);
    const prefillMs = baseMs + (isNoise ? baseMs : tokenMs * (input_tokens - cachedTokens));
    const startMs = Math.max(sentMs, slotFreeTimes.pop());
    const firstMs = advanceTime(startMs, prefillMs * drawNoise());
    let timeMs = firstMs;
    const gaps = Array.from(
      { length: Math.ceil(parameters.outputTokens * drawFactor(isQueued ? 0.5 : 0.1)) },
      () => -timeMs + (timeMs = advanceTime(timeMs, itlMs * drawNoise())),
    );
    slotFreeTimes.push(timeMs);
    if (isClosedLoop) sendTimes.push(timeMs + 0.05);
    return createRecord(index, sentMs, firstMs - sentMs, gaps, {
      input_tokens,
      cached_tokens: parameters.reportsCache || cachedFraction > 0 ? cachedTokens : null,
      ...parameters.reportsQueue && { server_queue_ms: startMs - sentMs },
      ...parameters.isStreamed === false && { streamed: false, ttft_ms: null, gaps_ms: [] },
    });
  });
}

/** The causes that `tail` names. `long_replies` is omitted, since replies do vary in length. */
export function listNamedCauses(tail) {
  const causes = [tail.ttft, tail.itl, tail.e2e].map((latency) => latency?.cause ?? "none");
  const unnamed = ["none", "no_tail", "too_few_requests", "long_replies"];
  return [...new Set(causes)].filter((cause) => !unnamed.includes(cause));
}

/** Whether exactly the planted cause is named, or no cause at all for noise. */
export function isExplainedCorrectly(scenario, tail) {
  return listNamedCauses(tail).join() === (NOISE_KINDS.includes(scenario) ? "" : scenario);
}
