import { describeCheapest } from "../../lib/analysis/cheapest.ts";
import { computeCost } from "../../lib/analysis/cost.ts";
import { findParetoFrontier } from "../../lib/analysis/pareto.ts";
import { parseHeaderFlags, resolveHeaders } from "../../lib/cli/engine_headers.ts";
import { collectScopedFlag } from "../../lib/cli/engine_flags.ts";
import { buildManifestFromFlags } from "../../lib/cli/manifest_from_flags.ts";
import { readManifest } from "../../lib/runner/read_manifest.ts";
import { createRunInput } from "../support/pipeline.ts";
import { assert, test } from "../support/test.ts";

/** In 6 minutes: 1,000 requests with 1.6 M input and 0.4 M output tokens. */
const STEP = {
  state: "MEASURED",
  stopped: null,
  load: { concurrency: 8 },
  requests: { ok: 1000 },
  tokens: { input: 1_600_000, output: 400_000 },
  throughput: { duration_seconds: 360 },
  tpot_ms: { p50: 20 },
  goodput: { share: 1 },
  queue_growth: null,
};
const HOURLY = { gpus: 4, price_per_hour: 10 };
const PER_TOKEN = { price_per_million_tokens: { input: 0.25, output: 1.5 } };

test("an hourly and a per-token price that give the same bill give the same costs", () => {
  // 10 × 0.1 h = 1, and 1.6 × 0.25 + 0.4 × 1.5 = 1.
  const expected = {
    output_tokens_per_second_per_user: 50,
    per_million_output_tokens: 2.5,
    per_million_total_tokens: 0.5,
    per_thousand_requests: 1,
    per_audio_hour: null,
  };
  assert.deepEqual(computeCost(STEP, HOURLY), {
    ...expected,
    output_tokens_per_second_per_gpu: 277.777778,
    input_tokens_per_second_per_gpu: 1111.111111,
    requests_per_second_per_gpu: 0.694444,
  });
  assert.partialDeepStrictEqual(computeCost(STEP, PER_TOKEN), {
    ...expected,
    output_tokens_per_second_per_gpu: null,
  });
});

test("a figure is null if one of its inputs is, and all are unless the step is MEASURED", () => {
  for (const state of ["INVALID", "FAILED"]) {
    assert.deepEqual(
      new Set(Object.values(computeCost({ ...STEP, state }, HOURLY))),
      new Set([null]),
    );
  }
  const step = { ...STEP, tokens: { input: null, output: 400_000 }, tpot_ms: { p50: null } };
  assert.equal(computeCost(step, PER_TOKEN).per_million_output_tokens, null);
  assert.partialDeepStrictEqual(computeCost(step, HOURLY), {
    output_tokens_per_second_per_user: null,
    per_million_output_tokens: 2.5,
    per_million_total_tokens: null,
  });
  assert.equal(computeCost(STEP, { price_per_hour: 0 }).per_million_output_tokens, 0);
});

test("with disconnects, an hourly bill is known and a per-token bill is not", () => {
  const step = { ...STEP, requests: { ok: 1000, disconnected: 250 } };
  const engines = { own: HOURLY, hosted: PER_TOKEN };
  const results = Object.entries(engines)
    .map(([engine, deployment]) => ({ ...step, engine, cost: computeCost(step, deployment) }));
  assert.deepEqual(results.map(({ cost }) => cost.per_thousand_requests), [1, null]);
  assert.equal(
    describeCheapest([{ manifest: { engines }, results }])[1],
    "hosted has no cost, because the tokens billed for its disconnects are unknown.",
  );
});

test("embeddings cost per input token, and transcription per hour of audio", () => {
  const embeddings = {
    ...STEP,
    not_applicable: ["output_tokens"],
    tokens: { input: 1_600_000, output: null },
  };
  assert.partialDeepStrictEqual(computeCost(embeddings, PER_TOKEN), {
    per_million_output_tokens: null,
    per_million_total_tokens: 0.25,
  });
  const transcription = {
    ...STEP,
    not_applicable: ["input_tokens", "output_tokens"],
    throughput: { duration_seconds: 360, audio_seconds_per_second: 50 },
  };
  assert.partialDeepStrictEqual(computeCost(transcription, HOURLY), {
    per_million_total_tokens: null,
    per_audio_hour: 0.2,
  });
  assert.equal(computeCost(transcription, PER_TOKEN).per_audio_hour, null);
});

/** Each step is [engine, concurrency, seconds, goodput]. */
function createReport(engines, steps, slo = { ttft_ms: 100 }) {
  const results = steps.map(([engine, concurrency, duration_seconds, share]) => {
    const throughput = { duration_seconds, requests_per_second: 1000 / duration_seconds };
    const step = { ...STEP, engine, load: { concurrency }, throughput, goodput: { share } };
    return { ...step, cost: computeCost(step, engines[engine]) };
  });
  return { manifest: { engines, workload: {} }, slo, results };
}

