import { Buffer } from "node:buffer";
import { createHash } from "node:crypto";
import { dirname, join } from "node:path";
import { buildDeclaration } from "../../lib/cli/declare/declaration.ts";
import { findRevision } from "../../lib/cli/declare/revision.ts";
import { SourceHasher } from "../../lib/cli/declare/digest_source.ts";
import { createWorkspace, ROOT } from "../support/cli.ts";
import { assert, test } from "../support/test.ts";
import { computeSha256Hex, startTwoEngines, toUrlFlags } from "./support.ts";

const COMMIT = "1234567890".repeat(4);
const EXAMPLE = join(ROOT, "examples/declared/comparison.json");
const TEMPLATE = "{{ messages }} ü\n";
const MODEL = {
  "config.json": '{"torch_dtype":"bfloat16","limit":[0.0, Infinity]}',
  "model.safetensors": "weights",
  "tokenizer.json": "{}",
  "tokenizer_config.json": JSON.stringify({ chat_template: TEMPLATE }),
};
const COMPARISON = [
  ...["--model", "m", "--prompt", "Hi", "--build", "1.0", "--hardware", "H100"],
  ...["--config", "--tp 1"],
];
const URLS = toUrlFlags({ vllm: "http://127.0.0.1:1", sglang: "http://127.0.0.1:2/" });

/** The result of `sha256sum NAMES | sha256sum`. */
const hashFileList = (files, ...names) =>
  computeSha256Hex(names.map((name) => `${computeSha256Hex(files[name])}  ${name}\n`).join(""));

function writeFiles(workspace, directory, files) {
  for (const [name, content] of Object.entries(files)) {
    if (content === undefined) continue;
    Deno.mkdirSync(dirname(workspace.path(join(directory, name))), { recursive: true });
    workspace.write(join(directory, name), content);
  }
}

/** Computes the subject's and the engine's fields in process, for a model in the directory `m`. */
async function declareFields(files, flags = {}, model = "m") {
  using workspace = createWorkspace();
  writeFiles(workspace, "m", files);
  const allFlags = { model: "m", url: ["a=http://127.0.0.1:1"], ...flags };
  const { manifest, sources: parts } = await buildDeclaration(model, allFlags, {
    cwd: workspace.directory,
    env: {},
  });
  const hasher = new SourceHasher();
  const fields = { ...manifest.subject, revision: await findRevision(parts[0][1], hasher) };
  for (const [keys, part] of parts) fields[keys.at(-1)] = await hasher.hashSource(part);
  return fields;
}

function createGguf(fileType) {
  const encodeU32 = (number) => Buffer.from(new Uint32Array([number]).buffer);
  const encodeU64 = (number) => Buffer.concat([encodeU32(number), encodeU32(0)]);
  const encodeString = (value) =>
    Buffer.concat([encodeU64(Buffer.byteLength(value)), Buffer.from(value)]);
  return Buffer.concat([
    ...[Buffer.from("GGUF"), encodeU32(3), encodeU64(0), encodeU64(2)],
    ...[encodeString("general.file_type"), encodeU32(4), encodeU32(fileType)],
    ...[encodeString("tokenizer.chat_template"), encodeU32(8), encodeString(TEMPLATE)],
  ]);
}

test("a hub cache gives a comparison with every digest, and bench runs it", async () => {
  using workspace = createWorkspace();
  await using pair = await startTwoEngines();
  const snapshot = `models--org--name/snapshots/${COMMIT}`;
  Deno.mkdirSync(workspace.path(snapshot), { recursive: true });
  for (const [name, content] of Object.entries(MODEL)) {
    writeFiles(workspace, "models--org--name/blobs", { [computeSha256Hex(content)]: content });
    Deno.symlinkSync(
      `../../blobs/${computeSha256Hex(content)}`,
      workspace.path(`${snapshot}/${name}`),
    );
  }
  const [vllm, sglang] = pair.engines.map(({ url }) => url);
  const runFlags = ["--prompt", "Grüße", ...toUrlFlags({ vllm, sglang: `${sglang}/` })];
  const declaration = await workspace.run([
    ...["declare", "models--org--name", ...runFlags, "--requests", 1, "--top-p", "0.00001"],
    ...[
      "--build",
      "0.1",
      "--build",
      "vllm=vllm==0.2",
      "--hardware",
      `@${workspace.write("gpu", "H\n")}`,
    ],
    ...["--config", "vllm=--api-key sk-private --tp 2", "--config", "--tp 1", "--out", "c.json"],
  ]);
  assert.deepEqual([declaration.code, declaration.stdout], [0, ""], declaration.stderr);
  assert.ok(!(declaration.stderr + workspace.read("c.json")).includes("sk-private"));
  const { subject, workload, engines } = JSON.parse(workspace.read("c.json"));
  assert.deepEqual(subject, {
    model_id: "org/name",
    model_revision: COMMIT,
    weights_sha256: computeSha256Hex("weights"),
    tokenizer_revision: COMMIT,
    tokenizer_sha256: hashFileList(MODEL, "tokenizer.json", "tokenizer_config.json"),
    template_sha256: computeSha256Hex(TEMPLATE),
    adapter_sha256: null,
    quantization: "none",
    precision: "bfloat16",
  });
  assert.deepEqual([workload.prompt_sha256, workload.suite_sha256], [
    computeSha256Hex("Grüße"),
    computeSha256Hex("Grüße"),
  ]);
  assert.deepEqual(Object.values(engines).map(Object.values), [
    ["vllm==0.2", "--api-key REDACTED --tp 2", "H\n", vllm].map(computeSha256Hex),
    ["0.1", "--tp 1", "H\n", sglang].map(computeSha256Hex),
  ]);
  assert.deepEqual(pair.takeRequests(), [[], []]);
  workspace.write(
    "report.json",
    (await workspace.run(["bench", "c.json", ...runFlags, "--json"])).stdout,
  );
  const body = '{"max_tokens":128,"model":"org/name","prompt":"Grüße","seed":0,"stream":true,' +
    '"stream_options":{"include_usage":true},"temperature":0,"top_p":1e-05}';
  assert.deepEqual(pair.takeRequests(), Array(2).fill([["/v1/completions", body]]));
  const [matching, other] = await Promise.all(
    ["c.json", EXAMPLE].map((file) =>
      workspace.run(["verify", "report.json", "--manifest", file, "--json"])
    ),
  );
  assert.deepEqual([matching.json.signed, other.json.error.code], [true, "binding_mismatch"]);
});

