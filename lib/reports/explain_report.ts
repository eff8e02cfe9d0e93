import { describeTail } from "../analysis/describe_tail.ts";
import { computeTail } from "../analysis/tail.ts";
import { SLOWEST_ROW_COUNT } from "../analysis/tail_samples.ts";
import { ExplainOptions, type Explanation } from "../schema/explanation.ts";
import { parseWithSchema } from "../schema/parse.ts";
import type { Report, StepResult } from "../schema/report.ts";
import type { RequestRecord } from "../schema/request_record.ts";
import { type Tail, TAIL_METRICS } from "../schema/tail.ts";
import { createInputError } from "../util/error.ts";
import type { Source } from "../util/source.ts";
import { readResults } from "./read_results.ts";

/** Records that predate `tail` do not locate the client's stalls, so any gap may hold the longest. */
function setDefaultGapLag(record: RequestRecord, { tail, client }: StepResult): void {
  if (tail !== undefined || record.ttft_uncertainty_ms !== undefined) return;
  record.gap_lag_ms ??= client.max_stall_ms ?? 0;
}

async function recomputeTails(report: Report, results: Source | undefined, top: number) {
  if (!results) {
    const reason = report.results.some(({ tail }) => tail === undefined)
      ? "the report has no tail explanation"
      : `the report lists only the ${SLOWEST_ROW_COUNT} slowest requests`;
    throw createInputError("missing_results", `${reason}, so the run's results.jsonl is required`);
  }
  const options = { slowestRowCount: top, onRecord: setDefaultGapLag };
  const { steps } = await readResults(report, results, options);
  return steps.map((repeats, index) => computeTail(repeats, report.results[index]));
}

function limitRows(tail: Tail, top: number): Tail {
  const entries = TAIL_METRICS.map((metric) => {
    const latency = tail[metric];
    return [metric, latency && { ...latency, slowest: latency.slowest.slice(0, top) }];
  });
  return { ...tail, ...Object.fromEntries(entries) };
}

/** `report` must be verified. `results` is read only if the report does not hold the answer. */
export async function createExplanation(
  report: Report,
  results?: Source,
  options: { top?: number } = {},
): Promise<Explanation> {
  const { top = SLOWEST_ROW_COUNT } = parseWithSchema(ExplainOptions, options, {
    label: "the options",
    code: "invalid_option",
  });
  const isSigned = top <= SLOWEST_ROW_COUNT &&
    report.results.every(({ tail }) => tail !== undefined);
  const tails = isSigned
    ? report.results.map(({ tail }) => tail ? limitRows(tail, top) : null)
    : await recomputeTails(report, results, top);
  return {
    simulated: report.simulated,
    source: isSigned ? "report" : "results",
    steps: report.results.map(({ engine, step, load, state, requests }, index) => ({
      engine,
      step,
      load,
      state,
      requests_ok: requests.ok,
      requests_failed: requests.failed,
      findings: tails[index] ? describeTail(tails[index]) : [],
      tail: tails[index],
    })),
  };
}