test("the cheapest engine is chosen among the steps that met the SLO", () => {
  const engines = { own: HOURLY, hosted: PER_TOKEN, slow: { price_per_hour: 1 }, other: {} };
  const steps = [
    ["own", 8, 720, 1],
    ["own", 64, 180, 0.9],
    ["hosted", 8, 720, 1],
    ["hosted", 64, 90, 1],
    ["slow", 8, 3600, 0],
    ["other", 8, 1, 1],
  ];
  assert.deepEqual(describeCheapest([createReport(engines, steps)]), [
    "hosted is cheapest within the SLO, by declared price: 2.50 per million output tokens at concurrency 64.",
    "own costs 5 per million output tokens at concurrency 8.",
    "slow met the SLO at no tested load.",
    "other has no declared price.",
  ]);
  assert.match(
    describeCheapest([createReport(engines, steps, null)])[0],
    /^own is cheapest at any latency \(no SLO is set\).* 1\.25 per million .* concurrency 64/,
  );
  assert.match(describeCheapest([createReport(engines, [steps[4]])])[0], /^No engine met the SLO/);
  assert.deepEqual(describeCheapest([createReport({ own: { gpus: 1 } }, [steps[0]])]), []);
});

test("reports are ranked together only if they have one SLO", () => {
  const [slow, fast] = [720, 360]
    .map((seconds) => createReport({ a: HOURLY }, [["a", 8, seconds, 1]]));
  assert.match(describeCheapest([slow, fast])[0], /^a \(report 2\) is cheapest/);
  assert.match(describeCheapest([fast, fast])[0], /ties for cheapest/);
  assert.match(describeCheapest([slow, { ...fast, slo: { ttft_ms: 5 } }])[0], /different SLOs/);
});

test("the Pareto frontier omits each point that another matches or exceeds on both axes", () => {
  const points = [[90, 100], [50, 400], [40, 390], [50, 300], [20, 400], [10, 900]]
    .map(([x, y]) => ({ x, y }));
  assert.deepEqual(findParetoFrontier(points), [points[5], points[1], points[0]]);
});

function parseEngineFlags(valuesByFlag, base?) {
  const flags = Object.entries(valuesByFlag)
    .map(([key, values]) => [key, values.flatMap((value) => collectScopedFlag(value))]);
  const url = ["a=http://a.test", "b=http://b.test"];
  return buildManifestFromFlags({ url, ...Object.fromEntries(flags) }, base).engines;
}

test("a value for one engine overrides a value for all, and a flag the manifest's price", () => {
  const flags = {
    gpus: ["a=8", "2"],
    pricePerHour: ["2.50"],
    pricePerMillionTokens: ["b=3,15"],
    powerMetrics: ["http://b1.test", "a=http://a.test:9400/metrics?version=1", "http://b2.test"],
    powerGpus: ["a=0-2,5"],
  };
  assert.deepEqual(parseEngineFlags(flags, { engines: { a: PER_TOKEN } }), {
    a: {
      endpoint: "http://a.test",
      gpus: 8,
      price_per_hour: 2.5,
      power_metrics: "http://a.test:9400/metrics?version=1",
      power_gpus: [0, 1, 2, 5],
    },
    b: {
      endpoint: "http://b.test",
      gpus: 2,
      price_per_million_tokens: { input: 3, output: 15 },
      power_metrics: ["http://b1.test", "http://b2.test"],
    },
  });
});

test("a price with a decimal comma, a currency sign or a unit is rejected", () => {
  for (const price of ["2,50", "1,250.00", "$2.50", "2.50€", "2.5/h", "-1", "", "a="]) {
    assert.throws(() => parseEngineFlags({ pricePerHour: [price] }), /--price-per-hour needs/);
  }
  for (const prices of ["0,15,0,60", "0,60", "1,05", "0.15", "$0.15,$0.60", "0,15;0,60", "1,"]) {
    assert.throws(() => parseEngineFlags({ pricePerMillionTokens: [prices] }), /decimal point/);
  }
  assert.throws(() => parseEngineFlags({ gpus: ["c=1"] }), /unknown engine; the engines are a, b/);
  assert.throws(() => parseEngineFlags({ powerGpus: ["3-1"] }), /needs GPU indexes/);
});

test("a manifest with two prices, or a credential in power_metrics, is rejected", async () => {
  const cases = [
    [{ ...HOURLY, ...PER_TOKEN }, /price_per_hour cannot be combined/],
    [{ power_gpus: [0] }, /power_gpus requires power_metrics/],
    [{ power_metrics: "http://user:password@a.test" }, /power_metrics must be .* no user/],
    [{ power_metrics: ["http://a.test", "http://user:password@b.test"] }, /must be .* no user/],
    [{ power_metrics: ["http://a.test", "http://b.test?token=abc"] }, /\{secret:NAME\}/],
    [{ power_metrics: ["http://a.test", "http://a.test"] }, /must not repeat a URL/],
    [{ power_metrics: "http://a.test/metrics?token=abc" }, /power_metrics .* \{secret:NAME\}/],
  ];
  for (const [fields, expectedMessage] of cases) {
    const engines = { a: { endpoint: "http://a.test", ...fields } };
    await assert.rejects(readManifest(createRunInput("", { engines })), expectedMessage);
  }
});

test("one secret is not sent to two exporter hosts", () => {
  const resolveSecrets = (...hosts) => {
    const engines = Object.fromEntries(hosts.map((host, index) => [`e${index}`, {
      endpoint: `http://engine-${index}.test`,
      power_metrics: `http://${host}/metrics?key={secret:K}`,
    }]));
    const env = { RUNBIND_SECRET_K: "value" };
    return resolveHeaders({ workload: { api: "chat" }, engines }, parseHeaderFlags(), env);
  };
  assert.deepEqual(resolveSecrets("x.test", "x.test").e1, { "{secret:K}": "value" });
  assert.throws(() => resolveSecrets("x.test", "y.test"), /one credential to x.test and y.test/);
});
