import type { ApiRequest } from "../protocols/protocol.ts";
import type { RequestTiming, SessionTimeline } from "../load/load_profile.ts";
import { createChainGraph } from "../traces/session_graph.ts";
import type { JsonObject } from "../util/json.ts";
import type { AgentRole } from "../schema/request_record.ts";
import type { Prompt } from "../schema/trace_row.ts";
import type { PromptBlocks } from "./prompt_generator.ts";

/** A request before the salt, the model name and the load profile are applied. */
export interface PlannedRequest extends RequestTiming {
  request_id?: string;
  session_id?: string;
  /** Both only in a session tree, as in `RequestRecord`. */
  agent_id?: string;
  agent_role?: AgentRole;
  /** In a timed session tree: the time on the trace's clock, which only locates a start point. */
  recorded_ms?: number;
  /** Selects the salt of a recorded prompt that steady-state replay repeats. */
  play_index?: number;
  /** The length of the prompt with its history; null for recorded text without a tokenizer. */
  input_tokens: number | null;
  output_tokens: number | null;
  prompt:
    | { kind: "blocks"; blocks: PromptBlocks; isAppended: boolean }
    | Exclude<Prompt, { kind: "lengths" }>
    /** A pre-serialized body, sent unchanged. */
    | { kind: "raw"; body: string };
  /** The trace's count of synthetic images in the prompt. */
  image_count?: number;
  extra?: JsonObject;
  replay_key?: string;
  /** For a batched API: all rows of the request. The fields above, except lengths, are the first's. */
  batch?: { rows: PlannedRequest[]; query?: PromptBlocks };
  audio?: ApiRequest["audio"];
}

/** A workload's requests in plan order: by session, then in topological order. */
export interface RequestSource extends SessionTimeline {
  getRequest(requestIndex: number): PlannedRequest;
}

/** Describes `sessionCount` untimed conversations of `turnCount` requests each. */
export function createUniformSessions(
  sessionCount: number,
  turnCount: number,
): Omit<RequestSource, "getRequest"> {
  const getFirstRequestIndex = (sessionIndex: number): number => sessionIndex * turnCount;
  const isSessionStart = (requestIndex: number): boolean => requestIndex % turnCount === 0;
  return {
    requestCount: sessionCount * turnCount,
    sessionCount,
    graph: createChainGraph({ getFirstRequestIndex, isSessionStart, appendsToHistory: () => true }),
    getFirstRequestIndex,
    getSessionStartMs: () => NaN,
  };
}

/** Returns the request fields that the trace recorded. */
export function getRecordedBody({ prompt }: PlannedRequest): Record<string, unknown> {
  return prompt.kind === "chat" ? prompt.fields : prompt.kind === "payload" ? prompt.body : {};
}
