import type { RunOrigin } from "../store/run_inputs.ts";
import type {
  DeclaredRunOptions,
  FileInput,
  FleetOptions,
  PreflightSummary,
  Progress,
  Run,
  TokenizerFiles,
} from "./types.ts";

/** Options of `preflightBenchmark`: the inputs that accompany a manifest. */
export interface PreflightOptions {
  /** The trace to replay, plain or gzipped. */
  trace?: FileInput;
  /** Makes prompt lengths exact, and counts tokens for an engine that reports none. */
  tokenizer?: TokenizerFiles;
  /** Required for a declared comparison (`szl.engine-comparison/v1`). */
  declared?: DeclaredRunOptions;
  /** An abort before the run starts rejects with `cancelled`; a later one gives a partial report. */
  signal?: AbortSignal;
  /** Called a few times per second. It runs on a measuring thread, so it must return quickly. */
  onProgress?: (progress: Progress) => void;
}

/** Where runs are stored, and which key signs them. */
export interface StoreOptions {
  /** By default nothing is stored on disk. */
  storeDirectory?: string | null;
  /** An Ed25519 private key as PKCS#8 PEM. Defaults to the store's key, or else a new one. */
  signingKey?: string | { path: string };
}

/** Options of `runBenchmark`. */
export interface RunOptions extends PreflightOptions, StoreOptions {
  /** The run's name in the store. Like `labels`, it is not part of the report. */
  name?: string;
  /** Key-value pairs by which stored runs are filtered. */
  labels?: Record<string, string>;
  /** @internal */
  origin?: RunOrigin;
  /** HTTP headers by engine name. They are never stored. */
  headers?: Record<string, Record<string, string>>;
  /** The values of `{secret:NAME}` placeholders, by engine name and `NAME`. Never stored. */
  secrets?: Record<string, Record<string, string>>;
  /** Sends the load from fleet workers. */
  fleet?: FleetOptions;
  /** Called after preflight and before the first request. Throwing rejects the run. */
  onPreflight?: (summary: PreflightSummary) => void;
  /** Called before a wait for a run in the same `storeDirectory`, with that run if it is known. */
  onWaiting?: (activeRun: Run | null) => void;
  /** Receives complete lines of results.jsonl as requests finish. */
  onResults?: (lines: string) => void;
  /** Receives the engine errors that the report omits because they may quote the trace. */
  onEngineMessage?: (notice: { engine: string; message: string }) => void;
  /**
   * Receives the run's id and directory in the store, or the error that prevented storing the signed
   * report. Without this callback, that error rejects the run.
   */
  onStored?: (outcome: { id: string; directory: string | null; error?: unknown }) => void;
}
