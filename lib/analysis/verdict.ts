import { countFinishedRequests } from "../schema/request_counts.ts";
import { getResponseLatencyName } from "../schema/applicability.ts";
import { createLoadProfile, describeLoad, getLoadAxis } from "../load/profiles.ts";
import type { ErrorBound, StepResult, Verdict, VerdictState } from "../schema/report.ts";
import type { Outcome } from "../schema/request_record.ts";
import { formatCountWithNoun, formatNumber, formatPercent } from "../util/format.ts";
import type { RunPlan } from "../plan/run_plan.ts";
import type { Advice } from "../util/advice.ts";
import { findInaccurateStatistic } from "./error_bound.ts";
import { LATE_THRESHOLD_MS } from "./metrics.ts";
import { describeRampOverload } from "./ramp_validity.ts";
import { roundOrNull } from "./statistics.ts";

const MAX_DELAYED_FRACTION = 0.05;
/** The other limits scale with ITL and TTFT, which client overload inflates. This one does not. */
const MAX_BEHIND_FRACTION = 0.25;
/**
 * A step is INVALID if the client's read lag exceeds both limits. The TTFT error must stay within
 * 10 ms or 10%, and the lag estimate can be 25% too low.
 */
const MAX_LAG_MS = 7.5;
const MAX_LAG_FRACTION = 0.075;

const MAX_CPU_WAIT_FRACTION = 0.02;

const ENGINE_FAILURES: Outcome[] = [
  "http_error",
  "stream_error",
  "connect_error",
  "empty_reply",
  "usage_mismatch",
];

type RunSettings = Pick<RunPlan, "manifest" | "transport">;
export type UnevaluatedStep = Omit<StepResult, keyof Verdict>;

/** The event-loop stalls of one thread in one repeat. */
export interface StallRecord {
  duration_ms: number;
  stalls_ms: number[];
  cpu_wait_ms?: number;
}

/** `repeats` has one record per repeat and thread. The worst thread represents each repeat. */
export function computeStallMetrics(
  repeats: StallRecord[][],
  medianItlMs: number | null,
): Pick<StepResult["client"], "stall_share" | "behind_share" | "max_stall_ms" | "cpu_wait_share"> {
  const sumWorstThreads = (getValue: (thread: StallRecord) => number): number =>
    repeats.reduce((sum, threads) => sum + Math.max(0, ...threads.map(getValue)), 0);
  const getStalledFraction = (thresholdMs: number): number | null => {
    const stalledMs = sumWorstThreads(({ stalls_ms }) =>
      stalls_ms.reduce((sum, ms) => ms > thresholdMs ? sum + ms : sum, 0)
    );
    return roundOrNull(Math.min(1, stalledMs / sumWorstThreads(({ duration_ms }) => duration_ms)));
  };
  const stallsMs = repeats.flat().flatMap(({ stalls_ms }) => stalls_ms);
  return {
    stall_share: getStalledFraction(Math.max(LATE_THRESHOLD_MS, medianItlMs ?? 0)),
    behind_share: getStalledFraction(LATE_THRESHOLD_MS),
    max_stall_ms: roundOrNull(stallsMs.reduce((a, b) => Math.max(a, b), 0)),
    cpu_wait_share: roundOrNull(
      sumWorstThreads(({ cpu_wait_ms = 0 }) => cpu_wait_ms) /
        sumWorstThreads(({ duration_ms }) => duration_ms),
    ),
  };
}

function summarizeOutcomes({ failures, requests }: UnevaluatedStep, outcomes: Outcome[]) {
  const matches = failures.filter(({ outcome }) => outcomes.includes(outcome))
    .sort((a, b) => b.count - a.count);
  const count = matches.reduce((sum, failure) => sum + failure.count, 0);
  const finishedCount = countFinishedRequests(requests);
  const cause = matches[0] && `${matches[0].outcome}: ${matches[0].messages[0].message}`;
  return {
    fraction: count / (finishedCount || 1),
    reason: `${count} of ${formatCountWithNoun(finishedCount, "request")} failed (${cause})`,
  };
}

