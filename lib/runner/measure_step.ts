import { SampleAccumulator } from "../analysis/sample_accumulator.ts";
import type { MetricsScraper } from "../engines/metrics_scraper.ts";
import { PowerScraper } from "../engines/power_scraper.ts";
import type { PowerSeries } from "../engines/power_series.ts";
import { MAX_RETRY_AFTER_MS } from "../executor/backoff.ts";
import type { ShardSummary, ShardUpdate } from "../executor/step_messages.ts";
import type { ServerMetrics, StopCause } from "../schema/report.ts";
import { getDurationSeconds } from "../load/profiles.ts";
import { getEpochMs } from "../util/clock.ts";
import type { HashedStep } from "../plan/request_digests.ts";
import { describeAbort, isWorkerLost, type RunState, WORKER_LOST } from "./run_state.ts";
import { ProbePacer } from "./probe_pacer.ts";
import { RateLimitMonitor } from "./rate_limit_monitor.ts";
import { selectStepShards } from "./shard_pool.ts";
import { createStepProgress } from "./step_progress.ts";
import { splitTokenBudget } from "./token_plan.ts";

const PROGRESS_INTERVAL_MS = 200;
/** These causes let the requests in flight finish, so that the next step starts on an idle engine. */
const DRAINING_CAUSES: StopCause[] = ["hopeless", "rate_limited", "over_budget"];

export interface StepMeasurement extends HashedStep {
  samples: SampleAccumulator;
  threads: number;
  shardSummaries: ShardSummary[];
  stopped: StopCause | null;
  server?: ServerMetrics;
  power?: PowerSeries;
}

