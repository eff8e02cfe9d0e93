import { PROTOCOLS } from "../protocols/registry.ts";
import { canListenOnLoopback } from "../util/loopback.ts";
import type { PlannedStep, RunPlan } from "../plan/run_plan.ts";
import { SINGLE_SHARD } from "../plan/session_schedule.ts";
import { startCalibrationServer } from "./calibration_server.ts";
import type { LagProbe } from "./lag_probe.ts";
import { getRedactor } from "../transports/redactor.ts";
import { TRANSPORTS } from "../transports/registry.ts";
import { StepExecutor } from "./step_executor.ts";

/** The responses of a smaller step are too sparse to queue behind unoptimized code. */
const MIN_REQUEST_COUNT = 256;

const WARM_UP_DATA: RunPlan["data"] = {
  kind: "synthetic",
  lengths: { input_tokens: 16, output_tokens: 4 },
  seed: 0,
  template_tokens: [0],
};

export function needsJitWarmUp(plan: RunPlan, { requests }: PlannedStep): boolean {
  // The calibration server only streams tokens.
  if (plan.data.batch || plan.data.kind === "audio") return false;
  return plan.transport !== "fetch" && (requests ?? Infinity) >= MIN_REQUEST_COUNT &&
    canListenOnLoopback();
}

/**
 * Runs a short step against a server in the current thread, and discards the results. Without it,
 * unoptimized code reads the first 1,000 concurrent responses about 10 ms late.
 */
export async function warmUpJit(
  plan: RunPlan,
  step: PlannedStep,
  lagProbe: LagProbe,
): Promise<void> {
  // The warm-up is skipped if no port or file descriptor is available.
  const usesEpoll = plan.transport === "epoll";
  using server = await startCalibrationServer({ ttft_ms: 0.001, itl_ms: 0 }, { usesEpoll }).catch(
    () => undefined,
  );
  if (!server) return;
  const { path } = PROTOCOLS[plan.targets[step.engine].api];
  const transport = TRANSPORTS[plan.transport](server.url + path, {});
  transport.isKeepAliveConfirmed = true;
  transport.allowsProbes = false;
  const workload = {
    ...plan.manifest.workload,
    images: 0,
    duration_seconds: 1,
    timeout_seconds: 1,
    steady_state: undefined,
  };
  const warmUpPlan = { ...plan, data: WARM_UP_DATA, manifest: { ...plan.manifest, workload } };
  const warmUpStep = { ...step, load: { concurrency: 64 }, requests: 1000 };
  const assignment = { step: warmUpStep, shard: SINGLE_SHARD, digests: null };
  const executor = new StepExecutor(warmUpPlan, assignment, transport, lagProbe, getRedactor({}));
  try {
    await executor.prepare();
    await executor.run(performance.now(), () => {});
  } finally {
    transport.close();
  }
}
