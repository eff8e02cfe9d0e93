// Conversions between runs and rows of the `runs` table.
import type { SQLInputValue } from "node:sqlite";
import { parseTimeBound, type RunFilter } from "../schema/history.ts";
import type { Run } from "../schema/run.ts";
import { splitLabel } from "../schema/run_metadata.ts";

export const RUN_COLUMNS =
  "position, state, indexed_state, document, name, labels, gate, accepted, summary";

export interface RunRow {
  position: number;
  state: string;
  /** The `state` for which `summary` was computed. */
  indexed_state: string | null;
  document: string;
  name: string | null;
  labels: string;
  gate: string | null;
  accepted: number;
  summary: string | null;
}

export function toRun({ document, name, labels, gate, accepted, summary }: RunRow): Run {
  const { id, rerun_of = null, ...fields } = JSON.parse(document);
  return {
    id,
    name,
    labels: JSON.parse(labels),
    ...fields,
    summary: JSON.parse(summary ?? "null"),
    rerun_of,
    gate: JSON.parse(gate ?? "null"),
    accepted: accepted === 1,
  };
}

/** Omits the fields that have their own columns. */
export function toDocument(run: Run): string {
  const { name: _name, labels: _labels, gate: _gate, accepted: _accepted, summary: _, ...rest } =
    run;
  return JSON.stringify({ ...rest, progress: null });
}

/** Returns SQL NULL for null or undefined. */
export function toJsonColumn(value: unknown): string | null {
  return value === null || value === undefined ? null : JSON.stringify(value);
}

/** SQLite's own `lower` and `LIKE` fold only ASCII. */
function foldCase(text: string): string {
  return text.normalize("NFKC").toLowerCase();
}

export function toSearchText({ id, name, labels, model, engines, summary }: Run): string {
  const labelTexts = Object.entries(labels).map(([key, value]) => `${key}=${value}`);
  const { endpoints = {}, workload, workload_id, load } = summary ?? {};
  const fields = [id, name, ...labelTexts, model, ...engines, ...Object.values(endpoints)];
  return foldCase([...fields, workload, workload_id, load].join("\n"));
}

/** SQL with one `?` for each value. */
export type Condition = [sql: string, ...values: SQLInputValue[]];

function* listConditions(filter: RunFilter): Generator<Condition> {
  const { label = [], state, verdict, model, engine, workload, since, before, search } = filter;
  const toIsoTime = (bound: string): string => new Date(parseTimeBound(bound)).toISOString();
  if (state) yield ["state = ?", state];
  for (const word of foldCase(search ?? "").match(/\S+/g) ?? []) {
    yield ["instr(search_text, ?)", word];
  }
  for (const [key, value] of label.map(splitLabel)) {
    const path = `$.${JSON.stringify(key)}`;
    yield value === undefined ? ["labels ->> ? NOT NULL", path] : ["labels ->> ? = ?", path, value];
  }
  if (workload) yield ["summary ->> 'workload_id' = ?", workload];
  if (verdict) yield ["document ->> 'verdict' = ?", verdict];
  if (model) yield ["document ->> 'model' = ?", model];
  if (since) yield ["document ->> 'created_at' >= ?", toIsoTime(since)];
  if (before) yield ["document ->> 'created_at' < ?", toIsoTime(before)];
  if (engine) {
    const sql = `(? IN (SELECT value FROM json_each(document, '$.engines'))
      OR rtrim(?, '/') IN (SELECT rtrim(value, '/') FROM json_each(summary, '$.endpoints')))`;
    yield [sql, engine, engine];
  }
}

export function toCondition(filter: RunFilter): Condition {
  const conditions = [...listConditions(filter)];
  return [
    conditions.map(([sql]) => sql).join(" AND ") || "TRUE",
    ...conditions.flatMap(([, ...values]) => values),
  ];
}
