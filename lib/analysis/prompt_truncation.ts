// A low prompt count means either truncation or a count that excludes cached tokens. They are
// distinguished over the whole step, by the prompt segments that cannot have been cached.
import {
  MAX_BYTES_PER_TOKEN,
  MIN_PROMPT_FRACTION,
  type SampleAccumulator,
} from "./sample_accumulator.ts";
import { encodeUtf8 } from "../util/hash.ts";
import { isObject } from "../util/json.ts";
import { hashText } from "../util/random.ts";
import type { RunPlan } from "../plan/run_plan.ts";
import { appendsToHistory } from "../schema/trace_row.ts";
import { getRecordedBody, type PlannedRequest } from "../plan/request_source.ts";
import { createStepSource } from "../plan/step_source.ts";

/** An absolute margin, since ratios of small counts are unreliable. */
const MARGIN_TOKENS = 8;
const SEGMENT_PATTERN = /.{1,256}/gs;

/** A part of a prompt, with a lower bound on its tokens. Parts with equal keys can share a cache. */
type Segment = [key: string | number, tokenCount: number];

/** Templates may drop tools and the assistant's earlier reasoning, so neither is counted. */
function getRecordedTexts(request: PlannedRequest): unknown[] {
  if (request.prompt.kind === "text") return [request.prompt.text];
  const { messages, prompt } = getRecordedBody(request);
  if (!Array.isArray(messages)) return [prompt];
  return messages.flatMap((message) => message?.role === "assistant" ? [] : message?.content)
    .map((part) => isObject(part) ? part.text : part);
}

function splitPrompt(request: PlannedRequest): Segment[] {
  if (request.batch) return request.batch.rows.flatMap(splitPrompt);
  if (request.prompt.kind === "blocks") {
    const { from_trace, ids, block_size, tokens } = request.prompt.blocks;
    return ids.map((id, index) => {
      const remaining = Math.max(0, tokens - index * block_size);
      const tokenCount = index === ids.length - 1 ? remaining : Math.min(block_size, remaining);
      return [from_trace ? id : `unique ${id}`, tokenCount];
    });
  }
  return getRecordedTexts(request).flatMap((text) => {
    if (typeof text !== "string") return [];
    // A run of one character, such as indentation, can be a single token.
    const collapsed = text.replace(/(.)\1{3,}/gs, "$1");
    const segments = collapsed.match(SEGMENT_PATTERN) ?? [];
    return segments.map((segment, index): Segment => {
      return [hashText(index, segment), encodeUtf8(segment).length / MAX_BYTES_PER_TOKEN];
    });
  });
}

/**
 * Describes a truncated prompt among `samples`, with both token counts. `isCacheCold` means that no
 * earlier run can have sent these prompts.
 */
export function findPromptTruncation(
  plan: RunPlan,
  samples: SampleAccumulator,
  isCacheCold: boolean,
): string | undefined {
  if (samples.lowPromptCounts.length === 0) return undefined;
  const source = createStepSource(plan);
  const candidates = samples.lowPromptCounts.map((lowCount) => {
    const request = source.getRequest(lowCount.index);
    return { ...lowCount, request, segments: splitPrompt(request) };
  });
  const useCounts = new Map(
    candidates.flatMap(({ segments }) => segments.map(([key]) => [key, 0])),
  );
  for (const [index] of samples.iterateDigests()) {
    for (const [key] of splitPrompt(source.getRequest(index))) {
      if (useCounts.has(key)) useCounts.set(key, useCounts.get(key)! + 1);
    }
  }
  const countTokens = (segments: Segment[]): number =>
    Math.floor(segments.reduce((sum, [, tokenCount]) => sum + tokenCount, 0));
  // With a cold cache, at least one request has its whole prompt counted.
  const areAllLow = isCacheCold && samples.sums.lowPromptCount === samples.sums.ok &&
    candidates.every(({ request, turnIndex, tokenCount, segments }) =>
      (turnIndex > 0 && appendsToHistory(request.prompt)) ||
      tokenCount < MIN_PROMPT_FRACTION * countTokens(segments)
    );
  for (const { request, tokenCount, hasCachedCount, segments } of candidates) {
    const uncached = hasCachedCount || areAllLow ? segments : segments.filter(([key], index) =>
      // Text can diverge anywhere in a segment, so the start of the first unique one may be cached.
      useCounts.get(key) === 1 &&
      (request.prompt.kind === "blocks" || useCounts.get(segments[index - 1]?.[0]) === 1)
    );
    if (tokenCount >= MIN_PROMPT_FRACTION * countTokens(uncached) - MARGIN_TOKENS) continue;
    const sentCount = request.input_tokens ?? `at least ${countTokens(segments)}`;
    return `usage counts ${tokenCount} prompt tokens where ${sentCount} were sent; the engine may truncate prompts`;
  }
}
