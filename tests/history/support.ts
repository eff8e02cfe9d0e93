import { writeFileAtomic } from "../../lib/store/files.ts";
import { createRun, getRunFileName } from "../../lib/store/runs.ts";
import { openStore } from "../../lib/store/store.ts";
import { applyTerminalState } from "../../lib/store/terminal_state.ts";
import { readJsonFixture } from "../compatibility/support.ts";

export function createMemoryStore() {
  const store = openStore({ directory: null });
  return { ...store, [Symbol.dispose]: store.close };
}

/**
 * Stores an ended run with a fixture's report. `editReport` may change the report, which invalidates
 * its signature. `fields` override those of the run.
 */
export async function addReportedRun(
  store,
  { fixture = "baseline", editReport = (_report) => {}, ...fields } = {},
) {
  const signed = readJsonFixture(`reports/${fixture}/report.json`);
  editReport(signed.report);
  const run = { ...createRun({ source: "cli", model: "m", engines: [] }), ...fields };
  store.runs.add(run);
  await writeFileAtomic(store.files, getRunFileName(run.id, "report.json"), JSON.stringify(signed));
  store.runs.save(applyTerminalState(run, { state: "completed" }, signed.report));
  return store.runs.get(run.id);
}

export const listIds = (runs) => runs.map(({ id }) => id);
