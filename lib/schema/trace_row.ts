import type { JsonObject } from "../util/json.ts";

/** An opaque block id. An integer beyond 2^53 is stored as a string. */
export type HashId = number | string;

/** The prompt of a row. Recorded JSON may contain `RawNumber`s. */
export type Prompt =
  /** A prompt to synthesize. With `isAppended`, it is appended to the session's history. */
  | { kind: "lengths"; hash_ids?: HashId[]; isAppended: boolean }
  /** One user message, appended to the session's history. */
  | { kind: "text"; text: string }
  /**
   * A chat request, without the fields that runbind sets. With `isAppended`, its `messages` are appended
   * to the session's history.
   */
  | { kind: "chat"; fields: JsonObject; isAppended?: boolean }
  /** A complete request body. */
  | { kind: "payload"; body: JsonObject };

/** Whether a prompt is appended to the history: the session's earlier turns and live replies. */
export function appendsToHistory(prompt: { kind: string; isAppended?: boolean }): boolean {
  return prompt.kind === "text" || prompt.isAppended === true;
}

/**
 * A request's edges in its session tree. A reader emits a tree's rows consecutively and in
 * topological order, with the tree's id as their `session_id`. Edges are positions in that order.
 */
export interface TreeEdges {
  position: number;
  /** `delay_ms` starts when these requests have ended or, with none, when the tree starts. */
  waits_for: number[];
  /** Further dependencies, which `delay_ms` does not follow. Requires `waits_for`. */
  joins?: number[];
  /** The turn that this one continues: its history parent, if the prompt appends to history. */
  previous?: number;
}

export interface TreeNode extends TreeEdges {
  /** The conversation within the tree. */
  agent_id: string;
  /** Whether another agent of the tree started this one. */
  is_child: boolean;
}

/** One request of a trace, in any format. */
export interface TraceRow {
  /** The 0-based physical line or, in a JSON array, the element's index. */
  line: number;
  request_id?: string;
  /** Rows with the same `session_id` are turns of one session. */
  session_id?: string;
  /** 0-based among the file's records with this `session_id`, bad ones included. */
  turn_index?: number;
  /** Only in a format whose sessions are dependency graphs. Only a tree's first `time_ms` is replayed. */
  node?: TreeNode;
  /** Other records that a sample needs to reproduce this row's tree. */
  related_lines?: number[];
  /** Orders a session's turns, ascending, compared element by element. File order if absent. */
  order?: number[];
  /** On the trace's clock. Calendar times are relative to the first row. */
  time_ms?: number;
  /** The delay between the end of the previous turn and the start of this one. */
  delay_ms?: number;
  /** Always present for a `lengths` prompt. */
  input_tokens?: number;
  output_tokens?: number;
  /** The recorded reply, if the output length must be derived from it. */
  reply_text?: string;
  prompt: Prompt;
  /** The images to synthesize for a `lengths` prompt, if there are any. */
  image_count?: number;
  /** The only API that accepts this row, if the trace names one. */
  api?: string;
  /** Merged over the body. */
  extra?: JsonObject;
  /** The token ids that a mock engine emits for this row, and their lookup key. */
  replay?: { key: string; token_ids: number[] };
}
