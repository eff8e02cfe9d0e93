import { findLongestGap, type RequestRecord } from "../schema/request_record.ts";
import { TAIL_METRICS, type TailMetric } from "../schema/tail.ts";
import { Column } from "../util/column.ts";

/** The slowest requests that a report lists for each latency. */
export const SLOWEST_ROW_COUNT = 5;

/** The values of an `ok` request that only the tail explanation needs. NaN if unmeasured. */
export interface TailDetails {
  maxGapMs: number;
  /** From the first output event to the end of the longest gap. */
  gapEndOffsetMs: number;
  /** The parts of the first response and of the longest gap that may be the client's delay. */
  lagMs: number;
  gapLagMs: number;
  queueMs: number;
  prefillMs: number;
  hasHandshake: boolean;
}

/** The values that a report prints need double precision. The others take half the memory. */
const DOUBLE_FIELD_COUNT = 3, FLOAT_FIELD_COUNT = 5;
const REQUESTS_PER_BLOCK = 1024;

/** `position` is the request's index among the `ok` requests of its repeat. */
export interface SlowestEntry {
  latencyMs: number;
  position: number;
  index: number;
  serverRequestId: string | null;
}

function getGapLagMs(record: RequestRecord, gapIndex: number): number {
  // Gap `gapIndex` ends at event `gapIndex + 1`.
  const range = record.uncertain_events?.find(([startIndex, count]) =>
    startIndex <= gapIndex + 1 && gapIndex + 1 < startIndex + count
  );
  return range?.[2] ?? record.gap_lag_ms ?? 0;
}

/** 44 bytes for each `ok` request, and the ids of only the `rowCount` slowest by each latency. */
export class TailSamples {
  /** In descending order of latency. */
  readonly slowest: Record<TailMetric, SlowestEntry[]> = { ttft: [], itl: [], e2e: [] };
  readonly #doubles = new Column();
  readonly #floatBlocks: Float32Array[] = [];

  constructor(readonly rowCount: number) {}

  add(record: RequestRecord): void {
    const position = this.#doubles.length / DOUBLE_FIELD_COUNT;
    const { gapIndex, gapMs, endOffsetMs } = findLongestGap(record.gaps_ms);
    this.#doubles.push(gapMs);
    this.#doubles.push(record.server_queue_ms ?? NaN);
    this.#doubles.push(record.server_prefill_ms ?? NaN);
    const floats = this.#floatBlocks[Math.floor(position / REQUESTS_PER_BLOCK)] ??=
      new Float32Array(REQUESTS_PER_BLOCK * FLOAT_FIELD_COUNT);
    const offset = position % REQUESTS_PER_BLOCK * FLOAT_FIELD_COUNT;
    floats[offset] = record.gaps_ms.length;
    floats[offset + 1] = endOffsetMs;
    floats[offset + 2] = record.lag_ms ?? 0;
    floats[offset + 3] = getGapLagMs(record, gapIndex);
    floats[offset + 4] = record.includes_handshake ? 1 : 0;
    for (const metric of TAIL_METRICS) {
      const latencyMs = metric === "itl"
        ? gapMs
        : (metric === "ttft" ? record.ttft_ms : record.e2e_ms) ?? NaN;
      const entries = this.slowest[metric];
      if (!(latencyMs > (entries[this.rowCount - 1]?.latencyMs ?? -1))) continue;
      const serverRequestId = record.server_request_id ?? null;
      const rank = entries.findLastIndex((entry) => entry.latencyMs >= latencyMs) + 1;
      entries.splice(rank, 0, { latencyMs, position, index: record.index, serverRequestId });
      if (entries.length > this.rowCount) entries.pop();
    }
  }

  getGapCount(position: number): number {
    return this.#getFloat(position, 0);
  }

  getMaxGapMs(position: number): number {
    return this.#doubles.at(position * DOUBLE_FIELD_COUNT);
  }

  getDetails(position: number): TailDetails {
    return {
      maxGapMs: this.getMaxGapMs(position),
      queueMs: this.#doubles.at(position * DOUBLE_FIELD_COUNT + 1),
      prefillMs: this.#doubles.at(position * DOUBLE_FIELD_COUNT + 2),
      gapEndOffsetMs: this.#getFloat(position, 1),
      lagMs: this.#getFloat(position, 2),
      gapLagMs: this.#getFloat(position, 3),
      hasHandshake: this.#getFloat(position, 4) === 1,
    };
  }

  #getFloat(position: number, field: number): number {
    const floats = this.#floatBlocks[Math.floor(position / REQUESTS_PER_BLOCK)];
    return floats[position % REQUESTS_PER_BLOCK * FLOAT_FIELD_COUNT + field];
  }
}
