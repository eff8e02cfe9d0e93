const SPACE = 32;
/** The typical and the minimum number of letters of a word per token. */
const TYPICAL_TOKEN_LETTERS = 7;
const MIN_TOKEN_LETTERS = 5;

export function roundMs(ms: number): number {
  return Math.round(ms * 1000) / 1000;
}

/** The arrival times and approximate sizes of one response's output events, without their text. */
export class OutputEvents {
  /** NaN until there is an event. */
  firstAt = NaN;
  lastAt = NaN;
  readonly gapsMs: number[] = [];
  /** For each event, an estimate of its tokens; exactly 1 if it is one word. */
  readonly tokenEstimates: number[] = [];
  /** The tokens that the text could hold beyond `tokenEstimates`. */
  extraTokenCapacity = 0;
  /** Runs of spaces: a lower bound on the token count, since a token rarely spans one. */
  separatorCount = 0;
  textBytes = 0;
  /** Events for tokens without text that follow the first output event. */
  textlessCount = 0;
  /** Also includes those before the first output event. */
  totalTextlessCount = 0;

  /** `bytes[start..end)` is the event's UTF-8 text. */
  addEvent(bytes: Uint8Array, start: number, end: number, timeMs: number): void {
    if (Number.isNaN(this.firstAt)) this.firstAt = timeMs;
    else this.gapsMs.push(roundMs(timeMs - this.lastAt));
    this.lastAt = timeMs;
    this.textBytes += end - start;

    let estimate = 0, capacity = 0, wordCount = 0, letterCount = 0, symbolCount = 0;
    for (let index = start, previous = -1; index < end; previous = bytes[index++]) {
      const byte = bytes[index];
      if (byte === SPACE) {
        if (previous !== SPACE) this.separatorCount++;
        letterCount = 0;
        continue;
      }
      if (previous === SPACE || previous < 0) wordCount++;
      if (byte >= 97 && byte <= 122) {
        if (letterCount % TYPICAL_TOKEN_LETTERS === 0) estimate++;
        if (letterCount++ % MIN_TOKEN_LETTERS === 0) capacity++;
        continue;
      }
      if (byte >= 0xc0 && byte < 0xe0) {
        // A two-byte letter, as in Cyrillic or Greek, counts double.
        if (letterCount % (TYPICAL_TOKEN_LETTERS + 1) === 0) estimate++;
        letterCount += 2;
        capacity += 2;
        index++;
        continue;
      }
      // Any other character usually starts a token, and each of its bytes can be one.
      capacity++;
      if (byte < 0x80 || byte >= 0xc0) estimate++;
      letterCount = byte >= 65 && byte <= 90 ? 1 : 0;
      if (letterCount === 0 && (byte < 48 || byte > 57)) symbolCount++;
    }
    // Two CJK characters are often one token.
    const isOneWord = symbolCount === 0 || (end - start <= 6 && bytes[end - 1] >= 0x80);
    if (wordCount <= 1 && isOneWord) estimate = 1;
    this.tokenEstimates.push(estimate);
    this.extraTokenCapacity += Math.max(0, capacity - estimate);
  }

  /** The sum of `tokenEstimates[start..end)`. */
  estimateTokens(start = 0, end: number = this.tokenEstimates.length): number {
    let sum = 0;
    for (let index = start; index < end; index++) sum += this.tokenEstimates[index];
    return sum;
  }

  /** The median time per estimated token after the first event; 0 with fewer than four events. */
  estimateTokenIntervalMs(): number {
    const intervals = Float64Array.from(
      this.gapsMs,
      (ms, index) => ms / this.tokenEstimates[index + 1],
    );
    return intervals.length < 3 ? 0 : intervals.sort()[(intervals.length - 1) >> 1];
  }
}
