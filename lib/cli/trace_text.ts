import { formatColumnMapping } from "../schema/column_mapping.ts";
import type { HistogramBin, Inspection } from "../schema/inspection.ts";
import { formatNumber, formatPercent } from "../util/format.ts";
import type { JsonObject } from "../util/json.ts";
import { applyStyle, formatHeadings, formatTable, sanitizeText } from "./terminal.ts";

const DISTRIBUTION_TITLES: Record<keyof Inspection["distributions"], string> = {
  input_tokens: "Input tokens",
  output_tokens: "Output tokens",
  arrival_seconds: "Requests by second of arrival",
  arrival_gap_ms: "Gap between arrivals (ms)",
  turns: "Turns per session",
  append_tokens: "Tokens appended per turn",
  overlap_ratio: "Overlap with the previous turn",
};

const MAX_BAR_WIDTH = 32;
const PARTIAL_BLOCKS = " ▏▎▍▌▋▊▉";

/** Draws one bar per bin, labelled with its lower bound. A non-empty bin has a visible bar. */
function formatHistogram(title: string, bins: HistogramBin[]): string {
  const visibleBins = bins.slice(bins.findIndex((bin) => bin.count > 0));
  const maxCount = Math.max(...visibleBins.map((bin) => bin.count));
  const labels = formatTable(
    visibleBins.map((bin) => [`≥ ${formatNumber(bin.from)}`, formatNumber(bin.count)]),
    0,
  ).split(
    "\n",
  );
  const lines = visibleBins.map(({ count }, index) => {
    const eighths = Math.ceil(count / maxCount * MAX_BAR_WIDTH * 8);
    const bar = ("█".repeat(eighths >> 3) + PARTIAL_BLOCKS[eighths % 8]).trim();
    return `  ${labels[index]}${bar && ` ${applyStyle("cyan", bar)}`}`;
  });
  return [applyStyle("bold", title), ...lines].join("\n");
}

function formatExcludedRows(excludedCounts: Record<string, number> = {}): string[][] {
  return Object.entries(excludedCounts).map(([cause, count]) => {
    return ["Skipped", `${formatNumber(count)} (${cause.replaceAll("_", " ")})`];
  });
}

function formatSessionsRow(counts: number[]): string[] {
  const [total, multiTurn] = counts.map(formatNumber);
  return ["Sessions", `${total} (${multiTurn} with several turns)`];
}

function formatTreeRows({ trees }: Inspection): string[][] {
  if (!trees) return [];
  return [
    [
      "Child agents",
      `${formatNumber(trees.children)} (${formatNumber(trees.child_requests)} requests)`,
    ],
    ["Joins", formatNumber(trees.joins)],
  ];
}

function formatPrefixReuse(
  { prefix_reuse, prefix_reuse_estimated, block_size }: Inspection,
): string {
  if (block_size === null) return "unknown: the trace has no hash ids";
  if (prefix_reuse === null) return "unknown: some rows have no length";
  const fraction = (prefix_reuse_estimated ? "an estimated " : "") + formatPercent(prefix_reuse);
  return `${fraction} of input tokens, with an unlimited cache (blocks of ${block_size})`;
}

export function formatInspection(inspection: Inspection): string {
  const { carried_tokens, duration_seconds, requests_per_second, multi_turn_sessions } = inspection;
  const { inferred_time_unit, unused_fields } = inspection;
  const formatTotal = (tokens: number | null): string =>
    tokens === null ? "unknown: some rows have no length" : formatNumber(tokens);
  const history = `, and ${formatNumber(carried_tokens)} of history in later turns`;
  const rate = requests_per_second ? ` (${formatNumber(requests_per_second)} requests/s)` : "";
  const duration = `${formatNumber(duration_seconds)} s${rate}`;
  const properties = [
    ["Format", inspection.format],
    ...inspection.columns ? [["Columns", formatColumnMapping(inspection.columns)]] : [],
    ["SHA-256", inspection.sha256],
    ["Requests", formatNumber(inspection.requests)],
    formatSessionsRow([inspection.sessions, multi_turn_sessions]),
    ...formatTreeRows(inspection),
    ["Input tokens", formatTotal(inspection.input_tokens) + (carried_tokens ? history : "")],
    ["Output tokens", formatTotal(inspection.output_tokens)],
    ["Duration", duration_seconds === null ? "none: the trace has no timestamps" : duration],
    ["Prefix reuse", formatPrefixReuse(inspection)],
    ...formatExcludedRows(inspection.left_out),
    ...inferred_time_unit ? [["Time unit", `${inferred_time_unit}, inferred: Unix time`]] : [],
    ...unused_fields?.length ? [["Unused fields", unused_fields.join(", ")]] : [],
  ];

  const rows = [formatHeadings(["", "mean", "min", "p50", "p90", "p99", "max"])];
  const charts: string[] = [];
  let note = "";
  for (const name of Object.keys(DISTRIBUTION_TITLES) as (keyof typeof DISTRIBUTION_TITLES)[]) {
    const distribution = inspection.distributions[name];
    if (!distribution || name === "turns" && multi_turn_sessions === 0) continue;
    const isEstimated = "estimated" in distribution && distribution.estimated;
    if (isEstimated) note = "\n* Estimated from the recorded text, at four characters per token.";
    const title = DISTRIBUTION_TITLES[name] + (isEstimated ? "*" : "");
    const { mean, min, p50, p90, p99, max } = distribution;
    if (name !== "arrival_seconds") {
      rows.push([title, ...[mean, min, p50, p90, p99, max].map(formatNumber)]);
    }
    const hasChart = ["input_tokens", "output_tokens", "arrival_seconds", "turns"].includes(name);
    if (hasChart && min < max) charts.push(formatHistogram(title, distribution.histogram));
  }
  return [formatTable(properties, 2), formatTable(rows) + note, ...charts].join("\n\n");
}

export function formatSampleSummary(summary: JsonObject): string {
  const formatField = (name: string): string => formatNumber(summary[name] as number | null);
  const output = sanitizeText(String(summary.output_trace_path));
  const [duration, start] = ["sampled_duration_s", "start_time_s"].map(formatField);
  const means = [
    ["Mean append", "mean_append_input_tokens", " tokens"],
    ["Mean overlap", "mean_turn_overlap_ratio", ""],
  ].filter(([, field]) => summary[field] !== null);
  return formatTable([
    ["Requests", formatField("request_count")],
    formatSessionsRow([summary.session_count, summary.multi_turn_session_count] as number[]),
    ["Duration", `${duration} s, from ${start} s of the trace's time`],
    ...means.map(([title, field, unit]) => [title, formatField(field) + unit]),
    ...formatExcludedRows(summary.left_out as Record<string, number> | undefined),
    ["Sample", output],
    ["Summary", `${output}.summary.json`],
  ], 2);
}
