// Measures a coordinator's CPU time per record: `deno run -A tests/perf/coordinator.ts`. The
// coordinator, its store and NATS are real. Stub workers in another process send generated records
// over `OrderedChannel`, because one machine cannot measure requests at the rate of a fleet.
import { cpuUsage } from "node:process";
import { createFleetPoolFactory } from "../../lib/fleet/pool_factory.ts";
import { VERSION } from "../../lib/util/version.ts";
import { getEpochMs } from "../../lib/util/clock.ts";
import { serveClockRequests } from "../../lib/fleet/clock_offset.ts";
import { connectNats } from "../../lib/fleet/nats_connection.ts";
import { OrderedChannel } from "../../lib/fleet/ordered_channel.ts";
import { COORDINATOR_ADDRESS } from "../../lib/fleet/messages.ts";
import { RunNamespace } from "../../lib/fleet/run_namespace.ts";
import { openWorkQueue, pollWorkQueue } from "../../lib/fleet/work_queue.ts";
import { prepareRun } from "../../lib/runner/prepare_run.ts";
import { executeLocalRun } from "../../lib/runner/local_run.ts";
import { openStore } from "../../lib/store/store.ts";
import { sleep, startMockEngine } from "../support/mock_engine.ts";
import { createRunInput, runPipeline } from "../support/pipeline.ts";
import { createTemporaryDirectory } from "../support/temporary_directory.ts";
import { startNats } from "../fleet/support.ts";

/** `results` is per worker and update. The last case isolates the fixed cost of a worker. */
const CASES = [
  { tokens: 1, workers: 4, results: 250 },
  { tokens: 128, workers: 4, results: 90 },
  { tokens: 1024, workers: 4, results: 12 },
  { tokens: 1, workers: 32, results: 1 },
];
const [UPDATE_COUNT, UPDATE_INTERVAL_MS, REPEAT_COUNT] = [70, 50, 3];

async function runStubWorker(nats, id, { tokens, results }, sampleRecord) {
  const queue = await openWorkQueue(nats);
  let runId;
  while (!runId) runId = await pollWorkQueue(queue);
  const namespace = await RunNamespace.open(nats, runId);
  const generateGapMs = () => Math.round(10_000 + Math.random() * 10_000) / 1000;
  const lines = Array.from({ length: results }, (_, index) => {
    const gaps_ms = Array.from({ length: tokens - 1 }, generateGapMs);
    return `${JSON.stringify({ ...sampleRecord, index, gaps_ms, output_tokens: tokens })}\n`;
  }).join("");
  const readController = new AbortController();

  async function onMessage({ kind, id, method }) {
    if (kind === "dismiss") return readController.abort();
    for (let index = 0; method === "run" && index < UPDATE_COUNT; index++) {
      channel.send({ kind: "event", id, value: { lines, in_flight: 0 } });
      await sleep(UPDATE_INTERVAL_MS);
    }
    const value = {
      results: results * UPDATE_COUNT,
      duration_ms: UPDATE_COUNT * UPDATE_INTERVAL_MS,
      stalls_ms: [],
    };
    channel.send({ kind: "result", id, value });
  }
  const channel = new OrderedChannel(namespace, id, COORDINATOR_ADDRESS, {
    onMessage,
    onDisconnect() {},
    isSendingLoad: () => false,
  });
  serveClockRequests(namespace, id, getEpochMs);
  channel.send({ kind: "join", id, version: VERSION, cores: 1, header_names: [] });
  for await (const batch of namespace.readBatches(id, readController.signal)) {
    channel.receive(batch);
  }
  channel.send({ kind: "leave", reason: "dismissed" });
  await channel.close();
}

/** The whole process's CPU time from the first result to the last. */
async function measureCpuPerRecord(nats, engine, store, testCase, sampleRecord) {
  const stubProcess = new Deno.Command(Deno.execPath(), {
    args: ["run", "-A", import.meta.filename, JSON.stringify([nats.url, testCase, sampleRecord])],
  }).spawn();
  const prepared = await prepareRun(
    createRunInput(engine.url, { workload: { requests: undefined, duration_seconds: 60 } }),
  );
  let [initialUsage, usage, bytes] = [undefined, undefined, 0];
  const { signed: { report } } = await executeLocalRun(store, prepared, {
    fleet: createFleetPoolFactory({ url: nats.url, workers: testCase.workers }),
    writeResults(lines) {
      usage = cpuUsage(initialUsage ??= cpuUsage());
      bytes += lines.length;
    },
  }).finally(() => stubProcess.kill());
  await stubProcess.status;
  const count = report.results[0].requests.ok;
  if (count !== testCase.workers * testCase.results * UPDATE_COUNT) {
    throw new Error("records were lost");
  }
  return { cpuMicros: (usage.user + usage.system) / count, bytes: Math.round(bytes / count) };
}

if (Deno.args.length > 0) {
  const [url, testCase, sampleRecord] = JSON.parse(Deno.args[0]);
  const nats = await connectNats(url, {}, "stub workers");
  for (let index = 0; index < testCase.workers; index++) {
    runStubWorker(nats, `w${index}`, testCase, sampleRecord);
  }
} else {
  await using nats = await startNats();
  await using engine = await startMockEngine();
  const { lines: [sampleRecord] } = await runPipeline(engine.url, {});
  for (const testCase of CASES) {
    using directory = createTemporaryDirectory();
    const store = openStore({ directory: directory.path });
    const runs = [];
    while (runs.length < REPEAT_COUNT) {
      runs.push(await measureCpuPerRecord(nats, engine, store, testCase, sampleRecord));
    }
    store.close();
    const costs = runs.map(({ cpuMicros }) => cpuMicros).sort((a, b) => a - b).map((cpuMicros) =>
      cpuMicros.toFixed(1)
    );
    console.log(
      `${testCase.workers} workers, ${
        testCase.workers * testCase.results * 1000 / UPDATE_INTERVAL_MS
      } results/s of ` +
        `${testCase.tokens} tokens and ${runs[0].bytes} bytes: ${costs.join(", ")} µs of CPU each`,
    );
  }
}
