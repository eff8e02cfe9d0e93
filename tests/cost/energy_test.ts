import * as fc from "fast-check";
import { computeEnergyRates } from "../../lib/analysis/energy.ts";
import { PowerSeries } from "../../lib/engines/power_series.ts";
import { assert, test } from "../support/test.ts";
import { formatAmdLine, formatDcgmLine, formatEnergyCounters } from "./exporter_samples.ts";

/**
 * Scrapes once a second an exporter that refreshes every `interval` s, first at `phase` s.
 * `formatText` receives the time of the latest refresh and of the scrape; null fails the scrape.
 */
function measure(formatText, { seconds = 200, interval = 30, phase = 10.5, deployment = {} } = {}) {
  const series = new PowerSeries(deployment);
  for (let time = 0; time <= seconds; time++) {
    const text = formatText(phase + Math.floor((time - phase) / interval) * interval, time);
    if (text === null) series.addFailure("HTTP 503", 0);
    else series.addScrape([text].flat(), time * 1000, time * 1000);
  }
  return series.measureEnergy(0, seconds * 1000);
}

/** The counter of a GPU that draws 60 W before the step and `watts` during it. */
const getJoules = (time, watts) => 1e6 + time * (time < 0 ? 60 : watts);
const formatTwoGpus = (time) => formatEnergyCounters([getJoules(time, 400), getJoules(time, 300)]);
const getWatts = ({ window }) => window.joules / (window.to_ms - window.from_ms) * 1000;

test("energy is the counters' increase between refreshes inside the step", () => {
  // Refreshes at 10.5, 40.5, ..., 190.5 s. Without the first: 150 s × 700 W.
  assert.deepEqual(measure(formatTwoGpus), {
    window: { from_ms: 40_500, to_ms: 190_500, joules: 105_000 },
    metric: "DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION",
    gpuCount: 2,
    refreshMs: 30_000,
  });
});

test("mean power is within 5% at any phase and collector delay, from 5 refresh intervals on", async () => {
  const fraction = fc.double({ min: 0, max: 0.999, noNaN: true });
  await fc.assert(
    fc.property(fc.integer({ min: 150, max: 400 }), fraction, fraction, (seconds, phase, delay) => {
      const formatDelayed = (time) => formatTwoGpus(time - 30 * delay);
      const measurement = measure(formatDelayed, { seconds, phase: 30 * phase });
      assert.ok(Math.abs(getWatts(measurement) / 700 - 1) < 0.05);
    }),
    { seed: 1, numRuns: 40 },
  );
});

test("GPUs that refresh at different times are measured over one window", () => {
  const formatText = (refreshTime, time) => {
    const otherTime = 20.5 + Math.floor((time - 20.5) / 30) * 30;
    return formatEnergyCounters([getJoules(refreshTime, 400), getJoules(otherTime, 300)]);
  };
  // The second GPU's usable refreshes span 50.5 to 170.5 s: 120 s × 700 W.
  assert.deepEqual(measure(formatText).window, { from_ms: 50_500, to_ms: 170_500, joules: 84_000 });
});

test("MIG instances count once, and a counter is preferred to a gauge", () => {
  const formatText = (time) =>
    [1, 2, 7].map((id) => `,GPU_I_PROFILE="2g.20gb",GPU_I_ID="${id}"`).map((labels) =>
      formatDcgmLine("POWER_USAGE", 0, 123, labels) +
      formatDcgmLine("TOTAL_ENERGY_CONSUMPTION", 0, getJoules(time, 400) * 1000, labels)
    ).join("");
  assert.equal(getWatts(measure(formatText)), 400);
});

test("AMD's counter is in µJ, has any prefix, may exceed 2^53, and counts on partition 0", () => {
  for (const prefix of ["", "amd_"]) {
    const formatText = (time) =>
      [[0, "0"], [1, "1"], [2, "NA"]].map(([gpu, partition]) =>
        formatAmdLine(`${prefix}gpu_energy_consumed`, gpu, 1e16 + time * 500e6, partition)
      ).join("");
    assert.equal(measure(formatText).window.joules, 2 * 500 * 150);
  }
});

test("one of AMD's alternative gauges is integrated, and a constant GPU is included", () => {
  const formatText = (time) =>
    formatAmdLine("amd_gpu_energy_consumed", 0, 0) +
    formatAmdLine("amd_gpu_package_power", 0, 0) +
    ["amd_gpu_average_package_power", "amd_gpu_power_usage"]
      .map((name) => formatAmdLine(name, 0, 299.5 + time) + formatAmdLine(name, 1, 750)).join("");
  const { window, metric } = measure(formatText, { interval: 10 });
  assert.equal(metric, "gpu_average_package_power");
  // The first GPU rises linearly from 310 W at 10.5 s to 490 W at 190.5 s.
  assert.deepEqual(window, { from_ms: 10_500, to_ms: 190_500, joules: (400 + 750) * 180 });
});

