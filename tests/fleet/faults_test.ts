import { join } from "node:path";
import { computeSha256 } from "../../lib/util/hash.ts";
import { collectOutput, createWorkspace, spawnCli } from "../support/cli.ts";
import { sendCompletion, sleep, startMockEngine } from "../support/mock_engine.ts";
import { runPipeline } from "../support/pipeline.ts";
import { waitUntil } from "../support/service.ts";
import { assert, test } from "../support/test.ts";
import {
  connectNatsClient,
  createSenderOptions,
  getRequestsBySender,
  sendDelayedCompletion,
  startFleet,
} from "./support.ts";

const TWO_WORKERS = [createSenderOptions("w0"), createSenderOptions("w1")];
/** Lasts longer than the test unless it is stopped. */
const LONG_RUN = { workload: { requests: 10_000 }, load: [{ concurrency: 2 }] };
const createLongBenchArgs = (engine, fleet) => [
  ...["bench", "--url", engine.url, "--requests", 10_000, "--concurrency", 2, "--warmup", 0],
  ...["--input-tokens", 8, "--output-tokens", 2, "--json", ...fleet.flags],
];
const waitForBothWorkers = (engine) =>
  waitUntil(
    "both workers' load",
    () => ["w0", "w1"].every((name) => getRequestsBySender(engine, name).length > 9),
  );

async function assertNoMoreRequests(engine) {
  // A request that was already sent may still be in transit.
  await sleep(200);
  const initialCount = engine.posts.length;
  await sleep(400);
  assert.equal(engine.posts.length, initialCount);
}

async function assertLosesWorker(signal, reason) {
  await using fleet = await startFleet(...TWO_WORKERS);
  await using engine = await startMockEngine(sendDelayedCompletion);
  const runPromise = runPipeline(engine.url, LONG_RUN, fleet.options);
  await waitForBothWorkers(engine);
  await fleet.workers[0].stop(signal);
  const { report, result, lines } = await runPromise;

  assert.equal(report.verdict.state, "INVALID");
  assert.equal(result.stopped, "worker_lost");
  const lost = Object.fromEntries(report.workers.map(({ id, lost }) => [id, lost]));
  assert.match(lost.w0, reason);
  assert.equal(lost.w1, undefined);
  // Request indexes alternate between the workers, so both parities mean records from both.
  const okRecords = lines.filter(({ outcome }) => outcome === "ok");
  assert.deepEqual(new Set(okRecords.map(({ index }) => index % 2)), new Set([0, 1]));
  assert.equal(result.requests.ok, okRecords.length);
  assert.equal(new Set(engine.posts.map(({ text }) => text)).size, engine.posts.length);
  await assertNoMoreRequests(engine);
}

async function assertCoordinatorKillStopsWorkers() {
  await using fleet = await startFleet(...TWO_WORKERS);
  await using engine = await startMockEngine(sendDelayedCompletion);
  using workspace = createWorkspace();
  const coordinator = spawnCli(workspace.directory, createLongBenchArgs(engine, fleet));
  await waitForBothWorkers(engine).finally(() => coordinator.kill("SIGKILL"));
  await collectOutput(coordinator);
  for (const worker of fleet.workers) await worker.waitForOutput(/"left".*lost the coordinator/);
  await assertNoMoreRequests(engine);

  // The purge simulates the expiry of the run's messages.
  await using client = await connectNatsClient(fleet.nats);
  const streamName = (await client.listStreams()).find((name) => name.startsWith("runbind_run_"));
  await client.manager.streams.purge(streamName);
  assert.equal((await runPipeline(engine.url, {}, fleet.options)).result.requests.ok, 1);
  assert.deepEqual(await client.listStreams(), ["runbind_seats"]);
}

async function assertNatsLossStopsRun() {
  await using fleet = await startFleet(...TWO_WORKERS);
  await using engine = await startMockEngine(sendDelayedCompletion);
  let hasResults = false;
  const onProgress = ({ ok }) => hasResults ||= ok > 0;
  const runPromise = runPipeline(engine.url, LONG_RUN, { ...fleet.options, onProgress });
  await waitForBothWorkers(engine);
  await waitUntil("a result to reach the coordinator", () => hasResults);
  await fleet.nats.kill();
  const { report, result } = await runPromise;
  assert.equal(report.verdict.state, "INVALID");
  assert.ok(result.requests.ok > 0);
  for (const worker of fleet.workers) await worker.waitForOutput(/"left"/);
  await assertNoMoreRequests(engine);

  Deno.removeSync(fleet.nats.data, { recursive: true });
  await fleet.nats.start();
  for (const worker of fleet.workers) await worker.waitForOutput(/"left"[^]*"ready"/);
  assert.equal((await runPipeline(engine.url, {}, fleet.options)).result.requests.ok, 1);
}

