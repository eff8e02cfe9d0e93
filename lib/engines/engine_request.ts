import { extractErrorMessage } from "../protocols/error_message.ts";
import { resolveControlUrl, resolveRequestUrl } from "../protocols/endpoint_url.ts";
import type { Protocol } from "../protocols/protocol.ts";
import { createControlRequest, sendControlRequest } from "../transports/control_request.ts";
import { getRedactor } from "../transports/redactor.ts";
import { resolveTarget } from "../transports/secrets.ts";
import type { HeaderMap } from "../transports/transport.ts";

const REQUEST_TIMEOUT_MS = 5000;

export interface EngineEndpoint {
  endpoint: string;
  api?: Protocol["name"];
  headers: HeaderMap;
}

/** Has exactly one of the two fields. */
export interface EngineResponse {
  /** Not redacted, since a key such as "1234" would corrupt numbers. Redact what is stored. */
  text?: string;
  error?: string;
}

/** Sends an unmeasured request to `path` under the engine's root. Never throws. */
export async function sendEngineRequest(
  { endpoint, api = "chat", headers }: EngineEndpoint,
  path: string,
  options: { method?: string; signal?: AbortSignal; timeoutMs?: number } = {},
): Promise<EngineResponse> {
  const { method = "GET", signal, timeoutMs = REQUEST_TIMEOUT_MS } = options;
  const timeout = AbortSignal.timeout(timeoutMs);
  const target = resolveTarget(resolveControlUrl(resolveRequestUrl(endpoint, api), path), headers);
  const { status, text, failure } = await sendControlRequest(
    createControlRequest(method, new URL(target.url), target.headers),
    signal ? AbortSignal.any([timeout, signal]) : timeout,
  );
  if (!failure && status < 300) return { text };
  if (timeout.aborted) return { error: `no response within ${timeoutMs / 1000} s` };
  const error = failure
    ? [failure.message, failure.engineText].filter(Boolean).join(": ")
    : `HTTP ${status}: ${extractErrorMessage(text)}`;
  return { error: getRedactor(headers).redactMessage(error) };
}

/** Undefined if the request failed or the body is not JSON. */
// deno-lint-ignore no-explicit-any
export function parseResponseJson({ text }: EngineResponse): any {
  try {
    return JSON.parse(text ?? "");
  } catch {
    return undefined;
  }
}