test("without a prompt the manifest is native, and takes the usual flags", async () => {
  using workspace = createWorkspace();
  writeFiles(workspace, "m", MODEL);
  const { json, stdout } = await workspace.run(["declare", "m", "--model", "m", ...URLS]);
  assert.deepEqual([json.subject.model_revision, json.workload.tokenizer_sha256], [
    undefined,
    undefined,
  ]);
  const runPreflight = (...flags) =>
    workspace.run(["preflight", workspace.write("n.json", stdout), "--json", ...flags]);
  const [synthetic, traced, otherEndpoint] = await Promise.all([
    runPreflight("--rate", 2, "--input-tokens", 8, "--requests", 3),
    runPreflight("--trace", join(ROOT, "examples/traces/mooncake.jsonl")),
    runPreflight("--url", "vllm=http://127.0.0.1:3"),
  ]);
  assert.deepEqual([synthetic.json.requests, synthetic.json.manifest.subject], [6, json.subject]);
  assert.equal(traced.code, 0, traced.stderr);
  assert.equal(otherEndpoint.json.error.code, "declaration_mismatch");
});

test("errors name their flag, and an existing output file is not overwritten", async () => {
  using workspace = createWorkspace();
  writeFiles(workspace, "m", { ...MODEL, ".git/HEAD": COMMIT });
  workspace.write("old.json", "kept");
  const cases = [
    [["--temperature", 3, "--revision", "main"], /--revision must be 40.*--temperature must be/],
    [["--hardware", "vllm=A100"], /different hardware is not an engine-only/],
    [["--revision", "f".repeat(40)], /--revision differs from 1234/],
    [["--out", "old.json"], /never overwritten/],
  ];
  await Promise.all(cases.map(async ([flags, message]) => {
    const { code, stdout, stderr } = await workspace.run([
      "declare",
      "m",
      ...COMPARISON,
      ...URLS,
      ...flags,
    ]);
    assert.deepEqual([code, stdout], [2, ""]);
    assert.match(stderr, message);
  }));
  assert.equal(workspace.read("old.json"), "kept");
});

test("the safetensors index selects the weight files, which must all exist", async () => {
  const weight_map = { a: "m-2.safetensors", b: "m-1.safetensors", c: "m-1.safetensors" };
  const files = {
    ...MODEL,
    "model.safetensors": undefined,
    "model.safetensors.index.json": JSON.stringify({ weight_map }),
    "m-1.safetensors": "one",
    "m-2.safetensors": "two",
    "consolidated.safetensors": "both",
  };
  assert.equal(
    (await declareFields(files)).weights_sha256,
    hashFileList(files, "m-1.safetensors", "m-2.safetensors"),
  );
  await assert.rejects(
    declareFields({ ...files, "m-2.safetensors": undefined }),
    /m-2.safetensors is missing/,
  );
});

test("a template, an adapter and a quantization are taken from their files", async () => {
  const adapter = { "adapter_config.json": "{}", "adapter_model.safetensors": "lora" };
  const fields = await declareFields({
    ...MODEL,
    ...adapter,
    "chat_template.jinja": "newer",
    "config.json": '{"dtype":"float16","quantization_config":{"quant_method":"awq","bits":4}}',
  }, { adapter: "m" });
  assert.deepEqual(
    [fields.template_sha256, fields.adapter_sha256, fields.quantization, fields.precision],
    [
      computeSha256Hex("newer"),
      hashFileList(adapter, ...Object.keys(adapter)),
      "awq-4bit",
      "float16",
    ],
  );
  assert.equal(
    (await declareFields({ ...MODEL, "tokenizer_config.json": "{}" })).template_sha256,
    computeSha256Hex(""),
  );
});

