import { evaluateDeclaredStep } from "../../lib/declared/cohort.ts";
import { buildReport } from "../../lib/reports/build_report.ts";
import { executeRun } from "../../lib/runner/execute_run.ts";
import { prepareRun } from "../../lib/runner/prepare_run.ts";
import { runPipeline } from "../support/pipeline.ts";
import { assert, test } from "../support/test.ts";
import {
  computeSha256Hex,
  sendOneEvent,
  sendTwoEvents,
  startTwoEngines,
  VECTORS,
} from "./support.ts";

const replyWithError = (reply) => reply.respond(500, "no");
const MEASURED = { state: "MEASURED", reasons: [] };

/** Rebuilds a report without client-overload verdicts, which a busy test machine can cause. */
function rebuildWithoutOverload({ report, prepared, text }, overrides = {}) {
  const overloaded = report.results.filter(({ reasons }) =>
    /client is overloaded/.test(reasons.join())
  );
  const markMeasured = (result) =>
    overloaded.some(({ engine }) => engine === result.engine)
      ? { ...result, ...MEASURED, advice: undefined }
      : result;
  return buildReport(prepared, {
    engines: report.engines,
    simulated: false,
    results: report.results.map(markMeasured),
    recordsText: text,
    hasEqualBodies: !/request bytes differ/.test(report.verdict.reasons.join()),
    verdicts: [],
    interruption: null,
    ...overrides,
  }, report);
}

async function runDeclared(pair, vector = VECTORS[0]) {
  const { manifest_text: manifest, prompt, endpoints } = pair.useLocalEndpoints(vector);
  const prepared = await prepareRun({ manifest, prompt, endpoints });
  let text = "";
  const report = await executeRun(prepared, { writeResults: (lines) => text += lines });
  return { prepared, report, text };
}

test("a declared run produces a valid cohort, bound to the report's manifest_text", async () => {
  await using pair = await startTwoEngines();
  const vector = VECTORS.find(({ name }) => name === "floats keep their type");
  const report = await rebuildWithoutOverload(await runDeclared(pair, vector));
  assert.deepEqual(report.verdict, MEASURED);
  assert.equal(computeSha256Hex(report.manifest_text), report.manifest_sha256);
  const digests = Array(2).fill(computeSha256Hex(vector.request_body));
  for (const { engine, binding, ttft_ms, run_samples } of report.szl_results) {
    assert.equal(binding.workload_sha256, vector.bindings[engine].workload_sha256);
    assert.deepEqual(Object.keys(ttft_ms), ["p50", "p95", "p99"]);
    assert.deepEqual(run_samples.map(({ request_sha256 }) => request_sha256), digests);
  }
  assert.ok(report.results.every(({ goodput }) => goodput.share !== null));
  assert.equal(report.comparisons.length, 1);
});

test("one reply without ITL makes a MEASURED engine INVALID", () => {
  assert.deepEqual(evaluateDeclaredStep(MEASURED, [{ gaps_ms: [0] }]), MEASURED);
  const { state, reasons } = evaluateDeclaredStep(MEASURED, [{ gaps_ms: [5] }, { gaps_ms: [] }]);
  assert.equal(state, "INVALID");
  assert.match(reasons[0], /fewer than two text events/);
});

const FAULTY_ENGINES = [
  ["replies with one text event", sendOneEvent, "INVALID"],
  ["returns HTTP 500", replyWithError, "FAILED"],
  ["redirects", (reply) => reply.respond(307, "", "location: /elsewhere\r\n"), "FAILED"],
];

for (const [description, handler, state] of FAULTY_ENGINES) {
  test(`an engine that ${description} is ${state}, and nothing is compared`, async () => {
    await using pair = await startTwoEngines(sendTwoEvents, handler);
    const { verdict, szl_results, comparisons } = (await runDeclared(pair)).report;
    assert.deepEqual([verdict.state, szl_results[1].state, comparisons], ["BLOCKED", state, []]);
    assert.match(verdict.reasons.join(), /cohort is incomplete, because sglang was not measured/);
    assert.ok(pair.takeRequests()[1].every(([path]) => path === "/v1/completions"));
  });
}

const H100 = { hardware_sha256: computeSha256Hex("H100") };
const A100 = { hardware_sha256: computeSha256Hex("A100") };
const NATIVE_CASES = [
  ["the same hardware and bytes", H100, H100, "MEASURED"],
  ["no identities and different bytes", {}, { model: "other" }, "MEASURED"],
  ["different hardware", H100, A100, "INVALID", /the hardware differs/],
  ["one engine's hardware only", H100, {}, "INVALID", /only some engines declare/],
  ["different bytes", H100, { ...H100, model: "other" }, "INVALID", /request bytes differ/],
  [
    "an engine that fails",
    H100,
    H100,
    "BLOCKED",
    /incomplete, because b was not measured/,
    replyWithError,
  ],
];

function runNative({ engines: [first, second] }, a, b) {
  const engines = { a: { endpoint: first.url, ...a }, b: { endpoint: second.url, ...b } };
  return runPipeline("", { workload: { api: "completions" }, engines });
}

for (const [description, a, b, state, reason, second] of NATIVE_CASES) {
  test(`a native manifest with ${description} is ${state}`, async () => {
    await using pair = await startTwoEngines(sendTwoEvents, second);
    const { verdict, comparisons } = await rebuildWithoutOverload(await runNative(pair, a, b));
    const comparabilityReasons = verdict.reasons.filter((text) =>
      text.startsWith("not an engine-only comparison")
    );
    const expected = reason ? [state, 1, 0] : [state, 0, 1];
    assert.deepEqual([verdict.state, comparabilityReasons.length, comparisons.length], expected);
    if (reason) assert.match(comparabilityReasons[0], reason);
  });
}

test("a capacity search with pinned identities requires only equal hardware", async () => {
  await using pair = await startTwoEngines(sendTwoEvents, replyWithError);
  for (const [hardware, state] of [[H100, "MEASURED"], [A100, "INVALID"]]) {
    const completedRun = await runNative(pair, H100, hardware);
    completedRun.prepared.manifest.search = { share: 1 };
    const capacity = ["a", "b"].map((engine) => ({ engine, load: { rate: 1 }, confirmed: true }));
    assert.equal((await rebuildWithoutOverload(completedRun, { capacity })).verdict.state, state);
  }
});
