import { createRowSource, type RunPlan } from "../plan/run_plan.ts";
import { TEMPLATE_MARGIN_TOKENS } from "../plan/token_estimate.ts";
import { getBounds } from "../schema/workload_values.ts";
import type { Advice } from "../util/advice.ts";
import { createInputError } from "../util/error.ts";
import { formatCountWithNoun } from "../util/format.ts";
import { listMaxPromptTokens } from "../plan/agent_layout.ts";

/**
 * Throws `context_too_long` if a request exceeds `contextLength`. If the manifest sets
 * `max_input_tokens`, only the prompt counts; otherwise the reply counts too.
 */
export function validateContextLength(
  { data, manifest: { workload } }: RunPlan,
  engine: string,
  contextLength: number,
): void {
  const createError = (cause: string, ...advice: Advice[]): Error => {
    const message = `${engine} lists a context length of ${contextLength} tokens, but ${cause}`;
    return createInputError("context_too_long", message).withAdvice(...advice);
  };
  if (data.kind === "audio") return;
  if (data.kind === "synthetic") {
    const maxTokens = Math.max(...listMaxPromptTokens(data.lengths)) +
      getBounds(data.lengths.output_tokens).max + (data.batch?.query_tokens ?? 0);
    if (maxTokens <= contextLength) return;
    const { turns = 1, append_tokens } = data.lengths;
    const advice = [
      "input_tokens",
      "output_tokens",
      ...turns > 1 ? ["turns"] : [],
      ...append_tokens ? ["append_tokens"] : [],
    ]
      .map((name): Advice => ({ action: "decrease", field: `workload.synthetic.${name}` }));
    throw createError(`a request may need ${maxTokens}`, ...advice);
  }
  const source = createRowSource(data);
  let longPromptCount = 0, longTotalCount = 0, minRejectedTokens = contextLength;
  for (let index = 0; index < source.requestCount; index++) {
    const row = source.getRequest(index), { input_tokens } = row;
    const output_tokens = data.batch?.query_tokens ?? row.output_tokens;
    if (input_tokens === null || input_tokens + (output_tokens ?? 0) <= contextLength) continue;
    if (input_tokens > contextLength) longPromptCount++;
    else longTotalCount++;
    minRejectedTokens = Math.min(minRejectedTokens, input_tokens);
  }
  if (longPromptCount === 0 && (longTotalCount === 0 || workload.max_input_tokens)) return;
  const causes = [
    longPromptCount && `the prompt of ${formatCountWithNoun(longPromptCount, "row")}`,
    longTotalCount && `the prompt plus reply of ${formatCountWithNoun(longTotalCount, "row")}`,
  ].filter(Boolean);
  const margin = workload.tokenizer_sha256 ? 0 : TEMPLATE_MARGIN_TOKENS;
  throw createError(`it is exceeded by ${causes.join(" and ")} of the trace`, {
    action: "set",
    field: "workload.max_input_tokens",
    value: Math.max(1, minRejectedTokens - 1 - margin),
    purpose: "to skip those rows and count them in the report",
  });
}
