import type { PreflightSummary } from "../schema/preflight.ts";
import { formatCount } from "../util/format.ts";

/** Describes the tokens that a run will use. */
export function formatPlannedTokens({ tokens, workload }: PreflightSummary): string {
  if (workload.source === "audio") return "not counted for audio";
  const { input, output, warmup, probes, total, budget } = tokens;
  const budgetText = budget === null ? "" : `; the budget is ${formatCount(budget)}`;
  if (input === null) {
    return `depends on the engine's speed${budgetText || "; --max-total-tokens sets a budget"}`;
  }
  const inputText = `${formatCount(input)} input`;
  if (total === null) return `about ${inputText}, and output without a limit`;
  const parts =
    `${inputText}, up to ${formatCount(output)} output, ${formatCount(warmup)} warm-up` +
    (probes ? `, up to ${formatCount(probes)} for probes` : "");
  return `about ${formatCount(total)} (${parts})${budgetText}`;
}
