import type { EngineEndpoint } from "../engines/engine_request.ts";
import { MAX_ENGINE_MESSAGES } from "../executor/engine_message.ts";
import type { RunResults } from "../reports/build_report.ts";
import type { Progress } from "../schema/progress.ts";
import { createSha256 } from "../util/hash.ts";
import { RunbindError } from "../util/error.ts";
import type { OutputChecker } from "./output_checker.ts";
import type { PreparedRun } from "./prepare_run.ts";
import type { ShardPool, ShardPoolOptions } from "./shard_pool.ts";

export interface ExecuteOptions extends ShardPoolOptions {
  onProgress?: (progress: Progress) => void;
  /** Receives complete lines of `results.jsonl` as requests end. */
  writeResults?: (lines: string) => void;
  /** Receives engine errors that the report omits or truncates. They may quote the trace. */
  onEngineMessage?: (notice: { engine: string; message: string }) => void;
}

export const WORKER_LOST = "a worker was lost";

/** Returns the signal's abort reason if it is a string. */
export function describeAbort(signal?: AbortSignal): string {
  return typeof signal?.reason === "string" ? signal.reason : "the run was cancelled";
}

export function isWorkerLost(error: unknown): boolean {
  return error instanceof RunbindError && error.code === "worker_lost";
}

/** The inputs and accumulated results that the phases of one run share. */
export class RunState {
  readonly results: RunResults = {
    engines: {},
    simulated: false,
    results: [],
    recordsText: "",
    hasEqualBodies: true,
    verdicts: [],
    interruption: null,
  };
  readonly recordsHash = createSha256();
  /** The engines whose `/metrics` was unavailable, and is not requested again. */
  readonly enginesWithoutMetrics = new Set<string>();
  /** By engine; empty without `check_output`. */
  readonly outputCheckers = new Map<string, OutputChecker>();
  /** Counted only against a budget. */
  usedTokens = 0;
  /** Counts every engine and repeat. */
  startedStepCount = 0;
  readonly #emittedMessages = new Set<string>();

  constructor(
    readonly prepared: PreparedRun,
    readonly pool: ShardPool,
    readonly options: ExecuteOptions,
  ) {}

  /** An abort is recorded as the interruption. */
  isInterrupted(): boolean {
    const { results, options: { signal } } = this;
    if (signal?.aborted) results.interruption ??= describeAbort(signal);
    return results.interruption !== null;
  }

  /** Whether the run is interrupted or blocked. */
  shouldStop(): boolean {
    return this.isInterrupted() || this.results.verdicts.length > 0;
  }

  /** The unused part of `max_total_tokens`; Infinity without a budget. */
  getRemainingTokens(): number {
    return (this.prepared.manifest.max_total_tokens ?? Infinity) - this.usedTokens;
  }

  interruptForBudget(): void {
    const budget = this.prepared.manifest.max_total_tokens;
    this.results.interruption ??= `the budget of ${budget} tokens stopped the run`;
  }

  getEndpoint(engine: string): EngineEndpoint {
    const { endpoint } = this.prepared.manifest.engines[engine];
    const { api } = this.prepared.runPlan.targets[engine];
    return { endpoint, api, headers: this.options.headers?.[engine] ?? {} };
  }

  writeRecords(lines: string): void {
    this.recordsHash.update(lines);
    if (this.prepared.extension) this.results.recordsText += lines;
    this.options.writeResults?.(lines);
  }

  emitEngineMessage(engine: string, message: string): void {
    const key = `${engine} ${message}`;
    if (this.#emittedMessages.has(key) || this.#emittedMessages.size >= MAX_ENGINE_MESSAGES) return;
    this.#emittedMessages.add(key);
    this.options.onEngineMessage?.({ engine, message });
  }
}
