const BLOCK_BYTES = 65_536;

/**
 * Gaps in order of insertion, as whole microseconds in base 128: 2 bytes up to 16 ms, and 3 up to
 * 2 s. A negative gap is stored as 0.
 */
export class GapSequence {
  readonly #blocks: Uint8Array[] = [];
  #offset = BLOCK_BYTES;

  push(ms: number): void {
    let value = Math.max(0, Math.min(Math.round(ms * 1000), Number.MAX_SAFE_INTEGER));
    for (; value >= 128; value = Math.floor(value / 128)) this.#writeByte(128 + value % 128);
    this.#writeByte(value);
  }

  /** Returns a function that reads the next gap, starting with the first. */
  createReader(): () => number {
    let blockIndex = 0, offset = 0;
    return () => {
      for (let value = 0, scale = 1;; scale *= 128) {
        if (offset === BLOCK_BYTES) {
          blockIndex++;
          offset = 0;
        }
        const byte = this.#blocks[blockIndex][offset++];
        value += (byte & 127) * scale;
        if (byte < 128) return value / 1000;
      }
    };
  }

  #writeByte(byte: number): void {
    if (this.#offset === BLOCK_BYTES) {
      this.#blocks.push(new Uint8Array(BLOCK_BYTES));
      this.#offset = 0;
    }
    this.#blocks[this.#blocks.length - 1][this.#offset++] = byte;
  }
}
