import {
  describeSetupMismatches,
  type GatedRun,
  isComparable,
  selectBaseline,
} from "../analysis/baseline.ts";
import type { MeasuredRun } from "../analysis/run_measurements.ts";
import type { CompareOutcome } from "../schema/compare_outcome.ts";
import type { GateOutcome, GateRequest } from "../schema/history.ts";
import { formatRunReference, type Run } from "../schema/run.ts";
import { RunbindError } from "../util/error.ts";
import type { Source } from "../util/source.ts";
import type { Store } from "./store.ts";
import { getStoredReport, requireEnded } from "./stored_reports.ts";

/** Verifies the baseline's report and the run's, and applies the regression gate. */
export type CompareSources = (
  input: { reports: Source[]; names: string[]; max_regression: number },
) => Promise<CompareOutcome>;

type Decision =
  & Pick<GateOutcome, "status" | "reason">
  & Partial<Pick<GateOutcome, "passed" | "comparison">>;

const REASONS = {
  passed: "no metric is significantly worse than the baseline's by more than",
  regressed: "a metric is significantly worse than the baseline's by more than",
  inconclusive:
    "the results cannot show whether a metric is worse than the baseline's by more than",
};

/** `earlierRuns` have the baseline's labels. `isLabeled` says whether the gated run also does. */
function decideWithoutBaseline(
  gated: GatedRun,
  earlierRuns: MeasuredRun[],
  isLabeled: boolean,
  { baseline, require_baseline }: GateRequest,
): Decision {
  const labels = baseline.join(", ");
  if (earlierRuns.length === 0) {
    const reason = `no earlier MEASURED run has ${labels}`;
    const isFirstRun = isLabeled && !gated.run.gate?.baseline;
    return { status: "no_baseline", reason, passed: isFirstRun && !require_baseline };
  }
  if (earlierRuns.some((other) => isComparable(gated, other))) {
    const reason = `no comparable run with ${labels} has passed its gate or been accepted`;
    return { status: "inconclusive", reason };
  }
  const [latest] = earlierRuns;
  const reason = `no run with ${labels} is comparable; the latest, ` +
    `${formatRunReference(latest.run)}, differs in ` +
    describeSetupMismatches(gated, latest).join(", ");
  return { status: "no_baseline", reason };
}

async function compareWithBaseline(
  store: Store,
  runs: Run[],
  maxRegression: number,
  compare: CompareSources,
): Promise<Decision> {
  try {
    const comparison = await compare({
      reports: runs.map((run) => getStoredReport(store, run)),
      names: runs.map(formatRunReference),
      max_regression: maxRegression,
    });
    const status = comparison.status!;
    const reason = `${REASONS[status]} ${maxRegression}%`;
    return { status, reason, passed: comparison.passed, comparison };
  } catch (error) {
    // A report that is missing, damaged or signed by an untrusted key decides nothing.
    const kinds = ["check", "input", "not_found"];
    if (!(error instanceof RunbindError && kinds.includes(error.kind))) throw error;
    return { status: "inconclusive", reason: error.message };
  }
}

/** Compares an ended run with the latest eligible baseline before it, and records the status. */
export async function evaluateStoredGate(
  store: Store,
  id: string,
  request: GateRequest,
  compare: CompareSources,
): Promise<GateOutcome> {
  await store.runs.updateIndex();
  const run = requireEnded(store.runs.get(id));
  const filter = { label: request.baseline };
  const labeledRuns = store.runs.listMeasured(filter, -1, id);
  const earlierRuns = labeledRuns.filter((other) => other.run.id !== id);
  const [latest] = store.runs.listMeasured({}, 1, id);
  const gated = latest?.run.id === id ? latest : { run };
  const baseline = selectBaseline(gated, earlierRuns);
  const { status, reason, passed = false, comparison = null }: Decision = run.verdict !== "MEASURED"
    ? { status: "inconclusive", reason: `the run is ${run.verdict ?? run.state}, not MEASURED` }
    : baseline
    ? await compareWithBaseline(store, [baseline, run], request.max_regression, compare)
    : decideWithoutBaseline(gated, earlierRuns, labeledRuns.length > earlierRuns.length, request);
  // A mistyped label or a deleted baseline must not erase the result of an earlier comparison.
  const edited = !baseline && run.gate?.baseline
    ? run
    : store.runs.edit(id, { gate: { status, baseline: baseline?.id ?? null } });
  const next = selectBaseline(gated, store.runs.listMeasured(filter));
  const next_baseline = next?.id ?? null;
  return { passed, status, reason, run: edited, baseline, next_baseline, comparison };
}
