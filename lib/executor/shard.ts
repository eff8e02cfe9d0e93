import { listRunCodes, type PlannedProbe } from "../plan/probe_plan.ts";
import type { RunPlan } from "../plan/run_plan.ts";
import { applyEngineOverrides, type EngineOverrides } from "../plan/warm_up_plan.ts";
import { getRedactor } from "../transports/redactor.ts";
import { TRANSPORTS } from "../transports/registry.ts";
import { openTransportWithSecrets } from "../transports/secrets.ts";
import type { Failure, HeaderMap } from "../transports/transport.ts";
import { getEpochMs } from "../util/clock.ts";
import { Backoff } from "./backoff.ts";
import { ForeignCodeMonitor } from "./code_scanner.ts";
import { describeFailure } from "./engine_message.ts";
import { type EngineTarget, sendWarmUpRequests } from "./engine_warm_up.ts";
import { needsJitWarmUp, warmUpJit } from "./jit_warm_up.ts";
import { LagProbe } from "./lag_probe.ts";
import { type ProbeOutcome, ProbeSender } from "./probe_sender.ts";
import { StepExecutor } from "./step_executor.ts";
import type { ShardSummary, ShardUpdate, StepAssignment, StopMode } from "./step_messages.ts";

/** One sender of a run: the current thread, a worker thread, or a thread of a fleet worker. */
export interface Shard {
  /** Sends `requestCount` short requests concurrently. Returns the first failure if all fail. */
  warmUp(
    engine: string,
    requestCount: number,
    overrides?: EngineOverrides,
  ): Promise<Failure | null>;
  /** Sends one probe of the output check, with the output limit `maxTokens`. A step may be running. */
  sendProbe(probe: PlannedProbe, maxTokens: number): Promise<ProbeOutcome>;
  /** Builds the first requests and opens their connections. */
  prepare(assignment: StepAssignment): Promise<void>;
  /** Runs the prepared step from `startEpochMs`, on the `getEpochMs` clock, until it has drained. */
  run(startEpochMs: number, onUpdate: (update: ShardUpdate) => void): Promise<ShardSummary>;
  /** Ends the step or the warm-up early. */
  stop(mode: StopMode): void;
  close(): Promise<void>;
}

/** Creates a shard in the current thread. `headersByEngine` holds credentials. */
export async function createLocalShard(
  plan: RunPlan,
  headersByEngine: Record<string, HeaderMap>,
): Promise<Shard> {
  const lagProbe = await LagProbe.open(plan.transport !== "epoll");
  const targets = new Map<string, EngineTarget>();
  const probeSenders = new Map<string, ProbeSender>();
  const codes = plan.manifest.check_output && listRunCodes(plan);
  for (const engine in plan.targets) {
    const [createTransport, headers] = [TRANSPORTS[plan.transport], headersByEngine[engine] ?? {}];
    const transport = await openTransportWithSecrets(createTransport, plan, engine, headers);
    transport.allowsProbes = plan.data.kind !== "raw";
    targets.set(engine, { engine, headers, transport, backoff: new Backoff() });
    if (!codes) continue;
    const probeTransport = await openTransportWithSecrets(createTransport, plan, engine, headers);
    const probeTarget = { engine, headers, transport: probeTransport, backoff: new Backoff() };
    probeSenders.set(engine, new ProbeSender(plan, probeTarget, codes));
  }
  let executor: StepExecutor | undefined;
  let jitWarmUp: Promise<void> | undefined;
  let stopController = new AbortController(), stepEndController = new AbortController();

  return {
    async warmUp(engine, requestCount, overrides) {
      stopController = new AbortController();
      const target = targets.get(engine)!;
      await target.backoff.waitUntilExpired(stopController.signal);
      if (stopController.signal.aborted) return { outcome: "cancelled", message: "cancelled" };
      const timeoutMs = plan.manifest.workload.timeout_seconds * 1000;
      // A timeout must not abort `stopController`, which the idle probes use next.
      const timeoutController = new AbortController();
      const timer = setTimeout(() => timeoutController.abort(), timeoutMs);
      const warmUpPlan = applyEngineOverrides(plan, engine, overrides);
      const failure = await sendWarmUpRequests(
        warmUpPlan,
        target,
        requestCount,
        AbortSignal.any([stopController.signal, timeoutController.signal]),
      )
        .finally(() => clearTimeout(timer));
      if (!failure) return null;
      const { recorded, full } = describeFailure(failure, plan, getRedactor(target.headers));
      return { outcome: failure.outcome, message: recorded, engineText: full };
    },
    sendProbe(probe, maxTokens) {
      const sender = probeSenders.get(probe.engine)!, { transport } = targets.get(probe.engine)!;
      sender.target.transport.isKeepAliveConfirmed ||= transport.isKeepAliveConfirmed;
      return sender.sendProbe(probe, maxTokens, stopController.signal, stepEndController.signal);
    },
    async prepare(assignment) {
      const { step } = assignment;
      stepEndController = new AbortController();
      stopController = new AbortController();
      if (needsJitWarmUp(plan, step)) await (jitWarmUp ??= warmUpJit(plan, step, lagProbe));
      const { transport, headers, backoff } = targets.get(step.engine)!;
      await backoff.waitUntilExpired(stopController.signal);
      executor = new StepExecutor(plan, assignment, transport, lagProbe, getRedactor(headers));
      executor.backoff = backoff;
      executor.foreignCodes = codes && new ForeignCodeMonitor(codes);
      return executor.prepare();
    },
    run: (startEpochMs, onUpdate) =>
      executor!.run(performance.now() + startEpochMs - getEpochMs(), onUpdate)
        .finally(() => stepEndController.abort()),
    stop(mode) {
      stopController.abort();
      executor?.stop(mode);
    },
    close() {
      lagProbe.close();
      for (const { transport } of targets.values()) transport.close();
      for (const { target } of probeSenders.values()) target.transport.close();
      return Promise.resolve();
    },
  };
}
