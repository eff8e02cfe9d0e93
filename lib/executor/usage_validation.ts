// Checks an engine's usage against the request and the response. The limits allow for another
// tokenizer, a chat template, a token limit that excludes reasoning and uncounted cached tokens.
import type { Protocol } from "../protocols/protocol.ts";
import type { JsonObject } from "../util/json.ts";
import { getRecordedBody, type PlannedRequest } from "../plan/request_source.ts";
import type { ResponseAccumulator } from "./response_accumulator.ts";
import type { BuiltRequest } from "./request_builder.ts";
import { MIN_TOKEN_INTERVAL_MS } from "./tpot.ts";

/** An absolute margin, since ratios of small counts are unreliable. */
const MARGIN_TOKENS = 8;
/** Allowance for a system prompt that a gateway adds. */
const MAX_ADDED_PROMPT_TOKENS = 4096;
/** The cost of an image depends on the model; this is 8192 × 8192 pixels in patches of 16. */
const MAX_IMAGE_TOKENS = 262_144;

/** Whether `request` specifies several outputs, so that a finish reason is not final. */
export function hasMultipleChoices(
  protocol: Protocol,
  extra: JsonObject | undefined,
  request: PlannedRequest,
): boolean {
  const fields = { ...extra, ...getRecordedBody(request), ...request.extra };
  return protocol.hasMultipleChoices(fields);
}

type PromptPlan = Pick<BuiltRequest, "inputTokens"> & Partial<Pick<BuiltRequest, "history">>;

/** The planned prompt length, less the tokens by which its live history is shorter than planned. */
function getExpectedPromptTokens({ inputTokens, history }: PromptPlan): number {
  const parent = history?.at(-1);
  const plannedContext = (parent?.request.input_tokens ?? 0) + (parent?.request.output_tokens ?? 0);
  return (inputTokens ?? 0) - Math.max(0, plannedContext - (parent?.contextTokens ?? Infinity));
}

/** The whole prompt's tokens, whether or not the engine's count includes the cached ones. */
export function getPromptTokens(
  { inputTokens, cachedTokens }: ResponseAccumulator,
  request: PromptPlan,
): number | null {
  if (inputTokens === null || !cachedTokens) return inputTokens;
  const shortfall = getExpectedPromptTokens(request) - inputTokens;
  const excludesCached = cachedTokens > inputTokens ||
    (shortfall > inputTokens / 10 && shortfall > cachedTokens / 2);
  return excludesCached ? inputTokens + cachedTokens : inputTokens;
}

/** The length of a prompt with its reply, which the next turn repeats. Reasoning is not resent. */
export function countContextTokens(
  response: ResponseAccumulator,
  planned: PromptPlan & Pick<BuiltRequest, "outputTokens">,
): number | null {
  const input = getPromptTokens(response, planned) ?? planned.inputTokens;
  const output = response.outputTokens ?? planned.outputTokens;
  if (input === null || output === null) return null;
  const { reasoningTokens, texts, answerIndex } = response;
  const streamedReasoning = texts.reasoning ? answerIndex < 0 ? output : answerIndex : 0;
  return input + Math.max(0, output - (reasoningTokens ?? streamedReasoning));
}

function findOutputMismatch(
  limit: number | null,
  response: ResponseAccumulator,
  sentAt: number,
): string | undefined {
  const { outputTokens: count, reasoningTokens, output, answerIndex, choiceCount } = response;
  if (!count) return undefined;
  const reported = `usage counts ${count} output tokens`;
  const eventCount = output.tokenEstimates.length;
  const streamedReasoning = output.estimateTokens(0, answerIndex < 0 ? eventCount : answerIndex);
  // Streamed reasoning explains an excess only if the response holds that many tokens.
  const isStreamed = streamedReasoning > 0 && count <= 1.5 * output.estimateTokens();
  const answerCount = count - (reasoningTokens || (isStreamed ? streamedReasoning : 0));
  if (limit !== null && answerCount > choiceCount * (1.25 * limit + 2)) {
    return `${reported} where the request's limit was ${limit}`;
  }
  // Some gateways split tokens into characters, so one token can have several events.
  if (count + MARGIN_TOKENS / 2 < Math.max(output.separatorCount / 1.5, eventCount / 8)) {
    return `${reported} where ${eventCount} events with ${output.separatorCount} words arrived`;
  }
  const excessCount = (count - MARGIN_TOKENS) / 3;
  if (excessCount <= eventCount + output.totalTextlessCount) return undefined;
  const textCapacity = output.estimateTokens() + output.extraTokenCapacity +
    output.totalTextlessCount;
  const durationMs = response.endAt - sentAt;
  const intervalMs = reasoningTokens ? 0 : output.estimateTokenIntervalMs();
  const timeCapacity = choiceCount * durationMs / Math.max(intervalMs, MIN_TOKEN_INTERVAL_MS);
  return excessCount > Math.max(textCapacity, timeCapacity)
    ? `${reported} where about ${textCapacity} arrived in ${Math.round(durationMs)} ms`
    : undefined;
}

/** Describes how the usage of a completed response contradicts its request or its output. */
export function findUsageMismatch(
  request: BuiltRequest,
  response: ResponseAccumulator,
  sentAt: number,
): string | undefined {
  const { planned, inputTokens: plannedCount, history } = request, count = response.inputTokens;
  const mismatch = findOutputMismatch(request.outputTokens, response, sentAt);
  if (mismatch || planned.prompt.kind !== "blocks" || history.length > 0) return mismatch;
  // A count that is too low is evaluated for the whole step, by `findPromptTruncation`.
  if (
    count! > 8 * plannedCount! + MAX_ADDED_PROMPT_TOKENS + request.imageCount * MAX_IMAGE_TOKENS
  ) {
    return `usage counts ${count} prompt tokens where ${plannedCount} were sent`;
  }
}
