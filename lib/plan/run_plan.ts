import type { Load, Manifest, TRANSPORT_NAMES } from "../schema/manifest.ts";
import { type AudioData, createAudioSource } from "./audio_source.ts";
import { type BatchSettings, createBatchSource } from "./batch_source.ts";
import { createUniformSessions, type RequestSource } from "./request_source.ts";
import { createSyntheticSource, type SyntheticData } from "./synthetic_source.ts";
import type { TokenizerFiles } from "./tokenizer.ts";
import { createTraceSource, type TraceData } from "./trace_source.ts";

/** A workload that repeats one pre-serialized body, and permits no other request. */
export interface RawData {
  kind: "raw";
  /** The value of `workload.source` in the report. */
  source: string;
  body: string;
  max_tokens: number;
  requestCount: number;
}

/** The data from which any thread can build any request of a run. A trace is in shared memory. */
export interface RunPlan {
  manifest: Manifest;
  data: (SyntheticData | TraceData | RawData | AudioData) & { batch?: BatchSettings };
  /** The vocabulary of synthesized prompts. */
  vocabulary: string[];
  tokenizer?: TokenizerFiles;
  transport: typeof TRANSPORT_NAMES[number];
  /** By engine: the protocol, URL and model name of its requests. */
  targets: Record<string, { api: Manifest["workload"]["api"]; url: string; model: string }>;
  /** In shared memory, by shard: the bytes of its requests that are in flight or scheduled. */
  activeRequestBytes?: Float64Array;
}

/** One repeat of one load on one engine. With the `RunPlan`, it determines the bodies and schedule. */
export interface PlannedStep {
  engine: string;
  step: number;
  repeat: number;
  load: Load;
  /** Empty if the prompts are sent verbatim. */
  salt: string;
  /** The last due time or the duration; null for a closed loop without a duration. */
  planned_seconds: number | null;
  /** Null for a closed loop that only the duration limits. */
  requests: number | null;
}

/** A body's weight in `activeRequestBytes`. `store_text` adds copies for the request record. */
export function getBodyCopyCount({ manifest }: RunPlan): number {
  return manifest.client?.store_text ? 4 : 1;
}

export function createRequestSource(data: RunPlan["data"]): RequestSource {
  if (data.batch) return createBatchSource(createRowSource(data), data.batch);
  return createRowSource(data);
}

/** The workload's rows, before a batched API groups them. */
export function createRowSource(data: RunPlan["data"]): RequestSource {
  if (data.kind === "audio") return createAudioSource(data);
  if (data.kind === "synthetic") return createSyntheticSource(data);
  if (data.kind === "trace") return createTraceSource(data);
  return {
    ...createUniformSessions(data.requestCount, 1),
    getRequest: () => ({
      at_ms: NaN,
      delay_ms: 0,
      input_tokens: null,
      output_tokens: data.max_tokens,
      prompt: { kind: "raw", body: data.body },
    }),
  };
}