test("a heartbeat timeout detects a failed peer", async (t) => {
  // The cases mostly wait for timeouts, so they run concurrently.
  const cases = Object.entries({
    "a killed worker makes the run INVALID, keeps its results and is not replayed": () =>
      assertLosesWorker("SIGKILL", /no heartbeat/),
    "a killed coordinator's workers stop sending, and serve the next run":
      assertCoordinatorKillStopsWorkers,
    "a NATS outage stops the run, and workers reconnect to an empty server": assertNatsLossStopsRun,
  }).map(([name, runCase]) => [name, Promise.allSettled([runCase()])]);
  for (const [name, settled] of cases) {
    await t.test(name, async () => assert.ifError((await settled)[0].reason));
  }
});

test("a worker that is shut down does not report its step as complete", () =>
  assertLosesWorker("SIGTERM", /shut down/));

test("a NATS restart during a run neither loses nor duplicates a request", async () => {
  await using fleet = await startFleet(...TWO_WORKERS);
  await using engine = await startMockEngine(sendDelayedCompletion);
  const fields = { workload: { requests: 120 }, load: [{ concurrency: 2 }, { concurrency: 8 }] };
  const runPromise = runPipeline(engine.url, fields, fleet.options);
  await waitForBothWorkers(engine);
  await fleet.nats.kill();
  const initialCount = engine.posts.length;
  await waitUntil("load during the outage", () => engine.posts.length > initialCount + 20);
  await fleet.nats.start();
  const { report, lines } = await runPromise;

  assert.deepEqual(report.results.map(({ stopped }) => stopped), [null, null]);
  assert.deepEqual(
    lines.map(({ step, index, outcome }) => [step, index, outcome]),
    Array.from({ length: 240 }, (_, index) => [Math.floor(index / 120), index % 120, "ok"]),
  );
  assert.equal(engine.posts.length, 240);
});

test("SIGINT stops every worker, and the partial results are signed", async () => {
  await using fleet = await startFleet(...TWO_WORKERS);
  // Each worker's tenth request hangs, so only a cancellation can end the step.
  await using engine = await startMockEngine((reply, post) =>
    getRequestsBySender(engine, post.headers["x-sender"]).length < 10 && sendCompletion(reply, post)
  );
  using workspace = createWorkspace();
  const coordinator = spawnCli(workspace.directory, createLongBenchArgs(engine, fleet));
  await waitForBothWorkers(engine).finally(() => coordinator.kill("SIGINT"));
  const { code, json: { report: { results: [result], workers } } } = await collectOutput(
    coordinator,
  );

  assert.deepEqual([code, result.state, result.stopped], [1, "INVALID", "cancelled"]);
  assert.deepEqual([result.requests.ok, result.requests.cancelled], [18, 2]);
  assert.ok(workers.every(({ lost }) => !lost));
  for (const worker of fleet.workers) await worker.waitForOutput(/"left".*dismissed/);
  assert.equal(engine.posts.length, 20);
});

test("workers whose wall clocks are skewed by 5 s start at the same time", async () => {
  const deno = ["--preload", join(import.meta.dirname, "skewed_clock.ts")];
  await using fleet = await startFleet(
    createSenderOptions("w0"),
    { ...createSenderOptions("w1"), deno, env: { CLOCK_OFFSET_MS: "5000" } },
    { ...createSenderOptions("w2"), deno, env: { CLOCK_OFFSET_MS: "-5000", CLOCK_STEPPED: "1" } },
  );
  const arrivals = new Map();
  await using engine = await startMockEngine(async (reply, post) => {
    arrivals.set(await computeSha256(post.text), performance.now());
    sendCompletion(reply, post);
  });
  const fields = { workload: { requests: 12 }, load: [{ rate: 30 }] };
  const { report, lines } = await runPipeline(engine.url, fields, fleet.options);

  for (const { id, clock_offset_ms, clock_uncertainty_ms } of report.workers) {
    const error = clock_offset_ms - { w0: 0, w1: 5000, w2: -5000 }[id];
    assert.ok(Math.abs(error) <= clock_uncertainty_ms + 5, JSON.stringify(report.workers));
  }
  // An uncorrected offset would shift a third of the requests by 5 s.
  const startTimes = lines.map(({ request_sha256, sent_ms }) =>
    arrivals.get(request_sha256) - sent_ms
  );
  assert.equal(startTimes.length, 12);
  assert.ok(Math.max(...startTimes) - Math.min(...startTimes) < 2500, String(startTimes));
  assert.ok(lines.every(({ sent_ms, due_ms }) => sent_ms >= due_ms && sent_ms < due_ms + 2500));
});
