// The service as a process: signals, restarts, a store shared with the command line, the edge entry.
import { generateKeyPem, importSigningKey } from "../../lib/signing/keys.ts";
import { collectOutput, createWorkspace, ROOT, spawnCli } from "../support/cli.ts";
import {
  assertProblem,
  createApiClient,
  createSmallTrace,
  spawnServer,
  startEngine,
  waitUntil,
} from "../support/service.ts";
import { assert, test } from "../support/test.ts";

test("SIGTERM signs a partial report; queued runs resume after a restart, or end with an error code", async () => {
  using workspace = createWorkspace();
  await using engine = startEngine();
  await using disallowedEngine = startEngine();
  const env = { RUNBIND_DATA: workspace.directory };
  await using first = await spawnServer(env);
  engine.hold(2);
  const manifest = engine.createManifest();
  const pendingResponse = first.post("/v1/runs?wait=true", { manifest });
  await waitUntil("the engine to hold a request", engine.isHolding);
  const submitRun = async (body) => (await first.post("/v1/runs", body)).json.id;
  const keylessId = await submitRun({ manifest });
  const keyedId = await submitRun({ manifest, api_keys: { a: "secret" } });
  const disallowedId = await submitRun({ manifest: disallowedEngine.createManifest() });

  assert.equal((await first.stop("SIGTERM")).code, 0);
  const { json, headers } = await pendingResponse;
  assert.equal(json.report.results[0].requests.ok, 2);
  assert.notEqual(json.report.verdict.state, "MEASURED");
  const events = first.lines.filter((line) => line[0] === "{").map((line) =>
    JSON.parse(line).event
  );
  assert.ok(events.includes("shutting_down"));

  engine.release();
  await using second = await spawnServer({ ...env, RUNBIND_ALLOWED_TARGETS: engine.url });
  const stopped = (await second.get(headers.get("location"))).json;
  assert.deepEqual([stopped.state, stopped.error.code], ["interrupted", "shut_down"]);
  await second.waitForState(keylessId, "completed");
  assert.equal((await second.waitForState(keyedId, "interrupted")).error.code, "api_keys_lost");
  assert.equal(
    (await second.waitForState(disallowedId, "failed")).error.code,
    "target_not_allowed",
  );
  assert.deepEqual([engine.getPostRequests().length, disallowedEngine.requests], [3 + 4, []]);
});

test("the command line and the service share a store, and never measure concurrently", async () => {
  using workspace = createWorkspace();
  await using cliEngine = startEngine();
  await using apiEngine = startEngine();
  const env = { RUNBIND_DATA: workspace.directory };
  const spawnBench = () =>
    spawnCli(workspace.directory, [
      "bench",
      "--url",
      cliEngine.url,
      "--requests",
      "2",
      "--warmup",
      "0",
    ], env);
  cliEngine.hold();
  apiEngine.hold();
  const killed = spawnBench();
  await waitUntil("the command's first request", cliEngine.isHolding);

  await using api = await spawnServer(env);
  const [cliRun] = (await api.get("/v1/runs")).json.runs;
  const { id } = (await api.post("/v1/runs", { manifest: apiEngine.createManifest() })).json;
  assertProblem(await api.post(`/v1/runs/${cliRun.id}/cancel`), 409, "run_held_elsewhere");
  const getStates = async () => (await api.get("/v1/runs")).json.runs.map(({ state }) => state);
  assert.deepEqual([await getStates(), apiEngine.requests], [["queued", "running"], []]);

  killed.kill("SIGKILL");
  await killed.output();
  await api.waitForState(cliRun.id, "interrupted");
  await waitUntil("the service's first request", apiEngine.isHolding);
  cliEngine.release();
  const sentBefore = cliEngine.getPostRequests().length;
  const second = spawnBench();
  await waitUntil("the second command to queue", async () => (await getStates()).length === 3);
  assert.deepEqual(await getStates(), ["queued", "running", "interrupted"]);
  assert.equal(cliEngine.getPostRequests().length, sentBefore);

  apiEngine.release();
  await second.output();
  await api.waitForState(id, "completed");
  assert.deepEqual(await getStates(), ["completed", "completed", "interrupted"]);
});

test("serve exits with 2 for a port in use, or for --workers without --nats", async () => {
  await using engine = startEngine();
  const env = { RUNBIND_DATA: ":memory:" };
  const portInUse = await collectOutput(
    spawnCli(ROOT, ["serve"], { ...env, PORT: new URL(engine.url).port }),
  );
  assert.deepEqual(
    [portInUse.code, /cannot listen/.test(portInUse.stderr)],
    [2, true],
    portInUse.stderr,
  );
  assert.equal((await collectOutput(spawnCli(ROOT, ["serve", "--workers", "2"], env))).code, 2);
});

test("keygen generates a key once, rotates it with --rotate, and overwrites no file", async () => {
  using workspace = createWorkspace();
  const runKeygen = (...args) => workspace.run(["keygen", ...args]);
  const { stdout } = await runKeygen();
  assert.match(stdout, /^-----BEGIN PUBLIC KEY-----\n/);
  assert.equal(JSON.parse((await runKeygen("--json")).stdout).pem, stdout);
  assert.notEqual((await runKeygen("--rotate")).stdout, stdout);

  const path = workspace.path("separate.pem");
  const generated = JSON.parse((await runKeygen("--out", path, "--json")).stdout);
  assert.equal((await runKeygen("--out", path)).code, 2);
  assert.deepEqual(
    (await importSigningKey(Deno.readTextFileSync(path))).publicKey,
    generated.public_key,
  );
  assert.equal(Deno.statSync(path).mode & 0o777, 0o600);
});

for (
  const [platform, command, extra] of [
    ["deno serve", ["serve", "--host", "127.0.0.1", "--port", "0"], {}],
    ["Deno Deploy", ["run"], { DENO_DEPLOY: "true", DENO_SERVE_ADDRESS: "tcp:127.0.0.1:0" }],
  ]
) {
  test(`edge.ts signs a report under ${platform}, without write permission`, async () => {
    await using engine = startEngine();
    const pem = await generateKeyPem();
    await using edge = await spawnServer({
      RUNBIND_DATA: ":memory:",
      RUNBIND_SIGNING_KEY: pem,
      RUNBIND_ALLOWED_TARGETS: engine.url,
      ...extra,
    }, [
      Deno.execPath(),
      ...command,
      "--allow-net",
      "--allow-env",
      `--allow-read=${ROOT}`,
      "edge.ts",
    ]);
    const manifest = engine.createManifest({ synthetic: undefined, requests: undefined });
    const body = { manifest, trace: createSmallTrace(3) };
    assertProblem(await edge.post("/v1/runs?wait=true", body), 401, "unauthorized");
    assert.deepEqual(engine.requests, []);

    const token = await waitUntil("the token", () => edge.find(/Token: (\w+)/));
    const { json, text } = await createApiClient(edge.url, token).post("/v1/runs?wait=true", body);
    assert.equal(json.report?.results[0].requests.ok, 3, text);
    assert.deepEqual(json.public_key, (await importSigningKey(pem)).publicKey);
  });
}
