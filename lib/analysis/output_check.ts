// Evaluates the output check from its records. `verify` runs the same code.
import { IDLE_PROBE_FACTOR, TARGET_FAULT_RATE } from "../plan/probe_counts.ts";
import { hashProbeDigests } from "../plan/probe_plan.ts";
import {
  type CheckState,
  type KindCheck,
  type OutputCheck,
  PROBE_FAULTS,
  PROBE_KINDS,
  PROBE_RESULTS,
  type ProbeCounts,
  type ProbeKind,
  type ProbeRecord,
} from "../schema/output_check.ts";
import { computeFisherPValue, createPowerFunction } from "../util/fisher_exact.ts";
import { computeSum, roundOrNull } from "./statistics.ts";

/** Below this idle pass rate, the model cannot answer a kind of probe. */
const MIN_IDLE_PASS_RATE = 0.5;
/** A kind passes only if its probes would have detected this fault rate with this power. */
const MAX_DETECTABLE_FAULT_RATE = 0.5;
const DETECTION_POWER = 0.95;
/** With fewer of its planned probes checked, a kind must still detect `TARGET_FAULT_RATE`. */
const MIN_CHECKED_FRACTION = 0.9;
/** A lower p-value that does not fail a kind makes it inconclusive. */
export const INCONCLUSIVE_P_VALUE = 0.05;
/** Far below the other tests' level, since the length that is tested is chosen from the data. */
const TRUNCATION_SIGNIFICANCE = 1e-5;
/** More altered codes than this show that the model reads a prompt's start. Fewer may be guesses. */
const MAX_ALTERED_FRACTION = 0.2;

export type CheckFigures = Omit<OutputCheck, "reasons" | "binding">;

export function countResults(records: ProbeRecord[], kind?: ProbeRecord["probe"]): ProbeCounts {
  const counts = Object.fromEntries(PROBE_RESULTS.map((result) => [result, 0])) as ProbeCounts;
  for (const { probe, result } of records) if (probe === (kind ?? probe)) counts[result]++;
  const checked = counts.passed + computeSum(PROBE_FAULTS.map((fault) => counts[fault]));
  return { ...counts, checked, pass_rate: roundOrNull(counts.passed / checked) };
}

/** Whether the model passes enough idle probes of a kind for a fault under load to show. */
export function isTestable({ passed, checked, cut, error }: ProbeCounts): boolean {
  return passed > 0 && passed >= MIN_IDLE_PASS_RATE * (checked + cut + error);
}

function findDetectableFaultRate(idle: ProbeCounts, count: number, significance: number) {
  const computePower = createPowerFunction(idle, count, significance);
  for (let percent = 1; percent <= 100; percent++) {
    const passRate = idle.passed / idle.checked * (1 - percent / 100);
    if (computePower(passRate) >= DETECTION_POWER) return percent / 100;
  }
  return null;
}

function evaluateKind(idle: ProbeCounts, loaded: ProbeCounts, significance: number): KindCheck {
  if (!isTestable(idle)) {
    return { state: "untested", idle, loaded, p_value: null, detectable_fault_rate: null };
  }
  const pValue = computeFisherPValue(idle, loaded);
  const detectable_fault_rate = findDetectableFaultRate(idle, loaded.checked, significance);
  const plannedCount = countAnswered(idle).checked / IDLE_PROBE_FACTOR;
  const maxFaultRate = loaded.checked >= MIN_CHECKED_FRACTION * plannedCount
    ? MAX_DETECTABLE_FAULT_RATE
    : TARGET_FAULT_RATE;
  const isConclusive = (detectable_fault_rate ?? 1) <= maxFaultRate &&
    pValue >= INCONCLUSIVE_P_VALUE &&
    // Replies that could not be checked may be the faulty ones.
    computeFisherPValue(countAnswered(idle), countAnswered(loaded)) >= significance;
  const state = pValue < significance ? "failed" : isConclusive ? "passed" : "inconclusive";
  const p_value = loaded.checked > 0 ? Number(pValue.toPrecision(3)) : null;
  return { state, idle, loaded, p_value, detectable_fault_rate };
}

