import { SampleAccumulator } from "../../lib/analysis/sample_accumulator.ts";
import { computeIntervalTotals } from "../../lib/analysis/time_series.ts";
import { formatMarkdownReport } from "../../lib/cli/report_markdown.ts";
import { formatReport } from "../../lib/cli/report_text.ts";
import { MetricsScraper } from "../../lib/engines/metrics_scraper.ts";
import { PowerScraper } from "../../lib/engines/power_scraper.ts";
import { PowerSeries } from "../../lib/engines/power_series.ts";
import { toCsv } from "../../lib/reports/exporters.ts";
import { verifyReport } from "../../lib/reports/verify_report.ts";
import { prepareRun } from "../../lib/runner/prepare_run.ts";
import { addEfficiency } from "../../lib/runner/step_efficiency.ts";
import { generateKeyPem, importSigningKey } from "../../lib/signing/keys.ts";
import { signReport } from "../../lib/signing/sign_report.ts";
import { getEpochMs } from "../../lib/util/clock.ts";
import { sendCompletion, sleep, startMockEngine } from "../support/mock_engine.ts";
import { createRunInput, runPipeline } from "../support/pipeline.ts";
import { assertProblem, startService, waitUntil } from "../support/service.ts";
import { assert, test } from "../support/test.ts";
import { formatAmdLine, formatEnergyCounters } from "./exporter_samples.ts";

const assertClose = (actual, expected, tolerance) =>
  assert.ok(Math.abs(actual / expected - 1) <= tolerance, `${actual} is not near ${expected}`);

const startSlowEngine = (options?) =>
  startMockEngine((reply, post) => sleep(100).then(() => sendCompletion(reply, post)), options);

/** An exporter whose one GPU draws `watts`. */
function startExporter(watts, path = "/metrics") {
  const formatMetrics = () =>
    formatAmdLine("gpu_energy_consumed", 0, 1e12 + watts * performance.now() * 1000);
  return startMockEngine(undefined, { gets: { [path]: formatMetrics } });
}

test("a run scrapes each exporter with its secret, and without the API key", async () => {
  await using first = await startExporter(400, "/metrics?key=exporter-secret");
  await using second = await startExporter(100);
  await using engine = await startMockEngine(async (reply, post) => {
    await waitUntil("a second scrape", () => second.controlRequests.length > 1);
    sendCompletion(reply, post);
  });
  const power_metrics = [`${first.url}?key={secret:POWER}`, second.url];
  const { report, result } = await runPipeline("", {
    engines: { a: { endpoint: engine.url, power_metrics } },
  }, {
    headers: { a: { authorization: "Bearer engine-key", "{secret:POWER}": "exporter-secret" } },
  });
  assert.partialDeepStrictEqual(result.energy, { metric: "gpu_energy_consumed", gpu_count: 2 });
  const scrapes = [first.controlRequests, second.controlRequests];
  assert.doesNotMatch(JSON.stringify(scrapes), /engine-key|authorization/);
  assert.doesNotMatch(JSON.stringify(report), /exporter-secret/);
});

test("scrapes are timed from the step's start, and give the exporter's power", async () => {
  await using exporter = await startExporter(500);
  let window;
  // A window must be 20 times as long as the delays of its scrapes, which a busy machine lengthens.
  for (let durationMs = 3200; !window && durationMs < 30_000; durationMs *= 2) {
    const scraper = new PowerScraper({ power_metrics: exporter.url }, {}, getEpochMs() - 1000);
    await sleep(durationMs);
    ({ window } = (await scraper.stop()).measureEnergy(1000, 1000 + durationMs));
  }
  assertClose(window.joules / (window.to_ms - window.from_ms) * 1000, 500, 0.05);
});

