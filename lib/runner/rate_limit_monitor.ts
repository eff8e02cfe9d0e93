import type { RateLimitCounts } from "../executor/step_messages.ts";

/** Fewer 429 responses never stop a step. */
const MIN_LIMITED_COUNT = 10;
const WINDOW_MS = 5000;

type Totals = Pick<RateLimitCounts, "sent" | "limited">;

/** Detects that most of a step's requests get HTTP 429, overall or in the last 5 to 10 s. */
export class RateLimitMonitor {
  readonly #countsByShard = new Map<number, RateLimitCounts>();
  /** The totals at the start of the step, of the previous window and of the current window. */
  readonly #snapshots: Totals[] = Array(3).fill({ sent: 0, limited: 0 });
  #windowEndMs = 0;

  constructor(readonly shardCount: number) {}

  /** Returns whether the step must stop. `counts` is cumulative. */
  addCounts(shardIndex: number, counts: RateLimitCounts, nowMs: number): boolean {
    this.#countsByShard.set(shardIndex, counts);
    if (this.#countsByShard.size < this.shardCount) return false;
    const totals = { sent: 0, limited: 0 };
    for (const { sent, limited } of this.#countsByShard.values()) {
      totals.sent += sent;
      totals.limited += limited;
    }
    if (nowMs >= this.#windowEndMs) {
      this.#snapshots.splice(1, 2, this.#snapshots[2], totals);
      this.#windowEndMs = nowMs + WINDOW_MS;
    }
    // Requests in flight count as sent, because a 429 ends sooner than a reply.
    return this.#snapshots.slice(0, 2).some(({ sent, limited }) =>
      totals.limited - limited >= MIN_LIMITED_COUNT &&
      2 * (totals.limited - limited) > totals.sent - sent
    );
  }
}
