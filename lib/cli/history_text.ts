// Terminal output of the `runs` commands.
import type { RunPage } from "../schema/api.ts";
import type { PruneOutcome } from "../schema/history.ts";
import type { Run } from "../schema/run.ts";
import { formatCount, formatCountWithNoun } from "../util/format.ts";
import { applyStyle, formatHeadings, formatTable, sanitizeText } from "./terminal.ts";

const MAX_CELL_LENGTH = 32;
const MIN_COLUMN_COUNT = 3;
const COLUMN_GAP = 2;
const SKIP_REASONS = {
  active: "it has not ended",
  baseline: "it is the baseline of a failed gate",
};

export function truncateCell(text: string): string {
  const characters = [...sanitizeText(text)];
  const isTooLong = characters.length > MAX_CELL_LENGTH;
  return isTooLong ? `${characters.slice(0, MAX_CELL_LENGTH - 1).join("")}…` : characters.join("");
}

function formatLabels({ labels }: Run): string {
  return Object.entries(labels).map(([key, value]) => `${key}=${value}`).join(", ");
}

function formatStatus({ state, verdict, gate, accepted }: Run): string {
  const gateStatus = accepted ? "accepted" : gate?.status.replace("_", " ");
  return [state !== "completed" && state, verdict, gateStatus].filter(Boolean).join(", ");
}

const RUN_COLUMNS: Record<string, (run: Run) => string | null | undefined> = {
  id: ({ id }) => id,
  name: ({ name }) => name,
  status: formatStatus,
  result: ({ summary }) => summary?.headline?.text,
  labels: formatLabels,
  model: ({ model }) => model,
  engines: ({ engines, summary }) =>
    (summary ? Object.values(summary.endpoints) : engines).join(" "),
  workload: ({ summary }) => summary?.workload,
  load: ({ summary }) => summary?.load,
};

/** Omits the columns that are empty for every run, and the last ones that exceed `maxWidth`. */
export function formatRunTable({ runs, next, total }: RunPage, maxWidth = Infinity): string {
  if (runs.length === 0) return "No runs match.";
  const formatCell = maxWidth < Infinity ? truncateCell : sanitizeText;
  let width = -COLUMN_GAP;
  const columns = Object.entries(RUN_COLUMNS).filter(([, getCell]) => runs.some(getCell))
    .map(([title, getCell]) => [title, ...runs.map((run) => formatCell(getCell(run) || "–"))])
    .filter((cells, index) => {
      width += COLUMN_GAP + Math.max(...cells.map(({ length }) => length));
      return index < MIN_COLUMN_COUNT || width <= maxWidth;
    });
  const [headings, ...rows] = columns[0].map((_, row) => columns.map((cells) => cells[row]));
  const table = formatTable([formatHeadings(headings), ...rows], Infinity);
  const footer = `${formatCount(runs.length)} of ${formatCountWithNoun(total, "run")}; ` +
    `for the next page, add --cursor ${next}`;
  return next ? `${table}\n${applyStyle("dim", footer)}` : table;
}

export function formatRunDetails(run: Run): string {
  const { summary, gate } = run;
  const endpoints = Object.entries(summary?.endpoints ?? {}).map((entry) => entry.join("="));
  const fields = {
    Run: run.id,
    Name: run.name,
    Labels: formatLabels(run),
    Status: formatStatus(run),
    Error: run.error && `${run.error.message} [${run.error.code}]`,
    Result: summary?.headline?.text,
    Created: `${run.created_at} (${run.source})`,
    Model: run.model,
    Engines: endpoints.join(", ") || run.engines.join(", "),
    Workload: summary && `${summary.workload} (id ${summary.workload_id})`,
    Load: summary?.load,
    "Rerun of": run.rerun_of,
    Baseline: gate?.baseline,
  };
  const rows = Object.entries(fields).filter(([, value]) => value);
  return formatTable(rows.map(([title, value]) => [`${title}:`, sanitizeText(value!)]), 2);
}

export function formatPruneOutcome({ dry_run, deleted, skipped }: PruneOutcome): string {
  return [
    ...deleted,
    ...skipped.map(({ id, reason }) => `Kept ${id}: ${SKIP_REASONS[reason]}`),
    `${dry_run ? "Would delete" : "Deleted"} ${formatCountWithNoun(deleted.length, "run")}.`,
  ].join("\n");
}
