// The sentences and tables for a ramp and for drift, shared by the terminal, Markdown and the page.
import { createLoadProfile, isClosedLoop } from "../load/profiles.ts";
import { isApplicable } from "../schema/applicability.ts";
import type { Drift, LoadInterval } from "../schema/ramp_metrics.ts";
import type { StepResult } from "../schema/report.ts";
import { formatCount, formatDuration, formatNumber, formatPercent } from "../util/format.ts";
import { DEFAULT_SLO_SHARE } from "./slo.ts";

export type TextColumn<Row> = [title: string, format: (row: Row) => string];
type DriftRow = Drift["metrics"][number];

const DRIFT_LABELS: Record<DriftRow["metric"], string> = {
  ttft_p50_ms: "TTFT p50 (ms)",
  tpot_p50_ms: "TPOT p50 (ms)",
  e2e_p50_ms: "E2E p50 (ms)",
  requests_per_second: "requests/s",
  output_tokens_per_second: "output tokens/s",
  error_rate: "error rate",
  mean_input_tokens: "mean input tokens",
  mean_output_tokens: "mean output tokens",
};

function formatLevel({ load }: StepResult, level: number): string {
  return isClosedLoop(load) ? `concurrency ${formatCount(level)}` : `${formatNumber(level)} req/s`;
}

/** The interval with the highest throughput; undefined if the step completed none. */
export function findPeakInterval({ ramp }: StepResult): LoadInterval | undefined {
  const getRate = (row: LoadInterval) => row.output_tokens_per_second ?? row.requests_per_second;
  return ramp?.intervals.toSorted((a, b) => getRate(b) - getRate(a))[0];
}

/** Formats a planned time or load, which needs no trailing zeros. */
function formatPlanned(value: number): string {
  return formatCount(value < 100 ? Number(value.toPrecision(3)) : Math.round(value));
}

function formatRange(from: number, to: number): string {
  return [...new Set([from, to].map(formatPlanned))].join("..");
}

/** Such as "40 req/s and 5,120 output tokens/s, at 50..58 req/s". */
export function describePeakInterval(result: StepResult): string | undefined {
  const peak = findPeakInterval(result);
  if (!peak) return undefined;
  const { requests_per_second: rate, output_tokens_per_second: tokenRate } = peak;
  const range = formatRange(peak.load_from, peak.load_to);
  return `${formatNumber(rate)} req/s` +
    (tokenRate === null ? "" : ` and ${formatNumber(tokenRate)} output tokens/s`) +
    (isClosedLoop(result.load) ? `, at concurrency ${range}` : `, with ${range} req/s offered`);
}

/** `text` is a clause whose subject is the engine. Undefined without stages, an SLO or a result. */
export function describeSloMiss(
  result: StepResult,
): { text: string; detail: string; isMissed: boolean } | undefined {
  const { ramp, goodput, state, stopped, load } = result;
  if (!ramp || goodput.share === null || state === "INVALID") return undefined;
  const miss = ramp.slo_miss;
  if (!miss) {
    if (stopped || state !== "MEASURED") return undefined;
    const detail = `${formatPercent(goodput.share)} of the requests met it.`;
    const peak = formatLevel(result, createLoadProfile(load).axis.value);
    return goodput.share >= DEFAULT_SLO_SHARE
      ? { text: `met the SLO throughout the ramp, up to ${peak}`, detail, isMissed: false }
      : { text: "missed the SLO with too few requests to tell the load", detail, isMissed: true };
  }
  const later = miss.later_goodput_share === null
    ? ""
    : ` Of the later requests, ${formatPercent(miss.later_goodput_share)} met it.`;
  const unmeasured = goodput.unmeasured.length > 0
    ? ` Not measured for some requests: ${goodput.unmeasured.join(", ")}.`
    : "";
  return {
    text: `first missed the SLO at ${formatLevel(result, miss.load)}`,
    detail: `After ${formatDuration(miss.at_seconds)}, ${miss.window_misses} of the last ` +
      `${formatCount(miss.window_requests)} requests had missed it, the first of them at ` +
      `${formatLevel(result, miss.onset_load)}.${later}${unmeasured}`,
    isMissed: true,
  };
}

