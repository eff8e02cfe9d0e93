import type { DefinitionChange } from "../schema/compare_outcome.ts";
import type { Report } from "../schema/report.ts";

const CHANGES_IN_V2: DefinitionChange[] = [
  {
    metrics: ["tpot_ms", "goodput"],
    description: "v2's TPOT excludes tokens generated before the first output event, and is null " +
      "for a reply in one event; v1's is too low for such replies",
  },
  {
    metrics: ["error_rate", "goodput", "throughput"],
    description: "v2 counts an empty reply, an unknown finish reason or contradictory usage as a " +
      "failure; v1 counts it as ok",
  },
  {
    metrics: ["ttft_ms", "e2e_ms"],
    description: "v2 excludes connection set-up on the default transport; v1 can include it",
  },
  {
    metrics: ["throughput.steady"],
    description: "v2 spreads tokens generated before the first output event over the time before " +
      "it; v1 can exceed the engine's rate",
  },
];

const SALTING_CHANGE: DefinitionChange = {
  metrics: ["ttft_ms", "e2e_ms", "throughput", "goodput"],
  description: "v2 salts recorded prompts by default; v1 sent them verbatim, so its prefix cache " +
    "may have been warm",
};

export function isSchemaV1({ schema }: Report): boolean {
  return schema === "runbind.report/v1";
}

/** v1 can record a salt that was not applied; v2 is also UNCONTROLLED with a fixed salt. */
export function isUnsalted(report: Report): boolean {
  return report.cache.state === "UNCONTROLLED" && (isSchemaV1(report) || !report.salt);
}

/** The metrics whose definitions differ among `reports`. */
export function listDefinitionChanges(reports: Report[]): DefinitionChange[] {
  const v1Reports = reports.filter(isSchemaV1);
  if (v1Reports.length === 0 || v1Reports.length === reports.length) return [];
  return v1Reports.some(isUnsalted) ? [...CHANGES_IN_V2, SALTING_CHANGE] : CHANGES_IN_V2;
}
