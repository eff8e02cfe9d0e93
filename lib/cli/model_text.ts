import { describeLoad } from "../load/profiles.ts";
import { isApplicableToAny } from "../schema/applicability.ts";
import type { ModelMetrics, Report } from "../schema/report.ts";
import { formatNumber } from "../util/format.ts";
import { formatHeadings, formatTable, sanitizeText } from "./terminal.ts";

/** The metric that must apply, the heading, and the value. */
const COLUMNS: [string, string, (row: ModelMetrics) => number | null][] = [
  ["requests", "ok", (row) => row.ok],
  ["requests", "failed", (row) => row.failed],
  ["ttft", "TTFT p50 (ms)", (row) => row.ttft_ms.p50],
  ["tpot", "TPOT p50 (ms)", (row) => row.tpot_ms.p50],
  ["e2e", "E2E p50 (ms)", (row) => row.e2e_ms.p50],
  ["requests", "req/s", (row) => row.requests_per_second],
  ["output_tokens", "tok/s", (row) => row.output_tokens_per_second],
];

/** One row per engine, load and model of a mix; empty without a mix. */
export function formatModelTable({ results, capacity }: Report): string {
  const columns = COLUMNS.filter(([metric]) => isApplicableToAny(results, metric));
  const rows = results
    .filter(({ load }) => capacity?.some((entry) => entry.load === load) ?? true)
    .flatMap(({ engine, load, by_model = [] }) =>
      by_model.map((row) => [
        sanitizeText(engine),
        describeLoad(load),
        sanitizeText(row.model),
        ...columns.map(([, , getValue]) => formatNumber(getValue(row))),
      ])
    );
  const headings = formatHeadings(["engine", "load", "model", ...columns.map(([, text]) => text)]);
  return rows.length > 0 ? formatTable([headings, ...rows], 3) : "";
}
