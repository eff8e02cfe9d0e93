import { formatMarkdownReport } from "../../lib/cli/report_markdown.ts";
import { toCsv } from "../../lib/reports/exporters.ts";
import { verifyResults } from "../../lib/reports/verify_report.ts";
import { sendCompletion, startMockEngine } from "../support/mock_engine.ts";
import { runPipeline } from "../support/pipeline.ts";
import { assert, test } from "../support/test.ts";

const workload = { requests: undefined };
const createLoad = (field, ...stages) => [{
  stages: stages.map(([duration_seconds, value]) => ({ duration_seconds, [field]: value })),
  ...field === "rate" && { arrival: "constant" },
}];

test("threads share one schedule of stages, whose results are exported and verified", async () => {
  await using engine = await startMockEngine();
  const load = createLoad("rate", [0.3, { from: 0, to: 60 }], [0.2, 10]);
  const fields = { workload, load, client: { threads: 2 }, slo: { e2e_ms: 60_000 } };
  const { report, result, lines, text } = await runPipeline(engine.url, fields);
  // The first stage has 100 t² arrivals by t seconds.
  const expected = [0, 1, 2, 3, 4, 5, 6, 7, 8].map((k) => 100 * Math.sqrt(k)).concat(300, 400);
  assert.deepEqual(lines.map(({ due_ms }) => due_ms), expected.map((ms) => Number(ms.toFixed(3))));
  assert.deepEqual(result.ramp.stages.map((row) => [row.ok, row.offered_per_second]), [[9, 30], [
    2,
    10,
  ]]);

  const [names, ...rows] = toCsv(report).trim().split("\r\n").map((line) => line.split(","));
  const stageRows = rows.filter((row) => row[names.indexOf("scope")] === "stage");
  assert.deepEqual(stageRows.map((row) => row[names.indexOf("requests_ok")]), ["9", "2"]);
  assert.match(formatMarkdownReport(report), /\| 0\.3–0\.5 \| 10 \|/);

  const results = { bytes: new TextEncoder().encode(text) };
  await verifyResults(report, results);
  result.ramp.stages[1].goodput_share = 0.5;
  await assert.rejects(verifyResults(report, results), /ramp\.stages\.1\.goodput_share differs/);
});

test("a closed loop gains slots on schedule, without waiting for the requests in flight", async () => {
  // No request ends before the fourth has arrived.
  const pending = [];
  await using engine = await startMockEngine((reply, post) => {
    pending.push([reply, post]);
    if (post.index >= 3) { for (const args of pending.splice(0)) sendCompletion(...args); }
  });
  const load = createLoad("concurrency", [0.3, { from: 1, to: 3 }], [1, 4]);
  const { lines, result } = await runPipeline(engine.url, {
    workload,
    load,
    client: { threads: 2 },
  });
  const dueTimesMs = lines.map(({ due_ms }) => due_ms).sort((a, b) => a - b);
  [0, 100, 200, 300].forEach((ms, index) => assert.ok(dueTimesMs[index] >= ms));
  assert.deepEqual([result.client.peak_in_flight, result.requests.failed], [4, 0]);
});

test("a closed-loop ramp whose trace ends early is INVALID", async () => {
  await using engine = await startMockEngine();
  const trace = Array.from({ length: 3 }, () => ({ input_length: 8, output_length: 2 }));
  const load = createLoad("concurrency", [600, { from: 1, to: 3 }]);
  const { result } = await runPipeline(engine.url, { trace, load });
  assert.equal(result.state, "INVALID");
  assert.match(result.reasons.join(), /the trace ran out of sessions after .* of the 600 s/);
});
