import { countFinishedRequests } from "../schema/request_counts.ts";
import type { Evaluation } from "../declared/run_extension.ts";
import { describeBodyDifferences } from "../analysis/body_differences.ts";
import { compareEngines } from "../analysis/comparison.ts";
import { hasPinnedIdentities, validateComparability } from "../analysis/comparability.ts";
import { createNoteAdvice, createResultNotes } from "../analysis/notes.ts";
import { generateOutputCheckNotes } from "../analysis/output_check_notes.ts";
import { combineVerdicts, getLabeledVerdict } from "../analysis/verdict.ts";
import type { Manifest } from "../schema/manifest.ts";
import { VERSION } from "../util/version.ts";
import {
  type Capacity,
  CLAIM_BOUNDARY,
  type Report,
  REPORT_SCHEMA,
  type Verdict,
} from "../schema/report.ts";
import { limitReportSize } from "./report_size.ts";
import { describeCache, generateSetupNotes, type RunSetup } from "./setup_notes.ts";

/** The results of a run, before its overall verdict. */
export interface RunResults extends Pick<Report, "engines" | "simulated" | "results" | "capacity"> {
  /** The content of results.jsonl; kept only for a run with an extension. */
  recordsText: string;
  /** Whether all engines received the same bodies; computed only if `hasPinnedIdentities`. */
  hasEqualBodies: boolean;
  /** BLOCKED verdicts from outside any step, such as a failed warm-up. */
  verdicts: Verdict[];
  /** The cause of an early end, or null. */
  interruption: string | null;
}

/** A search overloads the engine by design, so only its final bracket affects the verdict. */
function evaluateSearch(capacity: Capacity, results: Report["results"]): Verdict[] {
  const { engine, load, bracket, limited_by } = capacity;
  if (load && limited_by !== "client") return [];
  const lowestFailure = results.find((result) =>
    result.engine === engine && result.load === bracket.high
  );
  const reason = load
    ? "its capacity is beyond what this client can measure"
    : "no load that was tried met the SLO";
  return [
    { state: limited_by === "client" ? "INVALID" : "FAILED", reasons: [`${engine}: ${reason}`] },
    ...(lowestFailure ? [getLabeledVerdict(lowestFailure)] : []),
  ];
}

function evaluateNativeRun(manifest: Manifest, runResults: RunResults): Evaluation {
  const { results, capacity, hasEqualBodies, verdicts: blocked } = runResults;
  const verdicts = capacity?.flatMap((entry) => evaluateSearch(entry, results)) ??
    results.map(getLabeledVerdict);
  if (blocked.length === 0 && hasPinnedIdentities(manifest)) {
    verdicts.push(...validateComparability(manifest, results, hasEqualBodies));
  }
  return { results, verdict: combineVerdicts([...blocked, ...verdicts]) };
}

function createInterruptionVerdict({ summary }: RunSetup, runResults: RunResults): Verdict {
  const { results, interruption } = runResults;
  const count = results.reduce((sum, { requests }) => sum + countFinishedRequests(requests), 0);
  const planned = summary.requests === null ? "" : ` of ${summary.requests} planned`;
  const reason =
    `${interruption} after ${count}${planned} requests; the report covers the requests up to that point`;
  return { state: "INVALID", reasons: [reason] };
}

/** Compares each engine with the first, and notes the settings in which their requests differ. */
function createComparisons(
  { runPlan: { manifest, targets } }: RunSetup,
  results: Report["results"],
): Report["comparisons"] {
  return compareEngines(results, Object.keys(manifest.engines)[0]).map((comparison) => {
    const { baseline, engine } = comparison;
    const [expected, actual] = [targets[baseline].model, targets[engine].model];
    const notes = [
      ...actual !== expected ? [`models differ: ${actual} against ${expected}`] : [],
      ...describeBodyDifferences([manifest, baseline], [manifest, engine]),
      ...comparison.notes,
    ];
    return { ...comparison, notes };
  });
}

export async function buildReport(
  setup: RunSetup,
  runResults: RunResults,
  run: Pick<Report, "started_at" | "results_sha256" | "workers">,
): Promise<Report> {
  const { runPlan: { manifest, transport }, extension, summary } = setup;
  const { capacity, engines, simulated, interruption } = runResults;
  const { results, verdict: stepVerdict, ...extensionFields } =
    await extension?.evaluateResults(runResults.results, runResults.recordsText) ??
      evaluateNativeRun(manifest, runResults);
  const verdict = interruption ? createInterruptionVerdict(setup, runResults) : stepVerdict;
  const cache = describeCache(setup, runResults);
  // A run with an extension accepts no tokenizer.
  const advice = extension ? [] : createNoteAdvice(results);
  const canCompare = !capacity && (verdict.state === "MEASURED" || !hasPinnedIdentities(manifest));
  return limitReportSize({
    schema: REPORT_SCHEMA,
    claim_boundary: CLAIM_BOUNDARY,
    verdict: combineVerdicts([verdict, { state: "MEASURED", reasons: [], advice }]),
    notes: [
      ...generateSetupNotes(setup, runResults),
      ...createResultNotes({ results, cache, capacity, workload: summary.workload }),
      ...generateOutputCheckNotes(results),
    ],
    simulated,
    runbind_version: VERSION,
    started_at: run.started_at,
    finished_at: new Date().toISOString(),
    manifest: summary.manifest,
    manifest_sha256: summary.manifest_sha256,
    results_sha256: run.results_sha256,
    model: setup.model,
    slo: manifest.slo ?? null,
    transport,
    timestamp_source: transport === "epoll" ? "kernel" : "event_loop",
    salt: summary.salt,
    cache,
    workload: summary.workload,
    engines,
    results,
    comparisons: canCompare ? createComparisons(setup, results) : [],
    ...(capacity && { capacity }),
    ...(run.workers && { workers: run.workers }),
    ...extensionFields,
  });
}
