// Checks the reported error bounds of `epoll` against a server that knows each request's true timing.
//
//   deno run -A tests/perf/error_bound_sweep.ts [RUN_COUNT] [SEED]
//
// Each run draws a load, a prompt length and a way to starve the client. Exits with status 1 if a
// bound fails for over 1% of the requests, or if a MEASURED step has a large mean TTFT error.
import { Buffer } from "node:buffer";
import { createHash } from "node:crypto";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { formatProbeResponse, FRAMES, STREAM_HEAD } from "../../lib/executor/calibration_frames.ts";
import { listenWithEpoll } from "../../lib/executor/loopback_listener.ts";
import { computeMean } from "../../lib/analysis/statistics.ts";
import { computePercentile } from "../../lib/util/percentile.ts";

const [runCount = 24, seed = 1] = Deno.args.map(Number);
const MAIN_PATH = join(import.meta.dirname, "../../main.ts");
const TOKEN_COUNT = 20;
/** The time that a segment spends between the two kernel timestamps of the loopback device. */
const TOLERANCE_MS = 0.02;

let drawCount = 0;
function drawFraction() {
  return createHash("sha256").update(`${seed} ${drawCount++}`).digest().readUInt32LE() / 2 ** 32;
}

function drawElement(elements) {
  return elements[Math.floor(drawFraction() * elements.length)];
}

/** Maps each body's SHA-256 to its events' kernel send times, relative to the request's arrival. */
function startServer(ttftMs, itlMs) {
  const eventTimesByDigest = new Map();
  const listener = listenWithEpoll(0, (socket) => {
    let text = "";
    return (bytes, arrivedAt) => {
      text += bytes.toString("latin1");
      const bodyStart = text.indexOf("\r\n\r\n") + 4;
      const bodyLength = Number(/\ncontent-length: *(\d+)/i.exec(text)?.[1] ?? 0);
      if (bodyStart < 4 || text.length < bodyStart + bodyLength) return;
      const [route, body] = [text.slice(0, text.indexOf(" HTTP/")), text.slice(bodyStart)];
      const frames = FRAMES.get(route);
      text = "";
      if (!frames) return socket.write(Buffer.from(formatProbeResponse(route)));
      const timesMs = [];
      eventTimesByDigest.set(createHash("sha256").update(body, "latin1").digest("hex"), timesMs);
      const writeEvent = () => {
        const isLast = timesMs.length === TOKEN_COUNT - 1;
        const frame = isLast
          ? frames.getFinalFrame(TOKEN_COUNT, Math.ceil(bodyLength / 5))
          : frames.getTokenFrame(timesMs.length);
        timesMs.push(socket.writeTimed(frame) - arrivedAt);
        if (!isLast) setTimeout(writeEvent, itlMs);
      };
      socket.write(STREAM_HEAD);
      setTimeout(writeEvent, ttftMs);
    };
  }, true);
  return { port: listener.port, eventTimesByDigest, [Symbol.dispose]: listener.close };
}

/** Suspends `child` for random times up to `maxStopMs`, for about a fifth of its run time. */
async function suspendRepeatedly(child, maxStopMs, { signal }) {
  try {
    while (await sleep(drawJitter(4 * maxStopMs), true, { signal })) {
      child.kill("SIGSTOP");
      await sleep(drawJitter(maxStopMs));
      child.kill("SIGCONT");
    }
  } catch {
    // The child has exited.
  }
}

/** Separate from `drawFraction`, because the number of draws depends on the run's duration. */
let jitterCount = 0;
function drawJitter(maxMs) {
  const digest = createHash("sha256").update(`jitter ${seed} ${jitterCount++}`).digest();
  return maxMs * digest.readUInt32LE() / 2 ** 32;
}

async function runBenchmark(port, { load, inputTokens, maxStopMs, niceness }) {
  const directory = await Deno.makeTempDir();
  const child = new Deno.Command("nice", {
    args: [
      ...["-n", niceness, Deno.execPath(), "run", "-A", MAIN_PATH, "bench", ...load],
      ...["--url", `http://127.0.0.1:${port}`, "--transport", "epoll", "--out", directory],
      ...["--input-tokens", inputTokens, "--output-tokens", TOKEN_COUNT],
    ].map(String),
    env: { RUNBIND_DATA: ":memory:" },
    stdout: "null",
    stderr: "null",
  }).spawn();
  const controller = new AbortController();
  if (maxStopMs > 0) suspendRepeatedly(child, maxStopMs, controller);
  await child.status;
  controller.abort();
  const readFile = (name) => Deno.readTextFileSync(join(directory, name));
  try {
    const records = readFile("results.jsonl").trim().split("\n").map((line) => JSON.parse(line));
    const { report } = JSON.parse(readFile("report.json"));
    return { step: report.results[0], records: records.filter(({ outcome }) => outcome === "ok") };
  } finally {
    await Deno.remove(directory, { recursive: true });
  }
}

