import { countStagedArrivals } from "../load/stages.ts";
import { createLoadProfile, getDurationSeconds } from "../load/profiles.ts";
import { type Problem, RunbindError } from "../util/error.ts";
import { formatCount } from "../util/format.ts";
import type { Load, Manifest } from "../schema/manifest.ts";
import { listMaxPromptTokens } from "../plan/agent_layout.ts";
import { computeMean, computeSum } from "../analysis/statistics.ts";

const MIB = 1024 * 1024;

/** The service's resource limits. docs/api.md lists each. */
export const LIMITS = {
  upload_bytes: 1024 * MIB,
  run_body_bytes: 32 * MIB,
  /** Fits the largest report that a manifest can produce. */
  report_body_bytes: 256 * MIB,
  sample_body_bytes: 65_536,
  /** The total of all buffered bodies. It must be at least `report_body_bytes`. */
  buffered_body_bytes: 256 * MIB,
  /** A body times out once it is this far behind `body_bytes_per_second`. */
  body_idle_seconds: 30,
  body_bytes_per_second: 16_384,
  /** Queued and running runs. */
  queue: 32,
  /** Open event streams and `?wait=true` requests. */
  watchers: 256,
  /** The maximum interval between writes to a watcher. */
  keep_alive_seconds: 10,
  /** Concurrent tasks, such as preflights and inspections. Each uses a thread. */
  jobs: 2,
  waiting_jobs: 32,
  job_seconds: 300,
  run_seconds: 86_400,
  requests: 1_000_000,
  synthetic_tokens: 10_000_000_000,
  concurrency: 10_000,
  /** The request bodies that a run has in flight, or retains for a later turn. */
  in_flight_bytes: 96 * MIB,
  rate: 100_000,
  threads: 32,
  /** The number of runs whose engine messages are kept in memory. */
  runs_with_messages: 32,
  /** Ended runs that an in-memory store keeps. */
  runs_in_memory: 20,
};
export type Limits = typeof LIMITS;

/** Checks the limits that depend only on the manifest. Preflight checks a trace's row count. */
export function checkLoad(manifest: Manifest, limits: Limits): void {
  const { workload, load = [{}], client } = manifest;
  const stepsPerLoad = manifest.repeats * Object.keys(manifest.engines).length;
  const sumSteps = (getValue: (entry: Load, seconds: number) => number): number =>
    stepsPerLoad *
    computeSum(load.map((entry) => getValue(entry, getDurationSeconds(entry, workload) ?? 0)));
  const requestCount = sumSteps((entry, seconds) =>
    workload.requests ??
      (createLoadProfile(entry).meanRate ?? 0) * seconds + countStagedArrivals(entry)
  );
  // Each turn resends the turns before it.
  const promptTokens = workload.synthetic ? listMaxPromptTokens(workload.synthetic) : [0];
  const meanInputTokens = computeMean(promptTokens);
  const tokenCount = (requestCount + (workload.warmup ?? 0)) * meanInputTokens;

  const problems: Problem[] = [];
  const checkLimit = (path: string, value = 0, limit: number, unit: string): void => {
    if (value > limit) problems.push({ path, message: `exceeds ${formatCount(limit)} ${unit}` });
  };
  checkLimit("workload", requestCount, limits.requests, "requests in total");
  checkLimit("workload.synthetic", tokenCount, limits.synthetic_tokens, "input tokens in total");
  checkLimit(
    "workload.duration_seconds",
    sumSteps((_, seconds) => seconds),
    limits.run_seconds,
    "seconds in total",
  );
  checkLimit("client.threads", client?.threads, limits.threads, "threads");
  manifest.load?.forEach((entry, index) => {
    const { concurrency, rate } = createLoadProfile(entry).getPeakLoad();
    checkLimit(`load.${index}.concurrency`, concurrency, limits.concurrency, "streams");
    checkLimit(`load.${index}.rate`, rate, limits.rate, "requests per second");
  });
  rejectLoad(problems);
}

export type PlanLimits = ReturnType<typeof getPlanLimits>;

/** In a fleet, `in_flight_bytes` applies to each worker. */
export function getPlanLimits({ limits, fleet }: { limits: Limits; fleet?: { workers: number } }) {
  const maxBytesInFlight = limits.in_flight_bytes * (fleet?.workers ?? 1);
  return { maxRequests: limits.requests, maxBytesInFlight };
}

/** Throws `load_too_large` unless `problems` is empty. */
export function rejectLoad(problems: Problem[]): void {
  if (problems.length === 0) return;
  const causes = problems.map(({ path, message }) => `${path} ${message}`).join("; ");
  const message = `the load exceeds this service's limits: ${causes}`;
  throw new RunbindError("too_large", "load_too_large", message, problems);
}
