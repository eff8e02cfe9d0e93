// Measures API latency during a run, the effect of event subscribers on it, and run listing.
//
//   taskset -c 0 deno run -A tests/perf/service.ts
//
// The calibration server shares core 0 with this program. Only the service runs on core 1.
import { DatabaseSync } from "node:sqlite";
import { CALIBRATION_TIMING } from "../../lib/executor/calibration_server.ts";
import { fetchAndResetStats } from "../../lib/simulator/calibration_stats.ts";
import { createRun } from "../../lib/store/runs.ts";
import { openStore } from "../../lib/store/store.ts";
import { createWorkspace } from "../support/cli.ts";
import { sleep } from "../support/mock_engine.ts";
import { SERVE_COMMAND, spawnServer } from "../support/service.ts";
import { BUILT_IN_SERVER_COMMAND, startServer } from "./server.ts";

await using server = await startServer(BUILT_IN_SERVER_COMMAND, [0], CALIBRATION_TIMING, {
  seconds: 300,
});
const endpoint = server.url;
const STORED_RUN_COUNT = 10_000;
const ROUND_COUNT = 3;

const manifest = {
  schema: "runbind.benchmark/v1",
  subject: { model_id: "m" },
  workload: { synthetic: { input_tokens: 128, output_tokens: 100 }, requests: 1200, warmup: 0 },
  load: [{ concurrency: 200 }],
  engines: { a: { endpoint } },
};

async function measureDurationMs(operation) {
  const start = performance.now();
  await operation();
  return performance.now() - start;
}

function formatPercentiles(times) {
  const sorted = times.toSorted((a, b) => a - b);
  const formatQuantile = (fraction) => sorted[Math.ceil((sorted.length - 1) * fraction)].toFixed(1);
  return `p50 ${formatQuantile(0.5)}, p99 ${formatQuantile(0.99)}, max ${
    formatQuantile(1)
  } ms (n = ${times.length})`;
}

function fillStore(directory) {
  const store = openStore({ directory });
  store.runs.countByState();
  using database = new DatabaseSync(`${directory}/index.sqlite`);
  const insertStatement = database.prepare(
    "INSERT INTO runs (id, state, owner, document) VALUES (?, ?, '', ?)",
  );
  database.exec("BEGIN");
  for (let count = 0; count < STORED_RUN_COUNT; count++) {
    const run = { ...createRun({ source: "api", model: "m", engines: ["a"] }), state: "completed" };
    insertStatement.run(
      `${run.id.slice(0, -8)}${String(count).padStart(8, "0")}`,
      run.state,
      JSON.stringify(run),
    );
  }
  database.exec("COMMIT");
  store.close();
}

async function runRound(api, watchers) {
  await fetchAndResetStats(endpoint);
  const path = (await api.post("/v1/runs", { manifest })).headers.get("location");
  const times = [];
  if (watchers > 0) {
    let isWatching = true;
    const streams = Array.from({ length: watchers }, () => api.get(`${path}/events`));
    Promise.all(streams).then(() => isWatching = false);
    const paths = [path, "/v1/runs", "/healthz", "/metrics"];
    // Calls are sent in an open loop, so that a stall is not hidden by coordinated omission.
    for (let count = 0; isWatching; count++) {
      times.push(measureDurationMs(() => api.get(paths[count % paths.length])));
      await sleep(20);
    }
  } else {
    while ((await api.get(path)).json.finished_at === null) await sleep(2000);
  }
  const { verdict, results } = (await api.get(`${path}/report`)).json.report;
  const error = results[0].ttft_ms.mean - (await fetchAndResetStats(endpoint)).mean_ttft_ms;
  const calls = watchers > 0 ? `; API ${formatPercentiles(await Promise.all(times))}` : "";
  console.log(`${watchers} watchers: ${verdict.state}, TTFT error ${error.toFixed(2)} ms${calls}`);
}

using workspace = createWorkspace();
fillStore(workspace.directory);
await using api = await spawnServer({ RUNBIND_DATA: workspace.directory }, [
  "taskset",
  "-c",
  "1",
  ...SERVE_COMMAND,
]);

const pageTimes = [];
for (let query = ""; query !== "?cursor=null";) {
  pageTimes.push(
    await measureDurationMs(async () =>
      query = `?cursor=${(await api.get(`/v1/runs${query}`)).json.next}`
    ),
  );
}
console.log(`Each page of ${STORED_RUN_COUNT} runs: ${formatPercentiles(pageTimes)}`);
for (let count = 0; count < ROUND_COUNT; count++) {
  for (const watchers of [0, 20]) await runRound(api, watchers);
}
