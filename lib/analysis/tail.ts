import type { Distribution } from "../schema/report.ts";
import type { LatencyTail, SlowRequest, Tail, TailMetric } from "../schema/tail.ts";
import { computePercentile, countBelow } from "../util/percentile.ts";
import { computeGroupPercentiles } from "./grouped_percentiles.ts";
import {
  getResponseMs,
  getUncachedTokens,
  RequestActivity,
  visitOkSamples,
} from "./request_activity.ts";
import type { Sample, SampleAccumulator } from "./sample_accumulator.ts";
import { computeSum, roundMetric } from "./statistics.ts";
import { findTailCause, type TailGroups } from "./tail_causes.ts";
import {
  computeMedian,
  computeMedianValues,
  readRequest,
  selectRequests,
  sortValues,
  type TailRequest,
  type TailSource,
} from "./tail_requests.ts";
import { StallIndex } from "./tail_stalls.ts";

/** No cause is named for a step with fewer `ok` requests, or a smaller slow group. */
export const MIN_REQUEST_COUNT = 40, MIN_SLOW_COUNT = 3;
/** Larger groups are sampled, which bounds the time and memory. */
const MAX_REFERENCE_COUNT = 10_000, MAX_SLOW_COUNT = 1000;
/** A latency is slow from this multiple of the median, and this much above the median. */
const SLOW_FACTOR = 1.25, MIN_EXCESS_MS = 10;
/** A gap is slow from this multiple of the 90th percentile, which allows for batched events. */
const SLOW_GAP_FACTOR = 3;
const MAX_LENGTH_BINS = 16;

type Distributions = Record<`${TailMetric}_ms`, Distribution>;
const LATENCY_KEYS = { ttft: "ttftMs", itl: "maxGapMs", e2e: "e2eMs" } as const;

function getSlowThresholdMs(metric: TailMetric, { p50, p90 }: Distribution): number {
  const thresholdMs = metric === "itl" ? SLOW_GAP_FACTOR * p90! : SLOW_FACTOR * p50!;
  return Math.max(thresholdMs, p50! + MIN_EXCESS_MS);
}

/** The slowest 1%, or up to 10 requests in a small step, without those that are barely slow. */
function selectSlowGroup(
  source: TailSource,
  metric: TailMetric,
  distribution: Distribution,
  requestCount: number,
  buffer: Float64Array,
): TailRequest[] {
  const thresholdMs = getSlowThresholdMs(metric, distribution), medianMs = distribution.p50!;
  const getLatencyMs = (repeat: number, position: number, sample: Sample): number =>
    metric === "itl"
      ? source.activities[repeat].samples.tail.getMaxGapMs(position)
      : metric === "ttft"
      ? sample.ttftMs
      : sample.e2eMs;
  // `buffer` holds every latency, repeat after repeat.
  let count = 0;
  const offsets = source.activities.map(({ samples }, repeat) => {
    const offset = count;
    visitOkSamples(samples, (sample, position) => {
      buffer[count++] = getLatencyMs(repeat, position, sample);
    });
    return offset;
  });
  const slowValuesMs = new Float64Array(requestCount);
  let slowCount = 0;
  for (let index = 0; index < count; index++) {
    if (buffer[index] >= thresholdMs) slowValuesMs[slowCount++] = buffer[index];
  }
  if (slowCount === 0) return [];
  const sorted = slowValuesMs.subarray(0, slowCount).sort();
  const getRanked = (rank: number): number => sorted[Math.max(0, slowCount - rank)];
  const groupSize = Math.ceil(Math.max(requestCount / 100, Math.min(10, requestCount / 8)));
  // Otherwise ordinary requests would outvote a few outliers.
  const outlierMs = medianMs + (getRanked(MIN_SLOW_COUNT) - medianMs) / 4;
  const isFewOutliers = slowCount - countBelow(sorted, outlierMs) < groupSize;
  const minMs = isFewOutliers ? outlierMs : getRanked(groupSize);
  return selectRequests(
    source,
    (repeat, position) => buffer[offsets[repeat] + position] >= Math.max(minMs, thresholdMs),
    MAX_SLOW_COUNT / (slowCount - countBelow(sorted, minMs)),
  );
}

function listSlowest(source: TailSource, metric: TailMetric): SlowRequest[] {
  const entries = source.activities
    .flatMap(({ samples }, repeat) =>
      samples.tail.slowest[metric].map((entry) => ({ ...entry, repeat }))
    )
    .sort((a, b) => b.latencyMs - a.latencyMs).slice(0, source.activities[0].samples.tail.rowCount);
  return entries.map(({ repeat, position, index, serverRequestId }) => {
    const request = readRequest(source, repeat, position);
    const identity = { repeat, index, server_request_id: serverRequestId };
    return { ...identity, sent_ms: request.sentMs, ...computeMedianValues([request]) };
  });
}

