import { estimateSearchLoads } from "../../lib/analysis/capacity_search.ts";
import {
  describeCapacityThroughput,
  getCapacityThroughput,
} from "../../lib/analysis/describe_capacity.ts";
import { SampleAccumulator } from "../../lib/analysis/sample_accumulator.ts";
import { createProgressLog } from "../../lib/cli/progress_line.ts";
import { formatSearchEstimate } from "../../lib/cli/search_text.ts";
import { prepareRun } from "../../lib/runner/prepare_run.ts";
import { createStepProgress } from "../../lib/runner/step_progress.ts";
import { createRunInput, runPipeline } from "../support/pipeline.ts";
import { startEngine, startService, waitUntil } from "../support/service.ts";
import { assert, test } from "../support/test.ts";

/** Request `index` has a TTFT of `index` ms. */
function createStatus(recordCount, step, fields) {
  const samples = new SampleAccumulator(null);
  for (let index = 0; index < recordCount; index++) {
    const times = { due_ms: 0, sent_ms: 0, held_ms: 0, ttft_ms: index, e2e_ms: index + 90 };
    samples.add({ ...times, outcome: "ok", tpot_ms: 10, output_tokens: 10, gaps_ms: [] });
  }
  const defaults = { engine: "a", step: 0, repeat: 0, requests: 4000, planned_seconds: null };
  return {
    step: { ...defaults, load: { concurrency: 4 }, ...step },
    samples,
    inFlightCount: 4,
    elapsedSeconds: 30,
    stepNumber: 1,
    laterSteps: [],
    ...fields,
  };
}

test("live percentiles cover the latest 1,000 requests, and p99 needs 100", () => {
  const { ttft_ms, e2e_ms } = createStepProgress(createStatus(1500));
  assert.deepEqual(ttft_ms, { p50: 500 + 999 * 0.5, p99: 1489.01 });
  assert.equal(e2e_ms.p50, 999.5 + 90);
  assert.deepEqual(createStepProgress(createStatus(99)).ttft_ms, { p50: 49, p99: null });
  assert.deepEqual(createStepProgress(createStatus(0)).ttft_ms, { p50: null, p99: null });
});

test("the remaining time follows a schedule, or is extrapolated in a closed loop", () => {
  const getRemaining = (...parameters) => {
    const progress = createStepProgress(createStatus(...parameters));
    return [progress.remaining_seconds, progress.run_remaining_seconds];
  };
  const scheduled = { load: { rate: 40 }, planned_seconds: 100 };
  assert.deepEqual(getRemaining(1000), [90, 90]);
  assert.deepEqual(getRemaining(0), [null, null]);
  assert.deepEqual(getRemaining(1000, {}, { durationSeconds: 40 }), [10, 10]);
  assert.deepEqual(getRemaining(10, scheduled, { laterSteps: [scheduled] }), [70, 170]);
  assert.deepEqual(getRemaining(2000, scheduled, { elapsedSeconds: 120 }), [120, 120]);
  const unplanned = { laterSteps: [{ planned_seconds: null }] };
  assert.deepEqual(getRemaining(10, scheduled, unplanned), [70, null]);
  assert.deepEqual(getRemaining(10, scheduled, { laterSteps: undefined }), [70, null]);
});

test("redirected progress has a line for each step and for every 5 seconds", () => {
  const lines = [];
  let nowMs = 0;
  const logProgress = createProgressLog((line) => lines.push(line), () => nowMs);
  const first = createStepProgress(createStatus(1000));
  for (; nowMs <= 10_000; nowMs += 200) logProgress(first);
  logProgress({ ...first, step_number: 2, step_count: 3 });
  const details = "a, concurrency 4  1,000/4,000  90 s left  TTFT p50 499.5 p99 989.0 ms  " +
    "TPOT p50 10 p99 10 ms  333.3 tok/s  4 in flight";
  assert.deepEqual(lines, ["a, concurrency 4", details, details, "[2/3] a, concurrency 4"]);
});

test("a ramp's progress has its current load, counts disconnects, and ends with the drain", () => {
  const formatDetails = (stage, elapsedSeconds) => {
    const load = { stages: [{ duration_seconds: 80, ...stage }] };
    const fields = { elapsedSeconds, durationSeconds: 80 };
    const status = createStatus(3, { load, planned_seconds: 80 }, fields);
    status.samples.add({ outcome: "disconnected", planned_disconnect: true });
    let line, nowMs = 0;
    const logProgress = createProgressLog((text) => line = text, () => nowMs);
    for (; nowMs <= 5000; nowMs += 5000) logProgress(createStepProgress(status));
    return line.split("  ").slice(1, 4);
  };
  const range = { from: 10, to: 90 };
  assert.deepEqual(formatDetails({ rate: range }, 30), ["at 40 req/s", "4/4,000", "50 s left"]);
  assert.deepEqual(formatDetails({ rate: range }, 85), ["at 90 req/s", "4/4,000", "draining"]);
  assert.equal(formatDetails({ concurrency: { from: 1, to: 4 } }, 30)[0], "at 2");
});

