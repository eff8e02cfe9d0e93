// The bounded sets of requests that the tail explanation compares.
import type { TailValues } from "../schema/tail.ts";
import { computePercentile } from "../util/percentile.ts";
import { getUniformAt } from "../util/random.ts";
import { getResponseMs, getUncachedTokens, type RequestActivity } from "./request_activity.ts";
import type { Sample } from "./sample_accumulator.ts";
import { roundOrNull } from "./statistics.ts";
import type { TailDetails } from "./tail_samples.ts";

type SampleKey =
  | `${"sent" | "late" | "ttft" | "tpot" | "e2e"}Ms`
  | `${"input" | "output" | "cached"}Tokens`;

/** An `ok` request. Unmeasured values are NaN. */
export interface TailRequest extends Pick<Sample, SampleKey>, TailDetails {
  repeat: number;
  /** TTFT, or E2E without streaming. */
  responseMs: number;
  inFlight: number;
  slotWaitMs: number;
  /** `inFlight`, and the streams at its first output, over the most that ever streamed at once. */
  slotDemand: number;
  slotOccupancy: number;
  uncachedTokens: number;
  /** The uncached tokens of the previous request, if it had no output yet at the send; else 0. */
  precedingTokens: number;
  /** The longer `responseMs` of the requests sent just before and after it. */
  neighborMs: number;
  /** The same, of only those that waited for their response while it did; 0 if neither did. */
  overlappingNeighborMs: number;
}

export type ValueGetter = (request: TailRequest) => number;

/** The repeats of a step. */
export interface TailSource {
  activities: RequestActivity[];
  /** Whether any request has a cached count. Some engines omit it when it is 0. */
  hasCachedCounts: boolean;
}

/** `position` is the request's index among the `ok` requests of `repeat`. */
export function readRequest(
  { activities, hasCachedCounts }: TailSource,
  repeat: number,
  position: number,
): TailRequest {
  const activity = activities[repeat], { samples } = activity, index = activity.okIndexes[position];
  const sample = activity.readSample(index);
  const { sentMs } = sample, responseMs = getResponseMs(samples, sample);
  const getLongestMs = (others: Sample[]): number =>
    Math.max(0, ...others.map((other) => getResponseMs(samples, other)));
  const neighbors = activity.listNeighbors(index, sentMs);
  const overlapping = neighbors.filter((other) =>
    other.sentMs < sentMs + responseMs && sentMs < other.sentMs + getResponseMs(samples, other)
  );
  const inFlight = activity.countInFlight(sentMs), slotCount = activity.peakStreamingCount || NaN;
  const preceding = overlapping.find((other) => other.sentMs <= sentMs);
  return {
    repeat,
    sentMs,
    lateMs: sample.lateMs,
    ttftMs: sample.ttftMs,
    tpotMs: sample.tpotMs,
    e2eMs: sample.e2eMs,
    inputTokens: sample.inputTokens,
    outputTokens: sample.outputTokens,
    responseMs,
    inFlight,
    slotWaitMs: activity.estimateSlotWaitMs(sentMs),
    slotDemand: inFlight / slotCount,
    slotOccupancy: (activity.countStreaming(sentMs + responseMs) + 1) / slotCount,
    cachedTokens: hasCachedCounts ? sample.cachedTokens || 0 : NaN,
    uncachedTokens: getUncachedTokens(sample),
    precedingTokens: preceding ? getUncachedTokens(preceding) : 0,
    neighborMs: getLongestMs(neighbors),
    overlappingNeighborMs: getLongestMs(overlapping),
    ...samples.tail.getDetails(position),
  };
}

/** The requests that satisfy `predicate`, each with the deterministic probability `fraction`. */
export function selectRequests(
  source: TailSource,
  predicate: (repeat: number, position: number) => boolean,
  fraction: number,
): TailRequest[] {
  const requests: TailRequest[] = [];
  for (const [repeat, { okIndexes }] of source.activities.entries()) {
    for (let position = 0; position < okIndexes.length; position++) {
      if (!predicate(repeat, position) || getUniformAt(repeat, position) > fraction) continue;
      requests.push(readRequest(source, repeat, position));
    }
  }
  return requests;
}

/** Without NaN, in ascending order. */
export function sortValues(requests: TailRequest[], getValue: ValueGetter): Float64Array {
  const values = new Float64Array(requests.length);
  let count = 0;
  for (const request of requests) {
    const value = getValue(request);
    if (!Number.isNaN(value)) values[count++] = value;
  }
  return values.subarray(0, count).sort();
}

/** NaN unless most of `requests` have the value. */
export function computeMedian(requests: TailRequest[], getValue: ValueGetter): number {
  const values = sortValues(requests, getValue);
  return 2 * values.length > requests.length ? computePercentile(values, 50) : NaN;
}

export function computeMedianValues(requests: TailRequest[]): TailValues {
  const getMedian = (getValue: ValueGetter) => roundOrNull(computeMedian(requests, getValue));
  return {
    ttft_ms: getMedian(({ ttftMs }) => ttftMs),
    max_gap_ms: getMedian(({ maxGapMs }) => maxGapMs),
    e2e_ms: getMedian(({ e2eMs }) => e2eMs),
    input_tokens: getMedian(({ inputTokens }) => inputTokens),
    cached_tokens: getMedian(({ cachedTokens }) => cachedTokens),
    output_tokens: getMedian(({ outputTokens }) => outputTokens),
    in_flight: getMedian(({ inFlight }) => inFlight),
    server_queue_ms: getMedian(({ queueMs }) => queueMs),
    server_prefill_ms: getMedian(({ prefillMs }) => prefillMs),
  };
}
