// The sentences that lead a report in the terminal, in Markdown and on the page.
import { createLoadProfile, describeLoad } from "../load/profiles.ts";
import type { Load } from "../schema/manifest.ts";
import type { Capacity, Report, StepResult } from "../schema/report.ts";
import { formatCount, formatNumber, formatPercent } from "../util/format.ts";
import { isJsonEqual } from "../util/json.ts";
import { describeCapacityLoad, describeCapacityThroughput } from "./describe_capacity.ts";
import { describeDrift, describePeakInterval, describeSloMiss } from "./describe_ramp.ts";
import { isQueueGrowing } from "./saturation.ts";
import {
  describeSloCriterion,
  getSloShare,
  getSloStatus,
  hasSlo,
  isSloMet,
  type SloStatus,
} from "./slo.ts";
import { groupSweeps } from "./sweeps.ts";

/** The result of one engine over loads that differ only in their level. */
export interface Answer {
  engine: string;
  /** A clause whose subject is the engine, such as "met the SLO up to concurrency 8, missed at 16". */
  text: string;
  /** Sentences with the metrics that support `text`. */
  details: string[];
  severity: "success" | "warning" | "error" | "info";
  /** The highest load that met the SLO, else the first miss; without an SLO, the peak throughput. */
  step: StepResult | undefined;
}

type Clause = Omit<Answer, "engine">;

const STATUS_VERBS: Record<SloStatus, string> = {
  met: "met the SLO",
  missed: "missed the SLO",
  unsustained: "could not sustain the load",
  failed: "failed",
  incorrect: "failed the output check",
  invalid: "has no valid measurement",
};

/** A longer run of adjacent loads is given as a range. */
const MAX_LISTED_LOADS = 3;
const QUEUE_GROWTH_TEXT = "requests arrived faster than they completed";

/** Drops "the SLO" after its first occurrence. */
function joinClauses(clauses: string[]): string {
  let count = 0;
  return clauses.join(", ").replaceAll(" the SLO", (match) => count++ === 0 ? match : "");
}

function listSentences(...sentences: (string | false | null | undefined)[]): string[] {
  return sentences.flatMap((sentence) => sentence || []);
}

function joinWords(words: string[]): string {
  return [words.slice(0, -1).join(", "), words.at(-1)].filter(Boolean).join(" and ");
}

/** Omits what an earlier load of the same sweep has stated: "16" after "concurrency 8". */
function describeLevel(load: Load): string {
  const { isClosedLoop, axis, description } = createLoadProfile(load);
  return isClosedLoop ? String(axis.value) : description;
}

/** `loads` are adjacent in their sweep, in ascending order. */
function describeLevels(loads: Load[]): string {
  const levels = [...new Set(loads.map(describeLevel))];
  return levels.length > MAX_LISTED_LOADS
    ? `every load from ${levels[0]} to ${levels.at(-1)}`
    : joinWords(levels);
}

/** The primary rate of the step's API, and its unit. */
function getRate({ throughput, real_time_factor }: StepResult): [number | null, string] {
  const { audio_seconds_per_second, items_per_second, output_tokens_per_second } = throughput;
  if (real_time_factor) return [audio_seconds_per_second ?? null, "audio seconds/s"];
  if (items_per_second) return [items_per_second, "items/s"];
  if (output_tokens_per_second) return [output_tokens_per_second, "output tokens/s"];
  return [throughput.requests_per_second, "req/s"];
}

function describeRate(step: StepResult): string {
  const [rate, unit] = getRate(step);
  return `${formatNumber(rate)} ${unit}`;
}

function describeMetrics(step: StepResult, report: Report): string {
  const { throughput, ttft_ms, e2e_ms } = step;
  const metrics = new Set([
    `${formatNumber(throughput.requests_per_second)} req/s`,
    describeRate(step),
    ...ttft_ms.p50 === null ? [] : [`median TTFT ${formatNumber(ttft_ms.p50)} ms`],
    `median E2E ${formatNumber(e2e_ms.p50)} ms`,
  ]);
  return `At ${describeCapacityLoad(step.load, report)}: ${[...metrics].join(", ")}.`;
}

function describeMissCause(step: StepResult, report: Report): string {
  const { goodput: { share, unmeasured }, reasons, stopped, state } = step;
  if (state !== "MEASURED") return reasons[0] ?? state;
  const goodput = `${formatPercent(share)} of requests met the SLO`;
  if (getSloStatus(step, report) === "unsustained") {
    const cause = isQueueGrowing(step)
      ? QUEUE_GROWTH_TEXT
      : "the search's other steps rule out this load";
    return `${goodput}, but ${cause}`;
  }
  return goodput + (stopped ? " before the step stopped" : "") +
    (unmeasured.length > 0 ? ` (not measured: ${unmeasured.join(", ")})` : "");
}