test("step numbers count every load and repeat", async () => {
  await using engine = startEngine();
  const positions = new Set();
  await runPipeline(engine.url, { load: [{ concurrency: 1 }, { concurrency: 2 }], repeats: 2 }, {
    onProgress: ({ phase, step_number, step_count }) =>
      phase === "measuring" && positions.add(`${step_number}/${step_count}`),
  });
  assert.deepEqual([...positions], ["1/4", "2/4", "3/4", "4/4"]);
});

test("/metrics has the current step's figures, and none after the run", async () => {
  await using engine = startEngine();
  await using api = await startService();
  engine.hold(2);
  const { id } = (await api.post("/v1/runs", { manifest: engine.createManifest() })).json;
  const getRun = async () => (await api.get(`/v1/runs/${id}`)).json;
  const getSamples = async () =>
    (await api.get("/metrics")).text.split("\n").filter((line) => /^runbind_bench_/.test(line));
  await waitUntil("progress", async () => (await getRun()).progress?.ok === 2);
  const { progress } = await getRun();
  const labels = `run="${id}",engine="${progress.engine}"`;
  const samples = await getSamples();
  assert.ok(samples.includes(`runbind_bench_requests{${labels},outcome="ok"} 2`));
  assert.ok(samples.includes(`runbind_bench_requests{${labels},outcome="disconnected"} 0`));
  const seconds = progress.e2e_ms.p50 / 1000;
  assert.ok(samples.includes(`runbind_bench_e2e_seconds{${labels},percentile="p50"} ${seconds}`));
  assert.ok(!samples.some((line) => line.includes("p99")));
  engine.release();
  await waitUntil("an empty list of samples", async () => (await getSamples()).length === 0);
});

test("a search on a trace estimates its duration for three capacities", async () => {
  // Geometric bisection of 1 to 4 around a capacity of 2, then the confirming step.
  const speedups = [1, 4, 2, 2.83, 2.38, 2.18, 2];
  assert.deepEqual(estimateSearchLoads({ speedup: 1 }, 2).map(({ speedup }) => speedup), speedups);
  const trace = [0, 600_000].map((timestamp) => ({ timestamp, input_length: 8, output_length: 2 }));
  const fields = { trace, slo: { ttft_ms: 100 }, search: {}, repeats: 2 };
  const prepareSearch = async (load) =>
    (await prepareRun(createRunInput("http://127.0.0.1:1", { ...fields, load: [load] }))).summary;
  const summary = await prepareSearch({ speedup: 1 });
  const expectedSeconds = 2 * speedups.reduce((sum, speedup) => sum + 600 / speedup, 0);
  assert.ok(Math.abs(summary.search.estimates[1].seconds - expectedSeconds) < 1e-6);
  const lines = formatSearchEstimate(summary);
  assert.match(lines[0], /starts with 10 min at 1× trace speed/);
  assert.equal(lines[2], "  69.6 min if the capacity is 2× trace speed");
  assert.match(
    formatSearchEstimate(await prepareSearch({ concurrency: 2 }))[0],
    /sends 2 requests/,
  );
});

test("a capacity has the steady rates of its last MEASURED step", () => {
  const createRates = (rate) => ({
    duration_seconds: 10,
    requests_per_second: rate,
    input_tokens_per_second: 100 * rate,
    output_tokens_per_second: 10 * rate,
  });
  const createStep = (engine, concurrency, state, rate) => ({
    engine,
    state,
    load: { concurrency },
    throughput: { ...createRates(rate - 1), steady: createRates(rate) },
  });
  const results = [
    createStep("a", 8, "MEASURED", 3),
    createStep("a", 8, "MEASURED", 4),
    createStep("a", 8, "INVALID", 5),
    createStep("a", 9, "MEASURED", 6),
    createStep("b", 8, "MEASURED", 7),
  ];
  assert.equal(
    describeCapacityThroughput({ engine: "a", load: { concurrency: 8 } }, { results }),
    "4 req/s, 40 output tokens/s, 400 input tokens/s",
  );
  assert.equal(getCapacityThroughput({ engine: "a", load: null }, { results }), null);
});
