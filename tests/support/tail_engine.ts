// A mock engine on real sockets, with a planted cause of tail latency and random parameters.
import { createSeededRandom, sampleNormal } from "../../lib/util/random.ts";
import { DONE, formatEvent, formatFinish, sleep, startMockEngine } from "./mock_engine.ts";
import { runPipeline } from "./pipeline.ts";

/** `scenario` is a planted cause or a kind of noise, as in `tail_model.ts`. Returns the run. */
export async function runTailScenario(
  scenario,
  seed,
  { requestCount = 160, timeScale = 1, client } = {},
) {
  const random = createSeededRandom(seed);
  const drawBetween = (low, high) => low + (high - low) * random();
  const concurrency = Math.round(drawBetween(6, 12)), isClosedLoop = random() < 0.5;
  const baseMs = timeScale * drawBetween(25, 40),
    itlMs = timeScale * drawBetween(8, 12),
    strength = drawBetween(8, 14);
  const affectedFraction = drawBetween(0.07, 0.14);
  const stallIndex = scenario === "stall" ? Math.round(drawBetween(0.3, 0.7) * requestCount) : -1;
  const drawNoise = () =>
    scenario === "lognormal"
      ? Math.exp(0.7 * sampleNormal(random))
      : scenario === "pareto"
      ? Math.min(40, random() ** -0.6)
      : scenario === "outliers" && random() < 0.04
      ? strength
      : drawBetween(0.9, 1.1);
  let freeSlotCount = scenario === "queueing" ? Math.floor(0.7 * concurrency) : Infinity;
  let stall = Promise.resolve();
  const waiters = [];
  await using engine = await startMockEngine(async (reply, { body, text, index }) => {
    if (index === stallIndex) stall = sleep(strength * baseMs);
    if (freeSlotCount-- <= 0) await new Promise((resolve) => waiters.push(resolve));
    const prompt_tokens = text.split(" ").length;
    const isHit = scenario === "cache_misses" && random() >= affectedFraction;
    const cached_tokens = isHit ? Math.floor(prompt_tokens * 0.95) : 0;
    const scale = scenario === "cache_misses" ? strength : 1;
    await sleep(baseMs * (0.5 + scale * (prompt_tokens - cached_tokens) / 400) * drawNoise());
    const completion_tokens = body.max_tokens ?? body.max_completion_tokens;
    for (let count = 0; count < completion_tokens; count++) {
      if (count > 0) await sleep(itlMs * drawNoise());
      await stall;
      reply.send(formatEvent({ id: `cmpl-${index}`, choices: [{ delta: { content: " x" } }] }));
    }
    const usage = { prompt_tokens, completion_tokens, prompt_tokens_details: { cached_tokens } };
    reply.end(formatFinish() + formatEvent({ choices: [], usage }) + DONE);
    freeSlotCount++;
    waiters.shift()?.();
  });
  const trace = Array.from({ length: requestCount }, () => ({
    input_length: Math.round(
      drawBetween(180, 220) *
        (scenario === "long_prompts" && random() < affectedFraction ? strength : 1),
    ),
    output_length: scenario === "queueing" ? Math.round(drawBetween(2, 14)) : 8,
  }));
  const rate = 0.62 * concurrency * 1000 / (baseMs + 7 * (itlMs + 1));
  return await runPipeline(engine.url, {
    trace,
    workload: { seed },
    load: [isClosedLoop ? { concurrency } : { rate }],
    ...client && { client },
  });
}
