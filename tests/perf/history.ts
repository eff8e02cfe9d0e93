// Measures the migration of a format 1 store of 10,000 runs, and the history routes on the result.
//
//   deno run -A tests/perf/history.ts
import { mkdirSync, writeFileSync } from "node:fs";
import process from "node:process";
import { DatabaseSync } from "node:sqlite";
import { computeMedian } from "../../lib/analysis/change_points.ts";
import { applyMigrations, MIGRATIONS } from "../../lib/store/migrations.ts";
import { createRun } from "../../lib/store/runs.ts";
import { readJsonFixture } from "../compatibility/support.ts";
import { createSeries } from "../history/seeded_series.ts";
import { createWorkspace } from "../support/cli.ts";
import { startService } from "../support/service.ts";
import { assert } from "../support/test.ts";

const RUN_COUNT = 10_000;
const TRIAL_COUNT = 5;

function createFormat1Store(directory: string): void {
  using database = new DatabaseSync(`${directory}/index.sqlite`);
  applyMigrations(database, MIGRATIONS.slice(0, 1));
  const signed = readJsonFixture("reports/baseline/report.json");
  const { model, engines, results: [result] } = signed.report;
  const values = createSeries(1, { length: RUN_COUNT, noise: 0.03, shifts: { 9900: 1.2 } });
  const sql = "INSERT INTO runs (id, state, owner, document) VALUES (?, 'completed', '', ?)";
  database.exec("BEGIN");
  for (const [index, value] of values.entries()) {
    const run = createRun({ source: "cli", model, engines: Object.keys(engines) });
    const id = run.id.slice(0, -8) + String(index).padStart(8, "0");
    database.prepare(sql).run(
      id,
      JSON.stringify({ ...run, id, state: "completed", verdict: "MEASURED" }),
    );
    result.ttft_ms.p50 = value;
    mkdirSync(`${directory}/runs/${id}`, { recursive: true });
    writeFileSync(`${directory}/runs/${id}/report.json`, JSON.stringify(signed));
  }
  database.exec("COMMIT");
}

async function printDuration(label: string, operation, trialCount = TRIAL_COUNT): Promise<void> {
  const trials = [];
  for (let trial = 0; trial < trialCount; trial++) {
    const [startMs, startUsage] = [performance.now(), process.cpuUsage()];
    const { status = 200, text } = await operation();
    const { user, system } = process.cpuUsage(startUsage);
    trials.push([performance.now() - startMs, (user + system) / 1000]);
    assert.equal(status, 200, text);
  }
  const [wallMs, cpuMs] = [0, 1].map((column) =>
    computeMedian(trials.map((trial) => trial[column])).toFixed(1).padStart(8)
  );
  console.log(`${wallMs} ms elapsed ${cpuMs} ms of CPU  ${label}`);
}

using workspace = createWorkspace();
createFormat1Store(workspace.directory);
await printDuration("the migration's transaction", () => {
  using database = new DatabaseSync(workspace.path("index.sqlite"));
  applyMigrations(database, MIGRATIONS);
  return {};
}, 1);
await using api = await startService({ env: { RUNBIND_DATA: workspace.directory } });
await printDuration("the first list, which summarizes every report", () => api.get("/v1/runs"), 1);
{
  using database = new DatabaseSync(workspace.path("index.sqlite"));
  database.exec(
    "UPDATE runs SET labels = json_object('suite', 'nightly', 'shard', '' || position % 100)",
  );
}
const [newest] = (await api.get("/v1/runs")).json.runs;
for (
  const path of [
    "/v1/runs",
    "/v1/runs?cursor=100",
    "/v1/runs?label=shard=7",
    `/v1/runs?verdict=MEASURED&since=7d&engine=${newest.engines[0]}`,
    "/v1/runs?search=synthetic+00000042",
    "/v1/trend?metric=ttft_p50_ms&label=suite=nightly",
    "/v1/trend?metric=ttft_p50_ms&limit=10000",
  ]
) await printDuration(`GET ${path}`, () => api.get(path));
const gate = { baseline: ["suite=nightly"], max_regression: 5 };
await printDuration(
  "POST /v1/runs/{id}/gate",
  () => api.post(`/v1/runs/${newest.id}/gate`, gate),
  3,
);
await printDuration("POST /v1/prune, keeping 100", () => api.post("/v1/prune", { keep: 100 }), 1);
