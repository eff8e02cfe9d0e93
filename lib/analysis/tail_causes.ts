// Decides what distinguishes a group of slow requests. A cause must apply to most of the group and
// account for much of its delay; a difference between requests must also be too large for chance.
import type { LatencyTail, TailMetric } from "../schema/tail.ts";
import { countAtMost, countBelow } from "../util/percentile.ts";
import { computeMedian, sortValues, type TailRequest, type ValueGetter } from "./tail_requests.ts";
import { LONG_PROMPT_FACTOR, type StallIndex, summarizeStalls } from "./tail_stalls.ts";

/** The false-positive rate of each test; one latency takes up to seven tests. */
const SIGNIFICANCE_LEVEL = 0.002;
/** The fraction of the excess latency that makes a cause the main one, and the least that is named. */
const MAIN_FRACTION = 0.5, MIN_FRACTION = 0.3;
/** Two lengths are similar within this ratio. */
const SIMILAR_RATIO = 1.25;
/** Fewer stalls may coincide with a long prompt by chance. */
const MIN_PREFILL_STALLS = 3, MIN_PREFILL_STALL_FRACTION = 0.75;
/** Some occupied slots are in prefill, and do not stream. */
const MIN_SLOT_OCCUPANCY = 0.75;

export type Finding = Pick<LatencyTail, "cause" | "evidence" | "stalls" | "matched_count">;

export interface TailGroups {
  slow: TailRequest[];
  /** All requests, or a uniform sample of them. */
  reference: TailRequest[];
  stalls: StallIndex;
  medianGapMs: number;
}

/** One latency of a slow group. The excess is the part above the step's median. */
interface Delay extends TailGroups {
  getLatencyMs: ValueGetter;
  medianMs: number;
}

function createDelay(groups: TailGroups, getLatencyMs: ValueGetter): Delay {
  return { ...groups, getLatencyMs, medianMs: computeMedian(groups.reference, getLatencyMs) };
}

function getMainExcessMs({ getLatencyMs, medianMs }: Delay, request: TailRequest): number {
  return MAIN_FRACTION * (getLatencyMs(request) - medianMs);
}

/** Adds `matched_count` to `finding` if at least half of the slow requests satisfy `predicate`. */
function matchSlowGroup(
  { slow }: TailGroups,
  predicate: (request: TailRequest) => boolean,
  finding: Finding,
): Finding | undefined {
  const matched_count = slow.filter(predicate).length;
  return 2 * matched_count >= slow.length ? { ...finding, matched_count } : undefined;
}

/** Matches the slow requests in which `getDelayMs` is the main part of the excess. */
function matchExcess(
  delay: Delay,
  getDelayMs: ValueGetter,
  finding: Finding,
): Finding | undefined {
  return matchSlowGroup(delay, (request) => {
    const excessMs = getMainExcessMs(delay, request);
    return excessMs > 0 && getDelayMs(request) >= excessMs;
  }, finding);
}

function accountsForExcess(delay: Delay, getDelayMs: ValueGetter): boolean {
  return matchExcess(delay, getDelayMs, { cause: "none" }) !== undefined;
}

/** The part of `getMs` above its median. A delay that every request has explains no tail. */
function createPartGetter({ reference }: TailGroups, getMs: ValueGetter): ValueGetter {
  const medianMs = computeMedian(reference, getMs);
  return (request) => getMs(request) - medianMs;
}

/** P(X ≥ `sum`) for X ~ Gamma(`shape`, 1): a Poisson sum, in logarithms to avoid overflow. */
export function computeGammaTail(shape: number, sum: number): number {
  let probability = 0;
  for (let index = 0, logTerm = -sum; index < shape; logTerm += Math.log(sum / ++index)) {
    probability += Math.exp(logTerm);
  }
  return probability;
}

/** Fisher's method on each slow request's upper-tail rank in the reference, for any distribution. */
function isHigherInSlowGroup({ slow, reference }: TailGroups, getValue: ValueGetter): boolean {
  if (!(computeMedian(slow, getValue) > computeMedian(reference, getValue))) return false;
  const all = sortValues(reference, getValue), values = sortValues(slow, getValue);
  const integrateLog = (p: number): number => p > 0 ? p * Math.log(p) - p : 0;
  const sum = values.reduce((sum, value) => {
    // Equal values share a range of ranks, over which −ln p is averaged.
    const aboveCount = all.length - countAtMost(all, value);
    const tieCount = Math.max(1, all.length - countBelow(all, value) - aboveCount);
    const [low, high] = [aboveCount / all.length, (aboveCount + tieCount) / all.length];
    return sum - (integrateLog(high) - integrateLog(low)) / (high - low);
  }, 0);
  return computeGammaTail(values.length, sum) < SIGNIFICANCE_LEVEL;
}

