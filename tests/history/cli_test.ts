import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { DEFAULT_VOCABULARY } from "../../lib/plan/vocabulary.ts";
import { openHistory, rerunBenchmark, runBenchmark } from "../../mod.ts";
import { readJsonFixture } from "../compatibility/support.ts";
import { createWav, startBodyServer } from "../support/audio.ts";
import { createWorkspace, spawnCli } from "../support/cli.ts";
import { createSmallTrace, readDirectoryText, startEngine, waitUntil } from "../support/service.ts";
import { assert, test } from "../support/test.ts";

const TOKENIZER = {
  added_tokens: [],
  normalizer: null,
  pre_tokenizer: { type: "WhitespaceSplit" },
  post_processor: null,
  decoder: null,
  model: { type: "WordPiece", unk_token: "?", vocab: {} },
};

async function listRuns(workspace) {
  using history = await openHistory({ storeDirectory: workspace.path("data") });
  return history.listRuns().runs;
}

test("a run is rerun, verified and deleted by its id, and a changed trace is refused", async () => {
  await using engine = startEngine();
  using workspace = createWorkspace();
  const env = { RUNBIND_API_KEY: "sk-secret" };
  const trace = workspace.write("trace.jsonl", createSmallTrace());
  const { json: { report: first }, stderr } = await workspace.run([
    ...["bench", "--url", engine.url, "--trace", trace, "--concurrency", 1, "--warmup", 0],
    ...["--name", "first", "--label", "a=1", "--label", "b=x=y", "--out", "out", "--json"],
  ], env);
  const [, id] = /^Run: +(\S+)$/m.exec(stderr);
  const shortId = id.slice(-8, -2);

  const rerun = ["runs", "rerun", shortId, "--json"];
  const { report: second } = (await workspace.run([...rerun, "--remove-label", "a"], env)).json;
  assert.notEqual(second.salt, first.salt);
  assert.equal(second.results[0].binding.workload_sha256, first.results[0].binding.workload_sha256);
  assert.doesNotMatch(readDirectoryText(workspace.path("data")), /sk-secret/);

  workspace.write(trace, createSmallTrace(5));
  const refused = await workspace.run(rerun);
  assert.deepEqual([refused.code, refused.json.error.code], [2, "trace_changed"]);
  assert.equal(engine.getPostRequests().length, 8);
  const told = await workspace.run([...rerun, "--trace", trace, "--model", "other"]);
  assert.match(told.stderr, /differs from the run's[^]*had an API key/);
  assert.deepEqual([told.json.report.results[0].requests.sent, told.json.report.model], [
    5,
    "other",
  ]);

  const { runs, total } = (await workspace.run(["runs", "list", "--model", "m", "--json"])).json;
  assert.deepEqual(
    [total, ...runs.map(({ name, labels, rerun_of }) => [name, labels, rerun_of])],
    [2, ["first", { b: "x=y" }, id], ["first", { a: "1", b: "x=y" }, null]],
  );
  assert.ok((await workspace.run(["verify", shortId, "--json"])).json.checks.includes("metrics"));
  assert.deepEqual((await workspace.run(["runs", "delete", id, shortId, "--json"])).json, {
    deleted: [id],
  });
  assert.deepEqual(
    [`data/runs/${id}`, "out/report.json", trace].map((name) => existsSync(workspace.path(name))),
    [false, true, true],
  );
});

test("a rerun reads the audio again, from any working directory", async () => {
  await using server = startBodyServer(() => ({ text: "a" }));
  using workspace = createWorkspace();
  using otherWorkspace = createWorkspace();
  const audio = workspace.write("a.wav", createWav(0.1));
  await workspace.run([
    "bench",
    "--url",
    server.url,
    "--model",
    "m",
    "--audio",
    audio,
    "--requests",
    1,
  ]);
  const [{ id, summary }] = await listRuns(workspace);
  const env = { RUNBIND_DATA: workspace.path("data") };
  const { stderr } = await otherWorkspace.run(["runs", "rerun", id], env);
  const [rerun] = await listRuns(workspace);
  assert.deepEqual([rerun.rerun_of, rerun.summary.workload_id], [id, summary.workload_id], stderr);
});

test("a rerun reads the tokenizer again, and refuses one that changed", async () => {
  await using engine = startEngine();
  using workspace = createWorkspace();
  const writeTokenizer = (words) => {
    const vocab = Object.fromEntries(["?", ...words].map((word, index) => [word, index]));
    return workspace.write("tokenizer.json", {
      ...TOKENIZER,
      model: { ...TOKENIZER.model, vocab },
    });
  };
  const manifest = workspace.write("run.json", engine.createManifest());
  const first = await workspace.run([
    "bench",
    manifest,
    "--tokenizer",
    writeTokenizer(DEFAULT_VOCABULARY),
  ]);
  const [{ id }] = await listRuns(workspace);
  const { json } = await workspace.run(["runs", "rerun", id, "--print-manifest"]);
  assert.match(json.workload.tokenizer_sha256, /^[0-9a-f]{64}$/, first.stderr);
  writeTokenizer([...DEFAULT_VOCABULARY, "added"]);
  assert.equal(
    (await workspace.run(["runs", "rerun", id, "--json"])).json.error.code,
    "tokenizer_changed",
  );
});

test("a declared comparison is rerun with its prompt, which is not stored", async () => {
  await using engine = startEngine();
  using workspace = createWorkspace();
  const hashText = (text) => createHash("sha256").update(text).digest("hex");
  const { manifest } = readJsonFixture("reports/declared/report.json").report;
  const prompt = "a confidential prompt";
  const endpoints = {};
  for (const [name, declared] of Object.entries(manifest.engines)) {
    endpoints[name] = `${engine.url}/${name}`;
    declared.endpoint_sha256 = hashText(endpoints[name]);
  }
  Object.assign(manifest.workload, { runs: 1, prompt_sha256: hashText(prompt) });
  const storeDirectory = workspace.path("data");
  const declared = { prompt, endpoints, slo: { e2e_ms: 1234 } };
  const { report } = await runBenchmark(JSON.stringify(manifest), { storeDirectory, declared });
  const [{ id }] = await listRuns(workspace);
  await assert.rejects(rerunBenchmark(id, { storeDirectory }), /prompt is required/);
  const reruns = [
    await rerunBenchmark(id, { storeDirectory, declared: { prompt } }),
    (await workspace.run(["runs", "rerun", id, "--prompt", prompt, "--json"])).json,
  ];
  for (const { report: { manifest_sha256, slo } } of reruns) {
    assert.deepEqual([manifest_sha256, slo], [report.manifest_sha256, declared.slo]);
  }
  assert.ok(!readDirectoryText(storeDirectory).includes(prompt));
});

test("a command that waits names the active run, which cannot be deleted", async () => {
  await using engine = startEngine();
  using workspace = createWorkspace();
  const storeDirectory = workspace.path("data");
  engine.hold();
  const active = runBenchmark(engine.createManifest(), { storeDirectory, name: "long run" });
  await waitUntil("the first request", engine.isHolding);
  const [{ id }] = await listRuns(workspace);
  const child = spawnCli(workspace.directory, [
    "bench",
    workspace.write("run.json", engine.createManifest()),
  ]);
  let stderr = "";
  const streams = Promise.all([
    child.stderr.pipeThrough(new TextDecoderStream())
      .pipeTo(new WritableStream({ write: (text) => void (stderr += text) })),
    child.stdout.pipeTo(new WritableStream()),
  ]);
  try {
    await waitUntil("the waiting message", () => stderr.includes("Waiting"));
    assert.ok(stderr.includes(`Waiting for run ${id} (long run), `), stderr);
    using history = await openHistory({ storeDirectory });
    await assert.rejects(history.deleteRuns([id]), { code: "run_not_ended" });
    assert.deepEqual((await history.pruneRuns({ keep: 0 })).deleted, []);
  } finally {
    engine.release();
    await Promise.all([active, streams, child.status]);
  }
});
