import type { JsonObject } from "../util/json.ts";
import { getObject } from "./event_fields.ts";

/** What a server says about one request. The values are unvalidated claims. */
export interface ResponseMetadata {
  requestId?: string;
  /** The time in the engine's queue. */
  queueMs?: number;
  /** The time from leaving that queue to the first token. */
  prefillMs?: number;
}

/** In order of preference. `request-id` is Anthropic's. */
const ID_HEADERS = ["x-request-id", "request-id", "x-amzn-requestid", "apim-request-id"];

function parseDurationMs(value: unknown, unitMs = 1): number | undefined {
  return typeof value === "number" && value >= 0 ? value * unitMs : undefined;
}

/** `getField` returns a header's value in its original case, or "" if the header is absent. */
export function parseHeaderMetadata(getField: (name: string) => string): ResponseMetadata {
  const parseHeaderMs = (name: string, unitMs: number): number | undefined =>
    parseDurationMs(Number(getField(name) || NaN), unitMs);
  return {
    // A proxy may add its own id to the engine's.
    requestId: ID_HEADERS.values().map(getField).find(Boolean)?.split(",", 1)[0].trim(),
    // TGI and TEI send both headers, in ms. Other servers send `x-queue-time` alone, in seconds.
    queueMs: getField("x-inference-time")
      ? parseHeaderMs("x-queue-time", 1)
      : parseHeaderMs("fireworks-prefill-queue-duration", 1000),
    prefillMs: parseHeaderMs("fireworks-prefill-duration", 1000),
  };
}

/** Reads a response object or a stream's chunk, of any API. */
export function parseBodyMetadata(body: JsonObject): ResponseMetadata {
  // vLLM's `time_to_first_token_ms` starts when the request is scheduled, so it excludes the queue.
  const { queue_time_ms, time_to_first_token_ms } = getObject(body.metrics);
  // Cerebras has `time_info`; Groq has the same fields in its usage.
  const { queue_time, prompt_time } = getObject(
    body.time_info ?? getObject(body.x_groq).usage ?? body.usage,
  );
  return {
    requestId: typeof body.id === "string" ? body.id : undefined,
    queueMs: parseDurationMs(queue_time_ms) ?? parseDurationMs(queue_time, 1000),
    prefillMs: parseDurationMs(time_to_first_token_ms ?? getObject(body.timings).prompt_ms) ??
      parseDurationMs(prompt_time, 1000),
  };
}
