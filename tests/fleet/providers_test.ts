import { sendCompletion, startMockEngine } from "../support/mock_engine.ts";
import { runPipeline } from "../support/pipeline.ts";
import { assert, test } from "../support/test.ts";
import { startFleet } from "./support.ts";

test("workers find rejected fields and share the token budget", async () => {
  let billedTokens = 0;
  await using engine = await startMockEngine((reply, post) => {
    if ("temperature" in post.body) return reply.respond(400, "temperature is not supported");
    billedTokens += post.text.split(" ").length + post.body.max_tokens;
    sendCompletion(reply, post);
  });
  await using fleet = await startFleet({}, {});
  const blocked = await runPipeline(engine.url, { workload: { warmup: 1 } }, fleet.options);
  assert.deepEqual(blocked.report.verdict.advice.map(({ field }) => field), [
    "workload.extra.temperature",
  ]);

  billedTokens = 0;
  const workload = { requests: undefined, duration_seconds: 60, extra: { temperature: null } };
  const fields = { workload, load: [{ concurrency: 4 }], max_total_tokens: 2000 };
  const { result } = await runPipeline(engine.url, fields, fleet.options);
  assert.equal(result.stopped, "over_budget");
  assert(billedTokens > 0 && billedTokens <= 2000, `${billedTokens} tokens`);
});
