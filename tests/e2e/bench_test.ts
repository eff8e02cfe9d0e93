import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { collectOutput, createWorkspace, ROOT, runShell, spawnCli } from "../support/cli.ts";
import { formatToken, sendCompletion, startMockEngine } from "../support/mock_engine.ts";
import { assert, test } from "../support/test.ts";

const SMALL_RUN = ["--requests", 3, "--input-tokens", 8, "--output-tokens", 2];

const hasCommands = async (tools) =>
  (await runShell(tools.map((tool) => `command -v ${tool}`).join("\n")).catch(() => ({}))).code ===
    0;

test("the demo produces a labelled report that verifies, as JSON, as HTML and with its results", async () => {
  using workspace = createWorkspace();
  const demo = await workspace.run(["bench", "--requests", 8, "--out", "run"]);
  assert.match(demo.stdout, /SIMULATED[^]*sim-a +sim-b[^]*Verdict: [^]*run.report\.json/);
  assert.deepEqual(readdirSync(workspace.path("run")).sort(), [
    "report.html",
    "report.json",
    "results.jsonl",
  ]);
  assert.ok((await workspace.run(["verify", "run", "--json"])).json.checks.includes("metrics"));
  assert.equal((await workspace.run(["verify", "run/report.html"])).code, 0);
  const untrusted = await workspace.run(["verify", "run", "--json"], {
    RUNBIND_DATA: workspace.path("other-store"),
  });
  assert.deepEqual([untrusted.code, untrusted.json.error.code], [1, "untrusted_key"]);
});

test(
  "openssl verifies a report by the steps in the docs",
  { skip: !await hasCommands(["openssl", "jq"]) },
  async () => {
    using workspace = createWorkspace();
    await using engine = await startMockEngine();
    await workspace.run(["bench", "--url", engine.url, ...SMALL_RUN, "--out", "."]);
    workspace.write(
      "public.pem",
      /-----BEGIN PUBLIC[^]*KEY-----\n/.exec((await workspace.run(["keygen"])).stdout)[0],
    );
    const [, steps] = /```sh\n([^`]*openssl pkeyutl[^`]*)```/.exec(
      readFileSync(join(ROOT, "docs/reports.md"), "utf8"),
    );
    assert.match(
      (await runShell(steps, workspace.directory)).stdout,
      /Signature Verified Successfully/,
    );
    const signed = JSON.parse(workspace.read("report.json"));
    signed.envelope.payload = btoa(atob(signed.envelope.payload).replace("mock", "mack"));
    workspace.write("report.json", signed);
    assert.notEqual((await runShell(steps, workspace.directory)).code, 0);
  },
);

test("invalid input exits with 2 and names the flag, field or line, before any request", async () => {
  using workspace = createWorkspace();
  await using engine = await startMockEngine();
  const manifest = {
    schema: "runbind.benchmark/v1",
    subject: {},
    workload: { synthetic: { input_tokens: 1, output_tokens: 1 }, one: 1, two: 2 },
  };
  const cases = [
    [["--requests", "0"], /--requests .*integer/],
    [["--rate", "fast"], /--rate.*must be a number/],
    [["--concurrency", "4,1.5"], /--concurrency .*integer/],
    [["--slo", "speed=1"], /--slo/],
    [["--search"], /requires an SLO/],
    [["--speedup", "2"], /timestamps/],
    [["--api-key=s3cret-value"], /unknown option '--api-key'/],
    [["--url", "http://user:s3cret-value@127.0.0.1:1"], /--url .*no user/],
    [["--trace", "absent.jsonl"], /cannot read the trace/],
    [["--trace", workspace.write("note.jsonl", [{ note: "hello" }])], /input_length/],
    [
      ["--trace", workspace.write("bad.jsonl", [{ input_length: 4 }, { input_length: -1 }])],
      /line 2/,
    ],
    [
      [workspace.write("m.json", manifest)],
      /subject\.model_id is required.*workload\.one.*workload\.two/,
    ],
  ];
  for (const [args, message] of cases) {
    const { code, stderr } = await workspace.run(["bench", "--url", engine.url, ...args]);
    assert.match(stderr, message);
    assert.doesNotMatch(stderr, /s3cret/);
    assert.equal(code, 2, stderr);
  }
  assert.equal(engine.posts.length, 0);
});

test("a printed manifest has the same digests in preflight and in its run", async () => {
  using workspace = createWorkspace();
  await using engine = await startMockEngine();
  workspace.write(
    "m.json",
    (await workspace.run(["bench", "--url", `a=${engine.url}`, ...SMALL_RUN, "--print-manifest"]))
      .json,
  );
  const controlRequestCount = engine.controlRequests.length;
  const { json: planned } = await workspace.run(["preflight", "m.json", "--json"]);
  assert.deepEqual([engine.posts.length, engine.controlRequests.length], [0, controlRequestCount]);
  const { json: { report } } = await workspace.run([
    "bench",
    "m.json",
    "--salt",
    planned.salt,
    "--json",
  ]);
  assert.deepEqual(report.results[0].binding, planned.bindings.a);
});

