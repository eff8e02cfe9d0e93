// The messages between the runner and a shard. They are also the fleet's wire format.
import type { RequestDigests } from "../plan/request_digests.ts";
import type { PlannedStep } from "../plan/run_plan.ts";
import type { ShardAssignment } from "../plan/session_schedule.ts";

export interface StepAssignment {
  step: PlannedStep;
  shard: ShardAssignment;
  /** The preflight digests by plan index; null if only the duration limits the step. */
  digests: RequestDigests | null;
}

/** Cumulative within a step. */
export interface RateLimitCounts {
  sent: number;
  /** The responses with status 429. */
  limited: number;
  max_retry_after_ms: number;
}

/** Sent several times per second during a step. */
export interface ShardUpdate {
  /** Complete lines of `results.jsonl`. */
  lines: string;
  in_flight: number;
  /** Many consecutive requests had no response, and no request in flight has one. */
  engine_down: boolean;
  rate_limit: RateLimitCounts;
  /** The next request could exceed the shard's token budget, so the shard has stopped sending. */
  over_budget?: boolean;
}

/** The final record count and stall durations that a shard reports for a step. */
export interface ShardSummary {
  /** The number of lines in all updates, which lets the runner detect a lost update. */
  results: number;
  duration_ms: number;
  stalls_ms: number[];
  /** A lower bound on the time that the thread waited for a CPU. */
  cpu_wait_ms: number;
  /** Set by a fleet worker that received the start time after it had passed. */
  late_start_ms?: number;
  /** Engine messages that the records omit or truncate. They may quote the trace. */
  engine_messages: string[];
  /** Why a request that warms a session's context failed. The shard then sends nothing. */
  warm_up_error?: string;
  /** Only with a token budget. */
  used_tokens?: number;
  /** Only with the output check: the requests whose replies contained a probe's code. */
  foreign_code_indexes?: number[];
  /** The sum of the delays that rate limits imposed on the slots of a closed loop. */
  backoff_ms?: number;
  /** When a closed loop first had a free slot but no session left to start, if it did. */
  sessions_ended_ms?: number;
}

/** `drain` lets the requests in flight finish; otherwise they are cancelled with `cause`. */
export type StopMode = "drain" | { cause: string };
