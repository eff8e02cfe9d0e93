import { formatCount, formatNumber, formatPercent } from "../../../util/format.ts";
import * as ui from "../ui/components.ts";
import type { Child } from "../ui/dom.ts";
import { ENGINE_COLUMN, type Series } from "./series.ts";

export function renderSessionsSection(series: Series[]): Child {
  const rows = series.flatMap((entry) =>
    entry.result.sessions ? { ...entry, ...entry.result.sessions } : []
  );
  if (rows.length === 0) return null;
  const roleRows = rows.flatMap(({ parent, child, ...row }) =>
    child ? [{ ...row, ...parent, role: "Parent" }, { ...row, ...child, role: "Child" }] : []
  );
  return ui.renderSection(
    "Sessions",
    "Completion time and engine wait cover the sessions that ran from start to end. The ideal is " +
      "what an unlimited cache would serve from each session's own earlier requests.",
    ui.renderTable("Metrics by session", rows, [
      ENGINE_COLUMN,
      ["Completed", (row) => formatCount(row.completed)],
      ["Partial", (row) => formatCount(row.partial)],
      ["Failed", (row) => formatCount(row.failed)],
      ["p50 completion (ms)", (row) => formatNumber(row.completion_ms.p50)],
      ["Max completion (ms)", (row) => formatNumber(row.completion_ms.max)],
      ["Engine wait", (row) => formatPercent(row.engine_wait_share)],
      ["Cached", (row) => formatPercent(row.cached_share)],
      ["Ideal", (row) => formatPercent(row.ideal_cached_share)],
    ]),
    roleRows.length > 0 && ui.renderTable("Parent and child requests", roleRows, [
      ENGINE_COLUMN,
      ["Agent", (row) => row.role, "key"],
      ["Succeeded", (row) => formatCount(row.ok)],
      ["Failed", (row) => formatCount(row.failed)],
      ["Mean input (tokens)", (row) => formatNumber(row.mean_input_tokens)],
      ["p50 TTFT (ms)", (row) => formatNumber(row.ttft_ms.p50)],
      ["p50 TPOT (ms)", (row) => formatNumber(row.tpot_ms.p50)],
      ["p50 E2E (ms)", (row) => formatNumber(row.e2e_ms.p50)],
      ["Cached", (row) => formatPercent(row.cached_share)],
      ["Ideal", (row) => formatPercent(row.ideal_cached_share)],
    ]),
  );
}