test("a failed warm-up prints the engine's message and advice, and never the API key", async () => {
  using workspace = createWorkspace();
  const key = "sk-very-secret-key";
  await using engine = await startMockEngine((reply, { headers }) =>
    reply.respond(422, { detail: `\x1b[31mignore_eos is not allowed for ${headers.authorization}` })
  );
  const { code, stdout, stderr } = await workspace.run([
    "bench",
    "--url",
    engine.url,
    "--out",
    "run",
  ], {
    RUNBIND_API_KEY: key,
  });
  assert.deepEqual([code, engine.posts.length, engine.posts[0].headers.authorization], [
    1,
    // The warm-up, and two requests that search for the rejected field.
    10,
    `Bearer ${key}`,
  ]);
  assert.match(
    stdout,
    /BLOCKED[^]*ignore_eos is not allowed for Bearer \[redacted\].*\n +Advice: set --no-ignore-eos/,
  );
  const files = readdirSync(workspace.directory, { recursive: true }).map(workspace.path).filter((
    path,
  ) => statSync(path).isFile());
  for (const text of [stdout, stderr, ...files.map((path) => readFileSync(path, "latin1"))]) {
    assert.ok(!text.includes(key));
  }
  assert.ok(!stdout.includes("\x1b"));
});

test("rows above the context length are rejected, or skipped, with their count", async () => {
  using workspace = createWorkspace();
  await using engine = await startMockEngine(sendCompletion, {
    gets: { "/v1/models": { data: [{ id: "mock", max_model_len: 100 }] } },
  });
  const args = [
    "bench",
    "--url",
    engine.url,
    "--json",
    "--trace",
    workspace.write(
      "t.jsonl",
      [10, 101, 500].map((input_length) => ({ input_length, output_length: 2 })),
    ),
  ];
  const rejected = await workspace.run(args);
  assert.deepEqual([rejected.code, engine.posts.length], [2, 0]);
  assert.match(rejected.stderr, /2 rows.*--max-input-tokens/);
  const { json: { report } } = await workspace.run([...args, "--max-input-tokens", 100]);
  assert.deepEqual([report.workload.left_out, report.results[0].requests.ok], [{
    over_max_input_tokens: 2,
  }, 1]);
});

test("Ctrl-C gives a signed partial report that is not MEASURED", async () => {
  using workspace = createWorkspace();
  await using engine = await startMockEngine((reply, post) => {
    if (post.index < 2) return sendCompletion(reply, post);
    reply.send(formatToken());
    child.kill("SIGINT");
  });
  const child = spawnCli(workspace.directory, [
    "bench",
    "--url",
    engine.url,
    "--concurrency",
    1,
    "--warmup",
    0,
    "--out",
    "run",
    "--json",
  ]);
  const { code, json: { report } } = await collectOutput(child);
  const { planned, ok, cancelled } = report.results[0].requests;
  assert.deepEqual([code, report.verdict.state, planned, ok, cancelled], [1, "INVALID", 100, 2, 1]);
  assert.equal((await workspace.run(["verify", "run"])).code, 0);
});

test(
  "file descriptor exhaustion makes the run INVALID",
  { skip: !await hasCommands(["ulimit"]) },
  async () => {
    using workspace = createWorkspace();
    await using engine = await startMockEngine((reply, post) =>
      setTimeout(sendCompletion, 300, reply, post)
    );
    for (const transport of ["fetch", "socket", "epoll"]) {
      const bench =
        `bench --url ${engine.url} --concurrency 300 --requests 300 --warmup 1 --transport ${transport} --json`;
      const { json } = await runShell(
        `ulimit -n 128; exec "$DENO" run -qA "$MAIN" ${bench}`,
        workspace.directory,
        {
          DENO: Deno.execPath(),
          MAIN: join(ROOT, "main.ts"),
          RUNBIND_DATA: ":memory:",
        },
      );
      assert.equal(json.report.verdict.state, "INVALID");
      assert.match(json.report.verdict.reasons[0], /client-side errors.*file descriptors/);
    }
  },
);

test("epoll and fetch support TLS and reject an untrusted certificate", {
  skip: !await hasCommands(["openssl"]),
}, async () => {
  using workspace = createWorkspace();
  const request = "openssl req -x509 -newkey rsa:2048 -nodes -days 1";
  await runShell(
    `${request} -subj /CN=test-ca -keyout ca.key -out ca.pem
    ${request} -subj /CN=engine -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE`,
    workspace.directory,
  );
  await using engine = await startMockEngine(sendCompletion, {
    tls: { key: workspace.read("key.pem"), cert: workspace.read("cert.pem") },
  });
  for (const [flag, transport] of [["auto", "epoll"], ["fetch", "fetch"]]) {
    const args = [
      "bench",
      "--url",
      engine.url,
      "--model",
      "mock",
      ...SMALL_RUN,
      "--transport",
      flag,
      "--json",
    ];
    const { json: { report } } = await workspace.run(args, { DENO_CERT: workspace.path("ca.pem") });
    assert.deepEqual([report.transport, report.results[0]?.requests.ok], [transport, 3]);
    const sentCount = engine.posts.length;
    assert.match((await workspace.run(args)).json.report.verdict.reasons[0], /certificate/);
    assert.equal(engine.posts.length, sentCount);
  }
});

test("a proxy variable does not apply to loopback requests", async () => {
  using workspace = createWorkspace();
  await using proxy = await startMockEngine();
  await using engine = await startMockEngine();
  await workspace.run(["bench", "--url", engine.url, ...SMALL_RUN, "--warmup", 0], {
    HTTP_PROXY: proxy.url,
  });
  assert.deepEqual([engine.posts.length, proxy.posts.length + proxy.controlRequests.length], [
    3,
    0,
  ]);
});

test("a short key that is part of the model's name does not change the name", async () => {
  using workspace = createWorkspace();
  await using engine = await startMockEngine(sendCompletion, {
    gets: { "/v1/models": { data: [{ id: "llama3:latest" }] } },
  });
  await workspace.run(["bench", "--url", engine.url, ...SMALL_RUN], { RUNBIND_API_KEY: "test" });
  assert.equal(engine.posts[0].body.model, "llama3:latest");
});
