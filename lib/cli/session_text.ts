import type { RoleMetrics, SessionMetrics, StepResult } from "../schema/report.ts";
import { formatNumber, formatPercent } from "../util/format.ts";

type TableField = [label: string, formatCell: (result: StepResult) => string];

function createField(label: string, format: (sessions: SessionMetrics) => string): TableField {
  return [label, ({ sessions }) => sessions ? format(sessions) : formatNumber(null)];
}

function createRoleField(label: string, format: (role: RoleMetrics) => string): TableField {
  return createField(
    `  ${label}`,
    ({ parent, child }) => `${format(parent)} / ${child ? format(child) : formatNumber(null)}`,
  );
}

function formatCacheShares(shares: SessionMetrics | RoleMetrics): string {
  return `${formatPercent(shares.cached_share)} (${formatPercent(shares.ideal_cached_share)})`;
}

export const SESSION_FIELDS: TableField[] = [
  createField(
    "sessions completed",
    ({ completed, started }) => [completed, started].map(formatNumber).join("/"),
  ),
  createField("  completion p50 (ms)", ({ completion_ms }) => formatNumber(completion_ms.p50)),
  createField("  completion max (ms)", ({ completion_ms }) => formatNumber(completion_ms.max)),
  createField("  waiting for the engine", (sessions) => formatPercent(sessions.engine_wait_share)),
  createField("  cached (session ideal)", formatCacheShares),
];

export const ROLE_FIELDS: TableField[] = [
  ["parent / child requests", () => ""],
  createRoleField("ok", ({ ok }) => formatNumber(ok)),
  createRoleField("TTFT p50 (ms)", ({ ttft_ms }) => formatNumber(ttft_ms.p50)),
  createRoleField("E2E p50 (ms)", ({ e2e_ms }) => formatNumber(e2e_ms.p50)),
  createRoleField("cached (session ideal)", formatCacheShares),
];

/** The columns of a table with one row per result. */
export const SESSION_SUMMARY_FIELDS: TableField[] = [
  createField("session p50", ({ completion_ms }) => formatNumber(completion_ms.p50)),
  createField("cached (ideal)", formatCacheShares),
];