test("cost and energy reach every output, and verify recomputes them", async () => {
  await using engine = await startSlowEngine();
  const deployment = { endpoint: engine.url, gpus: 2, price_per_hour: 7.2 };
  const { report, text, lines } = await runPipeline("", {
    workload: { requests: 8 },
    slo: { e2e_ms: 60_000 },
    engines: { a: deployment },
  });
  // The verdict and the scrapes are set here, since both depend on the machine's load.
  const samples = new SampleAccumulator(report.slo);
  for (const record of lines) samples.add(record);
  const power = new PowerSeries({});
  for (let timeMs = 0; timeMs <= lines.at(-1).sent_ms + lines.at(-1).e2e_ms; timeMs += 10) {
    const joules = [400, 100].map((watts) => 1e6 + watts * timeMs / 1000);
    power.addScrape([formatEnergyCounters(joules)], timeMs, timeMs);
  }
  const createResult = (fields?) =>
    addEfficiency(
      { ...report.results[0], state: "MEASURED", ...fields },
      { engines: { a: { ...deployment, power_metrics: "http://a.test" } } },
      [{ samples, power }],
    );
  const result = report.results[0] = createResult();
  for (
    const [fields, expectedReason] of [
      [{ output_check: { added_load: { requests: 1 } } }, /probes/],
      [{ requests: { ...result.requests, disconnected: 1 } }, /disconnected/],
    ]
  ) {
    const { energy } = createResult(fields);
    assert.equal(energy.joules_per_output_token, null);
    assert.match(energy.reason, expectedReason);
  }

  const tokenRate = result.throughput.output_tokens_per_second;
  assertClose(result.cost.per_million_output_tokens, 7.2 / 3600 / tokenRate * 1e6, 1e-4);
  assertClose(result.energy.mean_watts, 500, 1e-4);
  const [{ from_ms, to_ms }] = result.energy.windows;
  const { ms, output } = computeIntervalTotals(samples, from_ms, to_ms, result.e2e_ms.p50);
  assertClose(result.energy.joules_per_output_token, 500 * ms / 1000 / output, 1e-4);
  const [headings, row] = toCsv(report).split("\r\n").map((line) => line.split(","));
  assert.partialDeepStrictEqual(Object.fromEntries(headings.map((name, i) => [name, +row[i]])), {
    declared_gpus: 2,
    declared_price_per_hour: 7.2,
    cost_per_million_output_tokens: result.cost.per_million_output_tokens,
    joules_per_output_token: result.energy.joules_per_output_token,
  });
  for (const output of [formatReport(report), formatMarkdownReport(report)]) {
    assert.match(output, /Declared for a: 2 GPUs, 7.2 per hour[^]*J\/output token/);
    assert.match(output, /a's lowest cost within the SLO, by declared price/);
  }

  const key = await importSigningKey(await generateKeyPem());
  const verifyModified = async (modifyResult) => {
    const copy = structuredClone(report);
    modifyResult(copy.results[0]);
    const records = { bytes: new TextEncoder().encode(text) };
    return verifyReport(await signReport(copy, key), [key.publicKey], records);
  };
  await verifyModified(() => {});
  await assert.rejects(
    verifyModified(({ cost }) => cost.per_million_output_tokens /= 2),
    /results.0.cost.per_million_output_tokens differs/,
  );
  await assert.rejects(
    verifyModified(({ energy }) => energy.joules_per_output_token /= 2),
    /results.0.energy.joules_per_output_token differs/,
  );
});

test("an exporter that fails leaves the energy null for its engine alone", async () => {
  await using engine = await startSlowEngine();
  await using exporter = await startMockEngine();
  const endpoint = engine.url;
  const engines = { a: { endpoint, power_metrics: exporter.url }, b: { endpoint } };
  const { report: { results } } = await runPipeline("", { engines, repeats: 2 });
  assert.match(results[0].energy.reason, /HTTP 404|INVALID|before the exporter responded/);
  assert.partialDeepStrictEqual(results[0].energy, { mean_watts: null, joules_per_request: null });
  assert.ok(!("energy" in results[1]) && !("cost" in results[1]));
});

test("declarations change manifest_sha256, but neither workload_sha256 nor the requests", async () => {
  const declarations = { gpus: 8, price_per_hour: 20, power_metrics: "http://a.test:9400" };
  const [plain, declared] = await Promise.all([{}, declarations].map(async (fields) => {
    const engines = { a: { endpoint: "http://a.test", ...fields } };
    const input = createRunInput("", { workload: { salt: "s" }, engines });
    return (await prepareRun(input)).summary.steps[0].binding;
  }));
  assert.notEqual(declared.manifest_sha256, plain.manifest_sha256);
  assert.deepEqual({ ...declared, manifest_sha256: plain.manifest_sha256 }, plain);
});

test("the service rejects an exporter that is not an allowed target", async () => {
  await using engine = await startMockEngine();
  await using exporter = await startMockEngine();
  await using api = await startService({ env: { RUNBIND_ALLOWED_TARGETS: engine.url } });
  const engines = { a: { endpoint: engine.url, power_metrics: [engine.url, exporter.url] } };
  const manifest = JSON.parse(createRunInput("", { engines }).manifest);
  const response = await api.post("/v1/runs", { manifest });
  assertProblem(response, 403, "target_not_allowed");
  assert.match(JSON.stringify(response.json), /engines.a.power_metrics/);
  assert.deepEqual(exporter.controlRequests, []);
});

for (const prefix of ["vllm", "llamacpp"]) {
  test(`the draft counters of ${prefix} are differenced, and pooled over repeats`, async () => {
    let [drafts, accepted] = [1000, 50];
    const formatMetrics = () =>
      Object.entries({ drafts, draft_tokens: 4 * drafts, accepted_tokens: accepted })
        .map(([name, count]) => `${prefix}:spec_decode_num_${name}_total{engine="0"} ${count}.0\n`)
        .join("") + `${prefix}:spec_decode_num_accepted_tokens_per_pos_total{position="0"} 9\n`;
    await using engine = await startMockEngine((reply, post) => {
      drafts += post.index === 0 ? 10 : 30;
      accepted += 30;
      sendCompletion(reply, post);
    }, { gets: { "/metrics": formatMetrics } });
    const { result } = await runPipeline(engine.url, { repeats: 2 });
    assert.deepEqual(result.server.speculative_decoding, {
      acceptance_rate: 60 / 160,
      acceptance_length: 1 + 60 / 40,
      drafts: 40,
      draft_tokens: 160,
      accepted_tokens: 60,
    });
  });
}

test("SGLang's gauges count only after they change, and only on ranks that drafted", async () => {
  const formatGauges = (...ranks) =>
    ranks.map(([rate, length], rank) =>
      `sglang:spec_accept_rate{dp_rank="${rank}"} ${rate}\n` +
      `sglang:spec_accept_length{dp_rank="${rank}"} ${length}\n`
    ).join("");
  const staleText = formatGauges([0.9, 4.6]);
  const measureChange = async (finalText) => {
    const texts = [staleText, finalText];
    await using engine = await startMockEngine(undefined, {
      gets: { "/metrics": () => texts.shift() },
    });
    const scraper = await MetricsScraper.open({ endpoint: engine.url, headers: {} });
    return (await scraper.stop()).speculative_decoding;
  };
  assert.equal(await measureChange(staleText), undefined);
  assert.partialDeepStrictEqual(await measureChange(formatGauges([0.5, 3], [0.25, 2], [0, 0])), {
    acceptance_rate: 0.375,
    acceptance_length: 2.5,
    drafts: null,
  });
});
