import type { Progress } from "../schema/progress.ts";
import { formatCount } from "../util/format.ts";
import type { ServiceDependencies } from "./dependencies.ts";

const POLL_MS = 20;

/**
 * Enforces the limits that preflight cannot: a search increases its load, an open loop accumulates
 * requests on a slow engine, and a timed closed loop's request count depends on the engine's speed.
 */
export function monitorLoad(
  service: ServiceDependencies,
  onExceeded: (cause: string) => void,
) {
  const { limits, fleet } = service;
  const checkLimit = (value: number, limit: number, unit: string): void => {
    if (value <= limit) return;
    onExceeded(`the run exceeded the service's limit of ${formatCount(limit)} ${unit}`);
  };
  const byteLength = limits.threads * Float64Array.BYTES_PER_ELEMENT;
  /** The bytes in flight on each shard, in memory shared with the shard threads. */
  const activeRequestBytes = new Float64Array(new SharedArrayBuffer(byteLength));
  const timer = setInterval(() => {
    const totalBytes = activeRequestBytes.reduce((sum, bytes) => sum + bytes);
    checkLimit(totalBytes, limits.in_flight_bytes, "bytes of requests in flight");
  }, POLL_MS);
  const requestsByStep = new Map<string, number>();
  return {
    activeRequestBytes,
    onProgress(progress: Progress): void {
      if (progress.phase !== "measuring") return;
      const { engine, step, repeat, ok, failed, in_flight } = progress;
      requestsByStep.set(`${engine}/${step}/${repeat}`, ok + failed);
      const requestCount = requestsByStep.values().reduce((sum, count) => sum + count);
      checkLimit(requestCount, limits.requests, "requests");
      checkLimit(in_flight, limits.concurrency * (fleet?.workers ?? 1), "streams");
    },
    [Symbol.dispose]: () => clearInterval(timer),
  };
}
