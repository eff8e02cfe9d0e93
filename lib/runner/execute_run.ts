import { CapacitySearch } from "../analysis/capacity_search.ts";
import { hasEqualDigests, hasPinnedIdentities } from "../analysis/comparability.ts";
import { getCapacityThroughput } from "../analysis/describe_capacity.ts";
import { resetCache } from "../engines/cache_reset.ts";
import { MetricsScraper } from "../engines/metrics_scraper.ts";
import { planSteps } from "../plan/plan_steps.ts";
import { buildReport } from "../reports/build_report.ts";
import type { Report, StepResult } from "../schema/report.ts";
import { type HashedStep, hashSteps } from "../plan/request_digests.ts";
import { measureStep, type StepMeasurement } from "./measure_step.ts";
import type { PreparedRun } from "./prepare_run.ts";
import { checkReadiness } from "./readiness.ts";
import { type ExecuteOptions, RunState } from "./run_state.ts";
import { canResizeSearchSteps } from "./search_estimate.ts";
import { openShardPool } from "./shard_pool.ts";
import { buildStepResult } from "./step_result.ts";

export type { ExecuteOptions };

/** Returns undefined if the engine's cache reset fails. */
async function executeStep(
  run: RunState,
  hashed: HashedStep,
): Promise<StepMeasurement | undefined> {
  const { workload, client } = run.prepared.manifest;
  const { engine } = hashed.step;
  const resetError = workload.cache === "reset" && await resetCache(run.getEndpoint(engine));
  if (resetError) {
    run.results.verdicts.push({
      state: "BLOCKED",
      reasons: [`${engine} did not reset its cache (${resetError})`],
      advice: [{ action: "set", field: "workload.cache", value: "salt" }],
    });
    return undefined;
  }
  const scraper = client?.server_metrics === false || run.enginesWithoutMetrics.has(engine)
    ? undefined
    : await MetricsScraper.open(run.getEndpoint(engine), run.options.signal);
  if (!scraper) run.enginesWithoutMetrics.add(engine);
  return measureStep(run, hashed, scraper);
}

/** Executes the engines and repeats of one load, and adds one result per measured engine. */
async function executeLoad(run: RunState, steps: HashedStep[]): Promise<StepResult[]> {
  const { prepared, results } = run;
  const measurements: StepMeasurement[] = [];
  for (const hashed of steps) {
    const measurement = !run.shouldStop() && await executeStep(run, hashed);
    if (measurement) measurements.push(measurement);
  }
  if (hasPinnedIdentities(prepared.manifest)) {
    results.hasEqualBodies &&= Map.groupBy(measurements, ({ step }) => step.repeat).values()
      .every((group) => group.every(({ samples }) => hasEqualDigests(group[0].samples, samples)));
  }
  const stepResults: StepResult[] = [];
  for (const [engine, repeats] of Map.groupBy(measurements, ({ step }) => step.engine)) {
    const planned = steps.filter(({ step }) => step.engine === engine);
    const interruption = results.interruption ?? undefined;
    const check = run.outputCheckers.get(engine)?.evaluateStep(planned[0].step.step);
    stepResults.push(await buildStepResult(prepared, planned, repeats, interruption, check));
  }
  results.results.push(...stepResults);
  return stepResults;
}

async function searchCapacity(run: RunState, engine: string): Promise<void> {
  const { runPlan: plan, manifest: { load, search: options, workload } } = run.prepared;
  const search = new CapacitySearch(
    load![0],
    options!.share,
    canResizeSearchSteps(plan.manifest),
    !!workload.steady_state,
  );
  for (let step = 0, trial; !run.shouldStop() && (trial = search.getNextTrial()); step++) {
    const stepOptions = { engines: [engine], defaultRequestCount: trial.requests };
    const steps = await hashSteps(plan, planSteps(plan, step, trial.load, stepOptions));
    const [result] = await executeLoad(run, steps);
    if (!run.shouldStop()) search.addResult(result);
  }
  run.results.capacity ??= [];
  if (run.results.results.some((result) => result.engine === engine)) {
    const capacity = search.getCapacity(engine);
    const throughput = getCapacityThroughput(capacity, run.results);
    const isBoundedByCheck = run.results.results.some((result) =>
      result.engine === engine && result.load === capacity.bracket.high &&
      result.output_check?.state === "failed"
    );
    run.results.capacity.push({
      ...capacity,
      throughput,
      ...isBoundedByCheck && { output_check_failed: true },
    });
  }
}

/** Executes a prepared run. An engine failure sets the report's verdict instead of throwing. */
export async function executeRun(
  prepared: PreparedRun,
  options: ExecuteOptions = {},
): Promise<Report> {
  const started_at = new Date().toISOString();
  const pool = await openShardPool(prepared, options);
  try {
    const run = new RunState(prepared, pool, options);
    await checkReadiness(run);
    for (const steps of prepared.stepsByLoad) await executeLoad(run, steps);
    if (prepared.manifest.search) {
      for (const engine in prepared.manifest.engines) await searchCapacity(run, engine);
    }
    const results_sha256 = run.recordsHash.digest("hex");
    const { workers } = pool;
    return await buildReport(prepared, run.results, { started_at, results_sha256, workers });
  } finally {
    await Promise.all(pool.shards.map((shard) => shard.close()));
  }
}
