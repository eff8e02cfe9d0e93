// Estimates the tokens that a plan uses, without building a body.
import { PROTOCOLS } from "../protocols/registry.ts";
import { estimatePromptTokens, estimateTokens } from "../traces/estimate_tokens.ts";
import type { JsonObject } from "../util/json.ts";
import { getRecordedBody, type PlannedRequest, type RequestSource } from "./request_source.ts";
import type { RunPlan } from "./run_plan.ts";
import { createStepSource } from "./step_source.ts";

/** The allowance for a chat template in a prompt whose length was planned without it. */
export const TEMPLATE_MARGIN_TOKENS = 64;
/** A larger step is estimated from this many evenly spaced requests. */
const MAX_SAMPLE_COUNT = 10_000;

export interface TokenCounts {
  input: number;
  /** Infinity if a request has no output limit. */
  output: number;
}

function getOutputLimit(request: PlannedRequest): number {
  const getLimit = (fields: JsonObject = {}) =>
    fields.max_tokens ?? fields.max_completion_tokens ?? fields.max_output_tokens;
  const { prompt, extra, output_tokens } = request;
  const limit = getLimit(extra) ??
    (prompt.kind === "payload" ? getLimit(prompt.body) : output_tokens);
  const choiceCount = Number(extra?.n ?? getRecordedBody(request).n) || 1;
  return typeof limit === "number" ? choiceCount * limit : Infinity;
}

function estimateRowTokens({ prompt, input_tokens }: PlannedRequest): number {
  if (input_tokens !== null || prompt.kind === "blocks") return input_tokens!;
  return prompt.kind === "raw" ? estimateTokens(prompt.body) : estimatePromptTokens(prompt) || 0;
}

/** Returns a function that estimates one request. Recorded text counts four characters a token. */
export function createTokenEstimator(source: RequestSource): (index: number) => TokenCounts {
  /** By request index: the prompt and reply tokens that a later turn resends. */
  const historyTokens = new Map<number, number>();
  function estimateRequest(index: number): TokenCounts {
    const request = source.getRequest(index);
    const { prompt, input_tokens } = request, output = getOutputLimit(request);
    if (input_tokens !== null || prompt.kind === "blocks") return { input: input_tokens!, output };
    if (request.batch) {
      const { rows, query } = request.batch;
      const counts = rows.map((row) => estimateRowTokens(row) + (query?.tokens ?? 0));
      return { input: counts.reduce((sum, count) => sum + count), output };
    }
    const input = getHistoryTokens(source.graph.getHistoryParentIndex(index)) +
      estimateRowTokens(request);
    historyTokens.set(index, input + (output < Infinity ? output : 0));
    return { input, output };
  }
  function getHistoryTokens(index: number | null): number {
    if (index === null) return 0;
    if (!historyTokens.has(index)) estimateRequest(index);
    return historyTokens.get(index) ?? 0;
  }
  return estimateRequest;
}

/** Returns a function that estimates the first `requestCount` requests to an engine. */
export function createStepEstimator(
  plan: RunPlan,
): (engine: string, requestCount: number) => TokenCounts {
  const estimateRequest = createTokenEstimator(createStepSource(plan));
  const countsBySize = new Map<number, TokenCounts>();
  function sumRequests(requestCount: number): TokenCounts {
    const sampleCount = Math.min(requestCount, MAX_SAMPLE_COUNT);
    let input = 0, output = 0;
    for (let sampleIndex = 0; sampleIndex < sampleCount; sampleIndex++) {
      // The irrational offset prevents the stride from selecting the same turn of every session.
      const offset = sampleCount < requestCount ? sampleIndex * Math.SQRT2 % 1 : 0;
      const counts = estimateRequest(
        Math.floor((sampleIndex + offset) * requestCount / sampleCount),
      );
      input += counts.input;
      output += counts.output;
    }
    const scale = requestCount / (sampleCount || 1);
    return { input: Math.round(input * scale), output: Math.round(output * scale) };
  }
  return (engine, requestCount) => {
    if (!countsBySize.has(requestCount)) countsBySize.set(requestCount, sumRequests(requestCount));
    const counts = countsBySize.get(requestCount)!;
    return PROTOCOLS[plan.targets[engine].api].capabilities.outputTokens
      ? counts
      : { ...counts, output: 0 };
  };
}
