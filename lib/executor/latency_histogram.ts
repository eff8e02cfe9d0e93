const BUCKETS_PER_MS = 200;
/** A longer latency counts as this one in a percentile. */
const MAX_LATENCY_MS = 4000;

/** Latencies in buckets of 0.005 ms, in constant memory. Its statistics are null without samples. */
export class LatencyHistogram {
  readonly #buckets = new Uint32Array(MAX_LATENCY_MS * BUCKETS_PER_MS + 1);
  #count = 0;
  #sumMs = 0;

  add(latencyMs: number): void {
    this.#count++;
    this.#sumMs += latencyMs;
    this.#buckets[Math.round(Math.min(Math.max(0, latencyMs), MAX_LATENCY_MS) * BUCKETS_PER_MS)]++;
  }

  getMean(): number | null {
    return this.#count > 0 ? this.#sumMs / this.#count : null;
  }

  /** Interpolates between ranks as `computePercentile` does. */
  getPercentile(percent: number): number | null {
    if (this.#count === 0) return null;
    const rank = (this.#count - 1) * percent / 100;
    const lowMs = this.#findLatencyMs(Math.floor(rank));
    return lowMs + (this.#findLatencyMs(Math.ceil(rank)) - lowMs) * (rank % 1);
  }

  #findLatencyMs(rank: number): number {
    let cumulativeCount = 0;
    return this.#buckets.findIndex((count) => (cumulativeCount += count) > rank) / BUCKETS_PER_MS;
  }
}
