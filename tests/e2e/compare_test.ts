import { join } from "node:path";
import { parse } from "csv-parse/sync";
import { generateKeyPem, importSigningKey } from "../../lib/signing/keys.ts";
import { signReport } from "../../lib/signing/sign_report.ts";
import { createWorkspace, ROOT } from "../support/cli.ts";
import { assert, test } from "../support/test.ts";

const EXAMPLE = join(ROOT, "examples/comparison");
const EXAMPLE_KEY_FLAGS = ["--key", join(EXAMPLE, "public.pem")];
const KEY = await importSigningKey(await generateKeyPem());
const ALL_KEY_FLAGS = [...EXAMPLE_KEY_FLAGS, `--key=${KEY.publicKey.x}`];
const GATE_FLAGS = ["--max-regression", 5, "--json"];

const readExampleReport = () =>
  JSON.parse(Deno.readTextFileSync(join(EXAMPLE, "report.json"))).report;

/** Writes a signed copy of the example report after applying `modify` to it. */
async function writeModifiedReport(workspace, modify) {
  const report = readExampleReport();
  modify(report);
  return workspace.write("other.json", await signReport(report, KEY));
}

test("the example is a real comparison of two engines, and verifies in full", async () => {
  using workspace = createWorkspace();
  const { code, json } = await workspace.run(["verify", EXAMPLE, ...EXAMPLE_KEY_FLAGS, "--json"]);
  assert.deepEqual([code, json.verdict.state, json.checks.at(-1)], [0, "MEASURED", "metrics"]);
  const { simulated, results: [first, second], comparisons } = readExampleReport();
  assert.equal(simulated, false);
  assert.equal(first.binding.requests_sha256, second.binding.requests_sha256);
  assert.ok(comparisons[0].metrics.every(({ interval }) => interval));
});

test("compare passes a run against itself, and fails one that is three times slower", async () => {
  using workspace = createWorkspace();
  const gate = [...ALL_KEY_FLAGS, "--max-regression", 5];
  const unchanged = await workspace.run(["compare", EXAMPLE, EXAMPLE, ...gate]);
  assert.equal(unchanged.code, 0, unchanged.stderr);
  assert.match(unchanged.stdout, /TTFT p50 .* 1\.000× .* indistinguishable[^]*Passed/);

  const slower = await writeModifiedReport(workspace, ({ results }) => {
    for (const repeat of results[1].repeats) repeat.tpot_p50_ms *= 3;
  });
  const { code, json } = await workspace.run(["compare", EXAMPLE, slower, ...gate, "--json"]);
  assert.deepEqual(
    [code, json.regressions.map(({ metric, worse_by_percent }) => [metric, worse_by_percent])],
    [1, [["tpot_p50_ms", 200]]],
  );
  const markdown = await workspace.run(["compare", EXAMPLE, slower, ...gate, "--markdown"]);
  assert.match(markdown.stdout, /^\| TPOT p50 \(ms\) \|.* 3\.000× .*\| \*\*worse\*\* \|$/m);
});

test("compare exits with 3 when inconclusive, and lists a v1 baseline's changes", async () => {
  using workspace = createWorkspace();
  const runGate = async (modify) =>
    await workspace.run([
      "compare",
      EXAMPLE,
      await writeModifiedReport(workspace, modify),
      ...ALL_KEY_FLAGS,
      ...GATE_FLAGS,
    ]);
  const missing = await runGate((report) => {
    report.schema = "runbind.report/v2";
    report.results[0].repeats[0].tpot_p50_ms = null;
  });
  const { passed, status, regressions, definition_changes } = missing.json;
  assert.deepEqual([missing.code, passed, status, regressions], [3, false, "inconclusive", []]);
  assert.ok(definition_changes.some(({ metrics }) => metrics.includes("tpot_ms")));
  const invalid = await runGate(({ verdict }) => verdict.state = "INVALID");
  assert.deepEqual([invalid.code, invalid.json.error.code], [3, "not_measured"]);
});

test("compare rejects an untrusted key and invalid arguments", async () => {
  using workspace = createWorkspace();
  const cases = [
    [[EXAMPLE, EXAMPLE], 3, "untrusted_key"],
    [[EXAMPLE, ...EXAMPLE_KEY_FLAGS], 2, "invalid_flag"],
    [[EXAMPLE, EXAMPLE, ...EXAMPLE_KEY_FLAGS, "--max-regression=-1"], 2, "invalid_flag"],
    [
      [EXAMPLE, workspace.write("note.json", { note: "hello" }), ...EXAMPLE_KEY_FLAGS],
      2,
      "not_a_report",
    ],
  ];
  for (const [args, status, error] of cases) {
    const { code, json } = await workspace.run(["compare", ...args, "--json"]);
    assert.deepEqual([code, json.error.code], [status, error]);
  }
});

test("export prints CSV, writes one file per vLLM result, and warns of an INVALID run", async () => {
  using workspace = createWorkspace();
  const { results } = readExampleReport();
  const csv = await workspace.run(["export", EXAMPLE, ...EXAMPLE_KEY_FLAGS]);
  assert.deepEqual(
    parse(csv.stdout, { columns: true }).map((row) => [row.engine, Number(row.ttft_p50_ms)]),
    results.map(({ engine, ttft_ms }) => [engine, ttft_ms.p50]),
  );
  const files = await workspace.run([
    "export",
    EXAMPLE,
    ...EXAMPLE_KEY_FLAGS,
    "--format",
    "vllm",
    "--out",
    "v",
  ]);
  assert.deepEqual(
    files.stdout.trim().split("\n").map((file) => JSON.parse(Deno.readTextFileSync(file)).label),
    results.map(({ engine }) => engine),
  );
  const invalidReport = await writeModifiedReport(
    workspace,
    ({ verdict }) => verdict.state = "INVALID",
  );
  const invalidExport = await workspace.run(["export", invalidReport, ...ALL_KEY_FLAGS]);
  assert.equal(invalidExport.code, 1);
  assert.match(invalidExport.stderr, /the run is INVALID/);
  assert.equal((await workspace.run(["export", invalidReport, ...EXAMPLE_KEY_FLAGS])).stdout, "");
});
