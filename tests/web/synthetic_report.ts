// Reports with fixed metrics, for states that a short real run cannot produce deterministically.
import * as v from "valibot";
import {
  CLAIM_BOUNDARY,
  CURVE_PERCENTILES,
  Report,
  REPORT_SCHEMA,
} from "../../lib/schema/report.ts";
import { generateKeyPem, importSigningKey } from "../../lib/signing/keys.ts";
import { signReport } from "../../lib/signing/sign_report.ts";

export const SIGNING_KEY = await importSigningKey(await generateKeyPem());

const createDigest = (digit: string) => digit.repeat(64);
const getPercentile = (median: number, percentile: number) =>
  median * (0.875 + (percentile / 100) ** 3);
const createSineSeries = (level: number) =>
  Array.from({ length: 60 }, (_, index) => level * (1 + Math.sin(index) / 9));

function createDistribution(median: number) {
  const [min, p50, p90, p95, p99, max] = [0, 50, 90, 95, 99, 100].map((p) =>
    getPercentile(median, p)
  );
  return {
    count: 1000,
    mean: median,
    stddev: 1,
    min,
    p50,
    p90,
    p95,
    p99,
    max,
    too_few_samples: [],
  };
}

/** Creates a step result with a median TTFT of about `ttftMs`. */
export function createStepResult(
  engine: string,
  index: number,
  concurrency: number,
  ttftMs: number,
  overrides = {},
) {
  const tpotMs = 10 + concurrency / 4;
  const e2eMs = ttftMs + 99 * tpotMs;
  const rate = 1000 * concurrency / e2eMs;
  const medians = { ttft_ms: ttftMs, itl_ms: tpotMs, tpot_ms: tpotMs, e2e_ms: e2eMs };
  const mapLatencies = (transform) =>
    Object.fromEntries(Object.entries(medians).map(([key, median]) => [key, transform(median)]));
  return {
    engine,
    step: index,
    load: { concurrency },
    state: "MEASURED",
    reasons: [],
    requests: { planned: 1000, sent: 1000, ok: 1000, failed: 0, cancelled: 0, live: 0 },
    failures: [],
    tokens: {
      input: 512_000,
      output: 100_000,
      cached: null,
      planned_input: 512_000,
      planned_output: 100_000,
      short_replies: 0,
      counted_by_tokenizer: 0,
    },
    ...mapLatencies(createDistribution),
    first_answer_ms: createDistribution(ttftMs),
    ttft_from_due_ms: createDistribution(ttftMs),
    e2e_from_due_ms: createDistribution(e2eMs),
    throughput: {
      duration_seconds: 1000 / rate,
      requests_per_second: rate,
      input_tokens_per_second: 512 * rate,
      output_tokens_per_second: 100 * rate,
      steady: null,
    },
    goodput: {
      met: 1000,
      share: getPercentile(ttftMs, 99) < 300 ? 1 : 0.4,
      per_second: rate,
      unmeasured: [],
    },
    queue_growth: 0,
    client: {
      late_ms: createDistribution(0.1),
      late_share: 0,
      ttft_lag_ms: 0.1,
      peak_in_flight: concurrency,
      stall_share: 0,
      behind_share: 0,
      max_stall_ms: 1,
      threads: 1,
    },
    by_turn: [0, 1, 2, 3].map((turn) => ({
      turn,
      ok: 250,
      failed: 0,
      mean_input_tokens: 200 * (turn + 1),
      mean_cached_tokens: 200 * turn,
      ...mapLatencies((median) => createDistribution(median * (1 + turn / 10))),
    })),
    curves: mapLatencies((median) => CURVE_PERCENTILES.map((p) => getPercentile(median, p))),
    timeline: {
      slice_seconds: 1000 / rate / 60,
      in_flight: createSineSeries(concurrency),
      output_tokens_per_second: createSineSeries(100 * rate),
      ttft_ms: createSineSeries(ttftMs),
      late_ms: createSineSeries(0.1),
    },
    repeats: [],
    intervals: null,
    sent_sha256: createDigest("6"),
    binding: Object.fromEntries(
      ["manifest", "subject", "workload", "endpoint", "requests"]
        .map((name, index) => [`${name}_sha256`, createDigest(String(index + 1))]),
    ),
    salts: [],
    stopped: null,
    server: {
      max_queue: 3,
      max_kv_usage: 0.5,
      cache_hit_share: null,
      samples: createSineSeries(0.4).map((kv_usage, index) => (
        { at_seconds: index * 1000 / rate / 60, queue: index % 4, kv_usage }
      )),
    },
    ...overrides,
  };
}

const createCapacity = (engine: string, low: number, high: number) => ({
  engine,
  load: { concurrency: low },
  bracket: { low: { concurrency: low }, high: { concurrency: high } },
  share: 0.99,
  confirmed: true,
  limited_by: "engine",
});

const createDifference = (metric: string, baseline: number, value: number, finding: string) => {
  const ratio = value / baseline;
  const interval = { low: ratio * 0.9, high: ratio * 1.1 };
  return { metric, baseline, value, ratio, interval, finding };
};

/**
 * Creates a signed report of two engines at four loads. With a TTFT SLO of 300 ms, the capacity is
 * concurrency 16 for "left" and 4 for "right".
 */
export function createSyntheticReport(overrides = {}) {
  const loads = [1, 4, 16, 64];
  const claims = { version: "1.2.3", models: ["org/model"], context_length: 8192 };
  const report = v.parse(Report, {
    schema: REPORT_SCHEMA,
    claim_boundary: CLAIM_BOUNDARY,
    runbind_version: "0.1.0",
    started_at: "2026-03-04T10:00:00.000Z",
    finished_at: "2026-03-04T10:20:00.000Z",
    verdict: { state: "MEASURED", reasons: [] },
    notes: [],
    simulated: false,
    manifest: { subject: { model_id: "org/model" } },
    manifest_sha256: createDigest("1"),
    results_sha256: createDigest("7"),
    model: "org/model",
    slo: { ttft_ms: 300 },
    transport: "fetch",
    salt: "0123456789abcdef",
    cache: { state: "SALTED", ideal_share: 0.25 },
    workload: { source: "synthetic", left_out: {}, sample: null },
    engines: {
      left: { endpoint: "http://127.0.0.1:8000", claims },
      right: { endpoint: "http://127.0.0.1:8001", claims },
    },
    results: loads.flatMap((load, index) => [
      createStepResult("left", index, load, [40, 48, 120, 500][index]),
      createStepResult("right", index, load, [60, 96, 240, 900][index]),
    ]),
    capacity: [createCapacity("left", 16, 64), createCapacity("right", 4, 16)],
    comparisons: [{
      baseline: "left",
      engine: "right",
      load: { concurrency: 4 },
      metrics: [
        createDifference("ttft_p50_ms", 48, 96, "worse"),
        createDifference("tpot_p50_ms", 11, 11, "indistinguishable"),
      ],
      notes: [],
    }],
    ...overrides,
  });
  return signReport(report, SIGNING_KEY);
}
