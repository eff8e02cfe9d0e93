import { hasSlo } from "../analysis/slo.ts";
import { getCachedFraction } from "../analysis/notes.ts";
import { listCheckedSteps } from "../analysis/output_check_table.ts";
import { describeBusyMachine } from "../analysis/verdict.ts";
import { countAllRequests } from "../schema/request_counts.ts";
import { describeLoad } from "../load/profiles.ts";
import { isApplicable, isApplicableToAny } from "../schema/applicability.ts";
import { describeModels } from "../schema/engine_models.ts";
import type {
  Distribution,
  ErrorBound,
  Report,
  StepResult,
  Verdict,
  VerdictState,
  WorkerInfo,
} from "../schema/report.ts";
import {
  formatCountWithNoun,
  formatErrorBound,
  formatNumber,
  formatPercent,
} from "../util/format.ts";
import { formatAdviceLines } from "./advice_flags.ts";
import { formatAnswers, formatSloStatus } from "./answer_text.ts";
import { formatComparison, isTestedComparison } from "./comparison_text.ts";
import { LAYOUTS } from "./layouts.ts";
import { formatRampsAndDrift } from "./ramp_text.ts";
import { formatEfficiency } from "./cost_text.ts";
import { formatOutputCheck } from "./output_check_text.ts";
import { formatTailSummary } from "./tail_text.ts";
import { formatModelTable } from "./model_text.ts";
import { applyStyle, formatHeadings, formatTable, sanitizeText } from "./terminal.ts";
import { ROLE_FIELDS, SESSION_FIELDS, SESSION_SUMMARY_FIELDS } from "./session_text.ts";

/** Up to this many results get a column each, with all metrics; more get a summary row each. */
const MAX_RESULT_COLUMNS = 4;

function formatState(state: VerdictState): string {
  // MEASURED is not green, since it does not mean that the SLO was met.
  return applyStyle(state === "MEASURED" ? "bold" : state === "INVALID" ? "yellow" : "red", state);
}

/** Appends "*" if the sample is too small, and otherwise a space to keep the digits aligned. */
function formatPercentile(distribution: Distribution, percentile: "p50" | "p99"): string {
  return formatNumber(distribution[percentile]) +
    (distribution.too_few_samples.includes(percentile) ? "*" : " ");
}

type LatencyMetric = `${
  | "ttft"
  | "first_answer"
  | "ttft_from_due"
  | "itl"
  | "tpot"
  | "e2e"
  | "e2e_from_due"}_ms`;
/** A field with a `metric` is omitted if that metric applies to no result. */
type TableField = [label: string, formatCell: (result: StepResult) => string, metric?: string];

function selectApplicable(fields: TableField[], results: StepResult[]): TableField[] {
  return fields.filter(([, , metric = ""]) => isApplicableToAny(results, metric));
}

/** The metrics that only some APIs have. */
function createApiFields(results: StepResult[]): TableField[] {
  const getters: Record<string, (result: StepResult) => number | null | undefined> = {
    "images/s": ({ throughput }) => throughput.images_per_second,
    "items/s": ({ throughput }) => throughput.items_per_second,
    "audio seconds/s": ({ throughput }) => throughput.audio_seconds_per_second,
    "real-time factor p50": ({ real_time_factor }) => real_time_factor?.p50,
    "input tokens/s": ({ throughput }) =>
      throughput.items_per_second ? throughput.input_tokens_per_second ?? undefined : undefined,
  };
  return Object.entries(getters)
    .filter(([, getValue]) => results.some((result) => getValue(result) !== undefined))
    .map(([label, getValue]) => [label, (result) => formatNumber(getValue(result))]);
}

function createLatencyFields(label: string, metric: LatencyMetric): TableField[] {
  return (["p50", "p99"] as const)
    .map((
      rank,
    ) => [`${label} ${rank} (ms)`, (result) => formatPercentile(result[metric], rank), metric]);
}

/** The mean token count per successful request, followed by the planned mean. */
function formatMeanTokens({ tokens, requests }: StepResult, kind: "input" | "output"): string {
  const [actual, planned] = [tokens[kind], tokens[`planned_${kind}`]]
    .map((sum) => formatNumber(sum === null ? null : Math.round(sum / requests.ok)));
  return `${actual} (${planned})`;
}

function createSloFields(report: Report): TableField[] {
  if (!hasSlo(report)) return [];
  return [
    ["goodput", ({ goodput }) => formatPercent(goodput.share)],
    ["SLO", (result) => formatSloStatus(result, report, applyStyle)],
  ];
}

