import * as v from "valibot";
import { isObject } from "../util/json.ts";
import { createPatternSchema } from "./parse.ts";
import type { Progress } from "./progress.ts";
import { AdviceSchema, VerdictState } from "./report.ts";
import { RunGate, RunSummary } from "./run_metadata.ts";

export const RUN_STATES = [
  "queued",
  "running",
  "completed",
  "failed",
  "cancelled",
  "interrupted",
] as const;

export const RunState = v.picklist(RUN_STATES);
export type RunState = v.InferOutput<typeof RunState>;

/** The time of creation in UTC, then eight random hex digits. */
export const RunId = createPatternSchema(/^[0-9]{8}-[0-9]{6}-[0-9a-f]{8}$/, "must be a run id");

/**
 * A stored run. `completed` means that it finished and has a report, with any verdict; `failed`
 * means that an error prevented a report.
 */
export const Run = v.object({
  id: RunId,
  /** `name` and `labels` are editable, and are not part of the report. */
  name: v.nullable(v.string()),
  labels: v.record(v.string(), v.string()),
  state: RunState,
  source: v.picklist(["api", "cli", "demo"]),
  model: v.string(),
  engines: v.array(v.string()),
  simulated: v.boolean(),
  created_at: v.string(),
  started_at: v.nullable(v.string()),
  finished_at: v.nullable(v.string()),
  /** The report's verdict; null if there is no report. A stopped run may have a partial one. */
  verdict: v.nullable(VerdictState),
  /** Why the run failed or was interrupted. */
  error: v.nullable(
    v.object({ code: v.string(), message: v.string(), advice: v.optional(v.array(AdviceSchema)) }),
  ),
  /** Null for a demo, or a run of an earlier release, until it has a report. */
  summary: v.nullable(RunSummary),
  /** The run that this one repeats. */
  rerun_of: v.nullable(RunId),
  /** Null unless the run was gated against a baseline. */
  gate: v.nullable(RunGate),
  /** If true, the run is eligible as a baseline whatever `gate` is. */
  accepted: v.boolean(),
  /** Null unless this process is executing the run. */
  progress: v.nullable(v.custom<Progress>(isObject)),
});
export type Run = v.InferOutput<typeof Run>;

export function hasEnded({ state }: Pick<Run, "state">): boolean {
  return state !== "queued" && state !== "running";
}

/**
 * An event of `GET /v1/runs/{id}/events`: `state` on connection and at each change, `progress`
 * during execution, and `done` before the stream closes.
 */
export type RunEvent =
  | { event: "state" | "done"; data: Run }
  | { event: "progress"; data: Progress };

/** The run's id and, if it has one, its name. */
export function formatRunReference({ id, name }: Pick<Run, "id" | "name">): string {
  return name === null ? id : `${id} (${name})`;
}
