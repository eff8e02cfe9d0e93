// Formats comparisons and regression gate results for the terminal, Markdown and the web page.
import type { CompareOutcome, GateCheck, GateStatus } from "../schema/compare_outcome.ts";
import type { Comparison } from "../schema/comparison.ts";
import { describeLoad } from "../load/profiles.ts";
import { formatCountWithNoun, formatPercent } from "../util/format.ts";

const METRIC_LABELS: Record<string, string> = {
  requests_per_second: "requests/s",
  output_tokens_per_second: "output tokens/s",
  items_per_second: "items/s",
  audio_seconds_per_second: "audio seconds/s",
  goodput_share: "goodput",
  session_p50_ms: "session p50 (ms)",
  error_rate: "error rate",
  capacity: "capacity",
};

export function getMetricLabel(metric: string): string {
  const [latency, percentile] = metric.split("_");
  return METRIC_LABELS[metric] ?? `${latency.toUpperCase()} ${percentile} (ms)`;
}

function describeChange(check: GateCheck): string {
  const { metric, aggregation, worse_by_percent } = check;
  const [before, after] = [check.baseline_value, check.value].map((value) =>
    value === null || /_(share|rate)$/.test(metric)
      ? formatPercent(value)
      : Number(value.toPrecision(4))
  );
  const change = worse_by_percent! > 0 ? `, ${Number(worse_by_percent!.toFixed(1))}% worse` : "";
  const label = metric === "capacity" ? "" : ` (${aggregation.replaceAll("_", " ")})`;
  return `${getMetricLabel(metric)} ${before} → ${after}${change}${label}`;
}

function describeChecks(checks: GateCheck[]): string[] {
  return checks.map((check) =>
    `${check.engine}, ${describeLoad(check.load)}: ${describeChange(check)}` +
    (check.reason ? `: ${check.reason}` : "")
  );
}

export interface GateSection {
  status: GateStatus;
  title: string;
  summary: string;
  lines: string[];
}

/** One section per failing status, or one for a pass; empty without `max_regression`. */
export function describeGate({ status, checks, max_regression }: CompareOutcome): GateSection[] {
  const describeByStatus = (status: GateStatus): string[] =>
    describeChecks(checks.filter((check) => check.status === status));
  if (status === "passed") {
    const checkCount = formatCountWithNoun(checks.length, "check");
    const summary = `: no regression beyond ${max_regression}% in ${checkCount}.`;
    const lines = describeChecks(checks.filter(({ reason }) => reason));
    return [{ status, title: "Passed", summary, lines }];
  }
  return ([
    ["regressed", "Regressed", ` beyond ${max_regression}%:`],
    ["inconclusive", "Inconclusive", ` at a limit of ${max_regression}%:`],
  ] as const)
    .map(([status, title, summary]) => ({
      status,
      title,
      summary,
      lines: describeByStatus(status),
    }))
    .filter(({ lines }) => lines.length > 0);
}

export function describeDefinitionChanges({ definition_changes }: CompareOutcome): string[] {
  return definition_changes.map(({ metrics, description }) =>
    `changed definition of ${metrics.join(", ")}: ${description}`
  );
}

/** Whether `metrics` holds means of several repeats, which differ from the pooled values. */
export function hasRepeatMeans({ repeat_counts, metrics }: Comparison): boolean {
  return repeat_counts
    ? Math.max(repeat_counts.baseline, repeat_counts.engine) > 1
    : metrics.some(({ interval }) => interval);
}
