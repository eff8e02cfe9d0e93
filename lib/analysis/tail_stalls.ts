import { countBelow } from "../util/percentile.ts";
import type { StallSummary } from "../schema/tail.ts";
import {
  getResponseMs,
  getUncachedTokens,
  type RequestActivity,
  type Silence,
  visitOkSamples,
} from "./request_activity.ts";
import { roundMetric } from "./statistics.ts";
import type { TailRequest } from "./tail_requests.ts";

/** A request without output is overdue after this many median response times. */
const OVERDUE_FACTOR = 2;
/** A prompt is long from this multiple of the median uncached length. */
export const LONG_PROMPT_FACTOR = 2;

/** A silence that affected several requests. */
export interface Stall extends Silence {
  repeat: number;
  inFlight: number;
  endsWithLongPrefill: boolean;
}

/** The normal behaviour of a step, from which a stall deviates. */
export interface StallBaseline {
  /** The shortest gap that counts as slow. */
  minGapMs: number;
  responseMs: number;
  uncachedTokens: number;
}

function findStalls(activity: RequestActivity, repeat: number, baseline: StallBaseline): Stall[] {
  const { minGapMs, responseMs, uncachedTokens } = baseline;
  const stalls = activity.findSilences(minGapMs).flatMap(({ startMs, endMs }) => {
    const streamingCount = activity.countStreaming(endMs);
    const overdueMs = endMs - OVERDUE_FACTOR * responseMs;
    const overdueCount = overdueMs >= startMs ? activity.countWaiting(overdueMs) : 0;
    // One silent stream, or two slow first tokens, can be independent delays.
    if (streamingCount + overdueCount < (streamingCount > 0 ? 2 : 3)) return [];
    const inFlight = streamingCount + activity.countWaiting(endMs);
    return [{ startMs, endMs, repeat, inFlight, endsWithLongPrefill: false }];
  });
  const startTimes = stalls.map(({ startMs }) => startMs);
  visitOkSamples(activity.samples, (sample) => {
    if (!(getUncachedTokens(sample) > LONG_PROMPT_FACTOR * uncachedTokens)) return;
    const responseAtMs = sample.sentMs + getResponseMs(activity.samples, sample);
    const stall = stalls[countBelow(startTimes, responseAtMs) - 1];
    if (!stall) return;
    const toleranceMs = (stall.endMs - stall.startMs) / 10;
    stall.endsWithLongPrefill ||= sample.sentMs <= stall.startMs + toleranceMs &&
      responseAtMs <= stall.endMs + toleranceMs;
  });
  return stalls;
}

/** Finds the stalls of each repeat when they are first needed. */
export class StallIndex {
  readonly #repeats = new Map<number, { stalls: Stall[]; endTimes: number[] }>();

  constructor(readonly activities: RequestActivity[], readonly baseline: StallBaseline) {}

  /** The stall that overlaps most with an interval of `request`, if by at least `minMs`. */
  findStall(
    { repeat }: TailRequest,
    fromMs: number,
    toMs: number,
    minMs: number,
  ): Stall | undefined {
    const { stalls, endTimes } = this.#repeats.getOrInsertComputed(repeat, () => {
      const stalls = findStalls(this.activities[repeat], repeat, this.baseline);
      return { stalls, endTimes: stalls.map(({ endMs }) => endMs) };
    });
    let found: Stall | undefined;
    for (let index = countBelow(endTimes, fromMs); stalls[index]?.startMs < toMs; index++) {
      const { startMs, endMs } = stalls[index];
      const overlapMs = Math.min(endMs, toMs) - Math.max(startMs, fromMs);
      if (overlapMs >= minMs) [found, minMs] = [stalls[index], overlapMs];
    }
    return found;
  }
}

/** `stalls` may repeat a stall, and must not be empty. */
export function summarizeStalls(stalls: Stall[]): StallSummary {
  const distinct = [...new Set(stalls)]
    .sort((a, b) => b.endMs - b.startMs - (a.endMs - a.startMs));
  const [{ repeat, startMs, endMs, inFlight }] = distinct;
  return {
    count: distinct.length,
    long_prefill_count: distinct.filter((stall) => stall.endsWithLongPrefill).length,
    longest: {
      repeat,
      start_ms: startMs,
      duration_ms: roundMetric(endMs - startMs),
      in_flight: inFlight,
    },
  };
}
