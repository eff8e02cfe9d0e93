import { setImmediate } from "node:timers";

export interface Clock {
  now(): number;
  /** Schedules `callback` for `timeMs`, replacing the previous timer. It may fire early. */
  setTimer(timeMs: number, callback: () => void): void;
}

/** Timers fire up to this late, so the final interval before a due time is polled. */
const TIMER_SLACK_MS = 1;

export function createSystemClock(): Clock {
  let timer: ReturnType<typeof setTimeout> | undefined;
  let scheduledMs = NaN;
  let isPolling = false;
  let pendingCallback: () => void;
  const fireTimer = (): void => {
    scheduledMs = NaN;
    isPolling = false;
    pendingCallback();
  };
  return {
    now: () => performance.now(),
    setTimer(timeMs, callback) {
      pendingCallback = callback;
      if (isPolling || timeMs === scheduledMs) return;
      scheduledMs = timeMs;
      clearTimeout(timer);
      const delayMs = Math.floor(timeMs - performance.now() - TIMER_SLACK_MS);
      isPolling = delayMs < 1;
      if (isPolling) setImmediate(fireTimer);
      else if (delayMs < Infinity) timer = setTimeout(fireTimer, Math.min(delayMs, 2 ** 30));
    },
  };
}

/** Milliseconds since the epoch, on a monotonic clock that all threads share. */
export function getEpochMs(): number {
  return performance.timeOrigin + performance.now();
}
