import type { Protocol } from "../protocols/protocol.ts";
import { getProtocol } from "../protocols/registry.ts";
import { generateRandomHex } from "../util/random.ts";
import { BodyBuilder } from "../plan/body_builder.ts";
import { createRequestSource, type RunPlan } from "../plan/run_plan.ts";
import type { Backoff } from "./backoff.ts";
import type { CodeScanner } from "./code_scanner.ts";
import { ResponseHandler, type ResponseObserver } from "./response_handler.ts";
import { readPinnedCertificates } from "../transports/certificates.ts";
import { canUseSockets } from "../transports/runtime_settings.ts";
import { openTransportWithSecrets } from "../transports/secrets.ts";
import { createSocketTransport } from "../transports/socket_transport.ts";
import type { Failure, HeaderMap, Transport } from "../transports/transport.ts";

/** A stream that stays open this long after its finish reason is closed. */
const LINGER_TIMEOUT_MS = 200;

interface WarmUpOptions {
  headers?: HeaderMap;
  backoff?: Backoff;
  retainsText?: boolean;
  codeScanner?: CodeScanner;
  onResponse?(response: ResponseHandler["response"]): void;
}

/** A shard's state for one engine. */
export interface EngineTarget {
  engine: string;
  headers: HeaderMap;
  transport: Transport;
  backoff: Backoff;
}

export function sendWarmUpRequest(
  transport: Transport,
  protocol: Protocol,
  body: Uint8Array,
  signal: AbortSignal,
  { headers, backoff, retainsText = false, codeScanner, onResponse }: WarmUpOptions = {},
): Promise<Failure | undefined> {
  const { promise, resolve } = Promise.withResolvers<Failure | undefined>();
  const onTimeout = (): void => {
    abortRequest();
    handler.onEnd(0, { outcome: "timeout", message: "no response before the timeout" });
  };
  let lingerTimer: ReturnType<typeof setTimeout> | undefined;
  const observer: ResponseObserver = {
    getLagMs: () => 0,
    onFinishReason: () => lingerTimer = setTimeout(onTimeout, LINGER_TIMEOUT_MS),
    onEnd(handler) {
      clearTimeout(lingerTimer);
      signal.removeEventListener("abort", onTimeout);
      onResponse?.(handler.response);
      backoff?.addResponse(handler, performance.now());
      const failure = handler.getFailure();
      // The warm-up only checks that a request is accepted; the measured steps validate responses.
      const isAccepted = handler.response.finishReason || failure?.outcome === "empty_reply";
      resolve(isAccepted ? undefined : failure);
    },
  };
  const handler = new ResponseHandler(observer, protocol, retainsText, retainsText ? null : 0);
  handler.response.codeScanner = codeScanner;
  const abortRequest = transport.sendRequest(transport.encodeRequest(body, headers), handler);
  signal.addEventListener("abort", onTimeout);
  return promise;
}

/** Sends `requestCount` short requests concurrently. Returns the first failure if all failed. */
export async function sendWarmUpRequests(
  plan: RunPlan,
  { engine, headers, transport, backoff }: EngineTarget,
  requestCount: number,
  signal: AbortSignal,
): Promise<Failure | undefined> {
  const { api, url } = plan.targets[engine];
  // A separate salt keeps the measured prompts out of the engine's prefix cache.
  const builder = new BodyBuilder(plan, { engine, salt: generateRandomHex(8) });
  const sample = createRequestSource(plan.data).getRequest(0);
  // `fetch` does not expose whether a connection stays open, so one request uses a socket.
  // Its success must not hide that `fetch` rejects a pinned certificate.
  const socketTransport =
    plan.transport === "fetch" && canUseSockets(url) && !readPinnedCertificates(new URL(url))
      ? await openTransportWithSecrets(createSocketTransport, plan, engine, headers)
      : undefined;
  if (socketTransport) socketTransport.allowsProbes = false;
  const failures = await Promise.all(Array.from({ length: requestCount }, (_, index) => {
    const body = builder.buildWarmUpBody(sample, index);
    const sender = index === 0 && socketTransport || transport;
    return sendWarmUpRequest(sender, getProtocol(api, plan.manifest.workload), body, signal, {
      backoff,
    });
  }));
  if (socketTransport) {
    if (!failures[0]) await socketTransport.reserveConnections(1);
    transport.isKeepAliveConfirmed = socketTransport.isKeepAliveConfirmed;
    socketTransport.close();
  }
  if (failures.includes(undefined)) return undefined;
  // A rate limit hides the cause that the other responses state.
  return failures.find((failure) => failure!.message !== "HTTP 429") ?? failures[0];
}
