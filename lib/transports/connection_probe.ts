// A probe is `GET /v1/models`. Sent on a new connection, it completes every part of the setup.
import { setTimeout as sleep } from "node:timers/promises";
import { CLOSE_GRACE_MS, type ConnectionClass, type ControlRequest } from "./connection.ts";
import { resolveControlUrl } from "../protocols/endpoint_url.ts";
import { createControlRequest, openConnection, sendOnConnection } from "./control_request.ts";
import { SocketConnection } from "./socket_connection.ts";
import type { HeaderMap } from "./transport.ts";

export const PROBE_TIMEOUT_MS = 2000;
/** A smaller latency difference between two probes is noise. */
const MIN_SETUP_MS = 5;
const TRIAL_COUNT = 3;

export interface ConnectionTraits {
  /** Whether a connection stays open after a probe. */
  isPersistent: boolean;
  /** The setup time that remains after a connection's `onOpen`. */
  remainingSetupMs: number;
}

/** `url` is that of the benchmark requests. */
export function createProbe(url: URL, headers: HeaderMap): ControlRequest {
  return createControlRequest("GET", new URL(resolveControlUrl(url.href, "/v1/models")), headers);
}

/** Times one probe on a new socket (`coldMs`) and one after setup (`warmMs`). NaN on failure. */
export async function runProbeTrial(
  probe: ControlRequest,
  ConnectionType: ConnectionClass = SocketConnection,
): Promise<{ isPersistent: boolean; coldMs: number; warmMs: number }> {
  const trial = { isPersistent: false, coldMs: NaN, warmMs: NaN };
  using stack = new DisposableStack();
  const createSignal = (): AbortSignal => AbortSignal.timeout(PROBE_TIMEOUT_MS);
  const openSocket = async () => {
    const opened = await openConnection(ConnectionType, probe.url, createSignal());
    return "outcome" in opened ? undefined : stack.adopt(opened, () => opened.close());
  };
  const first = await openSocket();
  // The traits of an unreachable engine are unknown, so probing stays enabled.
  if (!first) return { ...trial, isPersistent: true };
  const cold = await sendOnConnection(first, probe, createSignal());
  // Further probes would count against the engine's rate limit.
  if (cold.status === 429) return trial;
  trial.coldMs = cold.latencyMs;
  if (Number.isNaN(trial.coldMs)) return trial;
  if (!first.isClosed) await sleep(CLOSE_GRACE_MS);
  const second = first.isClosed ? await openSocket() : first;
  if (second !== first) await sleep(trial.coldMs);
  if (!second || second.isClosed) return trial;
  const { latencyMs, failure, status } = await sendOnConnection(second, probe, createSignal());
  if (status === 429) return trial;
  return { ...trial, warmMs: latencyMs, isPersistent: second === first && !failure };
}

/**
 * Detects a tunnel or TCP proxy (`ssh -L`, `kubectl port-forward`), which accepts a socket before it
 * connects to the engine. Every cold probe must be slower than every warm one.
 */
export async function measureSocketTraits(
  probe: ControlRequest,
  ConnectionType: ConnectionClass,
): Promise<ConnectionTraits> {
  let [minColdMs, maxWarmMs, isPersistent] = [Infinity, 0, true];
  for (let index = 0; index < TRIAL_COUNT; index++) {
    const trial = await runProbeTrial(probe, ConnectionType);
    minColdMs = Math.min(minColdMs, trial.coldMs);
    maxWarmMs = Math.max(maxWarmMs, trial.warmMs);
    isPersistent &&= trial.isPersistent;
    if (!(minColdMs - maxWarmMs >= MIN_SETUP_MS)) return { isPersistent, remainingSetupMs: 0 };
  }
  return { isPersistent, remainingSetupMs: minColdMs - maxWarmMs };
}
