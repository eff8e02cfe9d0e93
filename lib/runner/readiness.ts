import { fetchServerInfo } from "../engines/server_info.ts";
import { validateContextLength } from "./context_length.ts";
import { OutputChecker } from "./output_checker.ts";
import { describeAbort, isWorkerLost, type RunState, WORKER_LOST } from "./run_state.ts";
import { warmUpEngine } from "./warm_up.ts";

/** Checks every engine before the first step, so that a wrong setting fails the run immediately. */
export async function checkReadiness(run: RunState): Promise<void> {
  const { prepared: { runPlan: plan, extension }, pool, results } = run;
  const { signal, onProgress } = run.options;
  const servers = await Promise.all(
    Object.entries(plan.targets).map(async ([engine, { model }]) => ({
      engine,
      ...extension
        ? { claims: { version: null, models: [], context_length: null }, simulated: false }
        : await fetchServerInfo(run.getEndpoint(engine), model, signal),
    })),
  );
  for (const { engine, claims, simulated } of servers) {
    results.engines[engine] = { endpoint: run.getEndpoint(engine).endpoint, claims };
    results.simulated ||= simulated;
    if (claims.context_length) validateContextLength(plan, engine, claims.context_length);
  }
  const cancelWarmUp = (): void =>
    pool.shards.forEach((shard) => shard.stop({ cause: describeAbort(signal) }));
  signal?.addEventListener("abort", cancelWarmUp);
  try {
    // A blocked engine does not end the loop, so that the verdict has the advice for all engines.
    for (const { engine } of servers) {
      if (run.isInterrupted() || plan.manifest.workload.warmup === 0) break;
      onProgress?.({ phase: "warmup", engine });
      await warmUpEngine(run, engine);
    }
    for (const { engine, claims } of servers) {
      if (run.shouldStop() || !plan.manifest.check_output) break;
      const checker = new OutputChecker(run, plan, engine, claims.context_length);
      run.outputCheckers.set(engine, checker);
      await checker.probeIdleEngine(
        pool.shards[0],
        (sent, planned) => onProgress?.({ phase: "warmup", engine, probes: { sent, planned } }),
      );
    }
  } catch (error) {
    if (!isWorkerLost(error)) throw error;
    results.interruption = WORKER_LOST;
  } finally {
    signal?.removeEventListener("abort", cancelWarmUp);
  }
}