/** The reference requests whose `getValue` is similar to that of a typical slow request. */
function selectPeers({ slow, reference }: TailGroups, getValue: ValueGetter): TailRequest[] {
  const values = sortValues(slow, getValue), center = values[values.length >> 1];
  const peers = reference.filter((request) =>
    getValue(request) >= center / SIMILAR_RATIO && getValue(request) <= center * SIMILAR_RATIO
  );
  // A sample of the requests may lack a rare length.
  return peers.length > 0 ? peers : slow;
}

/** The fraction of the slow group's excess that all requests with a similar `getValue` have. */
function computeExplainedFraction(delay: Delay, getValue: ValueGetter): number {
  const { slow, reference, getLatencyMs, medianMs } = delay;
  const isLarger = computeMedian(slow, getValue) >= 1.1 * computeMedian(reference, getValue);
  if (!isLarger || !isHigherInSlowGroup(delay, getValue)) return 0;
  const peerMs = computeMedian(selectPeers(delay, getValue), getLatencyMs);
  return (peerMs - medianMs) / (computeMedian(slow, getLatencyMs) - medianMs);
}

function findPromptCause(delay: Delay, minFraction: number): Finding | undefined {
  const getInput: ValueGetter = ({ inputTokens }) => inputTokens;
  const getUncached: ValueGetter = ({ uncachedTokens }) => uncachedTokens;
  if (computeExplainedFraction(delay, getUncached) >= minFraction) {
    // Without cached counts, the peers have as many uncached tokens as the slow requests.
    const peerTokens = computeMedian(selectPeers(delay, getInput), getUncached);
    const isMiss = 2 * peerTokens <= computeMedian(delay.slow, getUncached) ||
      !(computeMedian(delay.slow, getInput) >= 1.1 * computeMedian(delay.reference, getInput));
    return { cause: isMiss ? "cache_misses" : "long_prompts" };
  }
  if (computeExplainedFraction(delay, getInput) >= minFraction) return { cause: "long_prompts" };
}

/** A long prompt also delays the request behind it, so that neither kind is the majority. */
function findBlockingPromptCause(delay: Delay): Finding | undefined {
  const minTokens = LONG_PROMPT_FACTOR *
    computeMedian(delay.reference, ({ uncachedTokens }) => uncachedTokens);
  // Any queue makes an overlap with a long prompt likelier, so long prompts must be slow themselves.
  const { slow, reference, getLatencyMs, medianMs } = delay;
  const longPrompts = reference.filter(({ uncachedTokens }) => uncachedTokens > minTokens);
  const minExcessMs = MIN_FRACTION * (computeMedian(slow, getLatencyMs) - medianMs);
  if (!(computeMedian(longPrompts, getLatencyMs) - medianMs >= minExcessMs)) return;
  const isLongOrBehindLong = ({ uncachedTokens, precedingTokens }: TailRequest): boolean =>
    Math.max(uncachedTokens, precedingTokens) > minTokens;
  if (!isHigherInSlowGroup(delay, (request) => Number(isLongOrBehindLong(request)))) return;
  const getInput: ValueGetter = ({ inputTokens }) => inputTokens;
  const isLonger =
    computeMedian(longPrompts, getInput) > SIMILAR_RATIO * computeMedian(reference, getInput);
  return matchSlowGroup(delay, isLongOrBehindLong, {
    cause: isLonger ? "long_prompts" : "cache_misses",
    evidence: "preceding_prompt",
  });
}

/** `getEndMs` is the time at which the latency of `delay` ended. */
function findStallCause(delay: Delay, getEndMs: ValueGetter): Finding | undefined {
  const stalls = delay.slow.flatMap((request) => {
    const endMs = getEndMs(request), startMs = endMs - delay.getLatencyMs(request);
    const excessMs = getMainExcessMs(delay, request);
    return excessMs > 0 && delay.stalls.findStall(request, startMs, endMs, excessMs) || [];
  });
  if (2 * stalls.length < delay.slow.length) return;
  const summary = summarizeStalls(stalls);
  const isPrefill = summary.long_prefill_count >=
    Math.max(MIN_PREFILL_STALLS, MIN_PREFILL_STALL_FRACTION * summary.count);
  return {
    cause: "stall",
    evidence: isPrefill ? "long_prefill" : "no_output",
    stalls: summary,
    matched_count: stalls.length,
  };
}

/**
 * Whether the slow requests found every slot taken. A slowdown of the engine also leaves more
 * requests in flight than ever streamed, but only briefly, and with fewer streams than the peak.
 */
