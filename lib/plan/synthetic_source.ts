import type { IntegerOrRange, Synthetic } from "../schema/manifest.ts";
import { getUniformAt, hashNumber } from "../util/random.ts";
import { createUniqueBlock } from "./prompt_generator.ts";
import {
  createUniformSessions,
  type PlannedRequest,
  type RequestSource,
} from "./request_source.ts";
import { createLayoutGraph, createSessionLayout } from "./agent_layout.ts";

export interface SyntheticData {
  kind: "synthetic";
  /** `output_tokens` is 0 if the API generates none. */
  lengths: Synthetic & { output_tokens: IntegerOrRange };
  seed: number;
  /** The tokens that the chat template adds, by turn index; zeros without a tokenizer. */
  template_tokens: number[];
}

const SHARED_PREFIX_ID = -1;

/** Every length and delay is a function of `seed` and the request index, so nothing is stored. */
export function createSyntheticSource(
  { lengths, seed, template_tokens }: SyntheticData,
): RequestSource {
  const { turns = 1, prefix_tokens = 0, think_ms = 0 } = lengths;
  const createSampler = (range: IntegerOrRange, streamId: number) => (index: number): number => {
    if (typeof range === "number") return range;
    const uniform = getUniformAt(hashNumber(seed, streamId), index);
    return range.min + Math.floor(uniform * (range.max - range.min + 1));
  };
  const getInputTokens = createSampler(lengths.input_tokens, 1);
  const getOutputTokens = createSampler(lengths.output_tokens, 2);
  const getDelayMs = createSampler(think_ms, 3);

  const getAppendedTokens = createSampler(lengths.append_tokens ?? lengths.input_tokens, 1);
  const getChildTokens = createSampler(lengths.child_input_tokens ?? lengths.input_tokens, 1);
  const layout = createSessionLayout(lengths);
  const graph = createLayoutGraph(layout);

  function getNewTokens(index: number): number {
    const { turnIndex, agentId } = layout[index % layout.length];
    return (turnIndex > 0 ? getAppendedTokens : agentId ? getChildTokens : getInputTokens)(index);
  }

  function getRequest(index: number): PlannedRequest {
    const { turnIndex, agentId, hasDelay } = layout[index % layout.length];
    const tokens = getNewTokens(index);
    let historyTokens = 0, earlierIndex: number | null = index;
    while ((earlierIndex = graph.getHistoryParentIndex(earlierIndex)) !== null) {
      historyTokens += getNewTokens(earlierIndex) + getOutputTokens(earlierIndex);
    }
    const blocks = turnIndex === 0 && prefix_tokens > 0
      ? { from_trace: false, ids: [SHARED_PREFIX_ID, index], block_size: prefix_tokens, tokens }
      : createUniqueBlock(index, tokens);
    return {
      session_id: turns > 1 ? String(Math.floor(index / layout.length)) : undefined,
      agent_id: lengths.fan_out ? agentId ?? "main" : undefined,
      agent_role: lengths.fan_out ? agentId ? "child" : "parent" : undefined,
      at_ms: NaN,
      delay_ms: hasDelay ? getDelayMs(index) : 0,
      input_tokens: historyTokens + tokens + template_tokens[turnIndex],
      output_tokens: getOutputTokens(index),
      prompt: { kind: "blocks", blocks, isAppended: true },
    };
  }

  return { ...createUniformSessions(Infinity, layout.length), graph, getRequest };
}