/** Undefined if the cause is a fault of the client that the run's verdict states. */
function describeMiss(step: StepResult, report: Report): string | undefined {
  const isInVerdict = report.verdict.reasons.some((reason) => reason.endsWith(step.reasons[0]));
  if (step.state === "INVALID" && isInVerdict) return undefined;
  return `At ${describeCapacityLoad(step.load, report)}: ${describeMissCause(step, report)}.`;
}

/** Splits `steps` into runs of adjacent steps with equal status. */
function splitByStatus(steps: StepResult[], report: Report) {
  const runs: { status: SloStatus; steps: StepResult[] }[] = [];
  for (const step of steps) {
    const status = getSloStatus(step, report)!;
    if (runs.at(-1)?.status !== status) runs.push({ status, steps: [] });
    runs.at(-1)!.steps.push(step);
  }
  return runs;
}

function describeSloSweep(steps: StepResult[], report: Report): Clause {
  const runs = splitByStatus(steps, report);
  const clauses = runs.map(({ status, steps: runSteps }, index) => {
    const loads = runSteps.map(({ load }) => load);
    const [first, last] = [loads[0], loads.at(-1)!];
    const phrase = STATUS_VERBS[status];
    if (index > 0) {
      // The misses above the last pass follow from the first of them.
      const isFinalMiss = status === "missed" && index === runs.length - 1;
      return `${phrase} at ${describeLevels(isFinalMiss ? [first] : loads)}`;
    }
    const [lowest, highest] = [first, last].map((load) => describeCapacityLoad(load, report));
    if (lowest === highest && (status !== "met" || runs.length === 1)) {
      return `${phrase} at ${lowest}`;
    }
    if (status === "met") {
      return `${phrase} up to ${highest}${runs.length === 1 ? ", the highest load tested" : ""}`;
    }
    return `${phrase} at every load from ${lowest} to ${describeLevel(last)}`;
  });
  const passIndex = runs.findIndex(({ status }) => status === "met");
  const pass = runs[passIndex]?.steps.at(-1);
  const miss = (runs[passIndex + 1] ?? runs.find(({ status }) => status !== "met"))?.steps[0];
  const isInconclusive = runs.every(({ status }) => status === "invalid");
  return {
    text: joinClauses(clauses),
    details: listSentences(
      pass && describeMetrics(pass, report),
      miss && describeMiss(miss, report),
    ),
    severity: !miss ? "success" : pass || isInconclusive ? "warning" : "error",
    step: pass ?? miss,
  };
}

function describePeak(steps: StepResult[], report: Report): Clause {
  const measured = steps.filter(({ state }) => state === "MEASURED");
  if (measured.length === 0) return describeSloSweep(steps, report);
  const peak = measured.reduce((best, step) => getRate(step)[0]! > getRate(best)[0]! ? step : best);
  // If the highest load has the highest throughput, the peak may be at a load that was not tested.
  const isPeak = peak !== measured.at(-1);
  const isHighestLoad = measured.length > 1 && peak === steps.at(-1);
  const overloaded = measured.find(isQueueGrowing);
  const unmeasured = steps.filter((step) => !measured.includes(step));
  const misses = splitByStatus(steps, report).filter(({ status }) => status)
    .map(({ status, steps }) =>
      `${STATUS_VERBS[status]} at ${describeLevels(steps.map(({ load }) => load))}`
    );
  const verb = isPeak ? "peaked at" : "served";
  return {
    text: listSentences(
      `${verb} ${describeRate(peak)} at ${describeCapacityLoad(peak.load, report)}`,
      isHighestLoad && "the highest load tested",
      ...misses,
    ).join(", "),
    details: listSentences(
      describeMetrics(peak, report),
      overloaded && `At ${describeCapacityLoad(overloaded.load, report)}: ${QUEUE_GROWTH_TEXT}.`,
      unmeasured[0] && describeMiss(unmeasured[0], report),
    ),
    severity: misses.length > 0 ? "warning" : "info",
    step: peak,
  };
}

