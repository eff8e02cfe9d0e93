import { CODE_DIGITS } from "../plan/probe_body.ts";

const ZERO = 0x30, BACKSLASH = 0x5c, LOWER_U = 0x75;

/** Finds the probes' codes in a reply that arrives in parts, without allocating or retaining it. */
export class CodeScanner {
  /** The value and the length of the current run of digits. */
  #value = 0;
  #digitCount = 0;
  #previousByte = 0;
  /** The remaining hex digits of a JSON `\u` escape. */
  #escapeLength = 0;

  /** `onCode` is called for each run of digits that starts with one of `codes`. */
  constructor(readonly codes: Set<number>, readonly onCode: (code: number) => void) {}

  scanBytes(bytes: Uint8Array, start: number, end: number): void {
    for (let offset = start; offset < end; offset++) {
      const byte = bytes[offset], digit = byte - ZERO;
      if (this.#escapeLength > 0) this.#escapeLength--;
      else if (digit >= 0 && digit <= 9) {
        if (++this.#digitCount <= CODE_DIGITS) this.#value = 10 * this.#value + digit;
        if (this.#digitCount === CODE_DIGITS && this.codes.has(this.#value)) {
          this.onCode(this.#value);
        }
      } else {
        this.#value = this.#digitCount = 0;
        if (byte === LOWER_U && this.#previousByte === BACKSLASH) this.#escapeLength = 4;
      }
      this.#previousByte = byte;
    }
  }
}

/** Bounds a step's summary. One foreign code is enough to fail the step. */
const MAX_REQUEST_INDEXES = 1000;

/** Collects the workload's requests of one step whose replies contain a probe's code. */
export class ForeignCodeMonitor {
  readonly #requestIndexes = new Set<number>();

  constructor(readonly codes: Set<number>) {}

  createScanner(requestIndex: number): CodeScanner {
    return new CodeScanner(this.codes, () => {
      if (this.#requestIndexes.size < MAX_REQUEST_INDEXES) this.#requestIndexes.add(requestIndex);
    });
  }

  listRequestIndexes(): number[] {
    return [...this.#requestIndexes];
  }
}