/** Runs one step on its shards from a common start time, and accumulates their records. */
export async function measureStep(
  run: RunState,
  hashed: HashedStep,
  scraper?: MetricsScraper,
): Promise<StepMeasurement> {
  const { pool, prepared: { runPlan: plan }, options: { signal, onProgress } } = run;
  const { slo, search, workload } = plan.manifest;
  const { engine, load, requests } = hashed.step;
  const shards = selectStepShards(pool, plan, load);
  const samples = new SampleAccumulator(slo);
  const measurement: StepMeasurement = {
    ...hashed,
    samples,
    threads: shards.length,
    shardSummaries: [],
    stopped: null,
  };
  const maxSloMisses = search ? (1 - search.share) * (requests ?? Infinity) + 1e-9 : Infinity;
  const recordCounts = shards.map(() => 0);
  const inFlightCounts = shards.map(() => 0);
  const rateLimitMonitor = new RateLimitMonitor(shards.length);
  const checker = run.outputCheckers.get(engine);
  const probePacer = checker && new ProbePacer(checker, hashed.step, shards);
  const tokenBudgets = plan.manifest.max_total_tokens === undefined
    ? []
    : splitTokenBudget(plan, hashed.step, shards.length, run.getRemainingTokens());
  const stepNumber = ++run.startedStepCount;
  const laterSteps = search
    ? undefined
    : run.prepared.stepsByLoad.flat().slice(stepNumber).map(({ step }) => step);
  let lastProgressMs = 0, startEpochMs = NaN;

  function stopStep(cause: StopCause): void {
    if (cause === "over_budget") run.interruptForBudget();
    probePacer?.stop();
    // Any other cause cancels the requests in flight, even during a drain.
    const drains = DRAINING_CAUSES.includes(cause);
    if (measurement.stopped && (drains || !DRAINING_CAUSES.includes(measurement.stopped))) return;
    measurement.stopped = cause;
    if (cause === "worker_lost") run.results.interruption = WORKER_LOST;
    if (cause === "cancelled") run.results.interruption = describeAbort(signal);
    const description = run.results.interruption ?? "the engine no longer responds";
    for (const shard of shards) shard.stop(drains ? "drain" : { cause: description });
  }

  function checkLimits(shardIndex: number, { rate_limit, over_budget }: ShardUpdate): void {
    const waitMs = rate_limit.max_retry_after_ms;
    if (waitMs > MAX_RETRY_AFTER_MS && run.results.verdicts.length === 0) {
      const reason = `${engine} sent a Retry-After of ${Math.ceil(waitMs / 1000)} s, ` +
        `above the limit of ${MAX_RETRY_AFTER_MS / 1000} s, so the run ended`;
      run.results.verdicts.push({ state: "BLOCKED", reasons: [reason] });
    }
    const isLimited = rateLimitMonitor.addCounts(shardIndex, rate_limit, performance.now());
    if (isLimited || waitMs > MAX_RETRY_AFTER_MS) stopStep("rate_limited");
    if (over_budget) stopStep("over_budget");
  }

  function handleUpdate(shardIndex: number, update: ShardUpdate): void {
    const { lines, in_flight, engine_down } = update;
    checkLimits(shardIndex, update);
    if (lines) run.writeRecords(lines);
    for (let start = 0, end; (end = lines.indexOf("\n", start)) >= 0; start = end + 1) {
      samples.add(JSON.parse(lines.slice(start, end)));
      recordCounts[shardIndex]++;
    }
    if (engine_down) stopStep("engine_down");
    else if (samples.sums.scored - samples.sums.met > maxSloMisses) stopStep("hopeless");
    inFlightCounts[shardIndex] = in_flight;
    probePacer?.addUpdate(shardIndex, update, startEpochMs);
    const nowMs = getEpochMs();
    if (nowMs - lastProgressMs < PROGRESS_INTERVAL_MS) return;
    lastProgressMs = nowMs;
    onProgress?.(createStepProgress({
      step: hashed.step,
      samples,
      inFlightCount: inFlightCounts.reduce((sum, count) => sum + count),
      elapsedSeconds: Math.max(0, nowMs - startEpochMs) / 1000,
      durationSeconds: getDurationSeconds(load, workload),
      stepNumber,
      laterSteps,
    }));
  }

  function handleShardError(error: unknown): void {
    if (!isWorkerLost(error)) throw error;
    stopStep("worker_lost");
  }

  let powerScraper: PowerScraper | undefined;
  const cancelStep = (): void => stopStep("cancelled");
  signal?.addEventListener("abort", cancelStep);
  try {
    await Promise.all(shards.map((shard, shardIndex) => {
      const assignment = {
        ...hashed,
        shard: { shardIndex, shardCount: shards.length, tokenBudget: tokenBudgets[shardIndex] },
      };
      return shard.prepare(assignment).catch(handleShardError);
    }));
    // The engine's counters now include the requests that warmed the sessions' contexts.
    if (workload.steady_state) await scraper?.resetBaseline(signal);
    if (signal?.aborted) cancelStep();
    if (probePacer?.isOverBudget) stopStep("over_budget");
    if (measurement.stopped) return measurement;
    startEpochMs = getEpochMs() + pool.startDelayMs;
    scraper?.start();
    const deployment = plan.manifest.engines[engine];
    if (deployment.power_metrics) {
      powerScraper = new PowerScraper(deployment, run.getEndpoint(engine).headers, startEpochMs);
    }
    await Promise.all(
      shards.map((shard, shardIndex) =>
        shard.run(startEpochMs, (update) => handleUpdate(shardIndex, update)).then((summary) => {
          measurement.shardSummaries.push(summary);
          if (summary.warm_up_error) stopStep("hopeless");
          run.usedTokens += summary.used_tokens ?? 0;
          for (const message of summary.engine_messages) run.emitEngineMessage(engine, message);
          if (summary.results !== recordCounts[shardIndex]) stopStep("worker_lost");
        }, handleShardError)
      ),
    );
    await probePacer?.finish(measurement.shardSummaries).catch(handleShardError);
    return measurement;
  } finally {
    probePacer?.stop();
    signal?.removeEventListener("abort", cancelStep);
    measurement.power = await powerScraper?.stop();
    measurement.server = await scraper?.stop(signal);
  }
}
