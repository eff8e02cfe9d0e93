import { setTimeout as sleep } from "node:timers/promises";
import type { ServerMetrics } from "../schema/report.ts";
import { type EngineEndpoint, sendEngineRequest } from "./engine_request.ts";
import { type AcceptanceGauges, type MetricsSnapshot, parseMetricsSnapshot } from "./prometheus.ts";
import {
  mergeSpeculativeDecoding,
  summarizeAcceptanceGauges,
  summarizeDraftCounters,
} from "./speculative_decoding.ts";

const SCRAPE_INTERVAL_MS = 1000;
/** Short, because a step waits for one scrape before it starts and one after it ends. */
const SCRAPE_TIMEOUT_MS = 2000;
/** Above this count, the samples are downsampled by a factor of 2. */
const MAX_SAMPLES = 240;
/** trtllm-serve uses the second; its `/metrics` is JSON. */
const METRICS_PATHS = ["/metrics", "/prometheus/metrics"];

function getMaximum(values: (number | null)[]): number | null {
  const numbers = values.filter((value) => value !== null);
  return numbers.length > 0 ? Math.max(...numbers) : null;
}

async function fetchSnapshot(
  engine: EngineEndpoint,
  path: string,
  signal?: AbortSignal,
): Promise<MetricsSnapshot> {
  const { text } = await sendEngineRequest(engine, path, { signal, timeoutMs: SCRAPE_TIMEOUT_MS });
  return parseMetricsSnapshot(text ?? "");
}

/** Scrapes an engine's Prometheus endpoint during a step. A failed scrape yields null values. */
export class MetricsScraper {
  readonly #stopController = new AbortController();
  #metrics: ServerMetrics = {
    max_queue: null,
    max_kv_usage: null,
    cache_hit_share: null,
    samples: [],
  };
  #scrapeLoop: Promise<void> | undefined;
  readonly #acceptanceSamples: AcceptanceGauges[] = [];

  private constructor(
    readonly engine: EngineEndpoint,
    readonly path: string,
    private baseline: MetricsSnapshot,
  ) {}

  /** Undefined if the engine publishes none of the supported series. */
  static async open(
    engine: EngineEndpoint,
    signal?: AbortSignal,
  ): Promise<MetricsScraper | undefined> {
    for (const path of METRICS_PATHS) {
      const baseline = await fetchSnapshot(engine, path, signal);
      if (Object.values(baseline).some((value) => value !== null)) {
        return new MetricsScraper(engine, path, baseline);
      }
    }
  }

  async resetBaseline(signal?: AbortSignal): Promise<void> {
    const snapshot = await fetchSnapshot(this.engine, this.path, signal);
    this.baseline = { ...snapshot, queries: snapshot.queries ?? NaN };
  }

  start(): void {
    // The promise rejects only when `stop` aborts the sleep.
    this.#scrapeLoop = this.#runScrapeLoop(performance.now()).catch(() => {});
  }

  async stop(signal?: AbortSignal): Promise<ServerMetrics> {
    this.#stopController.abort();
    await this.#scrapeLoop;
    const { hits, queries, draftCounts, acceptance } = await fetchSnapshot(
      this.engine,
      this.path,
      signal,
    );
    this.#addAcceptanceSample(acceptance);
    const fraction = ((hits ?? NaN) - (this.baseline.hits ?? 0)) /
      ((queries ?? NaN) - (this.baseline.queries ?? 0));
    const speculative_decoding = summarizeDraftCounters(this.baseline.draftCounts, draftCounts) ??
      summarizeAcceptanceGauges(this.#acceptanceSamples);
    return {
      ...this.#metrics,
      cache_hit_share: fraction >= 0 && fraction <= 1 ? fraction : null,
      ...speculative_decoding && { speculative_decoding },
    };
  }

  /** A gauge keeps its value while the engine is idle, so only a changed value is of this step. */
  #addAcceptanceSample(sample?: AcceptanceGauges): void {
    const previous = this.#acceptanceSamples.at(-1) ?? this.baseline.acceptance;
    if (sample && sample.acceptance_length !== previous?.acceptance_length) {
      this.#acceptanceSamples.push(sample);
    }
  }

  async #runScrapeLoop(startMs: number): Promise<void> {
    const { signal } = this.#stopController;
    const metrics = this.#metrics;
    for (let tick = 0, stride = 1;; tick++) {
      await sleep(tick === 0 ? SCRAPE_INTERVAL_MS / 4 : SCRAPE_INTERVAL_MS, undefined, { signal });
      const { queue, kvUsage, acceptance } = await fetchSnapshot(this.engine, this.path, signal);
      if (signal.aborted) return;
      this.#addAcceptanceSample(acceptance);
      metrics.max_queue = getMaximum([metrics.max_queue, queue]);
      metrics.max_kv_usage = getMaximum([metrics.max_kv_usage, kvUsage]);
      const at_seconds = Math.round(performance.now() - startMs) / 1000;
      if (tick % stride === 0) metrics.samples.push({ at_seconds, queue, kv_usage: kvUsage });
      if (metrics.samples.length <= MAX_SAMPLES) continue;
      metrics.samples = metrics.samples.filter((_, index) => index % 2 === 0);
      stride *= 2;
    }
  }
}

/** Takes the maximum of each gauge, the mean hit fraction and the samples of the first repeat. */
export function mergeServerMetrics(repeats: ServerMetrics[]): ServerMetrics | null {
  const fractions = repeats.flatMap(({ cache_hit_share }) => cache_hit_share ?? []);
  const speculative_decoding = mergeSpeculativeDecoding(
    repeats.flatMap((repeat) => repeat.speculative_decoding ?? []),
  );
  return repeats.length === 0 ? null : {
    max_queue: getMaximum(repeats.map(({ max_queue }) => max_queue)),
    max_kv_usage: getMaximum(repeats.map(({ max_kv_usage }) => max_kv_usage)),
    cache_hit_share: fractions.length > 0
      ? fractions.reduce((a, b) => a + b) / fractions.length
      : null,
    ...speculative_decoding && { speculative_decoding },
    samples: repeats[0].samples,
  };
}
