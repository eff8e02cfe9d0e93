import type { HistoryEntry } from "../plan/body_builder.ts";
import type { PlannedRequest } from "../plan/request_source.ts";
import { appendsToHistory } from "../schema/trace_row.ts";
import { PrefixReuse } from "../traces/prefix_reuse.ts";

/** Counts the prompt tokens that an unlimited cache would serve from one session's requests. */
export class SessionReuse {
  #blocks: PrefixReuse | undefined;

  /** Returns the fraction of a prompt with hash ids that repeats an earlier one; otherwise 0. */
  addPrompt({ prompt, input_tokens }: PlannedRequest): number {
    if (prompt.kind !== "blocks" || !prompt.blocks.from_trace) return 0;
    const { ids, tokens, block_size } = prompt.blocks;
    return (this.#blocks ??= new PrefixReuse(block_size)).add(ids, tokens) / input_tokens!;
  }

  /** `inputTokens` is the engine's count. Returns null if the overlap is unknown. */
  countReusableTokens(
    { index, planned, history }: {
      index: number;
      planned: PlannedRequest;
      history: HistoryEntry[];
    },
    inputTokens: number | null,
  ): number | null {
    const { prompt } = planned;
    if (inputTokens === null) return null;
    if (history.length > 0) {
      const { contextTokens = null } = history.at(-1)!;
      return contextTokens && Math.min(inputTokens, contextTokens);
    }
    // The overlap of complete recorded bodies depends on the chat template.
    if (prompt.kind !== "blocks") return appendsToHistory(prompt) ? 0 : null;
    const { from_trace, ids, block_size } = prompt.blocks;
    // The first of two generated blocks is the synthetic workload's shared prefix.
    if (!from_trace && ids.length > 1 && index > 0) return Math.min(inputTokens, block_size);
    return Math.round(this.addPrompt(planned) * inputTokens);
  }
}
