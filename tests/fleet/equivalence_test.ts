import { Buffer } from "node:buffer";
import { createFleetPoolFactory } from "../../lib/fleet/pool_factory.ts";
import { hashEndpoint } from "../../lib/analysis/bindings.ts";
import { computeSha256 } from "../../lib/util/hash.ts";
import { executeRun } from "../../lib/runner/execute_run.ts";
import { prepareRun } from "../../lib/runner/prepare_run.ts";
import { DEFAULT_VOCABULARY } from "../../lib/plan/vocabulary.ts";
import { createWorkspace } from "../support/cli.ts";
import {
  DONE,
  formatFinish,
  formatToken,
  formatUsage,
  startMockEngine,
} from "../support/mock_engine.ts";
import { runPipeline } from "../support/pipeline.ts";
import { createSmallTrace, SERVE_COMMAND, spawnServer } from "../support/service.ts";
import { assert, test } from "../support/test.ts";
import { getExample } from "../traces/support.ts";
import {
  connectNatsClient,
  createSenderOptions,
  getRequestsBySender,
  startFleet,
} from "./support.ts";

const NAMES = ["w0", "w1", "w2"];
const takeSortedBodies = (engine) => engine.posts.splice(0).map(({ text }) => text).sort();
const getDigests = ({ manifest_sha256, results }) => [
  manifest_sha256,
  results.map(({ engine, binding, sent_sha256 }) => ({ engine, binding, sent_sha256 })),
];

/** Runs the same input locally and on the fleet. */
async function assertSameRun(fleet, engine, fields, requestCount) {
  const local = await runPipeline(engine.url, fields);
  const bodies = takeSortedBodies(engine);
  const distributed = await runPipeline(engine.url, fields, fleet.options);
  assert.equal(bodies.length, requestCount);
  assert.deepEqual(takeSortedBodies(engine), bodies);
  assert.deepEqual(getDigests(distributed.report), getDigests(local.report));
  assert.equal(distributed.lines.filter(({ outcome }) => outcome === "ok").length, requestCount);
  return { local, distributed };
}

