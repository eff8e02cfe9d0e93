// Performs a run's readiness checks without the run.
import { fetchServerInfo, MAX_REPORTED_MODELS } from "../engines/server_info.ts";
import type { EngineCheck, EngineChecks } from "../schema/engine_check.ts";
import { RunbindError } from "../util/error.ts";
import { validateContextLength } from "./context_length.ts";
import { prepareRun, type RunInput } from "./prepare_run.ts";
import { RunState } from "./run_state.ts";
import type { ShardPoolOptions } from "./shard_pool.ts";
import { createThreadShard } from "./thread_shard.ts";
import { warmUpEngine } from "./warm_up.ts";

const MAX_TIMEOUT_SECONDS = 30;

export interface CheckOptions extends Pick<ShardPoolOptions, "headers"> {
  maxRequests?: number;
  /** A run is being measured, which a generation request could disturb. */
  isMeasuring?: boolean;
  /** Fleet workers send the load, and may reach engines and secrets that this process cannot. */
  hasFleet?: boolean;
}

type Outcome = Omit<EngineCheck, "claims">;

function createUnchecked(reason: string): Outcome {
  return { state: "unchecked", reason, advice: [] };
}

/** Only a failed connection and HTTP 401 are conclusive: many engines have no model list. */
function diagnoseListing(engine: string, error = ""): Outcome | undefined {
  if (/^($|no response|HTTP (?!401))/.test(error)) return undefined;
  const field = error.startsWith("HTTP") ? "api_key" : "engines.endpoint";
  const reason = `${engine} did not list its models (${error})`;
  return { state: "failed", reason, advice: [{ action: "check", field }] };
}

/**
 * Without a warm-up request, only the model list can reveal a wrong path or model before the run
 * leaves the queue. Neither finding is conclusive.
 */
function diagnoseModel(
  engine: string,
  model: string,
  models: string[],
  listingError = "",
): Outcome | undefined {
  const createFailure = (finding: string, field: string): Outcome => ({
    state: "failed",
    reason: `${engine} ${finding}, and gets no test request while another run is in progress`,
    advice: [{ action: "check", field }],
  });
  if (listingError.startsWith("HTTP 404")) {
    return createFailure("has no model list at this URL (HTTP 404)", "engines.endpoint");
  }
  const isListComplete = models.length > 0 && models.length < MAX_REPORTED_MODELS;
  if (isListComplete && !models.includes(model)) {
    return createFailure(`does not list the model ${model}`, "subject.model_id");
  }
}

async function checkEngine(
  run: RunState,
  engine: string,
  { isMeasuring, hasFleet }: CheckOptions,
): Promise<EngineCheck> {
  const { prepared: { runPlan: plan, extension }, results, options: { signal } } = run;
  if (extension) {
    const claims = { version: null, models: [], context_length: null };
    return { ...createUnchecked("a declared comparison sends only its own requests"), claims };
  }
  const endpoint = run.getEndpoint(engine);
  const { model } = plan.targets[engine];
  const { claims, listingError } = await fetchServerInfo(endpoint, model, signal);
  results.engines[engine] = { endpoint: endpoint.endpoint, claims };
  try {
    if (claims.context_length) validateContextLength(plan, engine, claims.context_length);
  } catch (error) {
    if (!(error instanceof RunbindError)) throw error;
    return { state: "failed", reason: error.message, advice: error.advice, claims };
  }
  if (hasFleet) return { ...createUnchecked("the fleet's workers send the requests"), claims };
  const hasWarmUp = plan.manifest.workload.warmup !== 0;
  if (isMeasuring || !hasWarmUp) {
    const reason = hasWarmUp ? "another run is in progress" : "the warm-up is disabled";
    const failure = diagnoseListing(engine, listingError) ??
      (hasWarmUp ? diagnoseModel(engine, model, claims.models, listingError) : undefined);
    return { ...failure ?? createUnchecked(reason), claims };
  }
  await warmUpEngine(run, engine);
  const [verdict] = results.verdicts;
  if (verdict) {
    return { state: "failed", reason: verdict.reasons[0], advice: verdict.advice ?? [], claims };
  }
  if (results.interruption) return { ...createUnchecked(results.interruption), claims };
  return { state: "ready", reason: null, advice: [], claims };
}

/** Validates a run, lists each engine's models, and sends it one warm-up request per model. */
export async function checkEngines(
  input: RunInput,
  options: CheckOptions & Pick<ShardPoolOptions, "signal" | "spawn">,
): Promise<EngineChecks> {
  const { headers = {}, maxRequests, signal, spawn } = options;
  const prepared = await prepareRun(input, { maxRequests, signal, skipHashing: true });
  const { workload, engines } = prepared.runPlan.manifest;
  if (workload.warmup !== 0) workload.warmup = 1;
  workload.timeout_seconds = Math.min(workload.timeout_seconds, MAX_TIMEOUT_SECONDS);
  const shard = createThreadShard(prepared.runPlan, headers, spawn);
  try {
    const checks: EngineChecks["engines"] = {};
    for (const engine of Object.keys(engines)) {
      const run = new RunState(prepared, { shards: [shard], startDelayMs: 0 }, { headers, signal });
      checks[engine] = await checkEngine(run, engine, options);
    }
    return { engines: checks };
  } finally {
    await shard.close();
  }
}
