import { PROTOCOLS } from "../protocols/registry.ts";
import { listEngineApis } from "../schema/engine_settings.ts";
import type { Manifest } from "../schema/manifest.ts";
import type { BatchSettings } from "./batch_source.ts";

const DEFAULT_QUERY_TOKENS = 16;

/** Undefined if the manifest's API is not batched. */
export function getBatchSettings(manifest: Manifest): BatchSettings | undefined {
  const { batch } = PROTOCOLS[listEngineApis(manifest)[0]];
  if (!batch) return undefined;
  const { batch_size = batch.defaultSize, query_tokens = DEFAULT_QUERY_TOKENS } = manifest.workload;
  return { size: batch_size, query_tokens: batch.hasQuery ? query_tokens : 0 };
}

/** `manifest` with its request count and rates in rows, for selecting the rows of a trace. */
export function scaleToRows(manifest: Manifest, { size }: BatchSettings): Manifest {
  const { workload, load } = manifest;
  return {
    ...manifest,
    workload: { ...workload, requests: workload.requests && workload.requests * size },
    load: load?.map((step) => step.rate ? { ...step, rate: step.rate * size } : step),
  };
}
