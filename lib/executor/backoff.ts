import { setTimeout as sleep } from "node:timers/promises";
import type { ResponseHandler } from "./response_handler.ts";

export const TOO_MANY_REQUESTS = 429;
/** A longer `Retry-After` indicates an exhausted quota, and ends the run. */
export const MAX_RETRY_AFTER_MS = 60_000;
const INITIAL_DELAY_MS = 1000;
const MAX_DELAY_MS = 32_000;

/** The delay that one engine's rate limit imposes on one shard. No request is ever resent. */
export class Backoff {
  #resumeAtMs = 0;
  #delayMs = 0;
  #lastIncreaseMs = -Infinity;

  /** Returns how long the slot of an ended request must stay idle: 0 unless it was throttled. */
  addResponse(
    { status, retryAfterMs, sentAt }: Pick<ResponseHandler, "status" | "retryAfterMs" | "sentAt">,
    nowMs: number,
  ): number {
    if (status === 200) this.#delayMs = 0;
    if (status !== TOO_MANY_REQUESTS && !retryAfterMs) return 0;
    // The requests of one burst double the delay once.
    if (!retryAfterMs && (this.#delayMs === 0 || sentAt! > this.#lastIncreaseMs)) {
      this.#delayMs = Math.min(2 * this.#delayMs || INITIAL_DELAY_MS, MAX_DELAY_MS);
      this.#lastIncreaseMs = nowMs;
    }
    const delayMs = Math.min(retryAfterMs || this.#delayMs, MAX_RETRY_AFTER_MS);
    this.#resumeAtMs = Math.max(this.#resumeAtMs, nowMs + delayMs);
    return delayMs;
  }

  getRemainingMs(): number {
    return this.#resumeAtMs - performance.now();
  }

  /** Resolves when every delay has expired, or when `signal` aborts. */
  async waitUntilExpired(signal: AbortSignal): Promise<void> {
    const remainingMs = this.getRemainingMs();
    if (remainingMs > 0) await sleep(remainingMs, undefined, { signal }).catch(() => {});
  }
}