function describeStalls({ stall_share, behind_share }: UnevaluatedStep["client"]): string[] {
  if (stall_share! > MAX_DELAYED_FRACTION) {
    return [`was stalled for ${formatPercent(stall_share)} of the time`];
  }
  if (behind_share! <= MAX_BEHIND_FRACTION) return [];
  return [`was over ${LATE_THRESHOLD_MS} ms behind for ${formatPercent(behind_share)} of the time`];
}

/** With kernel timestamps, a stall matters only if it changed a statistic or reduced the load. */
function describeBoundedOverload(
  step: UnevaluatedStep,
  bound: ErrorBound,
  lateStartFraction: number,
): string[] {
  const { client, e2e_ms, load } = step;
  const statistic = findInaccurateStatistic(step, bound);
  // A closed loop loses load while a slot is empty, even if few requests are late.
  const idleFraction = client.late_ms.mean! / (client.late_ms.mean! + e2e_ms.mean!) +
    lateStartFraction;
  const hasLostLoad = createLoadProfile(load).isClosedLoop && idleFraction > MAX_DELAYED_FRACTION;
  const indicators = hasLostLoad ? describeStalls(client) : [];
  if (!statistic) return indicators;
  const error = `${formatNumber(statistic.boundMs)} ms`;
  return [...indicators, `may have changed the ${statistic.name} by up to ${error}`];
}

function describeClientOverload(step: UnevaluatedStep, lateStartFraction: number): string[] {
  const { client } = step, latency = getResponseLatencyName(step);
  const indicators: string[] = [];
  if (client.late_share! > MAX_DELAYED_FRACTION) {
    indicators.push(`sent ${formatPercent(client.late_share)} of the requests late`);
  } else indicators.push(...describeRampOverload(step));
  if (client.error_bound) {
    return [...indicators, ...describeBoundedOverload(step, client.error_bound, lateStartFraction)];
  }
  indicators.push(...describeStalls(client));
  const lagMs = client.ttft_lag_ms ?? 0;
  if (lagMs > MAX_LAG_MS && lagMs > MAX_LAG_FRACTION * (step[`${latency}_ms`].mean! - lagMs)) {
    indicators.push(
      `read ${latency === "ttft" ? "first tokens" : "responses"} about ${
        Math.round(lagMs)
      } ms late`,
    );
  }
  return indicators;
}

/** Undefined unless other work kept a sender thread from running. */
export function describeBusyMachine(steps: Pick<StepResult, "client">[]): string | undefined {
  const fraction = Math.max(...steps.map(({ client }) => client.cpu_wait_share ?? 0));
  if (fraction <= MAX_CPU_WAIT_FRACTION) return undefined;
  const percent = formatPercent(fraction);
  return `the machine was busy: the client waited for a CPU for at least ${percent} of the time`;
}

/** Only the changes that apply to this run's load and transport. */
function* generateOverloadAdvice({ load }: UnevaluatedStep, plan: RunSettings): Generator<Advice> {
  const { manifest, transport } = plan;
  // A single stream can be neither reduced nor divided among shards.
  if (createLoadProfile(load).getPeakLoad().concurrency !== 1) {
    if (!manifest.search) yield { action: "decrease", field: `load.${getLoadAxis(load).field}` };
    yield { action: "increase", field: "client.threads", purpose: "to use idle cores" };
    yield { action: "increase", field: "client.workers", purpose: "to use more machines" };
  }
  if (transport === "fetch") yield { action: "set", field: "client.transport", value: "socket" };
}

function createVerdict(state: VerdictState, ...reasons: string[]): Verdict {
  return { state, reasons };
}

/**
 * `cancelReason` describes a cancellation. `hasPlannedCount` is false for a timed closed loop.
 * `lateStartFraction` is the largest fraction of a repeat that passed before a fleet worker started it.
 */