test("a single or sharded GGUF file provides the same fields as a model directory", async () => {
  const singleFile = await declareFields(
    { "a.gguf": createGguf(15), "b.gguf": createGguf(1) },
    {},
    "m/a.gguf",
  );
  assert.deepEqual(
    [
      singleFile.weights_sha256,
      singleFile.tokenizer_sha256,
      singleFile.template_sha256,
      singleFile.quantization,
    ],
    [
      computeSha256Hex(createGguf(15)),
      computeSha256Hex(createGguf(15)),
      computeSha256Hex(TEMPLATE),
      "Q4_K_M",
    ],
  );
  const shards = { "a-00001-of-00002.gguf": createGguf(1), "a-00002-of-00002.gguf": "rest" };
  const sharded = await declareFields(shards);
  assert.deepEqual(
    [sharded.weights_sha256, sharded.quantization, sharded.precision],
    [hashFileList(shards, ...Object.keys(shards)), "none", "float16"],
  );
});

test("a revision is found in a download or a clone, unless the file has changed", async () => {
  const findRevision = async (files) => (await declareFields({ ...MODEL, ...files })).revision;
  const createDownloadMetadata = (etag) => ({
    ".cache/huggingface/download/model.safetensors.metadata": `${COMMIT}\n${etag}\n1.5\n`,
  });
  const branch = { ".git/HEAD": "ref: refs/heads/main\n" };
  const recorded = [
    createDownloadMetadata(computeSha256Hex("weights")),
    createDownloadMetadata(createHash("sha1").update("blob 7\0weights").digest("hex")),
    { ...branch, ".git/refs/heads/main": `${COMMIT}\n` },
    { ...branch, ".git/packed-refs": `# pack-refs\n${COMMIT} refs/heads/main\n` },
  ];
  for (const files of recorded) assert.deepEqual(await findRevision(files), { commit: COMMIT });
  assert.match(
    (await findRevision(createDownloadMetadata(computeSha256Hex("earlier")))).reason,
    /has changed/,
  );
  assert.match((await findRevision({})).reason, /none is recorded/);
});

test("a configuration digest masks secrets and covers every other byte", async () => {
  const createConfig = (secret) =>
    `\uFEFFapi-key: ${secret}\r\nHF_TOKEN=${secret} --password '${secret}' {"api_key": "${secret}"}` +
    " --max-num-batched-tokens 8192 --tokenizer é --use-secret --tp 2";
  const fields = await declareFields({ ...MODEL, "c.yaml": createConfig("sk-1") }, {
    config: ["@m/c.yaml"],
  });
  assert.equal(fields.configuration_sha256, computeSha256Hex(createConfig("REDACTED")));
});

const POINTER = "version https://git-lfs.github.com/spec/v1\n";
const createComparisonFlags = (url) => ({ prompt: "Hi", url: [url] });
const INVALID_INPUTS = [
  [{ ...MODEL, "model.safetensors": POINTER }, {}, /Git LFS pointer/],
  [{ ...MODEL, "model.safetensors": undefined }, {}, /has no weights/],
  [{ ...MODEL, "tokenizer.json": undefined }, {}, /found no tokenizer/],
  [{ ...MODEL, "tokenizer_config.json": '{"chat_' }, {}, /tokenizer_config.json is not valid JSON/],
  [{ "a.gguf": createGguf(1), "b.gguf": createGguf(1) }, {}, /several GGUF models/],
  [{ "a.gguf": "something else" }, {}, /must be a directory or a GGUF file/],
  [{ "a.gguf": createGguf(1).subarray(0, -4) }, {}, /is truncated/],
  [MODEL, { model: undefined }, /with --model/],
  [MODEL, { adapter: "m" }, /no adapter weights/],
  [MODEL, { config: ["m/config.json"] }, /prefix it with @/],
  [MODEL, { config: ["@absent"] }, /is not a file/],
  [MODEL, { build: ["b=1.0"] }, /a name that no --url has/],
  [MODEL, { build: ["1", "2"] }, /specified twice/],
  [MODEL, { seed: 1 }, /--seed needs --prompt/],
  [MODEL, { url: ["http://user:key@127.0.0.1:1"] }, /no user or fragment/],
  [MODEL, createComparisonFlags("ollama=http://127.0.0.1:1"), /a NAME of vllm, sglang/],
  [MODEL, createComparisonFlags("vllm=http://127.0.0.1:1/v1"), /omit \/v1/],
  [MODEL, createComparisonFlags("vllm=http://127.0.0.1:1"), /needs --build for vllm/],
];

test("invalid model files and flags are rejected with their cause", async () => {
  for (const [files, flags, message] of INVALID_INPUTS) {
    await assert.rejects(declareFields(files, flags), { kind: "input", message });
  }
});

test("the documented example passes preflight", async () => {
  using workspace = createWorkspace();
  const urls = toUrlFlags({ vllm: "http://127.0.0.1:8001", sglang: "http://127.0.0.1:8002" });
  const { code, stderr } = await workspace.run([
    "preflight",
    EXAMPLE,
    "--prompt",
    "Say hello.",
    ...urls,
  ]);
  assert.equal(code, 0, stderr);
});