test("power_gpus selects among the exporter's GPUs", () => {
  assert.equal(getWatts(measure(formatTwoGpus, { deployment: { gpus: 1, power_gpus: [1] } })), 300);
});

test("the exporters of several nodes are added, and each must have the metric", () => {
  const measureNodes = (formatTexts, fields?) =>
    measure(formatTexts, { deployment: { power_metrics: ["http://a", "http://b"], ...fields } });
  const formatAmdNode = (time, watts) =>
    [0, 1].map((gpu) => formatAmdLine("gpu_energy_consumed", gpu, getJoules(time, watts) * 1e6))
      .join("");
  // The nodes have the same labels, and no UUID.
  const formatNodes = (time) => [formatAmdNode(time, 400), formatAmdNode(time, 100)];
  assert.equal(getWatts(measureNodes(formatNodes, { gpus: 4 })), 1000);
  assert.equal(getWatts(measureNodes(formatNodes, { power_gpus: [1] })), 500);
  assert.equal(getWatts(measureNodes((time) => [time, time].map(formatTwoGpus))), 700);
  assert.equal(
    measureNodes((time) => [formatTwoGpus(time), formatAmdNode(time, 100)]).reason,
    "exporter 2 has no DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION",
  );
});

test("a counter is not affected by failed scrapes, even those that hide a refresh", () => {
  const formatText = (refreshTime, time) =>
    time > 35 && time < 65 ? null : formatTwoGpus(refreshTime);
  assert.deepEqual(measure(formatText).window, { from_ms: 70_500, to_ms: 190_500, joules: 84_000 });
});

test("energy that cannot be measured has a reason and no window", () => {
  const formatGauge = (time) => formatDcgmLine("POWER_USAGE", 0, 300 + time);
  const cases = [
    [formatTwoGpus, { seconds: 100 }, /lasted 100 s .* change every 30 s.* 5 refresh intervals/],
    [formatTwoGpus, { seconds: 20 }, /changed at most once/],
    [formatGauge, {}, /11 refresh intervals/],
    [(time) => formatEnergyCounters([time < 100 ? 1e6 + time : time]), {}, /counter was reset/],
    [formatTwoGpus, { deployment: { gpus: 1 } }, /has 2 GPUs, but gpus is 1; select/],
    [
      formatTwoGpus,
      { deployment: { gpus: 4 } },
      /has 2 GPUs, but gpus is 4; list the exporter of each node/,
    ],
    [formatTwoGpus, { deployment: { power_gpus: [1, 5] } }, /no power metric for GPU 5/],
    [
      (time) => time < 60 ? formatTwoGpus(time) : formatEnergyCounters([getJoules(time, 400)]),
      {},
      /too few timely values/,
    ],
    [(time) => time < 110 ? formatTwoGpus(time) : null, { seconds: 600 }, /too few timely values/],
    [(time) => time < 150 ? formatGauge(time) : null, { interval: 2 }, /50 of 201 scrapes failed/],
    [() => null, {}, /the scrape of the exporter failed \(HTTP 503\)/],
    [() => "vllm:num_requests_waiting 0\n", {}, /no DCGM or AMD power metric/],
    [() => formatDcgmLine("POWER_USAGE", 0, 140737488355328), {}, /no DCGM or AMD power metric/],
  ];
  for (const [formatText, options, expectedReason] of cases) {
    const { window, reason } = measure(formatText, options);
    assert.match(reason ?? "", expectedReason);
    assert.equal(window, undefined);
  }
});

test("joules are divided by the tokens generated inside each repeat's window", () => {
  const createSample = (generationStartMs, endMs, ok = true) => (
    { ok, generationStartMs, endMs, inputTokens: 300, outputTokens: 100 }
  );
  const repeats = [
    [createSample(0, 2000), createSample(1000, 2000), createSample(1000, 2000, false)],
    [createSample(0, 4000), createSample(5000, 6000)],
  ];
  const windows = [
    { from_ms: 1000, to_ms: 3000, joules: 900 },
    { from_ms: 2000, to_ms: 4000, joules: 700 },
  ];
  // The windows hold 0.5 + 1 and 0.5 requests: 200 output tokens and 800 in total.
  assert.deepEqual(computeEnergyRates(windows, repeats, { e2e_ms: { p50: 1000 } }), {
    mean_watts: 400,
    joules_per_output_token: 8,
    joules_per_total_token: 2,
    joules_per_request: 800,
  });
});
