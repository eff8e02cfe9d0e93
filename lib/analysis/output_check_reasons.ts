// Explains why an output check did not pass, and derives the step's verdict from it.
import { countProbes } from "../plan/probe_counts.ts";
import type { Manifest } from "../schema/manifest.ts";
import {
  type KindCheck,
  type OutputCheck,
  PROBE_FAULTS,
  PROBE_KINDS,
  type ProbeCounts,
  type ProbeKind,
  type ProbeRecord,
} from "../schema/output_check.ts";
import type { Verdict } from "../schema/report.ts";
import type { Advice } from "../util/advice.ts";
import { formatCount } from "../util/format.ts";
import { type CheckFigures, countAnswered, INCONCLUSIVE_P_VALUE } from "./output_check.ts";
import { PROBE_LABELS } from "./output_check_table.ts";

function listFaults(counts: ProbeCounts): string {
  return PROBE_FAULTS.filter((fault) => counts[fault] > 0)
    .map((fault) => `${counts[fault]} ${fault}`).join(", ");
}

function describeUnchecked({ cut, error }: ProbeCounts, records: ProbeRecord[]): string {
  return cut > error
    ? `${cut} replies reached the probe's output limit after reasoning`
    : `${error} requests failed (${records.find((record) => record.error)?.error})`;
}

function describeKind(
  { state, idle, loaded, p_value }: KindCheck,
  idleRecords: ProbeRecord[],
  loadedRecords: ProbeRecord[],
): string {
  const comparison = `passed ${loaded.passed} of ${loaded.checked} under load and ` +
    `${idle.passed} of ${idle.checked} idle (p = ${p_value}; ${listFaults(loaded)})`;
  if (state === "failed") return comparison;
  if ((p_value ?? 1) < INCONCLUSIVE_P_VALUE) {
    return `are inconclusive: they ${comparison}, which suggests a fault`;
  }
  if (state === "inconclusive") {
    return loaded.cut + loaded.error > loaded.checked / 10
      ? `are inconclusive: under load, ${describeUnchecked(loaded, loadedRecords)}`
      : `are inconclusive: ${loaded.checked} under load are too few to detect a fault`;
  }
  if (idleRecords.length === 0) {
    return "are untested: none was sent, as the API lacks them or the run ended early";
  }
  if (idle.cut + idle.error > idle.checked - idle.passed) {
    return `are untested: on the idle engine, ${describeUnchecked(idle, idleRecords)}`;
  }
  return `are untested: the idle engine passed ${idle.passed} of ${countAnswered(idle).checked} ` +
    `(${listFaults(idle)})`;
}

/** The reasons for a failure, or else those for each kind that did not pass. */
export function listCheckReasons(
  { state, kinds, control, foreign_codes, truncated_at_tokens }: CheckFigures,
  idle: ProbeRecord[],
  loaded: ProbeRecord[],
): string[] {
  const reasons: string[] = [];
  if (foreign_codes > 0) {
    const subject = foreign_codes === 1 ? "1 reply" : `${foreign_codes} replies`;
    reasons.push(`${subject} contained another request's code`);
  }
  if (truncated_at_tokens !== null) {
    reasons.push(
      `the context is truncated: the idle engine lost the code at the start of every prompt of ` +
        `about ${
          formatCount(truncated_at_tokens)
        } tokens or more, and returned a code at the end of ` +
        `${control.passed} of ${control.checked} prompts (a model that cannot recall that far gives the same result)`,
    );
  }
  const selectKind = (records: ProbeRecord[], kind: ProbeKind): ProbeRecord[] =>
    records.filter(({ probe }) => probe === kind);
  for (const kind of PROBE_KINDS) {
    const check = kinds[kind];
    if (state === "failed" ? check.state !== "failed" : check.state === "passed") continue;
    const text = describeKind(check, selectKind(idle, kind), selectKind(loaded, kind));
    reasons.push(`${PROBE_LABELS[kind]} probes ${text}`);
  }
  return reasons;
}

/** FAILED if the check failed. Otherwise it only adds the advice that makes a check conclusive. */
export function getCheckVerdict(
  { state, reasons, kinds }: OutputCheck,
  manifest: Manifest,
): Verdict {
  if (state === "failed") {
    return { state: "FAILED", reasons: reasons.map((reason) => `output check: ${reason}`) };
  }
  const purpose = "for a conclusive output check";
  const advice = Object.values(kinds).flatMap(({ state, idle, loaded }): Advice[] => {
    if (state === "passed") return [];
    if (idle.cut + loaded.cut > 0) {
      return [{ action: "increase", field: "check_output.max_tokens", purpose }];
    }
    if (state === "untested" || loaded.error > 0) return [];
    const sizeField = manifest.workload.duration_seconds || manifest.load?.some(({ stages }) =>
        stages
      )
      ? "workload.duration_seconds"
      : "workload.requests";
    const field = loaded.checked < countProbes(manifest) ? sizeField : "check_output.probes";
    return [{ action: "increase", field, purpose }];
  });
  return { state: "MEASURED", reasons: [], advice };
}
