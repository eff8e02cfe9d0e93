// CPU-intensive work, which runs off the thread that serves HTTP. Each task imports its modules
// lazily, because every job starts a new thread.
import { type Bytes, encodeUtf8 } from "../util/hash.ts";
import type { Source } from "../util/source.ts";
import type { EngineMessage } from "../schema/api.ts";
import type { Progress } from "../schema/progress.ts";
import type { PublicKey, SignedReport } from "../schema/report.ts";
import type { ReadOptions, SampleOptions } from "../schema/trace_options.ts";
import { readStoredText } from "../store/stored_text.ts";
import type { CheckOptions } from "../runner/check_engines.ts";
import type { ExecuteOptions } from "../runner/execute_run.ts";
import type { PreparedRun, RunInput } from "../runner/prepare_run.ts";
import type { SpawnThread } from "../runner/thread_shard.ts";
import type { FleetOptions } from "../fleet/coordinator.ts";
import { createFleetPoolFactory } from "../fleet/pool_factory.ts";
import type { BodyName } from "./body_parsers.ts";
import type { PlanLimits } from "./limits.ts";

export type TaskEvent = { progress: Progress } | { text: string } | {
  engineMessage: EngineMessage;
};

export interface TaskContext {
  signal: AbortSignal;
  emitEvent(event: TaskEvent): void;
  spawn: SpawnThread;
}

/** Set by `preflight` and read by `execute`, because a plan is too large to copy between threads. */
let prepared: PreparedRun;

export const TASKS = {
  async parse({ name, bytes }: { name: BodyName; bytes: Bytes }): Promise<unknown> {
    return (await import("./body_parsers.ts")).BODY_PARSERS[name](bytes);
  },

  async inspect({ source, read }: { source: Source; read: ReadOptions }) {
    return (await import("../traces/inspect.ts")).inspectTrace(source, read);
  },

  async sample(
    { source, read, sample }: { source: Source; read: ReadOptions; sample: SampleOptions },
    { emitEvent }: TaskContext,
  ) {
    const { writeSample } = await import("../traces/write_sample.ts");
    return writeSample(source, read, sample, (text) => emitEvent({ text }));
  },

  async preflight(
    { input, maxRequests, maxBytesInFlight }: { input: RunInput } & PlanLimits,
    { signal, emitEvent }: TaskContext,
  ) {
    const { prepareRun } = await import("../runner/prepare_run.ts");
    const onProgress = (progress: Progress) => emitEvent({ progress });
    const { checkBytesInFlight } = await import("./in_flight.ts");
    prepared = await prepareRun(input, {
      maxRequests,
      signal,
      onProgress,
      validatePlan: (plan) => checkBytesInFlight(plan, maxBytesInFlight),
    });
    return prepared.summary;
  },

  async check(
    { input, ...options }: { input: RunInput } & CheckOptions,
    { signal, spawn }: TaskContext,
  ) {
    const { checkEngines } = await import("../runner/check_engines.ts");
    return checkEngines(input, { ...options, signal, spawn });
  },

  async execute(
    { activeRequestBytes, fleet, ...options }: Pick<ExecuteOptions, "headers"> & {
      fleet?: FleetOptions;
      activeRequestBytes?: Float64Array;
    },
    { signal, emitEvent, spawn }: TaskContext,
  ) {
    prepared.runPlan.activeRequestBytes = activeRequestBytes;
    return (await import("../runner/execute_run.ts")).executeRun(prepared, {
      ...options,
      fleet: fleet && createFleetPoolFactory(fleet),
      signal,
      spawn,
      onProgress: (progress) => emitEvent({ progress }),
      writeResults: (text) => emitEvent({ text }),
      onEngineMessage: (engineMessage) => emitEvent({ engineMessage }),
    });
  },

  /** Also parses the body, because a report can be too large to copy between threads. */
  async verify({ bytes, storeKeys }: { bytes: Bytes; storeKeys: PublicKey[] }) {
    const { BODY_PARSERS } = await import("./body_parsers.ts");
    const { parsePublicKey } = await import("../signing/keys.ts");
    const { verifyDocument } = await import("../reports/verify_document.ts");
    const { report, results, manifest, key } = BODY_PARSERS.verify(bytes);
    const trustedKeys = key === undefined ? storeKeys : [await parsePublicKey(key)];
    const source = results === undefined ? undefined : { bytes: encodeUtf8(results) };
    return verifyDocument(report, trustedKeys, source, manifest);
  },

  async compare(
    { reports, trustedKeys, ...options }: {
      reports: (string | Source)[];
      trustedKeys: PublicKey[];
      max_regression?: number;
      names?: string[];
    },
  ) {
    const { compareReports } = await import("../reports/compare_reports.ts");
    const texts = reports.map((item) => typeof item === "string" ? item : readStoredText(item));
    return compareReports(await Promise.all(texts), trustedKeys, options);
  },

  async explain({ source, results, top }: { source: Source; results: Source; top?: number }) {
    const { createExplanation } = await import("../reports/explain_report.ts");
    const { report }: SignedReport = JSON.parse(await readStoredText(source));
    return createExplanation(report, results, { top });
  },

  async export(
    { source, format }: { source: Source; format: "csv" | "timeline" | "vllm" },
  ): Promise<string> {
    const { toCsv, toVllmResults } = await import("../reports/exporters.ts");
    const { report }: SignedReport = JSON.parse(await readStoredText(source));
    if (format === "timeline") {
      return (await import("../reports/timeline_csv.ts")).toTimelineCsv(report);
    }
    return format === "csv" ? toCsv(report) : JSON.stringify(toVllmResults(report));
  },
};

export type TaskName = keyof typeof TASKS;
export type TaskInput<Name extends TaskName> = Parameters<typeof TASKS[Name]>[0];
export type TaskOutput<Name extends TaskName> = Awaited<ReturnType<typeof TASKS[Name]>>;
