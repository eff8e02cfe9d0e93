import { formatColumnMapping } from "../schema/column_mapping.ts";
import type { Manifest } from "../schema/manifest.ts";
import type { WorkloadInfo } from "../schema/report.ts";

/** Yields the differences between the replay, the trace and the manifest. */
export function* generateTraceNotes(
  { workloadInfo, manifest }: { workloadInfo: WorkloadInfo; manifest: Manifest },
): Generator<string> {
  const { unused_fields, inferred_time_unit, requested_models } = workloadInfo;
  if (unused_fields?.length) yield `unused fields of the trace: ${unused_fields.join(", ")}`;
  if (workloadInfo.columns) {
    yield `columns of the trace: ${formatColumnMapping(workloadInfo.columns)}`;
  }
  if (workloadInfo.suggested_time_field) {
    yield "the trace has no column with the role time, so no arrival times are replayed; " +
      "if an unused field holds them (inspect lists the fields), add the column mapping " +
      `time=${workloadInfo.suggested_time_field}`;
  }
  if (inferred_time_unit) {
    yield `the trace's timestamps are Unix time, so their unit was inferred: ${inferred_time_unit}`;
  }
  if (requested_models && !manifest.workload.model_mix) {
    yield `rows of the trace name their own model, so the requests are for ` +
      `${requested_models.join(", ")}; the manifest's subject is ${manifest.subject.model_id}`;
  }
}
