import type { UncertainEvents } from "../schema/request_record.ts";
import type { TimingUncertainty } from "../transports/transport.ts";

/** Rounds up to the records' resolution, so that the result is still a bound. */
function roundUpMs(ms: number): number {
  return Math.ceil(ms * 1000) / 1000;
}

/**
 * Finds the output events of one response whose kernel timestamp may be late. A read has only the
 * timestamp of its last segment, which is exact for an event that ends the read.
 */
export class EventUncertainty {
  readonly ranges: UncertainEvents[] = [];
  #sendMs = 0;
  #eventCount = 0;
  /** The timestamp of the current read, and the index of its first output event. */
  #readAt = NaN;
  #readStartIndex = 0;

  /** How much the client may have added to the time from the send to the first output event. */
  get ttftMs(): number {
    return roundUpMs(this.#sendMs + (this.ranges[0]?.[0] === 0 ? this.ranges[0][2] : 0));
  }

  /**
   * Called after each part of a read is decoded. `eventCount` is the response's total of output
   * events, and `endsWithOutput` is whether the last of them ends that part.
   */
  addPart(
    source: TimingUncertainty,
    timeMs: number,
    eventCount: number,
    endsWithOutput: boolean,
  ): void {
    if (this.#eventCount === 0) this.#sendMs = source.sendUncertaintyMs;
    if (timeMs !== this.#readAt) {
      this.#readAt = timeMs;
      this.#readStartIndex = this.#eventCount;
    }
    this.#eventCount = eventCount;
    const startIndex = this.#readStartIndex;
    const count = eventCount - startIndex - (endsWithOutput && source.hasExactReadEnd ? 1 : 0);
    const uncertaintyMs = count > 0 ? roundUpMs(source.getReadUncertaintyMs()) : 0;
    if (uncertaintyMs === 0) return;
    const last = this.ranges.at(-1);
    if (last?.[0] !== startIndex) return void this.ranges.push([startIndex, count, uncertaintyMs]);
    last[1] = count;
    last[2] = Math.max(last[2], uncertaintyMs);
  }
}
