import { isApplicableToAny } from "../../../schema/applicability.ts";
import { formatCount, formatNumber, formatPercent } from "../../../util/format.ts";
import * as ui from "../ui/components.ts";
import type { Child } from "../ui/dom.ts";
import { ENGINE_COLUMN, type Series } from "./series.ts";

export function renderModelsSection(series: Series[]): Child {
  const rows = series.flatMap((entry) =>
    (entry.result.by_model ?? []).map((row) => ({ ...entry, ...row }))
  );
  if (rows.length === 0) return null;
  const isApplicableMetric = (metric: string): boolean =>
    isApplicableToAny(series.map(({ result }) => result), metric);
  return ui.renderSection(
    "By model",
    "The models shared one load, so their rates add up to the engine's.",
    ui.renderTable("Metrics by model", rows, [
      ENGINE_COLUMN,
      ["Model", (row) => row.model, "key"],
      ["Succeeded", (row) => formatCount(row.ok)],
      ["Failed", (row) => formatCount(row.failed)],
      isApplicableMetric("ttft") && ["p50 TTFT (ms)", (row) => formatNumber(row.ttft_ms.p50)],
      isApplicableMetric("tpot") && ["p50 TPOT (ms)", (row) => formatNumber(row.tpot_ms.p50)],
      ["p50 E2E (ms)", (row) => formatNumber(row.e2e_ms.p50)],
      ["Requests/s", (row) => formatNumber(row.requests_per_second)],
      isApplicableMetric("output_tokens") &&
      ["Output tokens/s", (row) => formatNumber(row.output_tokens_per_second)],
      rows.some(({ goodput_share }) => goodput_share !== null) &&
      ["Goodput", (row) => formatPercent(row.goodput_share)],
    ]),
  );
}