const totals = {
  runs: 0,
  measured_runs: 0,
  requests: 0,
  requests_with_error_over_1_ms: 0,
  requests_outside_bound: 0,
  statistics: 0,
  statistics_outside_bound: 0,
  inaccurate_measured_runs: 0,
  max_measured_mean_error_ms: 0,
};
for (; totals.runs < runCount; totals.runs++) {
  const settings = {
    load: drawElement([
      ["--rate", 50, "--requests", 100],
      ["--rate", 1000, "--requests", 1500],
      ["--concurrency", 32, "--requests", 200],
      ["--concurrency", 1000, "--requests", 2000],
    ]),
    inputTokens: drawElement([64, 64, 12_000]),
    maxStopMs: drawElement([0, 0, 3, 15, 80]),
    niceness: drawElement([0, 0, 5]),
    ttftMs: drawElement([10, 50, 200]),
    itlMs: drawElement([2, 10, 30]),
  };
  using server = startServer(settings.ttftMs, settings.itlMs);
  const { step, records } = await runBenchmark(server.port, settings);
  const eventTimes = records.map(({ request_sha256 }) =>
    server.eventTimesByDigest.get(request_sha256)
  );
  const errorsMs = records.map(({ ttft_ms }, index) => ttft_ms - eventTimes[index][0]);
  const outsideCount = records.filter(({ ttft_uncertainty_ms }, index) =>
    errorsMs[index] < -TOLERANCE_MS || errorsMs[index] > ttft_uncertainty_ms + TOLERANCE_MS
  ).length;
  const trueValues = {
    ttft_ms: Float64Array.from(eventTimes, ([firstMs]) =>
      firstMs).sort(),
    itl_ms: Float64Array.from(
      eventTimes.flatMap((timesMs) => timesMs.slice(1).map((ms, index) => ms - timesMs[index])),
    ).sort(),
  };
  const failedStatistics = [];
  for (const [metric, bounds] of Object.entries(step.client.error_bound)) {
    for (const [statistic, boundMs] of Object.entries(bounds)) {
      const trueMs = statistic === "mean"
        ? computeMean(trueValues[metric])
        : computePercentile(trueValues[metric], Number(statistic.slice(1)));
      const excessMs = Math.abs(step[metric][statistic] - trueMs) - boundMs;
      if (excessMs > TOLERANCE_MS) {
        failedStatistics.push(`${metric}.${statistic} +${excessMs.toFixed(3)}`);
      }
      totals.statistics++;
    }
  }
  const meanErrorMs = Math.abs(computeMean(errorsMs));
  totals.requests += records.length;
  totals.requests_with_error_over_1_ms += errorsMs.filter((ms) => ms > 1).length;
  totals.requests_outside_bound += outsideCount;
  totals.statistics_outside_bound += failedStatistics.length;
  if (step.state === "MEASURED") {
    totals.measured_runs++;
    totals.max_measured_mean_error_ms = Math.max(totals.max_measured_mean_error_ms, meanErrorMs);
    const limitMs = Math.max(1, 0.02 * computeMean(trueValues.ttft_ms));
    if (meanErrorMs > limitMs) totals.inaccurate_measured_runs++;
  }
  console.log(JSON.stringify({
    ...settings,
    load: settings.load.join(" "),
    state: step.state,
    meanErrorMs: Number(meanErrorMs.toFixed(4)),
    meanBoundMs: step.client.error_bound.ttft_ms.mean,
    outsideCount,
    failedFigures: failedStatistics,
    reason: step.reasons[0],
  }));
}
console.log(totals);
const hasFailed = totals.requests_outside_bound > 0.01 * totals.requests ||
  totals.inaccurate_measured_runs > 0;
Deno.exit(hasFailed ? 1 : 0);
