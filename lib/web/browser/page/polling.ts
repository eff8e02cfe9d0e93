import { RunbindError } from "../../../util/error.ts";
import { waitMs } from "./controls.ts";

const POLL_INTERVAL_MS = 2000;
const RECONNECT_DELAY_MS = 1000;

/** Calls `poll` periodically, one call at a time, while the tab is visible and `signal` is live. */
export async function startPolling(signal: AbortSignal, poll: () => Promise<void>): Promise<void> {
  for (await waitMs(POLL_INTERVAL_MS); !signal.aborted; await waitMs(POLL_INTERVAL_MS)) {
    if (!document.hidden) await poll();
  }
}

/** Whether the service is unreachable, shutting down or overloaded, so that a retry may succeed. */
export function isTransientError(error: unknown): boolean {
  return error instanceof RunbindError && error.kind === "busy";
}

/** Repeats `request` until it succeeds or fails with an error that is not transient. */
export async function retryRequest<Result>(
  request: () => Promise<Result>,
  signal: AbortSignal,
  onRetry: () => void,
): Promise<Result> {
  for (;; await waitMs(RECONNECT_DELAY_MS)) {
    signal.throwIfAborted();
    try {
      return await request();
    } catch (error) {
      if (!isTransientError(error)) throw error;
      onRetry();
    }
  }
}

/** Returns a function that creates a signal, and aborts the one that it created before. */
export function createSignalSequence(parent: AbortSignal): () => AbortSignal {
  let controller = new AbortController();
  return () => {
    controller.abort();
    controller = new AbortController();
    return AbortSignal.any([parent, controller.signal]);
  };
}
