import { evaluateOutputCheck, hashSentProbes } from "../analysis/output_check.ts";
import { getSignificance } from "../plan/probe_counts.ts";
import type { Manifest } from "../schema/manifest.ts";
import type { ProbeRecord } from "../schema/output_check.ts";
import type { Report, StepResult } from "../schema/report.ts";

/** The fields of `result` that follow from the run's probe records. */
export function computeOutputCheckFields(
  { manifest }: Report,
  { engine, step, output_check }: StepResult,
  records: ProbeRecord[],
): object {
  if (!output_check) return {};
  const [idle, loaded] = [null, step].map((phase) =>
    records.filter((record) => record.engine === engine && record.step === phase)
  );
  const figures = evaluateOutputCheck(idle, loaded, getSignificance(manifest as Manifest));
  const binding = {
    idle: { sent_sha256: hashSentProbes(idle) },
    loaded: { sent_sha256: hashSentProbes(loaded) },
  };
  return { output_check: { ...figures, binding } };
}
