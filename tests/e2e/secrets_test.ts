import { createWorkspace } from "../support/cli.ts";
import { sendCompletion, startMockEngine } from "../support/mock_engine.ts";
import { assertProblem, readDirectoryText, startEngine, startService } from "../support/service.ts";
import { assert, test } from "../support/test.ts";

const PATH_SECRET = "Zq8Lm3Vx7Rt1Bn5Kd9Wp2";
const BODY_SECRET = 'Hy6"Gc4Js0Fa9Ue3Xo';
const SECRET_PATTERN = /Zq8Lm3|Gc4Js0/;
const EXTRA = { auth: { token: "Bearer {secret:BODY}" } };

/** Echoes the path and the body of the last of three requests in an error. */
function echoThirdRequest(reply, request) {
  if (request.index < 2) return sendCompletion(reply, request);
  reply.respond(401, { error: { message: `denied ${request.path} ${request.body.auth.token}` } });
}

function assertSecretsSent({ posts, controlRequests }) {
  assert.equal(posts.length, 3);
  for (const { path, body } of posts) {
    assert.equal(path, `/${PATH_SECRET}/v1/chat/completions`);
    assert.equal(body.auth.token, `Bearer ${BODY_SECRET}`);
  }
  assert.equal(controlRequests[0].path, `/${PATH_SECRET}/v1/models`);
  assert.doesNotMatch(
    JSON.stringify([...posts, ...controlRequests].map(({ headers }) => headers)),
    SECRET_PATTERN,
  );
}

for (const transport of ["fetch", "socket", "epoll"]) {
  test(`secrets reach the engine by ${transport}, and no file or output`, async () => {
    using workspace = createWorkspace();
    await using engine = await startMockEngine(echoThirdRequest);
    const { stdout, stderr } = await workspace.run([
      ...`bench --model m --requests 2 --concurrency 1 --output-tokens 2 --store-text`.split(" "),
      ...["--out", "out", "--transport", transport, "--extra", JSON.stringify(EXTRA)],
      ...["--url", `${engine.url}/{secret:PATH}/v1`],
    ], { RUNBIND_SECRET_PATH: PATH_SECRET, RUNBIND_SECRET_BODY: BODY_SECRET });
    assertSecretsSent(engine);
    assert.match(workspace.read("out/results.jsonl"), /denied \/\[redacted\]/);
    assert.doesNotMatch(stdout + stderr + readDirectoryText(workspace.directory), SECRET_PATTERN);
    assert.equal((await workspace.run(["verify", "out"])).code, 0);
  });
}

test("the command line rejects a misplaced credential without printing it", async () => {
  using workspace = createWorkspace();
  await using engine = await startMockEngine();
  for (
    const [flags, expected] of [
      [["--print-manifest", "--extra", `{"api_key":"${PATH_SECRET}"}`], /--extra.*\{secret:NAME\}/],
      [["--extra", `{"api_key":"${PATH_SECRET}"`], /--extra must be a JSON object/],
      [["--header", `typo=api-key: ${PATH_SECRET}`], /unknown engine; the engines are a /],
      [["--extra", JSON.stringify(EXTRA)], /set RUNBIND_SECRET_BODY/],
    ]
  ) {
    const { code, stdout, stderr } = await workspace.run([
      "bench",
      "--url",
      `a=${engine.url}`,
      ...flags,
    ]);
    assert.equal(code, 2);
    assert.match(stderr, expected);
    assert.doesNotMatch(stdout + stderr, SECRET_PATTERN);
  }
  assert.deepEqual([engine.posts, engine.controlRequests], [[], []]);
});

test("secrets sent over REST reach the engine, and no file, log or response", async () => {
  using workspace = createWorkspace();
  await using engine = await startMockEngine(echoThirdRequest);
  await using blockingEngine = startEngine();
  await using api = await startService({ env: { RUNBIND_DATA: workspace.directory } });
  const createManifest = (segment) =>
    blockingEngine.createManifest({ requests: 3, extra: EXTRA }, {
      engines: { a: { endpoint: `${engine.url}/${segment}/v1` } },
    });
  const literal = await api.post("/v1/runs", { manifest: createManifest(PATH_SECRET) });
  assertProblem(literal, 400, "invalid_manifest");
  const manifest = createManifest("{secret:PATH}");
  assertProblem(await api.post("/v1/runs", { manifest }), 400, "secret_missing");

  blockingEngine.hold();
  await api.post("/v1/runs", { manifest: blockingEngine.createManifest() });
  const secrets = { a: { PATH: PATH_SECRET, BODY: BODY_SECRET } };
  const { id } = (await api.post("/v1/runs", { manifest, secrets })).json;
  const filesWhileQueued = readDirectoryText(workspace.directory);
  blockingEngine.release();
  await api.waitForState(id, "completed");
  assertSecretsSent(engine);
  const outputs = [
    literal.text,
    filesWhileQueued,
    readDirectoryText(workspace.directory),
    api.logs,
  ];
  assert.doesNotMatch(JSON.stringify(outputs), SECRET_PATTERN);
});
