import { describeAnswers } from "../analysis/answer.ts";
import {
  describeTail,
  isNamedCause,
  selectTailColumns,
  TAIL_CAUSE_LABELS,
  TAIL_LEGEND,
  TAIL_METRIC_LABELS,
  type TailDescription,
} from "../analysis/describe_tail.ts";
import { describeLoad } from "../load/profiles.ts";
import type { Explanation } from "../schema/explanation.ts";
import type { Report, StepResult } from "../schema/report.ts";
import type { SlowRequest, Tail, TailValues } from "../schema/tail.ts";
import { formatCountWithNoun, formatNumber } from "../util/format.ts";
import { applyStyle, formatHeadings, formatTable, sanitizeText } from "./terminal.ts";

/** With more steps, the summary covers one step of each engine. */
const MAX_SUMMARY_STEPS = 4;

function formatStepName({ engine, load }: Pick<StepResult, "engine" | "load">): string {
  return `${sanitizeText(engine)} at ${describeLoad(load)}`;
}

function selectSummarySteps(report: Report): StepResult[] {
  const { results } = report;
  if (results.length <= MAX_SUMMARY_STEPS) return results;
  const answerSteps = describeAnswers(report).flatMap(({ step }) => step ?? []);
  return [...new Map([...results, ...answerSteps].map((step) => [step.engine, step])).values()];
}

/** For each step, the first latency and any other that has a further cause. */
export function listTailSummaries(report: Report): string[] {
  return selectSummarySteps(report).flatMap((step) => {
    // The latencies of an INVALID step are no evidence about the engine, as its verdict states.
    const descriptions = step.tail && step.state !== "INVALID" ? describeTail(step.tail) : [];
    return descriptions.filter(({ cause }, index) =>
      index === 0 ? cause !== "too_few_requests" : isNamedCause(cause) &&
        cause !== "long_replies" && descriptions.findIndex((other) =>
            other.cause === cause
          ) === index
    ).map(({ metric, text }) => {
      const stepText = report.results.length > 1 ? ` of ${formatStepName(step)}` : "";
      return `${TAIL_METRIC_LABELS[metric]} tail${stepText}: ${text}`;
    });
  });
}

export function formatTailSummary(report: Report): string {
  const lines = listTailSummaries(report);
  if (lines.length === 0) return "";
  return [...lines, applyStyle("dim", "runbind explain lists the slowest requests.")].join("\n");
}

function formatSlowestTable(slowest: SlowRequest[], typical: TailValues): string {
  const columns = selectTailColumns([...slowest, typical]);
  const hasIds = slowest.some(({ server_request_id }) => server_request_id !== null);
  const hasRepeats = slowest.some(({ repeat }) => repeat > 0);
  const createRow = (name: string, id: string, sent: string, cells: string[]) =>
    hasIds ? [name, id, sent, ...cells] : [name, sent, ...cells];
  const formatValues = (values: TailValues) => columns.map(([key]) => formatNumber(values[key]));
  return formatTable([
    formatHeadings(
      createRow("Request", "Server id", "Sent (s)", columns.map(([, title]) => title)),
    ),
    ...slowest.map((request) =>
      createRow(
        `${request.index}${hasRepeats ? ` of repeat ${request.repeat + 1}` : ""}`,
        sanitizeText(request.server_request_id ?? "–"),
        (request.sent_ms / 1000).toFixed(3),
        formatValues(request),
      )
    ),
    createRow("median", "", "", formatValues(typical)),
  ], hasIds ? 2 : 1);
}

function formatLengthTable({ by_uncached_tokens, ttft, typical }: Tail): string {
  const tokenLabel = typical.cached_tokens === null ? "Prompt tokens" : "Uncached tokens";
  return by_uncached_tokens.length < 2 ? "" : formatTable([
    formatHeadings([tokenLabel, "Requests", `${ttft ? "TTFT" : "E2E"} p50`, "p99", "max"]),
    ...by_uncached_tokens.map(({ tokens, count, p50, p99, max }) =>
      [tokens, count, p50, p99, max].map(formatNumber)
    ),
  ], 0);
}

function formatLatency(tail: Tail, { metric, cause, text }: TailDescription): string {
  const heading = `${TAIL_METRIC_LABELS[metric]}: ${TAIL_CAUSE_LABELS[cause]}`;
  return `${applyStyle("bold", heading)}\n${text}\n\n` +
    formatSlowestTable(tail[metric]!.slowest, tail.typical);
}

export function formatExplanation({ simulated, steps }: Explanation): string {
  const sections = steps.flatMap((
    { tail, findings, state, requests_ok, requests_failed, ...step },
  ) => [
    `${applyStyle("cyan", formatStepName(step))} (step ${step.step}): ${state}, ` +
    `${formatCountWithNoun(requests_ok, "request")} ok` +
    (requests_failed > 0 ? `; ${formatNumber(requests_failed)} failed and are not ranked` : ""),
    ...tail
      ? [...findings.map((finding) => formatLatency(tail, finding)), formatLengthTable(tail)]
      : [],
  ]);
  return [
    simulated && `${applyStyle("yellow", "SIMULATED")} engines: these are not hardware results.`,
    ...sections,
    steps.length > 0 ? applyStyle("dim", TAIL_LEGEND) : "The run has no step to explain.",
  ].filter(Boolean).join("\n\n");
}
