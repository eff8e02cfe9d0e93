import {
  DONE,
  formatEvent,
  formatFinish,
  formatToken,
  startMockEngine,
} from "../support/mock_engine.ts";
import { runPipeline } from "../support/pipeline.ts";
import { assert, test } from "../support/test.ts";

const REPLY_TOKENS = 5;

for (const includesCached of [true, false]) {
  test(`short replies keep later prompt counts exact if usage ${includesCached ? "includes" : "excludes"} cached tokens`, async () => {
    // Each turn adds 100 tokens, and all earlier prompts are cached.
    const countPromptTokens = (turn) => 100 + turn * (100 + REPLY_TOKENS);
    await using engine = await startMockEngine((reply, { body }) => {
      const turn = (body.messages.length - 1) / 2;
      const cached_tokens = turn > 0 ? countPromptTokens(turn - 1) : 0;
      const usage = {
        prompt_tokens: countPromptTokens(turn) - (includesCached ? 0 : cached_tokens),
        completion_tokens: REPLY_TOKENS,
        prompt_tokens_details: { cached_tokens },
      };
      reply.end(
        formatToken().repeat(REPLY_TOKENS) + formatFinish("stop") +
          formatEvent({ choices: [], usage }) + DONE,
      );
    });
    const synthetic = { input_tokens: 100, output_tokens: 100, turns: 3 };
    const { lines } = await runPipeline(engine.url, { workload: { synthetic, requests: 3 } });
    assert.deepEqual(lines.map(({ input_tokens }) => input_tokens), [100, 205, 310]);
  });
}
