/**
 * An append-only array of doubles in shared memory. It grows by blocks of 2^`blockBits` elements,
 * which avoids the temporary copy that resizing an array needs.
 */
export class Column {
  constructor(
    readonly blocks: (Float64Array | undefined)[] = [],
    public length = 0,
    protected readonly blockBits = 14,
  ) {}

  push(value: number): void {
    this.#getBlock(this.length)[this.length++ & ((1 << this.blockBits) - 1)] = value;
  }

  at(index: number): number {
    return this.#getBlock(index)[index & ((1 << this.blockBits) - 1)];
  }

  /** The filled part of each block, in order. */
  getFilledBlocks(): Float64Array[] {
    return this.blocks.map((block, index) =>
      block!.subarray(0, this.length - (index << this.blockBits))
    );
  }

  /** Provides a block that is not in `blocks`. */
  protected loadBlock(_blockIndex: number): Float64Array {
    return new Float64Array(new SharedArrayBuffer(8 << this.blockBits));
  }

  #getBlock(index: number): Float64Array {
    const blockIndex = index < 2 ** 31
      ? index >> this.blockBits
      : Math.floor(index / (1 << this.blockBits));
    return this.blocks[blockIndex] ??= this.loadBlock(blockIndex);
  }
}

/** Restores the prototype of a column that was sent from another thread. */
export function reviveColumn({ blocks, length }: Pick<Column, "blocks" | "length">): Column {
  return new Column(blocks, length);
}
