import { createWorkspace } from "../support/cli.ts";
import { startMockEngine } from "../support/mock_engine.ts";
import {
  assertProblem,
  readDirectoryText,
  startEngine,
  startService,
  waitUntil,
} from "../support/service.ts";
import { assert, test } from "../support/test.ts";

const PROMPT = "the launch is on the ninth of Thermidor";
const KEY = "sk-Zq8Lm3Vx7Rt1Bn5Kd9Wp2";

function createRunBody(endpoint) {
  const manifest = {
    schema: "runbind.benchmark/v1",
    subject: { model_id: "m" },
    workload: { warmup: 0 },
    engines: { a: { endpoint } },
  };
  const trace = JSON.stringify({ messages: [{ role: "user", content: PROMPT }], max_tokens: 2 });
  return { manifest, trace, api_keys: { a: KEY } };
}

const startEchoEngine = () =>
  startMockEngine((reply, { body, headers }) => {
    const message = `cannot parse ${body.messages[0].content} for ${headers.authorization}`;
    reply.respond(400, { error: { message } });
  });

test("an error that quotes a prompt is served with the token, and never stored", async () => {
  using workspace = createWorkspace();
  await using engine = await startEchoEngine();
  await using api = await startService({
    env: { RUNBIND_DATA: workspace.directory, RUNBIND_TOKEN: "t" },
  });
  const { id } = (await api.post("/v1/runs", createRunBody(engine.url))).json;
  await api.waitForState(id, "completed");

  const path = `/v1/runs/${id}/messages`;
  const { messages } = (await api.get(path)).json;
  assert.deepEqual(messages.map(({ engine }) => engine), ["a"]);
  assert.match(messages[0].message, new RegExp(`${PROMPT} for Bearer \\[redacted\\]$`));
  assertProblem(await api.get(path, { authorization: "Bearer other" }), 401, "unauthorized");
  await waitUntil("the request file to be deleted", () => !api.service.queue.has(id));
  assert.doesNotMatch(
    readDirectoryText(workspace.directory) + JSON.stringify(api.logs),
    /Thermidor/,
  );

  await api.call("DELETE", `/v1/runs/${id}`);
  assertProblem(await api.get(path), 404, "run_not_found");
  assert.equal(api.service.engineMessages.size, 0);
});

test("only the latest runs keep their messages", async () => {
  await using engine = await startEchoEngine();
  await using api = await startService({ limits: { runs_with_messages: 1 } });
  const executeRun = async () =>
    (await api.post("/v1/runs?wait=true", createRunBody(engine.url))).headers.get("location");
  const countMessages = async (path) => (await api.get(`${path}/messages`)).json.messages.length;
  const paths = [await executeRun(), await executeRun()];
  assert.deepEqual(await Promise.all(paths.map(countMessages)), [0, 1]);
});

test("the report of a run interrupted by shutdown gives the shutdown as its reason", async () => {
  await using engine = startEngine();
  await using api = await startService();
  engine.hold(1);
  const { id } = (await api.post("/v1/runs", { manifest: engine.createManifest() })).json;
  await waitUntil("a request to be in flight", engine.isHolding);
  await api.service.close();
  const { report } = (await api.get(`/v1/runs/${id}/report`)).json;
  const results = (await api.get(`/v1/runs/${id}/results`)).text;
  assert.match(report.verdict.reasons[0], /the service shut down/);
  assert.match(results, /the service shut down/);
  assert.doesNotMatch(JSON.stringify(report) + results, /the run was cancelled/);
});
