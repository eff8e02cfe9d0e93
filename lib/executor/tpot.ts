// TPOT divides the time after the first output by the tokens generated in that time. Usage gives
// only the total, which can include tokens generated earlier: hidden reasoning, or buffered text.
import type { ResponseAccumulator } from "./response_accumulator.ts";

/** No engine generates one stream's tokens faster than this: a shorter interval means buffering. */
export const MIN_TOKEN_INTERVAL_MS = 0.1;
/** Events further apart than this are not treated as a buffer flush. */
const MAX_FLUSH_GAP_MS = 2.5;
/** The largest fraction of a token count that may be uncertain. */
const MAX_UNCERTAIN_FRACTION = 0.08;
/** Up to this fraction of the text in the first event, an error in its estimate is insignificant. */
const MAX_BURST_FRACTION = 0.1;
/** Below this, an estimate that is off by one token exceeds the tolerance. */
const MIN_ESTIMATED_TOKENS = 12;

/** The output events from `firstIndex` on, and the tokens that usage attributes to them. */
interface TimedSpan {
  firstIndex: number;
  startAt: number;
  tokenCount: number;
}

/** The number of events from `firstIndex` on that arrived together, as a flushed buffer does. */
function countInitialBurst(
  gapsMs: number[],
  firstIndex: number,
  durationMs: number,
  precedingMs: number,
): number {
  if (!(gapsMs[firstIndex] <= MAX_FLUSH_GAP_MS)) return 1;
  const finalGapMs = gapsMs.slice(-3).sort((a, b) => a - b)[1] ?? 0;
  let index = firstIndex, elapsedMs = 0, instantCount = 1;
  while (index < gapsMs.length) {
    const meanGapMs = Math.max(finalGapMs, (durationMs - elapsedMs) / (gapsMs.length - index));
    if (gapsMs[index] > Math.min(MAX_FLUSH_GAP_MS, meanGapMs / 8)) break;
    elapsedMs += gapsMs[index++];
    if (elapsedMs < MAX_UNCERTAIN_FRACTION * durationMs / 4) instantCount++;
  }
  // A slower flush is a buffer only if there was time to generate its tokens beforehand.
  const count = index - firstIndex + 1;
  return count * finalGapMs <= 1.25 * (precedingMs + elapsedMs) ? count : instantCount;
}

