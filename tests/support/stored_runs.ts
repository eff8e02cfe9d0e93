// Adds runs to a store without measuring them, so that their verdicts do not depend on CPU load.
import { signReport } from "../../lib/signing/sign_report.ts";
import { writeFileAtomic } from "../../lib/store/files.ts";
import { createRun, getRunFileName } from "../../lib/store/runs.ts";
import { applyTerminalState } from "../../lib/store/terminal_state.ts";
import { startMockEngine } from "./mock_engine.ts";
import { runPipeline } from "./pipeline.ts";

/** Returns a report with the verdict MEASURED, and the text of its results.jsonl. */
export async function createMeasurement(manifestFields = {}, engineUrl?: string) {
  await using engine = await startMockEngine();
  const { report, text } = await runPipeline(engineUrl ?? engine.url, manifestFields);
  const verdict = { state: "MEASURED", reasons: [] };
  const results = report.results.map((result) => ({ ...result, ...verdict }));
  return { report: { ...report, verdict, results }, resultsText: text };
}

/** Signs and stores `report` as a completed run. `fields` override those of the run. */
export async function addMeasuredRun(store, { report, resultsText = "" }, fields = {}) {
  const queued = createRun({ source: "api", model: report.model, engines: [] });
  const started = { ...queued, started_at: report.started_at };
  const run = { ...applyTerminalState(started, { state: "completed" }, report), ...fields };
  const signed = await signReport(report, await store.getSigningKey());
  await writeFileAtomic(store.files, getRunFileName(run.id, "report.json"), JSON.stringify(signed));
  await writeFileAtomic(store.files, getRunFileName(run.id, "results.jsonl"), resultsText);
  store.runs.add(run);
  return run.id;
}

export function addFailedRun(store, fields = {}) {
  const run = createRun({ source: "cli", model: "m", engines: ["a"] });
  const error = { code: "storage", message: "the disk is full" };
  store.runs.add({ ...run, state: "failed", finished_at: run.created_at, error, ...fields });
  return run.id;
}
