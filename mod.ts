/**
 * Benchmarks LLM inference servers, and returns signed reports that bind each metric to the request
 * bytes. See docs/library.md for how to import this module from another project.
 *
 * ```ts ignore
 * import { runBenchmark } from "runbind";
 *
 * const { report } = await runBenchmark({
 *   schema: "runbind.benchmark/v1",
 *   subject: { model_id: "org/model" },
 *   workload: { synthetic: { input_tokens: 512, output_tokens: 128 } },
 *   engines: { vllm: { endpoint: "http://localhost:8000" } },
 * });
 * ```
 *
 * @module
 */
export { preflightBenchmark, runBenchmark } from "./lib/library/benchmark.ts";
export type { PreflightOptions, RunOptions, StoreOptions } from "./lib/library/options.ts";
export { type History, openHistory } from "./lib/library/history.ts";
export { rerunBenchmark, type RerunOptions } from "./lib/library/rerun.ts";
export { inspectTrace } from "./lib/library/inspect_trace.ts";
export { createAudioTrace } from "./lib/traces/audio_files.ts";
export { compareReports, explainReport, verifyReport } from "./lib/library/reports.ts";
export type { CompareOptions, ExplainOptions, VerifyOptions } from "./lib/library/reports.ts";
export type * from "./lib/library/types.ts";
export type { Advice } from "./lib/util/advice.ts";
export {
  type ErrorKind,
  type FieldDifference,
  type Problem,
  RunbindError,
} from "./lib/util/error.ts";
export { type App, type AppOptions, createApp } from "./routes/embedded_app.ts";
