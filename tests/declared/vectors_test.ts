import { createWorkspace } from "../support/cli.ts";
import { assertProblem, startService } from "../support/service.ts";
import { assert, test } from "../support/test.ts";
import { startTwoEngines, toUrlFlags, VECTORS } from "./support.ts";

const NO_REQUESTS = [[], []];
const [VALID_VECTOR] = VECTORS;

function getExpectedRequests({ request_body, manifest_text }) {
  const requests = Array(JSON.parse(manifest_text).workload.runs).fill([
    "/v1/completions",
    request_body,
  ]);
  return [requests, requests];
}

function runCommand(workspace, name, { manifest_text, prompt, endpoints }, ...extraArgs) {
  const file = workspace.write("manifest.json", manifest_text);
  const args = [name, file, "--prompt", prompt, ...toUrlFlags(endpoints), "--json", ...extraArgs];
  return workspace.run(args, { RUNBIND_DATA: ":memory:" });
}

test("the CLI produces each vector's bindings and request bytes, or rejects it", async () => {
  const checkVector = async (vector) => {
    using workspace = createWorkspace();
    await using pair = await startTwoEngines();
    const bench = await runCommand(workspace, "bench", pair.useLocalEndpoints(vector));
    assert.deepEqual(
      pair.takeRequests(),
      vector.refused ? NO_REQUESTS : getExpectedRequests(vector),
      vector.name,
    );
    assert.equal(bench.code === 2, vector.refused, `${vector.name}: ${bench.stderr}`);
    if (vector.refused) return;
    const { code, json } = await runCommand(workspace, "preflight", vector);
    assert.deepEqual([code, json.bindings], [0, vector.bindings], vector.name);
  };
  const queue = VECTORS.values();
  await Promise.all([1, 2, 3].map(async () => {
    for (const vector of queue) await checkVector(vector);
  }));
});

test("REST produces the same for each vector, with the manifest as an object or as text", async () => {
  await Promise.all(["object", "text"].map(async (form) => {
    await using service = await startService();
    await using pair = await startTwoEngines();
    const postVector = (path, { manifest_text, prompt, endpoints }) => {
      const manifest = form === "text" ? JSON.stringify(manifest_text) : manifest_text;
      const rest = JSON.stringify({ prompt, endpoints }).slice(1);
      return service.post(path, `{"manifest":${manifest},${rest}`);
    };
    for (const vector of VECTORS) {
      const preflight = await postVector("/v1/preflight", vector);
      const run = await postVector("/v1/runs?wait=true", pair.useLocalEndpoints(vector));
      const status = vector.refused ? 400 : 200;
      assert.deepEqual([preflight.status, run.status], [status, status], vector.name);
      assert.deepEqual(preflight.json.bindings, vector.bindings, vector.name);
      assert.deepEqual(
        pair.takeRequests(),
        vector.refused ? NO_REQUESTS : getExpectedRequests(vector),
        vector.name,
      );
    }
  }));
});

test("flags may repeat a declaration but not change it, and URLs may be variables", async () => {
  using workspace = createWorkspace();
  const equalFlags = ["--model", "example-org/example-7b", "--requests", 2, "--output-tokens", 6];
  const args = [
    "preflight",
    workspace.write("m.json", VALID_VECTOR.manifest_text),
    "--prompt",
    VALID_VECTOR.prompt,
  ];
  const env = {
    VLLM_ENDPOINT: VALID_VECTOR.endpoints.vllm,
    SGLANG_ENDPOINT: VALID_VECTOR.endpoints.sglang,
  };
  const runPreflight = (...extraArgs) => workspace.run([...args, "--json", ...extraArgs], env);
  const [repeated, changed, unsupported] = await Promise.all([
    runPreflight(...equalFlags, "--timeout", 30),
    runPreflight("--model", "other", "--requests", 3, "--output-tokens", 7, "--timeout", 31),
    runPreflight("--concurrency", 2),
  ]);
  assert.deepEqual(repeated.json.bindings, VALID_VECTOR.bindings);
  assert.deepEqual(changed.json.error.problems.map(({ path }) => path), [
    "subject.model_id",
    "workload.runs",
    "workload.max_tokens",
    "workload.timeout_seconds",
  ]);
  assert.deepEqual([changed.code, unsupported.code, unsupported.json.error.code], [
    2,
    2,
    "invalid_flag",
  ]);
});

test("a malformed manifest is rejected, and errors do not echo its content", async () => {
  const SECRET = "sk-private";
  const encodeLatin1 = (text) => Uint8Array.from(text, (character) => character.charCodeAt(0));
  const editManifest = (from, to) => VALID_VECTOR.manifest_text.replace(from, to);
  const cases = [
    [413, "too_large", `{"a":"${SECRET.repeat(7000)}"}`],
    [413, "too_deep", `{"${SECRET}":${"[".repeat(30_000)}${"]".repeat(30_000)}}`],
    [400, "not_utf8", `{"a":"${SECRET}\xff"}`],
    [400, "invalid_json", `{"${SECRET}":1,"${SECRET}":2}`],
    [400, "invalid_manifest", editManifest('"none"', `"${SECRET} ", "${SECRET}": 1`)],
    [400, "invalid_manifest", editManifest('"vllm"', `"${SECRET}"`)],
  ];
  using workspace = createWorkspace();
  await using service = await startService();
  await Promise.all(cases.map(async ([status, code, text], index) => {
    const cli = await workspace.run([
      "preflight",
      workspace.write(`${SECRET}${index}`, encodeLatin1(text)),
      "--json",
    ]);
    const rest = await service.post("/v1/preflight", encodeLatin1(`{"manifest":${text}}`));
    assert.deepEqual([cli.code, cli.json.error.code], [2, code]);
    assertProblem(rest, status, code);
    assert.ok(![cli.stdout, cli.stderr, rest.text].join().includes(SECRET), code);
  }));
});
