import { startMockEngine } from "../support/mock_engine.ts";
import { runPipeline } from "../support/pipeline.ts";
import { assert, test } from "../support/test.ts";
import { startFleet } from "./support.ts";

test("a worker scopes its credentials by engine and substitutes its secrets", async () => {
  await using engine = await startMockEngine();
  await using fleet = await startFleet({
    args: ["--header", "a=x-pool: blue"],
    env: { RUNBIND_API_KEY: "worker-key", RUNBIND_SECRET_ROUTE: "worker-route" },
  });
  const runEngines = (engines, headers) =>
    runPipeline(engine.url, { engines, workload: { requests: 1, warmup: 0 } }, {
      ...fleet.options,
      headers,
    });
  const a = { endpoint: `${engine.url}/{secret:ROUTE}` };

  const otherHost = { endpoint: engine.url.replace("127.0.0.1", "localhost") };
  await assert.rejects(runEngines({ a, b: otherHost }), { code: "unscoped_credential" });
  const unknownSecret = { endpoint: `${engine.url}/{secret:OTHER}` };
  await assert.rejects(runEngines({ a: unknownSecret }), { code: "secret_missing" });
  await assert.rejects(runEngines({ b: a }, { b: { "x-pool": "blue" } }), {
    code: "worker_header",
  });
  assert.deepEqual(engine.posts, []);

  await runEngines({ a, b: { endpoint: engine.url } }, { a: { "x-pool": "blue" } });
  assert.deepEqual(engine.posts.map(({ path, headers }) => [path, headers["x-pool"]]), [
    ["/worker-route/v1/chat/completions", "blue"],
    ["/v1/chat/completions", undefined],
  ]);
});
