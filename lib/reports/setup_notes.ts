import { computeIdealReuse } from "../plan/ideal_reuse.ts";
import { roundOrNull } from "../analysis/statistics.ts";
import type { Report } from "../schema/report.ts";
import type { RunPlan } from "../plan/run_plan.ts";
import type { PreflightSummary } from "../schema/preflight.ts";
import type { RunExtension } from "../declared/run_extension.ts";
import { generatePresetNotes } from "./agent_notes.ts";

/** The part of a prepared run that its report records. */
export interface RunSetup {
  runPlan: RunPlan;
  summary: PreflightSummary;
  extension?: RunExtension;
  model: string;
  hasExplicitSalt: boolean;
  hasPayloads?: boolean;
}

type RunOutcome = Pick<Report, "engines" | "results" | "capacity">;

export function describeCache(
  { runPlan, hasExplicitSalt, summary }: RunSetup,
  { results }: RunOutcome,
): Report["cache"] {
  // An engine may have cached the prompts of an explicit salt in an earlier run.
  const hasFreshSalt = summary.salt !== null && !hasExplicitSalt;
  const sentCount = Math.max(
    0,
    ...results.map(({ requests, repeats }) => requests.sent / repeats.length),
  );
  const isReset = runPlan.manifest.workload.cache === "reset";
  return {
    state: isReset ? "RESET" : hasFreshSalt ? "SALTED" : "UNCONTROLLED",
    ideal_share: roundOrNull(computeIdealReuse(runPlan, Math.floor(sentCount)) ?? NaN),
  };
}

export function* generateSetupNotes(
  { runPlan, hasExplicitSalt, summary, hasPayloads }: RunSetup,
  { engines, capacity, results }: RunOutcome,
): Generator<string> {
  const { output_tokens, max_output_tokens, ignore_eos, extra } = runPlan.manifest.workload;
  const addsFields = Object.values(extra ?? {}).some((value) => value !== null);
  if (hasPayloads && (addsFields || output_tokens || max_output_tokens || ignore_eos)) {
    yield "payload rows were sent as written: extra fields and output lengths do not apply to them";
  }
  yield* summary.notes;
  yield* generatePresetNotes(runPlan.manifest.workload, summary.workload.source, results);
  if (hasExplicitSalt && summary.salt) {
    yield "the salt was set explicitly, so an engine may have cached these prompts in an earlier run";
  }
  for (const [name, { claims: { models } }] of Object.entries(engines)) {
    const requested = summary.workload.requested_models ?? [runPlan.targets[name].model];
    if (models.length === 0 || requested.every((model) => models.includes(model))) continue;
    yield `${name} does not list the requested model; it lists ${models.join(", ")}`;
  }
  for (const { engine, load, confirmed, limited_by, bracket } of capacity ?? []) {
    const upperBound = results.findLast((result) =>
      result.engine === engine && result.load === bracket?.high
    );
    const messages = upperBound?.failures.flatMap(({ messages }) => messages) ?? [];
    if (messages.some(({ message }) => message.startsWith("HTTP 429"))) {
      yield `${engine}: the next higher load got HTTP 429, so the capacity may be that of a rate limit`;
    }
    if (load && limited_by === "steps") {
      yield `${engine}: the search ended early, so its capacity may be higher`;
    }
    if (load && !confirmed) {
      yield `${engine}: the capacity is not confirmed; a step must last at least 5 times the median E2E`;
    }
  }
}
