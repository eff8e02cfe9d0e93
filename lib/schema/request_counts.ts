import type { Metrics } from "./metrics.ts";

type RequestCounts = Pick<Metrics["requests"], "ok" | "failed" | "cancelled" | "disconnected">;

/** The denominator of the error rate. A disconnected request had not failed until its disconnect. */
export function countFinishedRequests({ ok, failed, disconnected = 0 }: RequestCounts): number {
  return ok + failed + disconnected;
}

export function countAllRequests(requests: RequestCounts): number {
  return countFinishedRequests(requests) + requests.cancelled;
}