function formatResultColumns(report: Report): string {
  const { results, cache } = report;
  const includeIfAny = (
    predicate: (result: StepResult) => boolean,
    ...fields: TableField[]
  ): TableField[] => results.some(predicate) ? fields : [];
  const fields: TableField[] = [
    ["", ({ engine }) => applyStyle("bold", sanitizeText(engine))],
    ["load", ({ load }) => describeLoad(load)],
    ["requests ok", ({ requests, stopped }) =>
      // A duration can end a step long before its plan does.
      [requests.ok, stopped ? requests.planned : countAllRequests(requests)].map(formatNumber).join(
        "/",
      )],
    ...includeIfAny(
      ({ requests }) => requests.disconnected !== undefined,
      ["disconnected", ({ requests }) => formatNumber(requests.disconnected)],
    ),
    ...createLatencyFields("TTFT", "ttft_ms"),
    ...includeIfAny(
      ({ ttft_ms, first_answer_ms }) => ttft_ms.mean !== first_answer_ms.mean,
      ...createLatencyFields("first answer", "first_answer_ms"),
    ),
    ...includeIfAny(
      ({ ttft_ms, ttft_from_due_ms }) => ttft_from_due_ms.mean! > ttft_ms.mean! * 1.05 + 2,
      ...createLatencyFields("TTFT from due", "ttft_from_due_ms"),
    ),
    ...createLatencyFields("ITL", "itl_ms"),
    ...createLatencyFields("TPOT", "tpot_ms"),
    ...createLatencyFields("E2E", "e2e_ms"),
    ...includeIfAny(
      (result) =>
        !isApplicable(result, "ttft") &&
        result.e2e_from_due_ms.mean! > result.e2e_ms.mean! * 1.05 + 2,
      ...createLatencyFields("E2E from due", "e2e_from_due_ms"),
    ),
    ["requests/s", ({ throughput }) => formatNumber(throughput.requests_per_second)],
    ...createApiFields(results),
    [
      "output tokens/s",
      ({ throughput }) => formatNumber(throughput.output_tokens_per_second),
      "output_tokens",
    ],
    ...includeIfAny(({ throughput }) => throughput.steady !== null, [
      "  in steady state",
      ({ throughput }) => formatNumber(throughput.steady?.output_tokens_per_second),
      "output_tokens",
    ]),
    ["prompt tokens (planned)", (result) => formatMeanTokens(result, "input"), "input_tokens"],
    ["reply tokens (planned)", (result) => formatMeanTokens(result, "output"), "output_tokens"],
    ...includeIfAny(
      ({ tokens, sessions }) =>
        tokens.cached !== null &&
        !(sessions && [null, sessions.ideal_cached_share].includes(cache.ideal_share)),
      [
        `cached (ideal ${formatPercent(cache.ideal_share)})`,
        (result) => formatPercent(getCachedFraction(result)),
      ],
    ),
    ...includeIfAny(({ sessions }) => Boolean(sessions), ...SESSION_FIELDS),
    ...includeIfAny(({ sessions }) => Boolean(sessions?.child), ...ROLE_FIELDS),
    ...createSloFields(report),
    ["state", ({ state }) => formatState(state)],
  ];
  const padCell = (cell: string): string => /[ *]$/.test(cell) ? cell : `${cell} `;
  const formatCells = (formatCell: TableField[1]) =>
    results.map((result) => padCell(formatCell(result)));
  return formatTable(
    selectApplicable(fields, results).map((
      [label, formatCell],
    ) => [applyStyle("dim", label), ...formatCells(formatCell)]),
  );
}

function formatResultRows(report: Report): string {
  const { results } = report;
  const columns = selectApplicable([
    ["engine", ({ engine }) => sanitizeText(engine)],
    ["load", ({ load }) => describeLoad(load)],
    ["ok", ({ requests }) => formatNumber(requests.ok)],
    ["TTFT p50", ({ ttft_ms }) => formatPercentile(ttft_ms, "p50"), "ttft"],
    ["p99 ", ({ ttft_ms }) => formatPercentile(ttft_ms, "p99"), "ttft"],
    ["TPOT p50", ({ tpot_ms }) => formatPercentile(tpot_ms, "p50"), "tpot"],
    ["E2E p50", ({ e2e_ms }) => formatPercentile(e2e_ms, "p50")],
    ...isApplicableToAny(results, "ttft")
      ? []
      : [["p99 ", ({ e2e_ms }) => formatPercentile(e2e_ms, "p99")] as TableField],
    ["req/s", ({ throughput }) => formatNumber(throughput.requests_per_second)],
    [
      "tok/s",
      ({ throughput }) => formatNumber(throughput.output_tokens_per_second),
      "output_tokens",
    ],
    ...createApiFields(results),
    ...results.some(({ sessions }) => sessions) ? SESSION_SUMMARY_FIELDS : [],
    ...createSloFields(report),
    [
      "state",
      ({ state, stopped }) =>
        stopped === "hopeless" ? applyStyle("dim", "stopped early") : formatState(state),
    ],
  ], results);
  const rows = results.map((result) => columns.map(([, formatCell]) => formatCell(result)));
  const headings = formatHeadings(columns.map(([label]) => label));
  return `${formatTable([headings, ...rows], 2)}\n${applyStyle("dim", "Times are in ms.")}`;
}

