// What the other requests of a repeat were doing at a given time, derived from the records.
import { countBelow } from "../util/percentile.ts";
import type { Sample, SampleAccumulator } from "./sample_accumulator.ts";

/** Times are rounded to 1 µs, so a request may appear to end after its successor was sent. */
const ROUNDING_MS = 0.002;
/** Output is located to 1 ms, or more coarsely in a step that needs more bins than this. */
const MAX_BIN_COUNT = 2 ** 22;

/** An interval in which no `ok` request received output. */
export interface Silence {
  startMs: number;
  endMs: number;
}

/** The latency that includes an engine's queueing delay: TTFT, or E2E without streaming. */
export function getResponseMs({ api }: SampleAccumulator, sample: Sample): number {
  return api.isStreamed ? sample.ttftMs : sample.e2eMs;
}

export function getUncachedTokens({ inputTokens, cachedTokens }: Sample): number {
  return Math.max(0, inputTokens - (cachedTokens || 0));
}

/** Visits each `ok` request with its index among them. */
export function visitOkSamples(
  samples: SampleAccumulator,
  visit: (sample: Sample, position: number) => void,
): void {
  let position = 0;
  samples.forEach((sample) => sample.ok && visit(sample, position++));
}

/** Visits each gap of each `ok` request, with the time at which it ended. */
export function visitGaps(
  samples: SampleAccumulator,
  visit: (endMs: number, gapMs: number) => void,
): void {
  const readGapMs = samples.orderedGaps.createReader();
  visitOkSamples(samples, ({ sentMs, ttftMs }, position) => {
    let endMs = sentMs + ttftMs;
    for (let remaining = samples.tail.getGapCount(position); remaining > 0; remaining--) {
      const gapMs = readGapMs();
      visit(endMs += gapMs, gapMs);
    }
  });
}

function mergeTimes(sortedTimes: Float64Array, otherTimes: number[]): Float64Array {
  if (otherTimes.length === 0) return sortedTimes;
  const times = new Float64Array(sortedTimes.length + otherTimes.length);
  times.set(sortedTimes);
  times.set(otherTimes, sortedTimes.length);
  return times.sort();
}

/** Sorted event times of one repeat: at most 52 bytes per request, while the tail is computed. */
export class RequestActivity {
  /** The most requests that streamed at once: an estimate of the engine's slots. 0 if none did. */
  readonly peakStreamingCount: number = 0;
  /** The index in `samples` of each `ok` request. */
  readonly okIndexes: Uint32Array;
  /** Whether any `ok` request has a cached count. */
  readonly hasCachedCounts: boolean;
  readonly #sendTimes: Float64Array;
  readonly #endTimes: Float64Array;
  readonly #okSendTimes: Float64Array;
  readonly #okResponseTimes: Float64Array;
  readonly #okEndTimes: Float64Array;
  /** The index in `samples` of each element of `#okSendTimes`. */
  readonly #indexesBySendTime: Uint32Array;

