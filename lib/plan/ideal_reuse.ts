import { PrefixReuse } from "../traces/prefix_reuse.ts";
import { createRequestSource, type RunPlan } from "./run_plan.ts";

/**
 * Returns the fraction of the first `requestCount` requests' input tokens that an unlimited prefix
 * cache would serve, or null if a prompt is recorded text, if a mix divides the cache among models,
 * or if sessions start at their start points.
 */
export function computeIdealReuse(
  { data, manifest }: RunPlan,
  requestCount: number,
): number | null {
  if (manifest.workload.model_mix || manifest.workload.steady_state) return null;
  if (data.batch) return null;
  const source = createRequestSource(data);
  const blockReuse = new PrefixReuse(data.kind === "trace" ? data.block_size : 1);
  let inputTokens = 0, hashedTokens = 0, reusedTokens = 0;
  for (let index = 0; index < requestCount; index++) {
    const { prompt, input_tokens } = source.getRequest(index);
    if (prompt.kind !== "blocks") return null;
    const { from_trace, ids, tokens, block_size } = prompt.blocks;
    inputTokens += input_tokens!;
    if (source.graph.getHistoryParentIndex(index) !== null) {
      reusedTokens += input_tokens! - tokens;
    } else if (from_trace) {
      blockReuse.add(ids, tokens);
      hashedTokens += tokens;
    } else if (ids.length > 1 && index > 0) {
      // The first block is the synthetic workload's shared prefix.
      reusedTokens += block_size;
    }
  }
  if (hashedTokens > 0) reusedTokens += blockReuse.getReuse().fraction * hashedTokens;
  return reusedTokens / inputTokens;
}
