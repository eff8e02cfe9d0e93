import TinyQueue from "tinyqueue";
import { SpillColumn } from "./spill_column.ts";

/** Sorts numbers in bounded memory, by external merge sort. */
export class ExternalSort {
  count = 0;
  min = Infinity;
  max = -Infinity;
  readonly #buffer: Float64Array;
  #bufferedCount = 0;
  /** Consecutive sorted runs of (value, occurrence count) pairs. */
  readonly #runs = new SpillColumn(4 << 20);
  readonly #runEnds: number[] = [];

  constructor(runLength = 2 ** 20) {
    this.#buffer = new Float64Array(runLength);
  }

  /** Ignores NaN. */
  add(value: number): void {
    if (Number.isNaN(value)) return;
    if (this.#bufferedCount === this.#buffer.length) this.#flushBuffer();
    this.#buffer[this.#bufferedCount++] = value;
    this.count++;
    if (value < this.min) this.min = value;
    if (value > this.max) this.max = value;
  }

  /** Calls `visit` with each value, in ascending order. */
  forEach(visit: (value: number) => void): void {
    if (this.#runEnds.length === 0) {
      return this.#buffer.subarray(0, this.#bufferedCount).sort().forEach((value) => visit(value));
    }
    if (this.#bufferedCount > 0) this.#flushBuffer();
    const runs = this.#runs;
    const cursors = this.#runEnds.map((end, runIndex) => {
      const offset = this.#runEnds[runIndex - 1] ?? 0;
      return { offset, end, value: runs.at(offset) };
    });
    const queue = new TinyQueue(cursors, (a, b) => a.value - b.value);
    for (let cursor; (cursor = queue.pop());) {
      const nextValue = queue.peek()?.value ?? Infinity;
      while (cursor.offset < cursor.end && (cursor.value = runs.at(cursor.offset)) <= nextValue) {
        for (let count = runs.at(cursor.offset + 1); count > 0; count--) visit(cursor.value);
        cursor.offset += 2;
      }
      if (cursor.offset < cursor.end) queue.push(cursor);
    }
  }

  [Symbol.dispose](): void {
    this.#runs[Symbol.dispose]();
  }

  #flushBuffer(): void {
    const sorted = this.#buffer.subarray(0, this.#bufferedCount).sort();
    for (let start = 0, end = 1; start < sorted.length; start = end++) {
      while (end < sorted.length && sorted[end] === sorted[start]) end++;
      this.#runs.push(sorted[start]);
      this.#runs.push(end - start);
    }
    this.#runEnds.push(this.#runs.length);
    this.#bufferedCount = 0;
  }
}