/** The tokens generated after the span's initial burst; NaN if the events do not determine it. */
function countTimedTokens(
  response: ResponseAccumulator,
  { firstIndex, startAt, tokenCount }: TimedSpan,
  sentAt: number,
): number {
  const { output, endAt } = response;
  const { gapsMs, tokenEstimates: { length }, textlessCount, extraTokenCapacity } = output;
  const durationMs = endAt - startAt;
  const precedingMs = startAt - sentAt;
  const burstCount = countInitialBurst(gapsMs, firstIndex, durationMs, precedingMs);
  const laterIndex = firstIndex + burstCount;
  if (laterIndex === length && textlessCount === 0) return NaN;
  // A reply that was buffered entirely can still reach the client in several reads.
  const isFullyBuffered = durationMs < precedingMs / 10 && gapsMs.length > 2 &&
    output.estimateTokenIntervalMs() < MIN_TOKEN_INTERVAL_MS;
  if (isFullyBuffered) return NaN;

  // Unless the token limit was reached, usage counts an end-of-sequence token without an event.
  const unseenCount = textlessCount + Number(response.finishStatus !== "token_limit");
  const laterEventCount = length - laterIndex;
  const upperBound = tokenCount - burstCount * Math.min(1, tokenCount / (length - firstIndex));
  if (upperBound <= (1 + MAX_UNCERTAIN_FRACTION) * laterEventCount + unseenCount) return upperBound;

  // The surplus tokens are inside multi-token events, or they were never streamed.
  const burstEstimate = output.estimateTokens(firstIndex, laterIndex);
  const laterEstimate = output.estimateTokens(laterIndex) + unseenCount;
  const textEstimate = burstEstimate + laterEstimate;
  const textCapacity = Math.min(textEstimate + extraTokenCapacity, 1.5 * textEstimate);
  const intervalMs = Math.max(output.estimateTokenIntervalMs(), MIN_TOKEN_INTERVAL_MS);
  const scaledCount = burstEstimate === burstCount
    ? upperBound
    : Math.min(upperBound, tokenCount * laterEstimate / textEstimate);

  // Too little time preceded the span for a significant fraction of the tokens to be generated in it.
  if (precedingMs <= MAX_UNCERTAIN_FRACTION * (precedingMs + durationMs)) {
    return tokenCount <= 1.6 * Math.max(textEstimate, durationMs / intervalMs) ? upperBound : NaN;
  }
  const couldPrecede = (tokenCount - laterEstimate) * intervalMs <= 1.25 * precedingMs;
  if (
    tokenCount <= (1 + MAX_UNCERTAIN_FRACTION / 2) * (couldPrecede ? textEstimate : textCapacity)
  ) {
    const isCalibrated = Math.abs(textEstimate - unseenCount - tokenCount) <= unseenCount &&
      burstEstimate <= 2 * laterEstimate;
    // Where the later events are batches too, the estimates share one bias, which cancels.
    const maxFraction = MAX_BURST_FRACTION * (laterEstimate >= 4 * laterEventCount ? 2.5 : 1);
    const isSmall = burstEstimate === burstCount || burstEstimate <= maxFraction * textEstimate;
    if ((isSmall || isCalibrated) && laterEstimate >= MIN_ESTIMATED_TOKENS) return scaledCount;
  }
  // Otherwise the later events must be single tokens at regular intervals, with no time for more.
  const laterCount = laterEventCount + unseenCount;
  const isRegular = intervalMs > MIN_TOKEN_INTERVAL_MS &&
    Math.abs(durationMs / intervalMs - laterCount) <= MAX_UNCERTAIN_FRACTION * laterCount + 1;
  const isSingle = laterEstimate + extraTokenCapacity <= (1 + MAX_UNCERTAIN_FRACTION) * laterCount;
  return couldPrecede && isRegular && isSingle ? durationMs / intervalMs : NaN;
}

/** A response's time per output token, or NaN where its events do not determine it. */
export function computeTpotMs(
  response: ResponseAccumulator,
  tokenCount: number,
  sentAt: number,
): number {
  const { output, answerAt, answerIndex, endAt } = response;
  const reasoningCount = response.reasoningTokens ?? 0;
  const computeSpanTpotMs = (span: TimedSpan): number => {
    const tpotMs = (endAt - span.startAt) / countTimedTokens(response, span, sentAt);
    return tpotMs >= MIN_TOKEN_INTERVAL_MS && tpotMs < Infinity ? tpotMs : NaN;
  };
  if (Number.isNaN(output.firstAt) || response.choiceCount > 1) return NaN;
  const wholeTpotMs = reasoningCount > 0 && answerIndex === 0
    ? NaN
    : computeSpanTpotMs({ firstIndex: 0, startAt: output.firstAt, tokenCount });
  if (wholeTpotMs > 0 || reasoningCount === 0 || answerIndex < 0) return wholeTpotMs;

  // The reasoning was hidden or summarized, so only the answer is timed.
  const span = { firstIndex: answerIndex, startAt: answerAt };
  const tpotMs = computeSpanTpotMs({ ...span, tokenCount: tokenCount - reasoningCount });
  // Reasoning that resumes inside the answer shows as time in excess of the median interval.
  const intervalMs = output.estimateTokenIntervalMs();
  const isInterleaved = intervalMs > 0 && tpotMs > (1 + MAX_UNCERTAIN_FRACTION) * intervalMs &&
    output.gapsMs.some((ms, index) =>
      index >= answerIndex && ms > intervalMs * (2 + reasoningCount / 2)
    );
  return isInterleaved ? NaN : tpotMs;
}
