// Estimates from a plan the peak size of the request bodies in flight.
import { getEngineWorkload } from "../schema/engine_settings.ts";
import { createLoadProfile } from "../load/profiles.ts";
import Denque from "denque";
import type { Load } from "../schema/manifest.ts";
import { getBodyCopyCount, type RunPlan } from "../plan/run_plan.ts";
import { generateSessionSchedule, SINGLE_SHARD } from "../plan/session_schedule.ts";
import { estimateRequestBytes } from "../plan/request_size.ts";
import { estimateImageBytes, getImageCount } from "../plan/images.ts";
import { planSteps } from "../plan/plan_steps.ts";
import { WORD_BYTES } from "../plan/vocabulary.ts";
import { formatCount } from "../util/format.ts";
import { rejectLoad } from "./limits.ts";
import { listMaxPromptTokens } from "../plan/agent_layout.ts";
import { createStepSource } from "../plan/step_source.ts";

/** An open loop's bytes in flight depend on the engine's latency, which this estimates. */
const ASSUMED_LATENCY_SECONDS = 10;
/** The HTTP headers and the fields around a prompt. */
const REQUEST_OVERHEAD_BYTES = 512;
/** Building a body from JSON, as for a later turn or a trace's row, makes this many copies. */
const SERIALIZED_COPIES = 4;

/** Returns a function that estimates the size of a session's largest request. */
function createSessionSizeEstimator(
  plan: RunPlan,
): (firstIndex: number, turnCount: number) => number {
  const { data, manifest } = plan;
  const extraSizes = Object.keys(manifest.engines)
    .map((engine) => JSON.stringify(getEngineWorkload(manifest, engine).extra ?? {}).length);
  const fixedBytes = REQUEST_OVERHEAD_BYTES + Math.max(...extraSizes);
  const { workload } = manifest, imageBytes = estimateImageBytes(workload);
  if (data.kind === "synthetic") {
    const maxTokens = listMaxPromptTokens(data.lengths);
    const { size = 1, query_tokens = 0 } = data.batch ?? {};
    const parallelCount = data.lengths.fan_out || 1;
    return (_, requestCount) => {
      const tokenCount = size * Math.max(...maxTokens.slice(0, requestCount)) + query_tokens;
      const imageCount = (workload.images ?? 0) * requestCount;
      return parallelCount * (fixedBytes + tokenCount * WORD_BYTES + imageCount * imageBytes);
    };
  }
  const source = createStepSource(plan);
  return (firstIndex, turnCount) => {
    let maxBytes = 0, imageCount = 0;
    for (let index = firstIndex; index < firstIndex + turnCount; index++) {
      const request = source.getRequest(index);
      // A later turn may resend every earlier image.
      maxBytes = Math.max(
        maxBytes,
        estimateRequestBytes(workload, request) + imageCount * imageBytes,
      );
      imageCount += getImageCount(workload, request);
    }
    return fixedBytes + maxBytes;
  };
}

/** Returns the maximum total size of the consecutive sessions that can be active concurrently. */
function estimatePeakBytes(plan: RunPlan, load: Load): number {
  const { workload, client } = plan.manifest;
  const { concurrency = Infinity } = createLoadProfile(load).getPeakLoad();
  const source = createStepSource(plan);
  const requests = planSteps(plan, 0, load)[0].requests ??
    source.getFirstRequestIndex(concurrency);
  const latencyMs = Math.min(ASSUMED_LATENCY_SECONDS, workload.timeout_seconds) * 1000;
  const threadCount = Math.min(client?.threads ?? 1, concurrency, requests);
  const getSessionBytes = createSessionSizeEstimator(plan);
  const active = new Denque<{ bytes: number; endMs: number }>();
  let [activeBytes, peakBytes] = [0, 0];
  const sessions = generateSessionSchedule(source, { load, requests }, workload.seed, SINGLE_SHARD);
  for (const session of sessions) {
    while (active.length >= concurrency || active.peekFront()?.endMs! < session.startMs) {
      activeBytes -= active.shift()!.bytes;
    }
    const bytes = getSessionBytes(session.firstRequestIndex, session.requestCount);
    active.push({ bytes, endMs: session.startMs + latencyMs });
    activeBytes += bytes;
    // Each thread builds one request in advance, regardless of the rate.
    const isSerialized = session.requestCount > 1 || plan.data.kind === "trace";
    const copyCount = isSerialized ? SERIALIZED_COPIES : 1;
    peakBytes = Math.max(peakBytes, activeBytes, bytes * copyCount * threadCount);
  }
  return peakBytes;
}

/** Throws if a step, or the first step of a search, plans more than `maxBytes` in flight. */
export function checkBytesInFlight(plan: RunPlan, maxBytes: number): void {
  const formatMib = (bytes: number): string => `${formatCount(Math.ceil(bytes / 2 ** 20))} MiB`;
  rejectLoad(plan.manifest.load!.flatMap((load, index) => {
    const bytes = estimatePeakBytes(plan, load) * getBodyCopyCount(plan);
    const message = `would have about ${formatMib(bytes)} of requests in flight, over the limit ` +
      `of ${formatMib(maxBytes)}; decrease the concurrency, the rate or the prompt length`;
    return bytes > maxBytes ? [{ path: `load.${index}`, message }] : [];
  }));
}
