import { formatTable } from "../perf/table.ts";
import { assert, test } from "../support/test.ts";

const createSample = (ttft_ms, overrides = {}) => ({
  reported: { ttft_ms, ...overrides },
  server: { mean_ttft_ms: 50, events: 1e6 },
  cpu_seconds: 1,
});
const createToolResults = (name, kind, workload, ...samples) => ({
  name,
  kind,
  rounds: samples.map((sample) => ({ [workload]: sample })),
});
const formatRow = (title, ...results) =>
  formatTable(results).split("\n").find((line) => line.startsWith(`| ${title}`));

test("the table shows medians, and compares runbind with the best tool of each kind", () => {
  const samples = [createSample(54), createSample(90, { state: "INVALID" }), createSample(51)];
  const line = formatRow(
    "Mean TTFT error, 1,000 streams (ms)",
    createToolResults("runbind", "cli", "streams", ...samples),
    createToolResults("rust", "fast", "streams", createSample(58), { failure: "crashed" }),
    createToolResults("python-a", "slow", "streams", createSample(450)),
    createToolResults("python-b", "slow", "streams", createSample(70)),
  );
  assert.deepEqual(line.slice(2, -2).split(" | ").slice(1), [
    "4 (1 INVALID)",
    "8 (1 failed)",
    "400",
    "20",
    "≤ 0.1× best: 0.5× **missed**",
  ]);
});

test("the value of a tool that timed out is a lower bound", () => {
  const timedOutSample = { first_request_seconds: 40, timed_out: true };
  const formatStartupRow = (first_request_seconds) =>
    formatRow(
      "Large trace: launch",
      createToolResults("runbind", "cli", "trace", { first_request_seconds }),
      createToolResults("aiperf", "slow", "trace", timedOutSample),
    );
  assert.match(formatStartupRow(2), /> 40 \| .* < 0.05× met/);
  assert.match(formatStartupRow(8), /< 0.2× unknown/);
});