export function evaluateStep(
  step: UnevaluatedStep,
  plan: RunSettings,
  { cancelReason = "cancelled", hasPlannedCount = true, lateStartFraction = 0 } = {},
): Verdict {
  const maxErrorRate = plan.manifest.max_error_rate;

  const finishedCount = countFinishedRequests(step.requests);
  const progress = hasPlannedCount
    ? `after ${finishedCount} of ${formatCountWithNoun(step.requests.planned, "planned request")}`
    : `after ${formatCountWithNoun(finishedCount, "request")}`;
  if (step.stopped === "cancelled") return createVerdict("INVALID", `${cancelReason} ${progress}`);
  if (step.stopped === "over_budget") {
    const verdict = createVerdict("INVALID", `the token budget stopped the step ${progress}`);
    return { ...verdict, advice: [{ action: "increase", field: "max_total_tokens" }] };
  }
  if (step.stopped === "rate_limited") {
    const reason = `stopped ${progress}, because of the engine's rate limit`;
    const verdict = createVerdict("FAILED", reason, summarizeOutcomes(step, ["http_error"]).reason);
    const field = `load.${getLoadAxis(step.load).field}`;
    return plan.manifest.search ? verdict : { ...verdict, advice: [{ action: "decrease", field }] };
  }
  if (step.stopped === "worker_lost") {
    const reason = "a worker or some of its results were lost, so the load is incomplete";
    return createVerdict("INVALID", reason);
  }
  const clientFailures = summarizeOutcomes(step, ["client_error"]);
  if (clientFailures.fraction > maxErrorRate) {
    const verdict = createVerdict("INVALID", `client-side errors: ${clientFailures.reason}`);
    if (!/ran out of (local )?ports/.test(clientFailures.reason)) return verdict;
    // More threads do not help, since they share the machine's ephemeral ports.
    const advice = [...generateOverloadAdvice(step, plan)];
    return { ...verdict, advice: advice.filter(({ field }) => field !== "client.threads") };
  }
  const engineFailures = summarizeOutcomes(step, ENGINE_FAILURES);
  const allFailures = summarizeOutcomes(step, [...ENGINE_FAILURES, "truncated", "timeout"]);
  const indicators = describeClientOverload(step, lateStartFraction);
  // An overloaded client can cause timeouts and truncated streams, but not `ENGINE_FAILURES`.
  if (indicators.length > 0 && engineFailures.fraction <= maxErrorRate) {
    const reason = `the client is overloaded: it ${indicators.join(", and ")}`;
    const reasons = [reason, describeBusyMachine([step]) ?? []].flat();
    return { state: "INVALID", reasons, advice: [...generateOverloadAdvice(step, plan)] };
  }
  if (step.stopped === "engine_down") {
    const reason = `stopped ${progress}, because the engine is not responding`;
    return createVerdict("FAILED", allFailures.reason, reason);
  }
  if (allFailures.fraction > maxErrorRate) return createVerdict("FAILED", allFailures.reason);
  if (step.requests.ok === 0) return createVerdict("FAILED", "no request succeeded");
  return createVerdict("MEASURED");
}

export function formatStepName({ engine, load }: Pick<StepResult, "engine" | "load">): string {
  return `${engine} (${describeLoad(load)})`;
}

/** A step's verdict, with each reason prefixed by the engine and load. */
export function getLabeledVerdict({ state, reasons, advice, ...step }: StepResult): Verdict {
  return { state, reasons: reasons.map((reason) => `${formatStepName(step)}: ${reason}`), advice };
}

const STATES_BY_SEVERITY: VerdictState[] = ["BLOCKED", "FAILED", "INVALID"];

/** The most severe state, with all reasons and the distinct advice. */
export function combineVerdicts(verdicts: Verdict[]): Verdict {
  const allAdvice = verdicts.flatMap(({ advice = [] }) => advice);
  const advice = new Map(allAdvice.map((entry) => [JSON.stringify(entry), entry]));
  const states = verdicts.map(({ state }) => state);
  return {
    state: STATES_BY_SEVERITY.find((state) => states.includes(state)) ?? "MEASURED",
    reasons: verdicts.flatMap(({ reasons }) => reasons),
    ...(advice.size > 0 && { advice: [...advice.values()] }),
  };
}
