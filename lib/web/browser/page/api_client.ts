import { createParser, type EventSourceMessage } from "eventsource-parser";
import { restoreError, RunbindError } from "../../../util/error.ts";
import type { Health, ProblemDocument } from "../../../schema/api.ts";
import { getStoredToken, promptForToken } from "./token.ts";

export interface RequestOptions {
  method?: string;
  /** A Blob is sent unchanged; any other object is serialized as JSON. */
  body?: Blob | object;
  headers?: Record<string, string>;
  signal?: AbortSignal;
}

/** The service writes to an event stream at least every 10 seconds. */
const EVENT_STREAM_TIMEOUT_MS = 25_000;

let health: Health | undefined;

export function createConnectionError(): RunbindError {
  return new RunbindError("busy", "unreachable", "cannot connect to the service");
}

export function toRunbindError(
  { status, code, detail, problems, advice, differences }: ProblemDocument,
): RunbindError {
  const kind = status === 413 ? "too_large" : status === 429 || status >= 500 ? "busy" : "input";
  return restoreError({ kind, code, message: detail, problems, advice, differences });
}

async function sendOnce(path: string, options: RequestOptions): Promise<Response> {
  const { method, body, signal } = options;
  const token = getStoredToken();
  const headers = { ...options.headers };
  if (token) headers.Authorization = `Bearer ${token}`;
  const isJson = body && !(body instanceof Blob);
  if (body) headers["Content-Type"] = isJson ? "application/json" : "application/octet-stream";
  return await fetch(path, {
    method: method ?? (body ? "POST" : "GET"),
    body: isJson ? JSON.stringify(body) : body as Blob | undefined,
    headers,
    signal,
  }).catch(() => {
    throw createConnectionError();
  });
}

/** Sends an API request, prompting for the token if required. Throws on an error response. */
export async function sendRequest(path: string, options: RequestOptions = {}): Promise<Response> {
  if (path.startsWith("v1/")) {
    health ??= await fetchJson<Health>("healthz");
    if (health.token_required && !getStoredToken()) await promptForToken();
  }
  let response = await sendOnce(path, options);
  while (response.status === 401) {
    await promptForToken();
    response = await sendOnce(path, options);
  }
  if (response.ok) return response;
  if (response.headers.get("Content-Type")?.startsWith("application/problem+json")) {
    throw toRunbindError(await response.json());
  }
  throw new RunbindError("busy", "unreachable", `the service returned HTTP ${response.status}`);
}

export async function fetchJson<Result>(path: string, options?: RequestOptions): Promise<Result> {
  return (await sendRequest(path, options)).json().catch(() => {
    throw createConnectionError();
  });
}

/**
 * Reads server-sent events until the stream closes, fails or times out. `EventSource` cannot send
 * the token.
 */
export async function readEvents(
  path: string,
  signal: AbortSignal,
  onEvent: (event: EventSourceMessage) => void,
): Promise<void> {
  const parser = createParser({ onEvent });
  const { body } = await sendRequest(path, { signal });
  const reader = body!.pipeThrough(new TextDecoderStream()).getReader();
  const closeStream = () => reader.cancel().catch(() => {});
  try {
    for (;;) {
      // A connection that is lost without a reset, as after a network change, never fails.
      const timer = setTimeout(closeStream, EVENT_STREAM_TIMEOUT_MS);
      const chunk = await reader.read().catch(() => null);
      clearTimeout(timer);
      if (!chunk || chunk.done) return;
      parser.feed(chunk.value);
    }
  } finally {
    closeStream();
  }
}