  constructor(readonly samples: SampleAccumulator) {
    const okIndexes = this.okIndexes = new Uint32Array(samples.sums.ok);
    const [okSendTimes, okResponseTimes, okEndTimes] = Array.from(
      { length: 3 },
      () => new Float64Array(samples.sums.ok),
    );
    const answeredIndexes = new Uint32Array(samples.sums.ok);
    const otherSendTimes: number[] = [], otherEndTimes: number[] = [];
    let index = 0, okCount = 0, answeredCount = 0, hasCachedCounts = false;
    samples.forEach((sample) => {
      const { ok, sentMs, endMs } = sample, responseMs = getResponseMs(samples, sample);
      if (ok) okIndexes[okCount++] = index;
      hasCachedCounts ||= ok && sample.cachedTokens >= 0;
      if (ok && responseMs >= 0) {
        okSendTimes[answeredCount] = sentMs;
        okResponseTimes[answeredCount] = sentMs + responseMs;
        okEndTimes[answeredCount] = endMs;
        answeredIndexes[answeredCount++] = index;
      } else if (sentMs >= 0) {
        otherSendTimes.push(sentMs);
        if (endMs >= 0) otherEndTimes.push(endMs);
      }
      index++;
    });
    this.hasCachedCounts = hasCachedCounts;
    this.#okSendTimes = okSendTimes.slice(0, answeredCount).sort();
    this.#okResponseTimes = okResponseTimes.subarray(0, answeredCount).sort();
    this.#okEndTimes = okEndTimes.subarray(0, answeredCount).sort();
    this.#sendTimes = mergeTimes(this.#okSendTimes, otherSendTimes);
    this.#endTimes = mergeTimes(this.#okEndTimes, otherEndTimes);
    for (let index = 0, endedCount = 0; index < this.#okResponseTimes.length; index++) {
      while (this.#okEndTimes[endedCount] <= this.#okResponseTimes[index]) endedCount++;
      this.peakStreamingCount = Math.max(this.peakStreamingCount, index + 1 - endedCount);
    }
    this.#indexesBySendTime = new Uint32Array(answeredCount);
    const tieCounts = new Uint32Array(answeredCount);
    for (let position = 0; position < answeredCount; position++) {
      const rank = countBelow(this.#okSendTimes, okSendTimes[position]);
      this.#indexesBySendTime[rank + tieCounts[rank]++] = answeredIndexes[position];
    }
  }

  /** A copy of the request at `index` of `samples`. */
  readSample(index: number): Sample {
    let result: Sample;
    this.samples.forEach((sample) => result = sample, index, index + 1);
    return result!;
  }

  /** The requests of any outcome that were sent before `timeMs` and had not ended. */
  countInFlight(timeMs: number): number {
    const endedCount = countBelow(this.#endTimes, timeMs + ROUNDING_MS);
    return Math.max(0, countBelow(this.#sendTimes, timeMs) - endedCount);
  }

  /** The wait of a request sent at `sentMs` in a FIFO queue before `peakStreamingCount` slots. */
  estimateSlotWaitMs(sentMs: number): number {
    if (!this.samples.api.isStreamed || this.peakStreamingCount === 0) return NaN;
    const releaseIndex = countBelow(this.#sendTimes, sentMs) - this.peakStreamingCount;
    return releaseIndex < 0 ? 0 : Math.max(0, this.#endTimes[releaseIndex] - sentMs);
  }

  /** The `ok` requests that were between their first output and their end at `timeMs`. */
  countStreaming(timeMs: number): number {
    return countBelow(this.#okResponseTimes, timeMs) - countBelow(this.#okEndTimes, timeMs);
  }

  /** The `ok` requests that were sent before `timeMs` and had no output yet. */
  countWaiting(timeMs: number): number {
    return countBelow(this.#okSendTimes, timeMs) - countBelow(this.#okResponseTimes, timeMs);
  }

  /** The `ok` requests sent just before and after the one at `index`, which was sent at `sentMs`. */
  listNeighbors(index: number, sentMs: number): Sample[] {
    const times = this.#okSendTimes, indexes = this.#indexesBySendTime;
    let rank = countBelow(times, sentMs);
    while (times[rank + 1] === sentMs && indexes[rank] !== index) rank++;
    return [rank - 1, rank + 1].filter((other) => other >= 0 && other < times.length)
      .map((other) => this.readSample(indexes[other]));
  }

  /** In order of time. The first starts at the first output, since start-up is not a stall. */
  findSilences(minMs: number): Silence[] {
    const lastMs = this.#okEndTimes.at(-1) ?? 0;
    const binMs = Math.ceil((lastMs + 1) / MAX_BIN_COUNT);
    const hasOutput = new Uint8Array(Math.floor(lastMs / binMs) + 2);
    const markOutput = (timeMs: number): void => void (hasOutput[Math.floor(timeMs / binMs)] = 1);
    this.#okResponseTimes.forEach(markOutput);
    this.#okEndTimes.forEach(markOutput);
    visitGaps(this.samples, markOutput);
    const silences: Silence[] = [];
    for (let bin = 0, startMs = NaN; bin < hasOutput.length; bin++) {
      if (!hasOutput[bin]) continue;
      if (bin * binMs - startMs >= minMs) silences.push({ startMs, endMs: bin * binMs });
      startMs = (bin + 1) * binMs;
    }
    return silences;
  }
}
