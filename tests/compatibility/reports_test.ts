import { parse as parseCsv } from "csv-parse/sync";
import { createWorkspace } from "../support/cli.ts";
import { startService } from "../support/service.ts";
import { assert, test } from "../support/test.ts";
import { startScriptedEngine } from "./scripted_engine.ts";
import { assertSuperset, getFixturePath, readFixture, readJsonFixture } from "./support.ts";

const FLAGS = readJsonFixture("flags.json");
const HTML_CASES = ["failures", "sessions", "slo", "repeats", "search", "declared", "fleet"];
const KEY_FLAGS = ["--key", getFixturePath("public.pem")];
const key = readFixture("public.pem");

test("0.1.0 reports verify over REST, with metrics recomputed from results", async (context) => {
  await using service = await startService();
  const files = [
    ...Object.keys(FLAGS).map((name) => [name, "report.json"]),
    ...HTML_CASES.map((name) => [name, "report.html.gz"]),
  ];
  for (const [name, file] of files) {
    await context.test(`${name}/${file}`, async () => {
      const report = readFixture(`reports/${name}/${file}`);
      const results = readFixture(`reports/${name}/results.jsonl`);
      const { status, text, json } = await service.post("/v1/verify", { report, results, key });
      assert.equal(status, 200, text);
      assert.ok(json.checks.includes("metrics"), text);
      assert.deepEqual(json.verdict, readJsonFixture(`reports/${name}/report.json`).report.verdict);
    });
  }
});

test("verify prints a 0.1.0 output directory or HTML report", async () => {
  using workspace = createWorkspace();
  const html = workspace.write("report.html", readFixture("reports/search/report.html.gz"));
  for (const path of [getFixturePath("reports/declared"), html]) {
    const { code, stdout, stderr } = await workspace.run(["verify", path, ...KEY_FLAGS]);
    assert.equal(code, 0, stdout + stderr);
    assert.match(stdout, /MEASURED[^]*Verified/);
    assert.doesNotMatch(stdout, /undefined|NaN/);
  }
});

test("0.1.0 reports export with the values that 0.1.0 exported", async () => {
  using workspace = createWorkspace();
  for (const [name, expectedCode] of [["slo", 0], ["repeats", 0], ["failures", 1]]) {
    const args = ["export", getFixturePath(`reports/${name}`), ...KEY_FLAGS, "--format"];
    const [csv, vllm] = await Promise.all(
      ["csv", "vllm"].map((format) => workspace.run([...args, format])),
    );
    assert.deepEqual([csv.code, vllm.code], [expectedCode, expectedCode], csv.stderr);
    assertSuperset(
      parseCsv(csv.stdout, { columns: true }),
      parseCsv(readFixture(`reports/${name}/export.csv`), { columns: true }),
    );
    assertSuperset(vllm.json, readJsonFixture(`reports/${name}/export.json`));
  }
});

test("a 0.1.0 timed replay exports no request rate, since its report has none", async () => {
  using workspace = createWorkspace();
  const args = ["export", getFixturePath("reports/timed"), ...KEY_FLAGS, "--format", "vllm"];
  const [expected] = readJsonFixture("reports/timed/export.json");
  assertSuperset((await workspace.run(args)).json, [{
    ...expected,
    request_rate: null,
    burstiness: null,
  }]);
});

test("0.1.0 reports compare with each other", async () => {
  await using service = await startService();
  const compareFixtures = async (...names) => {
    const reports = names.map((name) => readJsonFixture(`reports/${name}/report.json`));
    const { status, text, json } = await service.post("/v1/compare", { reports, key });
    assert.equal(status, 200, text);
    return json;
  };
  const getTtftRatio = ({ metrics }) =>
    metrics.find(({ metric }) => metric === "ttft_p50_ms").ratio;
  for (const name of ["slo", "repeats", "sessions", "timed", "declared"]) {
    const { comparisons } = await compareFixtures(name, name);
    assert.deepEqual([...new Set(comparisons.map(getTtftRatio))], [1], name);
  }
  assert.equal((await compareFixtures("search", "search")).capacities[0].ratio, 1);

  const [baselineTtft, fleetTtft] = ["baseline", "fleet"].map((name) =>
    readJsonFixture(`reports/${name}/report.json`).report.results[0].ttft_ms.p50
  );
  const { comparisons } = await compareFixtures("baseline", "fleet");
  assert.ok(Math.abs(getTtftRatio(comparisons[0]) - fleetTtft / baselineTtft) < 0.001);
});

test("a 0.1.0 baseline compares with a new run of the same flags", async () => {
  using workspace = createWorkspace();
  await using engine = await startScriptedEngine();
  const { report: baseline } = readJsonFixture("reports/baseline/report.json");
  const args = ["bench", ...FLAGS.baseline, "--url", engine.url, "--salt", baseline.salt, "--json"];
  let report, directory;
  // A run is INVALID if the machine is too busy to time it.
  for (let attempt = 0; attempt < 5 && report?.verdict.state !== "MEASURED"; attempt++) {
    directory = `run${attempt}`;
    report = (await workspace.run([...args, "--out", directory])).json.report;
  }
  for (const digest of ["workload_sha256", "requests_sha256"]) {
    assert.equal(report.results[0].binding[digest], baseline.results[0].binding[digest]);
  }
  const { code, stdout, json } = await workspace.run([
    ...["compare", getFixturePath("reports/baseline"), directory, "--json"],
    ...[
      ...KEY_FLAGS,
      "--key",
      workspace.write("current.pem", (await workspace.run(["keygen"])).stdout),
    ],
  ]);
  assert.equal(code, 0, stdout);
  assert.equal(json.comparisons.length, 1);
  assert.ok(json.comparisons[0].metrics.some(({ metric }) => metric === "ttft_p50_ms"), stdout);
});