/** Counts each probe that did not pass as a failure, whether or not it could be checked. */
export function countAnswered({ passed, checked, cut, error }: ProbeCounts) {
  return { passed, checked: checked + cut + error };
}

/**
 * The length from which no idle reply has the code at its prompt's start. It is null if prompts of
 * that length also fail with the code at their end, as when a model refuses the filler.
 */
function findTruncationLength(idleRecords: ProbeRecord[]): number | null {
  const getLengths = (subset: ProbeRecord[]) => subset.map((r) => r.planned_input_tokens!);
  const codeRecords = idleRecords.filter(({ probe }) => probe === "code");
  const maxPassedLength = Math.max(...getLengths(codeRecords.filter((r) => r.result === "passed")));
  const isLonger = (record: ProbeRecord): boolean => record.planned_input_tokens! > maxPassedLength;
  const { altered_code, checked } = countResults(codeRecords.filter(isLonger));
  if (altered_code > MAX_ALTERED_FRACTION * checked) return null;
  const controls = countResults(idleRecords.filter(isLonger), "control");
  if (controls.checked + controls.cut > 0 && !isTestable(controls)) return null;
  // A loop or a broken character can accompany the right code, so only a missing code counts.
  const { sample = [], others = [] } = Object.groupBy(
    idleRecords.filter((record) =>
      (record.probe === "code" || record.probe === "control") &&
      (record.result === "passed" || record.result === "missing_code" && !record.is_unanswered)
    ),
    (record) => record.probe === "code" && isLonger(record) ? "sample" : "others",
  );
  const reference = countResults(others);
  const isTruncated = isTestable(reference) &&
    computeFisherPValue(reference, countResults(sample)) < TRUNCATION_SIGNIFICANCE;
  return isTruncated ? Math.min(...getLengths(sample)) : null;
}

function combineStates(kinds: OutputCheck["kinds"]): CheckState {
  const states = Object.values(kinds).map(({ state }) => state);
  if (states.includes("failed")) return "failed";
  if (kinds.code.state === "untested") return "untested";
  return states.includes("inconclusive") ? "inconclusive" : "passed";
}

function sumUsage(records: ProbeRecord[], field: "input_tokens" | "output_tokens"): number | null {
  const answered = records.filter(({ result }) => result !== "error");
  return roundOrNull(computeSum(answered.map((record) => record[field] ?? NaN)));
}

/** `idle` and `loaded` are one engine's records without load and in one step. */
export function evaluateOutputCheck(
  idle: ProbeRecord[],
  loaded: ProbeRecord[],
  significance: number,
): CheckFigures {
  const kinds = Object.fromEntries(PROBE_KINDS.map((kind) => [
    kind,
    evaluateKind(countResults(idle, kind), countResults(loaded, kind), significance),
  ])) as Record<ProbeKind, KindCheck>;
  const foreign_codes = countResults([...idle, ...loaded]).foreign_code;
  const truncated_at_tokens = findTruncationLength(idle);
  const sent = loaded.filter(({ request_sha256 }) => request_sha256);
  return {
    state: foreign_codes > 0 || truncated_at_tokens !== null ? "failed" : combineStates(kinds),
    significance,
    kinds,
    control: countResults(idle, "control"),
    foreign_codes,
    truncated_at_tokens,
    added_load: {
      requests: sent.length,
      input_tokens: sumUsage(sent, "input_tokens"),
      output_tokens: sumUsage(sent, "output_tokens"),
    },
  };
}

/** The digest of the planned bodies of the probes that were sent, in plan order. */
export function hashSentProbes(records: ProbeRecord[]): string {
  return hashProbeDigests(
    records.toSorted((a, b) => a.index - b.index)
      .flatMap((record) => record.planned_sha256 ?? record.request_sha256 ?? []),
  );
}
