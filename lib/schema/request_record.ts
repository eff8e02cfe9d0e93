export const OUTCOMES = [
  "ok",
  "http_error",
  "stream_error",
  "truncated",
  "timeout",
  "connect_error",
  "client_error",
  "cancelled",
  "empty_reply",
  "usage_mismatch",
  "disconnected",
] as const;

export type Outcome = typeof OUTCOMES[number];

/** `cancelled` and `disconnected` are the client's decisions, and no evidence about the engine. */
export function isFailedOutcome(outcome: Outcome): boolean {
  return outcome !== "ok" && outcome !== "cancelled" && outcome !== "disconnected";
}

export type AgentRole = "parent" | "child";

/** `count` output events from `startIndex` may have arrived up to `ms` before their timestamp. */
export type UncertainEvents = [startIndex: number, count: number, ms: number];

/** One line of `results.jsonl`. Times are in ms to three decimals; null means not measured. */
export interface RequestRecord {
  engine: string;
  step: number;
  repeat: number;
  /** The request's index in the step's plan. */
  index: number;
  request_id: string;
  session_id: string | null;
  /** The request's position in its session, or in its session tree. */
  turn: number;
  /** Only in a session tree, which `session_id` names: the conversation within the tree. */
  agent_id?: string;
  /** Only in a session tree: `child` if another agent of the tree started this request's agent. */
  agent_role?: AgentRole;
  outcome: Outcome;
  error: string | null;
  finish_reason: string | null;
  /** `due_ms`, `sent_ms` and `ended_ms` are relative to the start of the step. */
  due_ms: number;
  sent_ms: number | null;
  /** When the request ended, with any outcome. */
  ended_ms: number | null;
  /** The part of `sent_ms` − `due_ms` spent waiting for a concurrency slot or a connection. */
  held_ms: number;
  /** `ttft_ms`, `first_answer_ms` and `e2e_ms` are relative to `sent_ms`. */
  ttft_ms: number | null;
  first_answer_ms: number | null;
  e2e_ms: number | null;
  /** Null if the stream does not determine it. Absent in v1, where it is derived from `e2e_ms`. */
  tpot_ms?: number | null;
  /** The part of `ttft_ms` that may be the client's delay in reading the first event. */
  lag_ms: number | null;
  gaps_ms: number[];
  /** Only with event-loop timestamps, if not 0: the client's stall within the longest gap. */
  gap_lag_ms?: number;
  /** Only with kernel timestamps: the true TTFT is at most this much below `ttft_ms`. */
  ttft_uncertainty_ms?: number;
  /** Only with kernel timestamps, if there are any. Every other event's timestamp is exact. */
  uncertain_events?: UncertainEvents[];
  input_tokens: number | null;
  output_tokens: number | null;
  /** The part of `output_tokens` that usage itemizes as reasoning. Absent in v1. */
  reasoning_tokens?: number | null;
  cached_tokens: number | null;
  planned_input_tokens: number | null;
  planned_output_tokens: number | null;
  /** The digest of the body as sent; null if the request was not sent. */
  request_sha256: string | null;
  /** Only if the body contains live replies: its digest with those replies empty. */
  planned_sha256?: string;
  /** The size of the body, only for a recorded prompt. */
  request_bytes?: number;
  /** Only if the API does not stream. `lag_ms` is then a part of `e2e_ms`. */
  streamed?: false;
  /** Only for a batched API: the inputs or documents in the request. */
  items?: number;
  /** Only for transcription: the duration of the audio in the request. */
  audio_seconds?: number;
  /** Only with synthetic images. `input_tokens` includes their tokens; the planned count does not. */
  images?: number;
  /** Only with `workload.model_mix`. */
  model?: string;
  /** Only if `workload.cancel_share` selected the request. It may still have any outcome. */
  planned_disconnect?: true;
  /** Only if `ttft_ms` includes connection setup. */
  includes_handshake?: true;
  /** Only if the server reported no usage and a tokenizer counted the tokens. */
  counted_by?: "tokenizer";
  /** Only in a session of several requests: their number, including any that were not sent. */
  session_requests?: number;
  /** With `session_requests`, if `ok`: the input tokens that repeat the session's earlier requests. */
  reusable_tokens?: number | null;
  /** Only if the server sent one: its request id header, or else the response's `id`. */
  server_request_id?: string;
  /** Only if the engine reported them: its time in the queue, and from there to the first token. */
  server_queue_ms?: number;
  server_prefill_ms?: number;
  /** Only with `client.store_text`. */
  request_text?: string;
  reply_text?: string;
}

/** The first longest of `gapsMs`, and its end relative to the first output event. NaN if empty. */
export function findLongestGap(
  gapsMs: number[],
): { gapIndex: number; gapMs: number; endOffsetMs: number } {
  let gapIndex = -1, gapMs = NaN, endOffsetMs = NaN;
  for (let index = 0, offsetMs = 0; index < gapsMs.length; index++) {
    offsetMs += gapsMs[index];
    if (gapsMs[index] <= gapMs) continue;
    gapIndex = index;
    gapMs = gapsMs[index];
    endOffsetMs = offsetMs;
  }
  return { gapIndex, gapMs, endOffsetMs };
}