/** The columns of a table of `result.ramp.intervals` or `stages`. The first two identify a row. */
export function listIntervalColumns(result: StepResult): TextColumn<LoadInterval>[] {
  const isClosed = isClosedLoop(result.load);
  const { intervals = [] } = result.ramp ?? {};
  const latencies = (["ttft", "tpot", "e2e"] as const).filter((name) => isApplicable(result, name));
  const columns: (TextColumn<LoadInterval> | false)[] = [
    ["time (s)", (row) => [row.start_seconds, row.end_seconds].map(formatPlanned).join("–")],
    [isClosed ? "concurrency" : "offered req/s", (row) => formatRange(row.load_from, row.load_to)],
    ["served req/s", (row) => formatNumber(row.requests_per_second)],
    isApplicable(result, "output_tokens") &&
    ["output tok/s", (row) => formatNumber(row.output_tokens_per_second)],
    ["requests", (row) => formatCount(row.requests)],
    intervals.some(({ failed }) => failed > 0) && ["failed", (row) => formatCount(row.failed)],
    ...latencies.map((name): TextColumn<LoadInterval> => [
      `${name.toUpperCase()} p50`,
      (row) => formatNumber(row[`${name}_ms`].p50),
    ]),
    [`${latencies[0].toUpperCase()} p90`, (row) => formatNumber(row[`${latencies[0]}_ms`].p90)],
    intervals.some((row) => row.goodput_share !== null) &&
    ["goodput", (row) => formatPercent(row.goodput_share)],
  ];
  return columns.filter((column) => column !== false);
}

/** The titled row sets of a ramp: its stages if there are several, and its intervals if they differ. */
export function listRampTables({ ramp, load }: StepResult): [string, LoadInterval[]][] {
  if (!ramp) return [];
  const tables: [string, LoadInterval[]][] = [];
  const isDivided = ramp.intervals.length > ramp.stages.length;
  if (load.stages!.length > 1 || !isDivided) tables.push(["Stages", ramp.stages]);
  if (isDivided) tables.push(["Ramp", ramp.intervals]);
  return tables.filter(([, rows]) => rows.length > 0);
}

function formatDriftValue({ metric }: DriftRow, value: number): string {
  return metric === "error_rate" ? formatPercent(value) : formatNumber(value);
}

function formatChange({ change }: DriftRow): string {
  return `${change! > 0 ? "+" : ""}${formatPercent(change && Math.round(change * 1000) / 1000)}`;
}

export const DRIFT_COLUMNS: TextColumn<DriftRow>[] = [
  ["metric", ({ metric }) => DRIFT_LABELS[metric]],
  ["start", (row) => formatDriftValue(row, row.start)],
  ["end", (row) => formatDriftValue(row, row.end)],
  ["change", formatChange],
  ["threshold", (row) => `±${formatDriftValue(row, row.threshold)}`],
  ["drift", ({ drifted }) => drifted ? "yes" : "no"],
];

/** One sentence on a step's drift; undefined if it was not tested, or the step is INVALID. */
export function describeDrift({ drift, state }: StepResult, title = "Drift"): string | undefined {
  if (!drift || state === "INVALID") return undefined;
  const windows = [drift.start, drift.end]
    .map(({ from_seconds, to_seconds }) =>
      `${[from_seconds, to_seconds].map((seconds) => formatCount(Math.round(seconds))).join("–")} s`
    ).join(" and ");
  const drifted = drift.metrics.filter(({ drifted }) => drifted);
  const caveat = drift.metrics.some(({ metric }) => metric === "e2e_p50_ms")
    ? ""
    : " Latency was not tested, because a part of the step had no successful request.";
  if (drifted.length === 0) return `No drift beyond noise between ${windows}.${caveat}`;
  const changes = drifted.map((row) =>
    `${DRIFT_LABELS[row.metric]} ${formatDriftValue(row, row.start)} → ` +
    formatDriftValue(row, row.end)
  );
  const hasChangedLengths = drifted.some(({ metric }) => metric.startsWith("mean_"));
  return `${title} between ${windows}: ${changes.join(", ")}.${caveat}` +
    (hasChangedLengths ? " The lengths changed, so the workload may be the cause." : "");
}
