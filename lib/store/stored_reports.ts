import { hasEnded, type Run } from "../schema/run.ts";
import { RunbindError } from "../util/error.ts";
import type { Source } from "../util/source.ts";
import { getRunFileName } from "./run_files.ts";
import type { Store } from "./store.ts";

export function requireEnded(run: Run): Run {
  if (hasEnded(run)) return run;
  throw new RunbindError("conflict", "run_not_ended", `the run ${run.id} is still ${run.state}`);
}

/** Returns the run's report.json. Throws if the run has not ended, or has no report. */
export function getStoredReport({ files }: Store, run: Run): Source {
  const source = requireEnded(run).verdict &&
    files.getSource(getRunFileName(run.id, "report.json"));
  if (source) return source;
  const cause = run.error ? `: ${run.error.message}` : "";
  const message = `the ${run.state} run ${run.id} has no report${cause}`;
  throw new RunbindError("not_found", "no_report", message);
}
