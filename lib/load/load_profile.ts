import type { Load } from "../schema/manifest.ts";
import type { SessionGraph } from "../traces/session_graph.ts";

export interface RequestTiming {
  /** The offset from the trace's first request; NaN if the request has no timestamp. */
  at_ms: number;
  /** The minimum time between the end of the request's dependencies and its start. */
  delay_ms: number;
}

/** The sessions of a workload in plan order. Both counts are infinite for a synthetic workload. */
export interface SessionTimeline {
  requestCount: number;
  sessionCount: number;
  graph: SessionGraph;
  /** Returns `requestCount` if `sessionIndex` is `sessionCount`. */
  getFirstRequestIndex(sessionIndex: number): number;
  /** The offset from the trace's first request; NaN if the workload has no timestamps. */
  getSessionStartMs(sessionIndex: number): number;
  getRequest(requestIndex: number): RequestTiming;
}

export interface StepSize {
  /** Infinite if only the duration limits the step. */
  requestCount: number;
  /** The sending time against an engine with zero latency; null if it cannot be planned. */
  plannedSeconds: number | null;
}

/** The concurrency limit from `startMs` until the next entry's `startMs`. */
export interface ConcurrencyLimit {
  startMs: number;
  limit: number;
}

/** A stage whose load changes linearly from `from` at `startMs` to `to` at `endMs`. */
export interface TimedStage {
  startMs: number;
  endMs: number;
  from: number;
  to: number;
}

/** The manifest field that sets the intensity of a load, and that a capacity search varies. */
export interface LoadAxis {
  field: "concurrency" | "rate" | "speedup";
  value: number;
  min: number;
  max: number;
  isInteger: boolean;
}

/** The behaviour of one entry of a manifest's `load`. Times are relative to the step's start. */
export interface LoadProfile {
  description: string;
  /** With `stages`, its value is the peak. */
  axis: LoadAxis;
  /** Only if the load changes within the step. The last stage's end is the step's duration. */
  stages?: TimedStage[];
  /**
   * In a closed loop, a session starts when a slot is free and holds it until its last request ends.
   * In an open loop, it starts at its arrival time and each request takes its own slot.
   */
  isClosedLoop: boolean;
  requiresTimestamps: boolean;
  /** The offered requests per second, if constant and independent of the workload and the engine. */
  meanRate?: number;
  /** The gamma shape of the inter-arrival times, if generated; infinite for constant intervals. */
  burstiness?: number;
  /** The `queue_growth` that variation in the offered rate can cause below capacity. */
  queueGrowthTolerance: number;
  /** Omits a value that is unlimited, or that depends on a missing `timeline`. */
  getPeakLoad(timeline?: SessionTimeline): { rate?: number; concurrency?: number };
  /** Ordered by `startMs`, which is 0 for the first entry. */
  getConcurrencyLimits(durationMs: number): ConcurrencyLimit[];
  /** One non-decreasing start time per session; null in a closed loop. */
  createArrivalTimes(
    timeline: SessionTimeline,
    requestCount: number,
    seed: number,
  ): Iterator<number> | null;
  /** The due time of a request whose last dependency ended at `dependencyEndMs`. */
  getDueMs(request: RequestTiming, dependencyEndMs: number): number;
  getStepSize(
    timeline: SessionTimeline,
    maxRequestCount: number,
    durationSeconds?: number,
  ): StepSize;
  /** Whether `requestCount` requests that span `traceSpanMs` of a trace last `durationSeconds`. */
  coversDuration(durationSeconds: number, requestCount: number, traceSpanMs: number): boolean;
}

/** The members of a profile with a constant concurrency limit that ignores timestamps. */
export function createProfileDefaults({ concurrency = Infinity }: Load) {
  return {
    requiresTimestamps: false,
    queueGrowthTolerance: 0,
    getConcurrencyLimits: () => [{ startMs: 0, limit: concurrency }],
    getDueMs: ({ delay_ms }, dependencyEndMs) => Math.max(0, dependencyEndMs + delay_ms),
  } satisfies Partial<LoadProfile>;
}
