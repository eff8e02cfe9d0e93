// The shape that all sessions of a synthetic workload have. Offsets are within one session.
import type { Synthetic } from "../schema/manifest.ts";
import { getBounds } from "../schema/workload_values.ts";
import type { SessionGraph } from "../traces/session_graph.ts";

export interface LayoutNode {
  /** Absent for the parent agent. */
  agentId?: string;
  /** 0-based within its agent's conversation. */
  turnIndex: number;
  /** The offset of the previous turn of the same agent. */
  historyOffset: number | null;
  dependencyCount: number;
  successorOffsets: number[];
  /** False for a first turn and for a join, whose tool time is the run time of the children. */
  hasDelay: boolean;
}

/** After every `spawn_every` turns the parent spawns `fan_out` children; its next turn joins them. */
export function createSessionLayout(
  { turns = 1, fan_out = 0, spawn_every = 1, child_turns = 1 }: Synthetic,
): LayoutNode[] {
  const nodes: LayoutNode[] = [];
  function addNode(dependencies: number[], historyOffset: number | null, agentId?: string): number {
    for (const offset of dependencies) nodes[offset].successorOffsets.push(nodes.length);
    return nodes.push({
      agentId,
      turnIndex: historyOffset === null ? 0 : nodes[historyOffset].turnIndex + 1,
      historyOffset,
      dependencyCount: dependencies.length,
      successorOffsets: [],
      hasDelay: dependencies[0] === historyOffset,
    }) - 1;
  }
  let parentOffset = addNode([], null);
  for (let turnCount = 1; turnCount < turns; turnCount++) {
    const childCount = turnCount % spawn_every === 0 ? fan_out : 0;
    const childEnds = Array.from({ length: childCount }, (_, childIndex) => {
      const agentId = `${turnCount - 1}.${childIndex}`;
      let offset = addNode([parentOffset], null, agentId);
      for (let turn = 1; turn < child_turns; turn++) offset = addNode([offset], offset, agentId);
      return offset;
    });
    parentOffset = addNode(childCount > 0 ? childEnds : [parentOffset], parentOffset);
  }
  return nodes;
}

export function createLayoutGraph(nodes: LayoutNode[]): SessionGraph {
  const { length } = nodes;
  return {
    failureCancelsSuccessors: true,
    getRootIndexes: (sessionIndex) => [sessionIndex * length],
    getSuccessorIndexes: (index) =>
      nodes[index % length].successorOffsets.map((offset) => index - index % length + offset),
    getDependencyCount: (index) => nodes[index % length].dependencyCount,
    getHistoryParentIndex(index) {
      const { historyOffset } = nodes[index % length];
      return historyOffset === null ? null : index - index % length + historyOffset;
    },
  };
}

/** The largest possible prompt of each request of a session, in tokens, including its history. */
export function listMaxPromptTokens(lengths: Synthetic): number[] {
  const { input_tokens, append_tokens = input_tokens, child_input_tokens = input_tokens } = lengths;
  const turnTokens = getBounds(append_tokens).max + getBounds(lengths.output_tokens ?? 0).max;
  return createSessionLayout(lengths).map(({ agentId, turnIndex }) =>
    getBounds(agentId ? child_input_tokens : input_tokens).max + turnIndex * turnTokens
  );
}
