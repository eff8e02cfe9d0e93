import { listEndpointApis, resolveRequestUrl } from "../../lib/protocols/endpoint_url.ts";
import { prepareRun } from "../../lib/runner/prepare_run.ts";
import { startMockEngine } from "../support/mock_engine.ts";
import { createRunInput, runPipeline } from "../support/pipeline.ts";
import { assert, test } from "../support/test.ts";

test("each documented form of a URL gives the provider's chat route", () => {
  const azure = "/openai/deployments/gpt/chat/completions?api-version=2024-10-21";
  for (
    const [path, expected] of Object.entries({
      "": "/v1/chat/completions",
      "/v1/": "/v1/chat/completions",
      "/team-a": "/team-a/v1/chat/completions",
      "/openai": "/openai/v1/chat/completions",
      "/embeddings": "/embeddings/v1/chat/completions",
      "/client/v4/accounts/a/ai": "/client/v4/accounts/a/ai/v1/chat/completions",
      "/v1beta/openai/": "/v1beta/openai/chat/completions",
      "/api/paas/v4": "/api/paas/v4/chat/completions",
      "/v3/openai": "/v3/openai/chat/completions",
      "/chat/completions": "/chat/completions",
      "?version=2": "/v1/chat/completions?version=2",
      "/openai/deployments/gpt?api-version=2024-10-21": azure,
      [azure]: azure,
    })
  ) assert.equal(resolveRequestUrl(`http://host${path}`, "chat"), `http://host${expected}`);
  assert.equal(resolveRequestUrl("http://v1", "chat"), "http://v1/v1/chat/completions");
  assert.equal(resolveRequestUrl("http://host/v2", "rerank"), "http://host/v2/rerank");
  assert.deepEqual(listEndpointApis("http://host/v1/messages"), ["messages"]);
});

test("the full URL of another API is an error", async () => {
  const input = createRunInput("http://127.0.0.1:1/v1/completions");
  await assert.rejects(prepareRun(input), { code: "api_mismatch" });
});

test("a query parameter that may be a key is rejected without its value", async () => {
  const queries = ["key=hunter2", "code=hunter2", "hunter2", "version=hunter2Zq8Lm3Vx7Rt1Bn5Kd9W"];
  for (const query of queries) {
    await assert.rejects(prepareRun(createRunInput(`http://127.0.0.1:1/v1?${query}`)), (error) => {
      assert.equal(error.code, "invalid_manifest");
      assert.doesNotMatch(JSON.stringify([error.message, error.problems]), /hunter2/);
      return true;
    });
  }
});

for (const transport of ["fetch", "socket"]) {
  test(`${transport}: every request has the base path and the query`, async () => {
    await using engine = await startMockEngine();
    const url = `${engine.url}/api/paas/v4?api-version=1&key={secret:KEY}`;
    const { report, text } = await runPipeline(url, { client: { transport } }, {
      headers: { a: { "{secret:KEY}": "hunter2&x" } },
    });
    const query = "?api-version=1&key=hunter2%26x";
    assert.deepEqual(engine.posts.map(({ path }) => path), [
      `/api/paas/v4/chat/completions${query}`,
    ]);
    const paths = engine.controlRequests.map(({ path }) => path);
    assert(paths.includes(`/api/paas/v4/models${query}`));
    assert(paths.every((path) => path.startsWith("/api/paas/v4/") && path.endsWith(query)));
    assert.doesNotMatch(JSON.stringify(report) + text, /hunter2/);
  });
}
