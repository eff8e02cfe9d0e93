import { readWallClockMs } from "./libc.ts";

/** Clock readings that disagree by more than this indicate a step. */
const TOLERANCE_MS = 0.002;
/** The offset is measured again, up to `MAX_READ_COUNT` times, until it is this precise. */
const PRECISION_MS = 0.002;
const MAX_READ_COUNT = 16;

/**
 * Converts the kernel's timestamps, which are on the wall clock, to `performance.now()` times. NTP
 * slews both clocks alike, so their offset is constant until the wall clock is stepped.
 */
export class WallClock {
  /** Added to a kernel timestamp, gives a `performance.now()` time. */
  offsetMs = NaN;
  /** When the last step was detected. An earlier timestamp may have another offset. */
  steppedAt = -Infinity;
  /** The `performance.now()` time of the last `updateOffset`. */
  updatedAt = -Infinity;
  /** The offsets that agree with every reading since the last step. */
  #minOffsetMs = -Infinity;
  #maxOffsetMs = Infinity;

  constructor(readonly readTimeMs: () => number = readWallClockMs) {}

  updateOffset(): void {
    for (let count = 0; count < MAX_READ_COUNT; count++) {
      const before = performance.now();
      const wallClockMs = this.readTimeMs();
      this.updatedAt = performance.now();
      const minMs = before - wallClockMs, maxMs = this.updatedAt - wallClockMs;
      const isStep = minMs > this.#maxOffsetMs + TOLERANCE_MS ||
        maxMs < this.#minOffsetMs - TOLERANCE_MS;
      if (isStep) this.steppedAt = this.updatedAt;
      this.#minOffsetMs = isStep ? minMs : Math.max(minMs, this.#minOffsetMs);
      this.#maxOffsetMs = isStep ? maxMs : Math.min(maxMs, this.#maxOffsetMs);
      if (this.#maxOffsetMs - this.#minOffsetMs <= PRECISION_MS) break;
    }
    this.offsetMs = (this.#minOffsetMs + this.#maxOffsetMs) / 2;
  }

  /**
   * Converts a timestamp that was probably taken after `earliestAt`. Returns NaN if `timestampMs` is
   * NaN, or if the wall clock was stepped since `earliestAt`.
   */
  convertTimestamp(timestampMs: number, earliestAt: number): number {
    const timeMs = timestampMs + this.offsetMs;
    // Outside this range, the offset may have changed since it was last measured.
    if (!(timeMs >= earliestAt && timeMs <= this.updatedAt)) this.updateOffset();
    if (this.steppedAt >= earliestAt) return NaN;
    return Math.min(timestampMs + this.offsetMs, this.updatedAt);
  }
}
