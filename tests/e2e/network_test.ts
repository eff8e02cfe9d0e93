// IPv6, TLS and permission configurations, tested through the CLI.
import { join } from "node:path";
import { generateKeyPem } from "../../lib/signing/keys.ts";
import { createWorkspace, ROOT } from "../support/cli.ts";
import {
  DONE,
  formatFinish,
  formatToken,
  sendCompletion,
  startMockEngine,
} from "../support/mock_engine.ts";
import { createRunInput } from "../support/pipeline.ts";
import { assertProblem, spawnServer } from "../support/service.ts";
import { assert, test } from "../support/test.ts";

const SMALL_RUN = ["--requests", 2, "--concurrency", 1, "--input-tokens", 8, "--output-tokens", 2];

function canRun(action) {
  try {
    return action(), true;
  } catch {
    return false;
  }
}

const hasIpv6 = canRun(() => Deno.listen({ hostname: "::1", port: 0 }).close());
const hasOpenssl = canRun(() => new Deno.Command("openssl", { args: ["version"] }).outputSync());

/** Runs an `openssl req` command that writes key.pem and cert.pem, and returns their contents. */
function createCertificate(workspace, command) {
  const [program, ...args] = command.split(" ");
  assert.ok(new Deno.Command(program, { args, cwd: workspace.directory }).outputSync().success);
  return { key: workspace.read("key.pem"), cert: workspace.read("cert.pem") };
}

test("an IPv6 URL works on every transport", { skip: !hasIpv6 }, async () => {
  using workspace = createWorkspace();
  await using server = Deno.serve(
    { hostname: "::1", port: 0, onListen() {} },
    async (request) =>
      await request.text()
        ? new Response(formatToken().repeat(2) + formatFinish() + DONE)
        : Response.json({ data: [{ id: "mock" }] }),
  );
  for (const transport of ["fetch", "socket", "epoll"]) {
    const url = `http://[::1]:${server.addr.port}`;
    const { json: { report } } = await workspace.run(
      ["bench", "--url", url, ...SMALL_RUN, "--transport", transport, "--json"],
    );
    assert.deepEqual(Object.keys(report.engines), [`0::1:${server.addr.port}`]);
    assert.equal(report.results[0].requests.ok, 2);
  }
});

test("a default `openssl req -x509` certificate", { skip: !hasOpenssl }, async (t) => {
  using workspace = createWorkspace();
  const command = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem " +
    "-subj /CN=localhost";
  workspace.write("other.pem", createCertificate(workspace, command).cert);
  await using engine = await startMockEngine(sendCompletion, {
    tls: createCertificate(workspace, command),
  });
  const namedUrl = engine.url.replace("127.0.0.1", "localhost");
  const runBench = async (url, file, ...flags) =>
    (await workspace.run(["bench", "--url", url, ...SMALL_RUN, "--json", ...flags], {
      DENO_CERT: workspace.path(file),
    })).json;

  await t.test("is rejected if DENO_CERT has another certificate of that name", async () => {
    assert.match((await runBench(namedUrl, "other.pem")).error.message, /self-signed/);
    const { report } = await runBench(namedUrl, "other.pem", "--model", "mock");
    assert.equal(report.verdict.state, "BLOCKED");
    assert.deepEqual([engine.posts, engine.controlRequests], [[], []]);
  });

  await t.test("is accepted from DENO_CERT, for control requests too", async () => {
    const { report } = await runBench(namedUrl, "cert.pem");
    assert.deepEqual([report.manifest.subject.model_id, report.results[0].requests.ok], [
      "mock",
      2,
    ]);
  });

  await t.test("fails on fetch with the cause", async () => {
    const { report } = await runBench(namedUrl, "cert.pem", "--transport", "fetch");
    assert.match(report.verdict.reasons[0], /CA:TRUE, which fetch rejects/);
    assert.ok(
      report.verdict.advice.some(({ field, value }) =>
        field === "client.transport" && value === "socket"
      ),
    );
  });

  await t.test("fails for a host that it does not name, with a command that works", async () => {
    const { message } = (await runBench(engine.url, "cert.pem")).error;
    assert.match(message, /names 127\.0\.0\.1/);
    const tls = createCertificate(workspace, /`(openssl .*)`/.exec(message)[1]);
    await using corrected = await startMockEngine(sendCompletion, { tls });
    const { report } = await runBench(corrected.url, "cert.pem", "--transport", "fetch");
    assert.equal(report.results[0].requests.ok, 2);
  });
});

test("without loopback in --allow-net, runs succeed and the demo returns loopback_not_allowed", async () => {
  await using engine = await startMockEngine();
  const listener = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  const { port } = listener.addr;
  listener.close();
  await using service = await spawnServer(
    { RUNBIND_DATA: ":memory:", RUNBIND_SIGNING_KEY: await generateKeyPem() },
    [
      ...[Deno.execPath(), "run", "--no-prompt", "--allow-env", "--allow-read"],
      `--allow-net=127.0.0.1:${port},${new URL(engine.url).host}`,
      ...[join(ROOT, "main.ts"), "serve", "--port", String(port)],
    ],
  );
  // With 256 requests, the socket transport would run its JIT warm-up against a loopback server.
  const { manifest } = createRunInput(engine.url, {
    workload: { requests: 256 },
    load: [{ concurrency: 32 }],
  });
  const { json, text } = await service.post("/v1/runs?wait=true", {
    manifest: JSON.parse(manifest),
  });
  assert.equal(json.report?.results[0].requests.ok, 256, text);
  assertProblem(await service.post("/v1/demo?wait=true", {}), 422, "loopback_not_allowed");
});

test("the image starts under the base image's /tini, and no example overrides that", () => {
  const readFile = (name) => Deno.readTextFileSync(join(ROOT, name));
  assert.match(readFile("Dockerfile"), /^ENTRYPOINT \["\/tini", "--", "deno", /m);
  for (const name of ["compose.yaml", "fleet/compose.yaml"]) {
    assert.doesNotMatch(readFile(`examples/${name}`), /^\s*(entrypoint|init):/m);
  }
  assert.doesNotMatch(readFile("examples/fleet/kubernetes.yaml"), /^\s*command:/m);
});

test("behind an HTTP proxy, fetch opens each connection before it sends a request", async () => {
  using workspace = createWorkspace();
  const url = "http://engine.invalid";
  await using proxy = await startMockEngine(sendCompletion, {
    gets: { [`${url}/v1/models`]: { data: [{ id: "mock" }] } },
  });
  const { json: { report } } = await workspace.run(
    ["bench", "--url", url, ...SMALL_RUN, "--json"],
    {
      HTTP_PROXY: proxy.url,
    },
  );
  const [{ requests, client }] = report.results;
  assert.deepEqual([report.transport, requests.ok, client.handshakes_in_ttft], ["fetch", 2, 0]);
  assert.equal(proxy.posts.length, 3);
});