function describeSearch(capacity: Capacity, steps: StepResult[], report: Report): Clause {
  const { load, bracket: { high }, confirmed, limited_by } = capacity;
  const pass = steps.findLast((step) => isJsonEqual(step.load, load));
  const miss = steps.findLast((step) => isJsonEqual(step.load, high));
  const missStatus = miss ? getSloStatus(miss, report)! : "missed";
  const phrase = STATUS_VERBS[missStatus];
  const clauses = load
    ? [
      `met the SLO up to ${describeCapacityLoad(load, report)}`,
      high ? `${phrase} at ${describeLevel(high)}` : "the highest load tested",
    ]
    : [high ? `${phrase} at ${describeLoad(high)}, the lowest load tested` : STATUS_VERBS.invalid];
  const throughput = describeCapacityThroughput(capacity, report);
  const scope = pass?.requests.disconnected ? ", excluding the planned disconnects" : "";
  return {
    text: joinClauses(clauses),
    details: listSentences(
      throughput && `Throughput at capacity: ${throughput}${scope}.`,
      miss && describeMiss(miss, report),
      pass?.output_check && `Output check at the capacity: ${pass.output_check.state}.`,
      load && !confirmed && "Not confirmed by a second run of sufficient duration.",
      limited_by === "client" && "Limited by the client: the engine's capacity may be higher.",
      load && limited_by === "steps" &&
        "The search ended early: the capacity may be higher.",
    ),
    severity: !load
      ? high && missStatus !== "invalid" ? "error" : "warning"
      : confirmed && limited_by === "engine"
      ? "success"
      : "warning",
    step: pass ?? miss,
  };
}

/** A ramp's pooled metrics mix its loads, so the answer is its first miss or its peak interval. */
function describeRamp(step: StepResult, report: Report): Clause {
  const miss = describeSloMiss(step);
  const peak = describePeakInterval(step);
  const load = describeLoad(step.load);
  if (step.state !== "MEASURED") {
    const clause = describeSloSweep([step], report);
    return { ...clause, details: listSentences(...clause.details, miss && `It ${miss.text}.`) };
  }
  if (!miss) {
    const text = peak ? `peaked at ${peak}` : `served ${describeRate(step)} on average`;
    return { text, details: [`Load: ${load}.`], severity: "info", step };
  }
  return {
    text: miss.text,
    details: listSentences(miss.detail, `Load: ${load}.`, peak && `Peak throughput: ${peak}.`),
    severity: miss.isMissed ? "warning" : "success",
    step,
  };
}

function describeSweep(steps: StepResult[], report: Report): Clause {
  const capacity = report.capacity?.find(({ engine }) => engine === steps[0].engine);
  if (steps[0].load.stages) return describeRamp(steps[0], report);
  if (capacity) return describeSearch(capacity, steps, report);
  return hasSlo(report) ? describeSloSweep(steps, report) : describePeak(steps, report);
}

/** One answer per engine and kind of load, in execution order; none if no step ran. */
export function describeAnswers(report: Report): Answer[] {
  const arrivals = new Set(report.results.flatMap(({ load }) => load.rate ? [load.arrival] : []));
  return groupSweeps(report.results).map((steps) => {
    const { engine, load } = steps[0];
    const answer = { engine, ...describeSweep(steps, report) };
    if (answer.step?.drift?.metrics.some(({ drifted }) => drifted)) {
      // The preceding sentence can be about another load.
      const title = `Drift at ${describeCapacityLoad(answer.step.load, report)}`;
      answer.details.push(...listSentences(describeDrift(answer.step, title)));
      if (answer.severity === "success") answer.severity = "warning";
    }
    if (arrivals.size > 1 && load.arrival) answer.text += `, with ${load.arrival} arrivals`;
    // Incorrect output is an error even above a load that passed.
    if (steps.some((step) => getSloStatus(step, report) === "incorrect")) {
      answer.severity = "error";
    }
    // A run can be unreliable as a whole, for example if it was interrupted between two steps.
    const isUnreliable = answer.severity === "success" && report.verdict.state !== "MEASURED";
    return isUnreliable ? { ...answer, severity: "warning" } : answer;
  });
}

/** The SLO, and a caveat if a pass has too few requests for its share; empty without an SLO. */
export function describeAnswerCriterion(report: Report, answers: Answer[]): string {
  const requiredCount = Math.round(1 / (1 - getSloShare(report)));
  const requestCount = Math.min(
    ...answers.flatMap(({ step }) =>
      step && isSloMet(step, report) ? step.requests.ok + step.requests.failed : []
    ),
  );
  const caveat = requestCount < requiredCount && Number.isFinite(requiredCount) &&
    `Too few requests to confirm that share: ${formatCount(requestCount)}, of at least ` +
      `${formatCount(requiredCount)}.`;
  return listSentences(describeSloCriterion(report), caveat).join(" ");
}

export function formatAnswer({ engine, text }: Answer): string {
  return `${engine} ${text}.`;
}
