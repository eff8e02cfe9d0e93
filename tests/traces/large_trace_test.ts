import { setTimeout } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import { computeSha256 } from "../../lib/util/hash.ts";
import { parseManifest } from "../../lib/schema/manifest.ts";
import { loadTrace } from "../../lib/plan/load_trace.ts";
import { createTraceSource } from "../../lib/plan/trace_source.ts";
import { sampleFile } from "../../lib/traces/sample_file.ts";
import { collectOutput, createWorkspace, spawnCli } from "../support/cli.ts";
import { assert, test } from "../support/test.ts";
import { assertTraceError, getExample, toSource } from "./support.ts";

const SMALL_HEAP = { DENO_V8_FLAGS: "--max-old-space-size=32,--max-semi-space-size=2" };
const ENGINE_FLAGS = ["--url", "http://127.0.0.1:1", "--model", "m"];
const ROW_COUNT = 240_000;

/** One request per second, in sessions of two turns, in shuffled order. */
function createShuffledTrace() {
  const rows = Array.from({ length: ROW_COUNT }, (_, index) => {
    const second = (index * 7919 + 1234) % ROW_COUNT;
    return `${second},conversation-${second >> 1},${1 + second % 4},1\n`;
  });
  return `Timestamp,Session ID,Request tokens,Response tokens\n${rows.join("")}`;
}

test("a trace whose rows do not fit in the heap", async (context) => {
  using workspace = createWorkspace();
  const trace = workspace.write("trace.csv.gz", gzipSync(createShuffledTrace(), { level: 1 }));
  const runCommand = (...args) => workspace.run([...args, "--json"], SMALL_HEAP);

  await context.test("is inspected exactly", async () => {
    assert.partialDeepStrictEqual((await runCommand("inspect", trace)).json, {
      requests: ROW_COUNT,
      multi_turn_sessions: ROW_COUNT / 2,
      input_tokens: 2.5 * ROW_COUNT,
      distributions: {
        arrival_seconds: { p50: (ROW_COUNT - 1) / 2 },
        arrival_gap_ms: { count: ROW_COUNT - 1, min: 1000, max: 1000 },
      },
    });
  });

  await context.test("is sampled", async () => {
    await runCommand("sample", trace, "--out", "sample.csv", "--max-requests", 2);
    assert.match(
      workspace.read("sample.csv"),
      /tokens\n0,conversation-0,1,1\n1,conversation-0,2,1\n$/,
    );
  });

  await context.test("is planned under a limit", async () => {
    const { json } = await runCommand(
      "preflight",
      ...ENGINE_FLAGS,
      "--trace",
      trace,
      "--duration",
      10,
    );
    assert.equal(json.requests, 10);
  });

  await context.test("is rejected without a limit, with advice to set one", async () => {
    const { code, stdout } = await runCommand("preflight", ...ENGINE_FLAGS, "--trace", trace);
    assert.equal(code, 2);
    assert.match(stdout, /does not fit in memory.*--requests.*--duration/);
  });
});

test("a limited plan stores the text of the selected rows only", async () => {
  // 40 MB, latest first.
  const source = toSource(Array.from({ length: 100 }, (_, line) => ({
    timestamp: (99 - line) * 1000,
    request_id: `second-${99 - line}`,
    text_input: "a".repeat(400_000),
  })));
  const trace_sha256 = await computeSha256(source.bytes);
  const cases = [
    [{ requests: 3 }, undefined, 3],
    // The first request after the duration is also stored, as it marks the end of the step.
    [{ duration_seconds: 2 }, [{ speedup: 2 }], 5],
    [{ duration_seconds: 2 }, [{ rate: 3 }, { speedup: 1 }], 6],
    [{ sample: { max_requests: 4 } }, undefined, 4],
    [{ duration_seconds: 2 }, [{ concurrency: 1 }], 100],
  ];
  for (const [limits, load, expectedCount] of cases) {
    const manifest = parseManifest({
      schema: "runbind.benchmark/v1",
      subject: { model_id: "m" },
      engines: { main: { endpoint: "http://127.0.0.1:1" } },
      workload: { trace_sha256, ...limits },
      load,
    });
    const { data } = await loadTrace(source, manifest);
    assert.equal(data.table.size, expectedCount);
    const script = createTraceSource(data);
    assert.deepEqual(
      Array.from(
        { length: script.requestCount },
        (_, index) => script.getRequest(index).request_id,
      ),
      Array.from({ length: expectedCount }, (_, second) => `second-${second}`),
    );
  }
});

test("a signal while sample writes leaves no temporary file", async () => {
  using workspace = createWorkspace();
  const createRow = (timestamp) => ({ timestamp, text_input: "a".repeat(100_000) });
  workspace.write("trace.jsonl", Array.from({ length: 300 }, (_, index) => createRow(index)));
  const listFiles = () =>
    Array.from(Deno.readDirSync(workspace.directory), ({ name }) => name).sort();
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) {
    const child = spawnCli(workspace.directory, ["sample", "trace.jsonl", "--out", "out.gz"]);
    let hasExited = false;
    const output = collectOutput(child).finally(() => hasExited = true);
    while (!hasExited && listFiles().length === 1) await setTimeout(1);
    if (!hasExited) child.kill(signal);
    // Without a terminal, SIGHUP is ignored, as nohup requires. A signal may also arrive after the
    // output is complete.
    const { code } = await output;
    const outputs = code === 130 ? [] : ["out.gz", "out.gz.summary.json"];
    assert.deepEqual(listFiles(), [...outputs, "trace.jsonl"], signal);
    for (const name of outputs) Deno.removeSync(workspace.path(name));
  }
});

test("sample rejects a path that reaches the trace through a directory that it creates", async () => {
  using workspace = createWorkspace();
  const trace = workspace.path(workspace.write("trace.csv", getExample("azure.csv")));
  await assertTraceError(
    sampleFile(trace, `${workspace.directory}/new/../trace.csv`, {}, {}),
    "bad_output",
  );
  assert.equal(workspace.read("trace.csv"), getExample("azure.csv"));
});

test("max_requests bounds the memory of a sample from one long session", async () => {
  using workspace = createWorkspace();
  const rows = Array.from({ length: 2 * ROW_COUNT }, (_, second) => `${second},a,${second + 1},1`);
  const header = "Timestamp,Session ID,Request tokens,Response tokens";
  const trace = workspace.write("trace.csv", `${header}\n${rows.join("\n")}\n`);
  const args = ["sample", trace, "--out", "sample.csv", "--max-requests", 2, "--json"];
  assert.partialDeepStrictEqual((await workspace.run(args, SMALL_HEAP)).json, {
    request_count: 2,
    session_count: 1,
    multi_turn_session_count: 1,
    mean_append_input_tokens: 0,
  });
});