test("three workers", async (t) => {
  await using fleet = await startFleet(
    ...NAMES.map((name) => ({
      ...createSenderOptions(name),
      env: { RUNBIND_API_KEY: `key-of-${name}` },
    })),
  );
  await using client = await connectNatsClient(fleet.nats);

  await t.test("send the same requests as a local run, and the report verifies", async () => {
    await using engine = await startMockEngine();
    using workspace = createWorkspace();
    const payloads = [];
    const subscription = client.nats.subscribe(">", {
      callback: (_, { data }) => payloads.push(data),
    });
    const runBench = (...flags) =>
      workspace.run([
        ...[
          "bench",
          "--url",
          engine.url,
          "--trace",
          workspace.write("trace.jsonl", createSmallTrace(30)),
        ],
        ...["--salt", "same", "--warmup", 0, "--json", ...flags],
      ], { RUNBIND_API_KEY: "key-of-coordinator" });

    const local = (await runBench()).json.report;
    const bodies = takeSortedBodies(engine);
    const { report } = (await runBench(...fleet.flags, "--out", "out")).json;
    subscription.unsubscribe();

    for (const name of NAMES) {
      const keys = getRequestsBySender(engine, name).map(({ headers }) => headers.authorization);
      assert.deepEqual(keys, Array(10).fill(`Bearer key-of-${name}`));
    }
    assert.deepEqual(takeSortedBodies(engine), bodies);
    const [expected, actual] = [local, report].map(({ results: [result] }) => result);
    assert.equal(actual.requests.ok, 30);
    assert.equal(actual.sent_sha256, expected.sent_sha256);
    assert.equal(actual.binding.requests_sha256, expected.binding.requests_sha256);
    assert.equal(actual.binding.workload_sha256, expected.binding.workload_sha256);
    assert.deepEqual(report.workers.map(({ id }) => id).sort(), NAMES);
    const verified = await workspace.run([
      "verify",
      "out/report.json",
      "--results",
      "out/results.jsonl",
    ]);
    assert.equal(verified.code, 0, verified.stdout + verified.stderr);

    const traffic = Buffer.concat(payloads).toString();
    assert.match(traffic, /request_sha256/);
    assert.doesNotMatch(traffic + JSON.stringify(report), /key-of-/);
  });

  await t.test("keep sessions, due times and engine order, on two threads each", async () => {
    await using engine = await startMockEngine();
    const { local, distributed } = await assertSameRun(fleet, engine, {
      workload: {
        synthetic: { input_tokens: 8, output_tokens: 2, turns: 2 },
        requests: 24,
        salt: "s",
      },
      load: [{ rate: 200 }, { concurrency: 4 }],
      client: { threads: 2 },
      engines: { z: { endpoint: engine.url }, a: { endpoint: engine.url, model: "other" } },
    }, 24 * 2 * 2);
    assert.deepEqual(distributed.report.results.map(({ engine }) => engine), ["z", "a", "z", "a"]);
    assert.equal(distributed.result.client.threads, 6);
    const getDueTimes = ({ lines }) =>
      lines.filter(({ step, turn }) => step === 0 && turn === 0).map(({ due_ms }) => due_ms);
    assert.deepEqual(getDueTimes(distributed), getDueTimes(local));
  });

  await t.test("handle a trace, a tokenizer and results larger than a NATS message", async () => {
    // Within the 1 MiB bound on a response, but over the NATS message limit as part of a record.
    const longText = "é".repeat(524_000);
    await using engine = await startMockEngine((reply) =>
      reply.end(formatToken(longText) + formatFinish() + formatUsage(1) + DONE)
    );
    const vocab = Object.fromEntries(
      ["?", ...DEFAULT_VOCABULARY.slice(0, 40)].map((word, id) => [word, id]),
    );
    const tokenizer = JSON.stringify({
      added_tokens: [],
      normalizer: null,
      pre_tokenizer: { type: "WhitespaceSplit" },
      post_processor: null,
      decoder: null,
      model: { type: "WordPiece", vocab, unk_token: "?", continuing_subword_prefix: "##" },
    });
    const { distributed } = await assertSameRun(fleet, engine, {
      trace: createSmallTrace(20_000),
      tokenizer: { tokenizer },
      workload: { requests: 3, salt: "s" },
      load: [{ concurrency: 3 }],
      client: { store_text: true },
    }, 3);
    assert.ok(distributed.lines.every(({ reply_text }) => reply_text === longText));
  });

  await t.test("send a declared comparison's exact bytes", async () => {
    await using engine = await startMockEngine((reply) =>
      reply.end(`data: {"choices":[{"text":"x","finish_reason":"length"}]}\n\n${DONE}`)
    );
    const [digest, revision] = ["a".repeat(64), "b".repeat(40)];
    const fillFields = (names, value) => Object.fromEntries(names.map((name) => [name, value]));
    const endpoints = { vllm: `${engine.url}/one`, sglang: `${engine.url}/two` };
    const createIdentity = async (url) => ({
      ...fillFields(["build_sha256", "configuration_sha256", "hardware_sha256"], digest),
      endpoint_sha256: await hashEndpoint(url),
    });
    const manifest = JSON.stringify({
      schema: "szl.engine-comparison/v1",
      claim_boundary: "OPERATOR_DECLARED_NOT_RUNTIME_ATTESTED",
      subject: {
        ...fillFields(["model_id", "quantization", "precision"], "mock"),
        ...fillFields(["model_revision", "tokenizer_revision"], revision),
        ...fillFields(["weights_sha256", "tokenizer_sha256", "template_sha256"], digest),
        adapter_sha256: null,
      },
      workload: {
        ...fillFields(["runs", "max_tokens", "concurrency"], 1),
        suite_sha256: digest,
        prompt_sha256: await computeSha256("hello"),
        timeout_seconds: 30,
        sampling: { temperature: 0, top_p: 1, seed: 1 },
        cache_state: "UNCONTROLLED",
      },
      engines: {
        sglang: await createIdentity(endpoints.sglang),
        vllm: await createIdentity(endpoints.vllm),
      },
    }).replace('"top_p":1', '"top_p":1.0');

    await executeRun(await prepareRun({ manifest, endpoints, prompt: "hello" }), fleet.options);
    assert.deepEqual(engine.posts.map(({ path }) => path), [
      "/one/v1/completions",
      "/two/v1/completions",
    ]);
    for (const { text } of engine.posts) assert.match(text, /"prompt":"hello".*"top_p":1\.0/);
  });

  await t.test("serve a run that was submitted to the service", async () => {
    await using engine = await startMockEngine();
    await using service = await spawnServer({ RUNBIND_DATA: ":memory:" }, [
      ...SERVE_COMMAND,
      ...fleet.flags,
    ]);
    const { sha256: trace_sha256 } = (await service.post("/v1/traces", createSmallTrace(9))).json;
    const { json: { report }, text } = await service.post("/v1/runs?wait=true", {
      manifest: {
        schema: "runbind.benchmark/v1",
        subject: { model_id: "mock" },
        workload: { trace_sha256 },
        engines: { a: { endpoint: engine.url } },
      },
    });
    assert.equal(report?.results[0].requests.ok, 9, text);
    assert.equal(report.workers.length, 3);
    // Three trace requests and one warm-up request each.
    assert.deepEqual(NAMES.map((name) => getRequestsBySender(engine, name).length), [4, 4, 4]);
  });

  await t.test("are partitioned between two concurrent runs", async () => {
    await using engine = await startMockEngine();
    const { url } = fleet.nats;
    const fields = { workload: { requests: 6 }, load: [{ concurrency: 2 }] };
    const runs = await Promise.all(
      [1, 2].map((workers) =>
        runPipeline(engine.url, fields, { fleet: createFleetPoolFactory({ url, workers }) })
      ),
    );
    assert.deepEqual(runs.map(({ report }) => report.workers.length), [1, 2]);
    assert.deepEqual(runs.map(({ result }) => result.requests.ok), [6, 6]);
    assert.equal(engine.posts.length, 12);
  });

  await t.test("leave no run stream in NATS", async () => {
    assert.deepEqual(await client.listStreams(), ["runbind_seats"]);
  });
});

test("session trees keep their requests and digests on a fleet", async () => {
  await using fleet = await startFleet(...NAMES.slice(0, 2).map(createSenderOptions));
  await using engine = await startMockEngine();
  const trace = getExample("weka.jsonl");
  await assertSameRun(fleet, engine, {
    trace,
    workload: { salt: "same" },
    load: [{ speedup: 20 }],
  }, 8);
});
