// Runs edge.ts as Deno Deploy does: on its documented runtime version and within its memory limit.
import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { verifyDocument } from "../../lib/reports/verify_document.ts";
import { generateKeyPem, importSigningKey } from "../../lib/signing/keys.ts";
import { ROOT } from "../support/cli.ts";
import { sendCompletion, startMockEngine } from "../support/mock_engine.ts";
import { createSmallTrace, spawnServer, waitUntil } from "../support/service.ts";
import { assert, test } from "../support/test.ts";

const DENO_VERSION = "2.5.0";
const MEMORY_LIMIT_BYTES = 512e6;
const TOKEN = "a-token-for-tests";

/** Installs Deno from npm into `directory`, and returns the path of its executable. */
function installDeno(directory) {
  const args = ["install", "--prefix", directory, "--ignore-scripts", `deno@${DENO_VERSION}`];
  execFileSync("npm", args, { stdio: "pipe" });
  const platformDirectory = join(directory, "node_modules/@deno");
  const executable = join(platformDirectory, readdirSync(platformDirectory)[0], "deno");
  assert.equal(String(execFileSync(executable, ["--version"])).split(" ")[1], DENO_VERSION);
  return executable;
}

/** Creates a DENO_DIR that shares only the npm packages: other caches are version-specific. */
function createCacheDirectory(directory) {
  const { npmCache } = JSON.parse(String(execFileSync(Deno.execPath(), ["info", "--json"])));
  mkdirSync(directory);
  symlinkSync(npmCache, join(directory, "npm"));
  return directory;
}

function createCertificate(directory) {
  const args = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=engine " +
    "-addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1";
  execFileSync("openssl", args.split(" "), { cwd: directory, stdio: "pipe" });
  const [key, cert] = ["key.pem", "cert.pem"].map((name) =>
    readFileSync(join(directory, name), "utf8")
  );
  return { key, cert };
}

function readPeakMemoryBytes(pid) {
  return 1024 * Number(/VmHWM:\s*(\d+) kB/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]);
}

function createManifest(endpoint, transport, workload) {
  return {
    schema: "runbind.benchmark/v1",
    subject: { model_id: "mock" },
    workload,
    load: [{ concurrency: 32 }],
    client: { transport },
    engines: { a: { endpoint } },
  };
}

test(`edge.ts on Deno ${DENO_VERSION}`, async (t) => {
  await using cleanup = new AsyncDisposableStack();
  const directory = mkdtempSync(join(tmpdir(), "runbind-edge-"));
  cleanup.defer(() => rmSync(directory, { recursive: true }));
  const engines = {
    HTTP: cleanup.use(await startMockEngine()),
    HTTPS: cleanup.use(
      await startMockEngine(sendCompletion, { tls: createCertificate(directory) }),
    ),
  };
  const keyPem = await generateKeyPem();
  const { publicKey } = await importSigningKey(keyPem);
  const env = {
    DENO_DEPLOY: "true",
    DENO_SERVE_ADDRESS: "tcp:127.0.0.1:0",
    DENO_DIR: createCacheDirectory(join(directory, "cache")),
    DENO_CERT: join(directory, "cert.pem"),
    DENO_NO_UPDATE_CHECK: "1",
    RUNBIND_DATA: ":memory:",
    RUNBIND_TOKEN: TOKEN,
    RUNBIND_SIGNING_KEY: keyPem,
    RUNBIND_ALLOWED_TARGETS: Object.values(engines).map(({ url }) => url).join(),
  };
  // `--frozen` fails if this version cannot use deno.lock unchanged.
  const flags = ["--frozen", "--cached-only", "--allow-net", "--allow-env", `--allow-read=${ROOT}`];
  const edge = cleanup.use(
    await spawnServer(env, [installDeno(directory), "run", ...flags, "edge.ts"]),
  );

  for (const [scheme, engine] of Object.entries(engines)) {
    for (const transport of ["fetch", "socket"]) {
      await t.test(`returns a signed report with ${transport} over ${scheme}`, async () => {
        const workload = { synthetic: { input_tokens: 512, output_tokens: 64 }, requests: 500 };
        const manifest = createManifest(engine.url, transport, workload);
        const { json, text, headers } = await edge.post("/v1/runs?wait=true", { manifest });
        assert.equal(json.report?.results[0]?.requests.ok, 500, text.slice(0, 2000));
        assert.equal(json.report.transport, transport);
        assert.equal((await verifyDocument(text, [publicKey])).verified, true);

        const runPath = headers.get("location");
        const report = (await edge.get(`${runPath}/report.html`)).text;
        const results = (await edge.get(`${runPath}/results`)).text;
        const { checks } = (await edge.post("/v1/verify", { report, results })).json;
        assert.ok(checks.includes("metrics") && checks.includes("viewer"), String(checks));
      });
    }
  }

  await t.test("replays an inline trace and a gzipped upload", async () => {
    const trace = createSmallTrace(20);
    const upload = await edge.post("/v1/traces", new Uint8Array(gzipSync(trace)));
    assert.equal(upload.json.requests, 20, upload.text);
    const { url } = engines.HTTPS;
    const bodies = [
      { manifest: createManifest(url, "auto", {}), trace },
      { manifest: createManifest(url, "auto", { trace_sha256: upload.json.sha256 }) },
    ];
    for (const body of bodies) {
      const { json, text } = await edge.post("/v1/runs?wait=true", body);
      assert.equal(json.report?.results[0]?.requests.ok, 20, text.slice(0, 2000));
    }
  });

  await t.test("runs the demo", async () => {
    const runPath = `/v1/runs/${(await edge.post("/v1/demo")).json.id}`;
    await waitUntil("the demo to finish", async () => (await edge.get(runPath)).json.finished_at);
    const { json, text } = await edge.get(runPath);
    assert.equal(json.state, "completed", text);
  });

  await t.test("serves the page, the API description and the metrics", async () => {
    for (const path of ["/", "/assets/page.js", "/assets/page.css", "/openapi.json", "/metrics"]) {
      assert.equal((await edge.get(path)).status, 200, path);
    }
  });

  await t.test("stays within 512 MB", { skip: Deno.build.os !== "linux" }, () => {
    const peakBytes = readPeakMemoryBytes(edge.pid);
    console.log(`peak resident memory: ${Math.round(peakBytes / 1e6)} MB`);
    assert.ok(peakBytes < MEMORY_LIMIT_BYTES, `${peakBytes} bytes`);
  });
});