function formatWorker(worker: WorkerInfo): string {
  const clock = [worker.clock_offset_ms, worker.clock_uncertainty_ms].map(formatNumber).join(" ± ");
  const threads = formatCountWithNoun(worker.threads, "thread");
  const lost = worker.lost ? `, lost: ${worker.lost}` : "";
  return sanitizeText(`Worker ${worker.id}: ${threads}, clock ${clock} ms${lost}`);
}

/** The largest bounds among `results`. */
function formatErrorBounds(results: StepResult[]): string {
  const bounds = results.flatMap(({ client }) => client.error_bound ?? []);
  const formatMax = (getBound: (bound: ErrorBound) => number | null): string =>
    formatErrorBound(Math.max(...bounds.map((bound) => getBound(bound) ?? -Infinity)));
  const [ttft, itl] = (["ttft_ms", "itl_ms"] as const).map((metric) =>
    (["p50", "p99"] as const).map((rank) => `${rank} ${formatMax((bound) => bound[metric][rank])}`)
      .join(", ")
  );
  const mean = formatMax(({ ttft_ms }) => ttft_ms.mean);
  return `Client error bound (ms): TTFT mean ${mean}, ${ttft}; ITL ${itl}`;
}

export function formatVerdict({ state, reasons, advice }: Verdict): string {
  const lines = [...reasons, ...formatAdviceLines(advice)].map(sanitizeText);
  return [`Verdict: ${formatState(state)}`, ...lines].join("\n  ");
}

/** Formats a report for the terminal. */
export function formatReport(report: Report): string {
  const { results, comparisons, capacity, notes } = report;
  const properties = [
    sanitizeText(describeModels(report)),
    report.workload.source,
    `${report.transport} transport`,
    `${report.timestamp_source === "kernel" ? "kernel" : "event-loop"} timestamps`,
    `cache ${report.cache.state}`,
  ];
  const table = results.length === 0
    ? ""
    : results.length > MAX_RESULT_COLUMNS || capacity
    ? formatResultRows(report)
    : formatResultColumns(report);
  const testedComparisons = comparisons.filter(isTestedComparison);
  const measured = results.filter(({ state }) => state === "MEASURED");
  const hints = [
    measured.some(({ client }) => client.error_bound) && formatErrorBounds(measured),
    results.some(({ repeats }) => repeats.length > 1) &&
    "These metrics are pooled over the requests of all repeats.",
    table.includes("*") && "* Too few samples for this percentile; send more requests.",
    comparisons.length > testedComparisons.length && !report.szl_results &&
    "Use --repeats 5 to test whether a difference is significant.",
  ].filter((hint) => hint !== false).map((hint) => applyStyle("dim", hint));
  const comparisonNotes = comparisons.filter((comparison) =>
    !testedComparisons.includes(comparison)
  )
    .flatMap(({ engine, baseline, notes }) =>
      notes.map((note) => `${engine} against ${baseline}: ${note}`)
    );
  const banner = `${applyStyle("yellow", "SIMULATED")} engines: these are not hardware results.\n`;
  return [
    (report.simulated ? banner : "") + properties.join(" · "),
    formatAnswers(report),
    [table, ...hints].join("\n"),
    ...testedComparisons.map((comparison) => formatComparison(comparison)),
    formatTailSummary(report),
    formatRampsAndDrift(report),
    formatModelTable(report),
    formatOutputCheck(listCheckedSteps(results), LAYOUTS.terminal, report.verdict.reasons),
    formatEfficiency(report),
    report.workers?.map(formatWorker).join("\n"),
    [...new Set([...notes, ...comparisonNotes, describeBusyMachine(measured) ?? []].flat())].map((
      note,
    ) => `Note: ${sanitizeText(note)}`).join("\n"),
    formatVerdict(report.verdict),
  ].filter(Boolean).join("\n\n");
}