/** The bins have equal ratios of length, so that rare long prompts get bins of their own. */
function computeLengthBins(
  repeats: SampleAccumulator[],
  responsesMs: Float64Array,
): Tail["by_uncached_tokens"] {
  const tokenCounts = new Uint32Array(responsesMs.length);
  let count = 0, min = Infinity, max = 0;
  for (const samples of repeats) {
    visitOkSamples(samples, (sample) => {
      const tokenCount = getUncachedTokens(sample), responseMs = getResponseMs(samples, sample);
      if (!(tokenCount >= 0 && responseMs >= 0)) return;
      min = Math.min(min, tokenCount);
      max = Math.max(max, tokenCount);
      tokenCounts[count] = tokenCount;
      responsesMs[count++] = responseMs;
    });
  }
  const ratio = Math.max(1.1, ((max + 1) / (min + 1)) ** (1 / MAX_LENGTH_BINS));
  // Rounding keeps the bins equal on machines whose `**` differs in the last bit.
  const limits = Float64Array.from(
    { length: MAX_LENGTH_BINS - 1 },
    (_, bin) => Math.round((min + 1) * ratio ** (bin + 1) - 0.75),
  );
  const tokenSums = new Float64Array(MAX_LENGTH_BINS), bins = new Uint8Array(count);
  for (let index = 0; index < count; index++) {
    bins[index] = countBelow(limits, tokenCounts[index]);
    tokenSums[bins[index]] += tokenCounts[index];
  }
  return computeGroupPercentiles(
    MAX_LENGTH_BINS,
    (visit) => bins.forEach((bin, index) => visit(bin, responsesMs[index])),
  ).map((bin, index) => ({ tokens: Math.round(tokenSums[index] / bin.count), ...bin }))
    .filter(({ count }) => count > 0);
}

/** Timeouts are the slowest requests of a step, but they have no latency to rank. */
function summarizeSlowFailures(
  repeats: SampleAccumulator[],
  { ttft_ms, e2e_ms }: Distributions,
): Pick<Tail, "slow_failures"> {
  const e2eLimitMs = getSlowThresholdMs("e2e", e2e_ms);
  const ttftLimitMs = ttft_ms.p50 === null ? Infinity : getSlowThresholdMs("ttft", ttft_ms);
  let count = 0, longestMs = 0;
  for (const samples of repeats.filter(({ failures }) => failures.size > 0)) {
    samples.forEach(({ failed, sentMs, endMs, ttftMs }) => {
      const durationMs = endMs - sentMs, waitMs = ttftMs >= 0 ? ttftMs : durationMs;
      if (!failed || !(durationMs >= e2eLimitMs || waitMs >= ttftLimitMs)) return;
      count++;
      if (durationMs > longestMs) longestMs = durationMs;
    });
  }
  return count > 0 ? { slow_failures: { count, longest_ms: roundMetric(longestMs) } } : {};
}

/** Null without an `ok` request. `distributions` are those of the pooled `repeats`. */
export function computeTail(
  repeats: SampleAccumulator[],
  distributions: Distributions,
): Tail | null {
  const requestCount = computeSum(repeats.map(({ sums }) => sums.ok));
  if (requestCount === 0) return null;
  const activities = repeats.map((samples) => new RequestActivity(samples));
  const source = {
    activities,
    hasCachedCounts: activities.some((activity) => activity.hasCachedCounts),
  };
  const reference = selectRequests(source, () => true, MAX_REFERENCE_COUNT / requestCount);
  const groups: Omit<TailGroups, "slow"> = {
    reference,
    medianGapMs: distributions.itl_ms.p50 ?? NaN,
    stalls: new StallIndex(source.activities, {
      minGapMs: getSlowThresholdMs("itl", distributions.itl_ms),
      responseMs: computeMedian(reference, ({ responseMs }) => responseMs),
      uncachedTokens: computeMedian(reference, ({ uncachedTokens }) => uncachedTokens),
    }),
  };
  // One buffer of latencies serves every pass, since the collector frees large arrays late.
  const buffer = new Float64Array(requestCount);
  const explainLatency = (metric: TailMetric): LatencyTail | null => {
    const distribution = distributions[`${metric}_ms`];
    if (distribution.p50 === null) return null;
    const slow = selectSlowGroup(source, metric, distribution, requestCount, buffer);
    const latenciesMs = sortValues(slow, (request) => request[LATENCY_KEYS[metric]]);
    return {
      ...requestCount < MIN_REQUEST_COUNT || (slow.length > 0 && slow.length < MIN_SLOW_COUNT)
        ? { cause: "too_few_requests" }
        : slow.length === 0
        ? { cause: "no_tail" }
        : findTailCause(metric, { ...groups, slow }),
      p50_ms: distribution.p50,
      slow: slow.length === 0 ? null : {
        count: slow.length,
        latency_ms: roundMetric(computePercentile(latenciesMs, 50)),
        handshakes: slow.filter(({ hasHandshake }) => hasHandshake).length,
        ...computeMedianValues(slow),
      },
      slowest: listSlowest(source, metric),
    };
  };
  return {
    typical: computeMedianValues(reference),
    ttft: explainLatency("ttft"),
    itl: explainLatency("itl"),
    e2e: explainLatency("e2e"),
    ...summarizeSlowFailures(repeats, distributions),
    by_uncached_tokens: computeLengthBins(repeats, buffer),
  };
}
