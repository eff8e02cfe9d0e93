import { SampleAccumulator } from "../analysis/sample_accumulator.ts";
import type { ProbeRecord } from "../schema/output_check.ts";
import type { Report, StepResult } from "../schema/report.ts";
import type { RequestRecord } from "../schema/request_record.ts";
import { createCheckError } from "../signing/envelope.ts";
import { createSha256 } from "../util/hash.ts";
import { readLines, readText } from "../util/lines.ts";
import { readSource, type Source } from "../util/source.ts";

export const RESULTS_LABEL = "the results file";

export interface ReadOptions {
  slowestRowCount?: number;
  /** Called before `record` is added to the samples of `step`, and may modify it. */
  onRecord?(record: RequestRecord, step: StepResult): void;
}

/** Checks `source` against `results_sha256`, and reads it. `steps` follows `report.results`. */
export async function readResults(
  report: Report,
  source: Source,
  { slowestRowCount, onRecord }: ReadOptions = {},
): Promise<{ steps: SampleAccumulator[][]; probeRecords: ProbeRecord[] }> {
  const hash = createSha256();
  for await (const chunk of readSource(source, RESULTS_LABEL)) hash.update(chunk);
  if (hash.digest("hex") !== report.results_sha256) {
    const message = `the SHA-256 of ${RESULTS_LABEL} differs from results_sha256`;
    throw createCheckError("results_mismatch", message);
  }
  const indexes = new Map(
    report.results.map(({ engine, step }, index) => [`${step} ${engine}`, index]),
  );
  const steps = report.results.map(({ repeats }) =>
    repeats.map(() => new SampleAccumulator(report.slo, slowestRowCount))
  );
  const probeRecords: ProbeRecord[] = [];
  // The digest matched, so the lines are authentic. With `store_text` their length is unbounded.
  const text = readText(readSource(source, RESULTS_LABEL), RESULTS_LABEL);
  for await (const lines of readLines(text, RESULTS_LABEL, Infinity)) {
    for (const line of lines) {
      const record: RequestRecord | ProbeRecord = JSON.parse(line);
      if ("probe" in record) {
        probeRecords.push({ ...record, request_text: undefined, reply_text: undefined });
        continue;
      }
      const index = indexes.get(`${record.step} ${record.engine}`) ?? -1;
      const samples = steps[index]?.[record.repeat];
      if (!samples) {
        const message = `${RESULTS_LABEL} has a step that is not in the report`;
        throw createCheckError("metrics_mismatch", message);
      }
      onRecord?.(record, report.results[index]);
      samples.add(record);
    }
  }
  return { steps, probeRecords };
}
