import { formatCalibration } from "../../lib/cli/commands/calibrate.ts";
import { evaluateTrial } from "../../lib/simulator/calibrate.ts";
import { findLoadLimit } from "../../lib/simulator/calibration_search.ts";
import { createWorkspace } from "../support/cli.ts";
import { assert, test } from "../support/test.ts";

const runSearch = (passes, isOutOfTime = () => false) =>
  findLoadLimit((load) => Promise.resolve(passes(load)), { start: 64, max: 1000, isOutOfTime });

test("calibration brackets a limit above or below its start", async () => {
  assert.deepEqual(await runSearch((load) => load <= 400), { passed: 384, failed: 512 });
  assert.deepEqual(await runSearch((load) => load <= 20), { passed: 16, failed: 40 });
  assert.deepEqual(await runSearch(() => true), { passed: 1000, failed: null });
  assert.deepEqual(await runSearch(() => false), { passed: null, failed: 1 });
  assert.deepEqual(await runSearch(() => true, () => true), { passed: 64, failed: null });
});

test("calibrate retries a load level after one failed trial", async () => {
  let attempts = 0;
  const bracket = await runSearch((load) => ++attempts % 2 === 0 && load <= 128);
  assert.deepEqual(bracket, { passed: 128, failed: 192 });
});

test("a trial passes only if it is MEASURED, within the error limit, and at full load", () => {
  // A response has 10 gaps, with a configured ITL of 10 ms.
  const getOutcome = (state, mean, mean_ttft_ms = 50, mean_e2e_ms = 150) => {
    const results = [{ ttft_ms: { mean }, client: {}, throughput: {} }];
    const server = { mean_ttft_ms, mean_e2e_ms, requests: 1, events: 11 };
    return evaluateTrial({ verdict: { state, reasons: [] }, results }, server, 5).outcome;
  };
  assert.equal(getOutcome("MEASURED", 55), "truthful");
  assert.equal(getOutcome("INVALID", 50), "mistimed");
  assert.equal(getOutcome("MEASURED", 56), "mistimed");
  assert.equal(getOutcome("MEASURED", 44), "mistimed");
  assert.equal(getOutcome("MEASURED", null), "mistimed");
  assert.equal(getOutcome("MEASURED", 50, 50, 200), "server_behind");
  assert.equal(getOutcome("MEASURED", 80, 80, 180), "server_behind");
});

test("calibration's text marks a lower bound, and a limit that was not found", () => {
  const trial = { events_per_second: 46_000, threads: 2 };
  const streams = { value: 512, limited_by: "server", trial };
  const rate = { value: null, limited_by: "client", trial: null };
  const transports = [{ transport: "socket", streams, rate }];
  const text = formatCalibration({ cores: 4, server: { itl_ms: 10 }, max_error_ms: 5, transports });
  assert.match(text, /socket +≥ 512 +≥ 46,000 +none found +2\n/);
});

test("calibrate runs real trials, and names an invalid flag", async () => {
  using workspace = createWorkspace();
  const { json } = await workspace.run([
    "calibrate",
    "--transport=fetch",
    "--seconds=0.001",
    "--json",
  ]);
  assert.deepEqual(json.trials.map(({ load }) => load), [{ concurrency: 64 }, { rate: 500 }]);
  assert.ok(json.trials.every(({ ttft_error_ms }) => Number.isFinite(ttft_error_ms)));

  const rejected = await workspace.run(["calibrate", "--transport", "unknown"]);
  assert.equal(rejected.code, 2);
  assert.match(rejected.stderr, /--transport/);
});
