// The library's public data types. Each aliases a type that is inferred from a schema.
import type * as declared from "../declared/translate.ts";
import type * as fleet from "../fleet/coordinator.ts";
import type * as tokenizer from "../plan/tokenizer.ts";
import type * as api from "../schema/api.ts";
import type * as comparison from "../schema/compare_outcome.ts";
import type * as history from "../schema/history.ts";
import type * as explanation from "../schema/explanation.ts";
import type * as inspection from "../schema/inspection.ts";
import type * as manifest from "../schema/manifest.ts";
import type * as preflight from "../schema/preflight.ts";
import type * as progress from "../schema/progress.ts";
import type * as report from "../schema/report.ts";
import type * as run from "../schema/run.ts";
import type * as metadata from "../schema/run_metadata.ts";
import type * as trace from "../schema/trace_options.ts";
import type * as verification from "../schema/verification.ts";

/** A native manifest (`runbind.benchmark/v1`). Fields that have defaults are optional. */
export type Manifest = manifest.ManifestInput;
/** The prompt and endpoints of a declared comparison. Other fields must equal the declaration. */
export type DeclaredRunOptions = declared.DeclaredRunOptions;
/** The NATS URL, worker count and credentials of a fleet run. */
export type FleetOptions = fleet.FleetOptions;
/** The text of `tokenizer.json` and, optionally, of its configuration and chat template. */
export type TokenizerFiles = tokenizer.TokenizerFiles;
/** The steps, request counts and digests of a validated run. */
export type PreflightSummary = preflight.PreflightSummary;
/** The phase and running totals of a run, reported a few times per second. */
export type Progress = progress.Progress;
/** The manifest, metrics and verdict of a run. */
export type Report = report.Report;
/** The content of report.json: a report, its DSSE envelope and the signer's public key. */
export type SignedReport = report.SignedReport;
/** An Ed25519 public key as a JWK. */
export type PublicKey = report.PublicKey;
/** The checks that a report passed, and its verdict. */
export type Verification = verification.Verification;
/** The differences from a baseline, and the status of the regression gate. */
export type CompareOutcome = comparison.CompareOutcome;
/** The slowest requests of each step, and what distinguishes them. */
export type Explanation = explanation.Explanation;
/** The format, block size and time unit of a trace, and whether to skip invalid rows. */
export type TraceOptions = trace.ReadOptions;
/** The counts, distributions and ideal prefix reuse of a trace. */
export type Inspection = inspection.Inspection;
/** A file path, a `file:` URL, or the file's content. */
export type FileInput = string | URL | Uint8Array;
/** A stored run: its state, name, labels and summary. */
export type Run = run.Run;
/** The filters and the page of a list of runs. */
export type RunQuery = api.PartialRunQuery;
/** One page of runs, newest first. */
export type RunPage = api.RunPage;
/** Changes to a run's name, labels or acceptance as a baseline. */
export type RunPatch = metadata.RunPatch;
/** The runs to delete. */
export type PruneRequest = history.PruneRequest;
/** The runs that were deleted, and those that were protected. */
export type PruneOutcome = history.PruneOutcome;
/** The metric of a trend, and the filters that select its runs. */
export type TrendQuery = history.PartialTrendQuery;
/** A metric over series of comparable runs, with its change points. */
export type Trend = history.Trend;
/** The labels of a gate's baseline, and its limit. */
export type GateRequest = history.GateRequest;
/** The status of a gate, its baseline, and the comparison with it. */
export type GateOutcome = history.GateOutcome;
