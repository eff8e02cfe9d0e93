import { readSource } from "../util/source.ts";
import type { Report, SignedReport } from "../schema/report.ts";
import type { Run } from "../schema/run.ts";
import { getRunDirectory, getRunFileName } from "./runs.ts";
import type { Store } from "./store.ts";
import { readStoredText } from "./stored_text.ts";

const NEWLINE = 10;

export type TerminalState = Pick<Run, "state"> & Partial<Pick<Run, "error">>;

export function applyTerminalState(run: Run, terminalState: TerminalState, report?: Report): Run {
  const reportFields = report && {
    verdict: report.verdict.state,
    model: report.model,
    engines: Object.keys(report.engines),
    simulated: report.simulated,
  };
  return {
    ...run,
    ...terminalState,
    ...reportFields,
    finished_at: new Date().toISOString(),
    progress: null,
  };
}

export function createInterruptedState(code: string, message: string): TerminalState {
  return { state: "interrupted", error: { code, message } };
}

/** Deletes an ended run's request.json, which may contain prompts, and any partial write. */
export async function deleteTemporaryFiles({ files }: Store, id: string): Promise<void> {
  const permanentFiles = ["report.json", "results.jsonl"];
  for (const name of files.list(getRunDirectory(id))) {
    if (!permanentFiles.includes(name)) await files.remove(`${getRunDirectory(id)}/${name}`);
  }
}

/** Removes an incomplete last line of results.jsonl, as left by SIGKILL or a full disk. */
export async function truncatePartialLine({ files }: Store, id: string): Promise<void> {
  const name = getRunFileName(id, "results.jsonl");
  const source = files.getSource(name);
  if (!source) return;
  let totalBytes = 0;
  let completeBytes = 0;
  for await (const chunk of readSource(source, "the results")) {
    const newlineIndex = chunk.lastIndexOf(NEWLINE);
    if (newlineIndex >= 0) completeBytes = totalBytes + newlineIndex + 1;
    totalBytes += chunk.length;
  }
  if (completeBytes < totalBytes) await files.truncate(name, completeBytes);
}

/** Only a run that a service queued and did not start can be resumed by another process. */
export function canResume(run: Run): boolean {
  return run.state === "queued" && run.source !== "cli";
}

/** Saves a terminal state for each run of an exited process that cannot be resumed. */
export async function finalizeOrphanedRuns(store: Store): Promise<void> {
  for (const run of store.runs.claimOrphans((run) => !canResume(run))) {
    const source = store.files.getSource(getRunFileName(run.id, "report.json"));
    const signed: SignedReport | null = source && JSON.parse(await readStoredText(source));
    const report = signed?.report;
    // The process may have exited between writing report.json and updating the index.
    const terminalState: TerminalState = report?.verdict.state === "MEASURED"
      ? { state: "completed" }
      : createInterruptedState("process_ended", "the process exited before the run ended");
    await truncatePartialLine(store, run.id);
    await deleteTemporaryFiles(store, run.id);
    store.runs.save(applyTerminalState(run, terminalState, report));
  }
  await store.owners.deleteDeadOwners();
}
