import type { Subscription } from "@nats-io/transport-node";
import { getEpochMs } from "../util/clock.ts";
import type { RunNamespace } from "./run_namespace.ts";

const SAMPLE_COUNT = 12;
const REQUEST_TIMEOUT_MS = 2000;

/** A worker's clock is `offsetMs` ± `uncertaintyMs` ahead of the coordinator's. */
export interface ClockOffset {
  offsetMs: number;
  uncertaintyMs: number;
}

/** Outside the run's stream, because storing the messages would lengthen the round trip. */
function getClockSubject({ runId }: RunNamespace, address: string): string {
  return `runbind.clock.${runId}.${address}`;
}

/**
 * Returns the equivalent of `getEpochMs` in a thread that starts now. The calling thread's time
 * origin may be days old, and excludes every wall clock adjustment since then.
 */
export function createThreadEpochClock(): () => number {
  const epochMs = Number(Temporal.Now.instant().epochNanoseconds / 1000n) / 1000;
  const originMs = epochMs - performance.now();
  return () => originMs + performance.now();
}

export function serveClockRequests(
  namespace: RunNamespace,
  address: string,
  getTimeMs: () => number,
): Subscription {
  return namespace.nats.subscribe(getClockSubject(namespace, address), {
    callback: (error, request) => void (error || request.respond(String(getTimeMs()))),
  });
}

/**
 * The worker reads its clock at some point in a round trip, so the midpoint of the shortest round
 * trip has an error of at most half its duration, even if the two directions differ in latency.
 */
export async function measureClockOffset(
  namespace: RunNamespace,
  address: string,
): Promise<ClockOffset> {
  const subject = getClockSubject(namespace, address);
  let best = { offsetMs: NaN, uncertaintyMs: Infinity };
  for (let index = 0; index < SAMPLE_COUNT; index++) {
    const sentAtMs = getEpochMs();
    const response = await namespace.nats.request(subject, "", { timeout: REQUEST_TIMEOUT_MS });
    const uncertaintyMs = (getEpochMs() - sentAtMs) / 2;
    if (uncertaintyMs >= best.uncertaintyMs) continue;
    best = { offsetMs: Number(response.string()) - sentAtMs - uncertaintyMs, uncertaintyMs };
  }
  return best;
}
