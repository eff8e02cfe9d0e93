// Seeded latency distributions, turned into step results by the real metrics code.
import { evaluateGate } from "../../lib/analysis/gate.ts";
import { computeMetrics } from "../../lib/analysis/metrics.ts";
import { SampleAccumulator } from "../../lib/analysis/sample_accumulator.ts";
import { createSeededRandom, sampleNormal } from "../../lib/util/random.ts";

const OUTPUT_TOKENS = 8;
const MEAN_ARRIVAL_GAP_MS = 100;

const drawLogNormal = (random, median, sigma) => median * Math.exp(sigma * sampleNormal(random));

/**
 * Each model returns a function from a request's arrival time to its TTFT. `workload` is the same
 * sequence in every run, as arrival times and lengths are under one `--seed`; `random` is not.
 */
export const TTFT_MODELS = {
  /** Prompt lengths set most of the TTFT, and the engine adds 10% of noise. */
  trace: (random, workload) => () =>
    drawLogNormal(workload, 200, 0.5) * drawLogNormal(random, 1, 0.1),
  /** All variation is independent between runs. */
  logNormal: (random) => () => drawLogNormal(random, 200, 0.5),
  /** Pareto with shape 3: the p99 is 3.7 times the median. */
  heavyTail: (random) => () => 160 * random() ** (-1 / 3),
  /** One FIFO prefill queue at 50% utilization, so that consecutive TTFTs are correlated. */
  queue(random, workload) {
    let freeAtMs = 0;
    return (arrivalMs) => {
      const prefillMs = drawLogNormal(workload, 47, 0.3) * drawLogNormal(random, 1, 0.2);
      freeAtMs = Math.max(freeAtMs, arrivalMs) + prefillMs;
      return 100 + freeAtMs - arrivalMs;
    };
  },
  /** The engine pauses for 1.5 s about once per 500 requests, at times that differ between runs. */
  stalls(random) {
    let resumeAtMs = 0;
    return (arrivalMs) => {
      if (random() < 1 / 500) resumeAtMs = arrivalMs + 1500;
      return Math.max(0, resumeAtMs - arrivalMs) + drawLogNormal(random, 200, 0.2);
    };
  },
};

/** Multiplies the slowest `share` of `ttfts` by `factor`. */
export const scaleTail = (share, factor) => (ttfts) => {
  const threshold = ttfts.toSorted((a, b) => b - a)[Math.round(share * ttfts.length)];
  return ttfts.map((ms) => ms > threshold ? ms * factor : ms);
};

function simulateRepeat(random, options) {
  const { model = "trace", requestCount = 500, drift = 0.01, workloadSeed = 0 } = options;
  const { slo = { ttft_ms: 800 }, failureRate = 0, transformTtfts, transformRecord } = options;
  const workload = createSeededRandom(1e6 + workloadSeed);
  const drawTtft = TTFT_MODELS[model](random, workload);
  const speed = drawLogNormal(random, 1, drift);
  let timeMs = 0;
  const arrivals = Array.from(
    { length: requestCount },
    () => timeMs -= MEAN_ARRIVAL_GAP_MS * Math.log(workload()),
  );
  const ttfts = arrivals.map((arrivalMs) => speed * drawTtft(arrivalMs));
  const samples = new SampleAccumulator(slo);
  for (const [index, ttftMs] of (transformTtfts?.(ttfts) ?? ttfts).entries()) {
    const tpotMs = speed * drawLogNormal(random, 100, 0.1);
    const e2eMs = ttftMs + tpotMs * (OUTPUT_TOKENS - 1);
    const record = {
      outcome: random() < failureRate ? "http_error" : "ok",
      turn: 0,
      due_ms: arrivals[index],
      sent_ms: arrivals[index],
      ended_ms: arrivals[index] + e2eMs,
      held_ms: 0,
      ttft_ms: ttftMs,
      e2e_ms: e2eMs,
      gaps_ms: new Array(OUTPUT_TOKENS - 1).fill(tpotMs),
      input_tokens: 512,
      output_tokens: OUTPUT_TOKENS,
    };
    samples.add({ ...record, ...transformRecord?.(record, index) });
  }
  return samples;
}

/** One engine at one load. `options.report` overrides fields of its report. */
export function simulateMeasurement(seed, options = {}) {
  const { repeatCount = 1, slo = { ttft_ms: 800 }, report } = options;
  const random = createSeededRandom(seed);
  const repeats = Array.from({ length: repeatCount }, () => simulateRepeat(random, options));
  return {
    name: `run ${seed}`,
    report: { schema: "runbind.report/v2", slo, cache: { state: "SALTED" }, ...report },
    result: { ...computeMetrics(repeats), load: { rate: 1000 / MEAN_ARRIVAL_GAP_MS } },
  };
}

/** For each of `variants`, how often the gate ends in each status against a seeded baseline. */
export function countGateStatuses(trialCount, limitPercent, options, variants) {
  const counts = variants.map(() => ({ passed: 0, inconclusive: 0, regressed: 0 }));
  for (let trial = 0; trial < trialCount; trial++) {
    const shared = { workloadSeed: trial, failureRate: 0.001, ...options };
    const baseline = simulateMeasurement(2 * trial, shared);
    for (const [index, variant] of variants.entries()) {
      const candidate = simulateMeasurement(2 * trial + 1, { ...shared, ...variant });
      counts[index][evaluateGate([{ baseline, candidate }], limitPercent).status]++;
    }
  }
  return counts;
}
