import { prependSalt } from "../../lib/protocols/openai_salt.ts";
import { prepareRun } from "../../lib/runner/prepare_run.ts";
import { startMockEngine } from "../support/mock_engine.ts";
import { createRunInput, runPipeline } from "../support/pipeline.ts";
import { assert, test } from "../support/test.ts";

const SALT = { text: "salt\n", tokenCount: 7 };
const LONG_TEXT = "shared ".repeat(100);
const system = { role: "system", content: LONG_TEXT };
const user = { role: "user", content: LONG_TEXT };
const tools = [{ type: "function", function: { name: "f", parameters: { title: LONG_TEXT } } }];

function getCommonPrefixLength(first, second) {
  const [a, b] = [JSON.stringify(first), JSON.stringify(second)];
  let length = 0;
  while (length < a.length && a[length] === b[length]) length++;
  return length;
}

test("no part that a template may render first is shared between runs", async () => {
  const parts = [{ type: "text", text: LONG_TEXT }];
  const cases = [
    [{ messages: [system, user], tools }, "chat", ["messages.0", "messages.1", "tools"]],
    [{ messages: [user, system] }, "chat", ["messages.0", "messages.1"]],
    [{ messages: [{ role: "user", content: parts }] }, "chat", ["messages"]],
    [{ messages: [user], documents: [{ text: LONG_TEXT }] }, "chat", ["documents"]],
    [{ messages: [user], functions: [tools[0].function] }, "chat", ["functions"]],
    [{ text_input: LONG_TEXT, extra: { tools } }, "chat", ["messages", "tools"]],
    [{ payload: { messages: [user], tools } }, "chat", ["messages", "tools"]],
    [{ payload: { prompt: LONG_TEXT } }, "completions", ["prompt"]],
    [{ payload: { prompt: [LONG_TEXT] } }, "completions", ["prompt"]],
    [{ payload: { prompt: Array(100).fill(7) } }, "completions", ["prompt"]],
  ];
  await using engine = await startMockEngine();
  for (const api of ["chat", "completions"]) {
    const selected = cases.filter((entry) => entry[1] === api);
    const trace = selected.flatMap(([row]) => Array(2).fill({ ...row, request_id: "r" }));
    const runs = [];
    for (let count = 0; count < 2; count++) {
      const { report } = await runPipeline(engine.url, { trace, workload: { api } });
      assert.equal(report.cache.state, "SALTED");
      runs.push(engine.posts.splice(0).map(({ body }) => body));
    }
    selected.forEach(([, , paths], index) => {
      assert.deepEqual(runs[0][2 * index], runs[0][2 * index + 1]);
      for (const path of paths) {
        const [first, second] = runs.map((bodies) =>
          path.split(".").reduce((value, key) => value[key], bodies[2 * index])
        );
        assert.ok(getCommonPrefixLength(first, second) < 90, `${api} ${index} ${path}`);
      }
    });
  }
});

test("salting changes only the leading parts, and counts their tokens", () => {
  const original = { messages: [system, user, user], tools: [...tools, ...tools], top_p: 1 };
  const copy = structuredClone(original);
  const { body, saltTokenCount } = prependSalt(original, SALT);
  const addSalt = (message) => ({ ...message, content: `salt\n${LONG_TEXT}` });
  assert.deepEqual(body, {
    messages: [addSalt(system), addSalt(user), user],
    tools: [{ ...tools[0], function: { ...tools[0].function, description: "salt\n" } }, tools[0]],
    top_p: 1,
  });
  assert.deepEqual([saltTokenCount, original], [3 * 7, copy]);
  for (const unsaltable of [{ input_ids: [1] }, { messages: [] }, { messages: [null] }]) {
    assert.throws(() => prependSalt(unsaltable, SALT), { code: "cannot_salt" });
  }
});

test("a cache reset salts too, and an explicit salt is not reported as SALTED", async () => {
  await using engine = await startMockEngine();
  const trace = [{ messages: [user] }];
  const newSaltRun = await runPipeline(engine.url, { trace });
  const reused = await runPipeline(engine.url, {
    trace,
    workload: { salt: newSaltRun.report.salt },
  });
  assert.equal(engine.posts[1].text, engine.posts[0].text);
  assert.equal(reused.report.cache.state, "UNCONTROLLED");
  for (const workload of [{ trace }, {}]) {
    const digests = [];
    for (let count = 0; count < 2; count++) {
      const input = createRunInput(engine.url, { ...workload, workload: { cache: "reset" } });
      digests.push((await prepareRun(input)).summary.bindings.a.requests_sha256);
    }
    assert.notEqual(digests[0], digests[1]);
  }
});
