import type { SessionTimeline } from "../load/load_profile.ts";
import { createLoadProfile } from "../load/profiles.ts";
import type { PlannedStep } from "./run_plan.ts";

export interface PlannedSession {
  sessionIndex: number;
  firstRequestIndex: number;
  /** Excludes the requests beyond the step's request limit. */
  requestCount: number;
  /** Includes the requests beyond that limit. */
  totalRequestCount: number;
  /** Relative to the step's start; NaN in a closed loop. */
  startMs: number;
}

/** The part of a step that one thread or fleet worker sends. */
export interface ShardAssignment {
  shardIndex: number;
  shardCount: number;
  /** Its part of the tokens that remain of `max_total_tokens`. */
  tokenBudget?: number;
}

export const SINGLE_SHARD: ShardAssignment = { shardIndex: 0, shardCount: 1 };

/** Returns a shard's part of a concurrency limit. */
export function getShardSlotCount(limit: number, shard: ShardAssignment): number {
  return Math.max(0, Math.ceil((limit - shard.shardIndex) / shard.shardCount));
}

/**
 * Yields a shard's sessions in start order. Every shard iterates over the same global schedule, so
 * `shardCount` changes no request and no due time.
 */
export function* generateSessionSchedule(
  timeline: SessionTimeline,
  { load, requests }: Pick<PlannedStep, "load" | "requests">,
  seed = 0,
  { shardIndex, shardCount } = SINGLE_SHARD,
): Generator<PlannedSession, undefined> {
  const profile = createLoadProfile(load);
  const totalCount = requests ?? Infinity;
  // Sessions are assigned round-robin to slots, so a shard's sessions are proportional to its slots.
  const slotCount = profile.getPeakLoad().concurrency ?? shardCount;
  if (shardIndex >= slotCount) return;
  const arrivalTimes = profile.createArrivalTimes(timeline, totalCount, seed);
  for (
    let sessionIndex = 0, firstRequestIndex = 0;
    firstRequestIndex < totalCount;
    sessionIndex++
  ) {
    const nextFirstIndex = timeline.getFirstRequestIndex(sessionIndex + 1);
    const endIndex = Math.min(nextFirstIndex, totalCount);
    const startMs = arrivalTimes ? arrivalTimes.next().value : NaN;
    if (sessionIndex % slotCount % shardCount === shardIndex) {
      yield {
        sessionIndex,
        firstRequestIndex,
        requestCount: endIndex - firstRequestIndex,
        totalRequestCount: nextFirstIndex - firstRequestIndex,
        startMs,
      };
    }
    firstRequestIndex = endIndex;
  }
}