function hasSlotLimit({ slow, reference }: TailGroups): boolean {
  const getDemand: ValueGetter = ({ slotDemand }) => slotDemand;
  return computeMedian(slow, getDemand) >= 1 &&
    (computeMedian(reference, getDemand) >= 1 ||
      computeMedian(slow, ({ slotOccupancy }) => slotOccupancy) >= MIN_SLOT_OCCUPANCY);
}

/** For requests that waited together. An engine that reports its queue time rules out a queue. */
function findSharedCause(delay: Delay): Finding | undefined {
  const hasQueueTimes = computeMedian(delay.reference, ({ queueMs }) => queueMs) >= 0;
  if (!hasQueueTimes && isHigherInSlowGroup(delay, ({ inFlight }) => inFlight)) {
    return { cause: "queueing", evidence: "in_flight" };
  }
  // A closed loop has a constant count in flight, so its queue shows only in the timing.
  const isSlotLimited = !hasQueueTimes && hasSlotLimit(delay);
  const getSlotWaitMs = createPartGetter(delay, ({ slotWaitMs }) => slotWaitMs);
  const slotFinding = isSlotLimited && isHigherInSlowGroup(delay, getSlotWaitMs) &&
    matchExcess(delay, getSlotWaitMs, { cause: "queueing", evidence: "slot_wait" });
  if (slotFinding) return slotFinding;
  if (!isHigherInSlowGroup(delay, ({ neighborMs }) => neighborMs)) return;
  return matchExcess(delay, (request) => request.overlappingNeighborMs - delay.medianMs, {
    cause: isSlotLimited ? "queueing" : "shared_delay",
    evidence: "shared_wait",
  });
}

/** For the time to the first output. */
function findResponseCause(groups: TailGroups): Finding | undefined {
  const delay = createDelay(groups, ({ responseMs }) => responseMs);
  const matchPart = (getMs: ValueGetter, finding: Finding): Finding | undefined =>
    matchExcess(delay, createPartGetter(delay, getMs), finding);
  // A reported queue time overrides any inference from the lengths.
  const queueFinding = matchPart(({ queueMs }) => queueMs, {
    cause: "queueing",
    evidence: "server_queue",
  });
  const finding = matchPart(({ lagMs }) => lagMs, { cause: "client" }) ??
    (queueFinding ? undefined : findPromptCause(delay, MAIN_FRACTION)) ??
    // A send delay is no part of the latency, but the burst that follows it queues in the engine.
    matchPart(({ lateMs }) => lateMs, { cause: "client" });
  if (finding) return finding;
  const stallCause = findStallCause(delay, ({ sentMs, responseMs }) => sentMs + responseMs);
  if (stallCause?.evidence === "long_prefill") return { ...stallCause, cause: "queueing" };
  return stallCause ?? queueFinding ?? findBlockingPromptCause(delay) ?? findSharedCause(delay) ??
    findPromptCause(delay, MIN_FRACTION);
}

/** For the longest gap of each request. */
function findGapCause(groups: TailGroups): Finding | undefined {
  const getLatencyMs: ValueGetter = ({ maxGapMs }) => maxGapMs;
  const delay = { ...groups, getLatencyMs, medianMs: groups.medianGapMs };
  return matchExcess(delay, ({ gapLagMs }) => gapLagMs, { cause: "client" }) ?? findStallCause(
    delay,
    (request) => request.sentMs + request.ttftMs + request.gapEndOffsetMs,
  );
}

/** Attributes the excess to the reply's length, the first output, one gap or all of the decoding. */
function findEndToEndCause(groups: TailGroups): Finding | undefined {
  const delay = createDelay(groups, ({ e2eMs }) => e2eMs);
  const lengthFraction = computeExplainedFraction(delay, ({ outputTokens }) => outputTokens);
  if (lengthFraction >= MAIN_FRACTION) return { cause: "long_replies" };
  const getTpotExcessMs = createPartGetter(groups, ({ tpotMs }) => tpotMs);
  const finding = accountsForExcess(delay, createPartGetter(groups, ({ responseMs }) => responseMs))
    ? findResponseCause(groups)
    : accountsForExcess(delay, createPartGetter(groups, ({ maxGapMs }) => maxGapMs))
    ? findGapCause(groups)
    : accountsForExcess(delay, (request) => getTpotExcessMs(request) * request.outputTokens) &&
        isHigherInSlowGroup(groups, ({ inFlight }) => inFlight)
    ? { cause: "high_load" as const }
    : findPromptCause(delay, MAIN_FRACTION);
  return finding ?? (lengthFraction >= MIN_FRACTION ? { cause: "long_replies" } : undefined);
}

const CAUSE_FINDERS = { ttft: findResponseCause, itl: findGapCause, e2e: findEndToEndCause };

export function findTailCause(metric: TailMetric, groups: TailGroups): Finding {
  return CAUSE_FINDERS[metric](groups) ?? { cause: "none" };
}
