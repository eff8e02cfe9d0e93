import { mix32 } from "../util/random.ts";
import type { HashId } from "../schema/trace_row.ts";
import { toHashIdNumber } from "./hash_id_store.ts";

/** Above this many distinct blocks, the fraction is an estimate. */
const MAX_EXACT_BLOCKS = 2 ** 20;

/**
 * Computes the fraction of input tokens that would hit an unlimited prefix cache. A block is reused
 * only if all preceding blocks match, so its key is a 64-bit hash of its prefix. Above `maxSize`
 * distinct prefixes, one in `stride` is tracked and weighted by `stride`. The estimate counts first
 * occurrences, since a count of hits would depend on a few frequent prefixes.
 */
export class PrefixReuse {
  /** An open-addressed set, two words per prefix, at most half full. A `Set` would box each key. */
  private slots = new Int32Array(64);
  private size = 0;
  private stride = 1;
  private tokens = 0;
  private newTokens = 0;

  constructor(private readonly blockSize: number, private readonly maxSize = MAX_EXACT_BLOCKS) {}

  /** Counts one prompt. Without `hashIds`, all its tokens are new. Returns its reused tokens. */
  add(hashIds: ArrayLike<HashId> | undefined, inputTokens: number): number {
    const { blockSize, newTokens: earlierNewTokens } = this;
    const blockCount = Math.min(hashIds?.length ?? 0, Math.ceil(inputTokens / blockSize));
    this.tokens += inputTokens;
    this.newTokens += Math.max(0, inputTokens - blockCount * blockSize);
    let high = 1;
    let low = 2;
    for (let index = 0; index < blockCount; index++) {
      const id = toHashIdNumber(hashIds![index]);
      high = mix32(high ^ id) + low | 0;
      low = mix32((low ^ Math.floor(id / 2 ** 32)) + high + 0x3c6ef372) | 0;
      if ((low & (this.stride - 1)) !== 0 || !this.insertPrefix(high, low)) continue;
      this.newTokens += this.stride * Math.min(blockSize, inputTokens - index * blockSize);
      while (this.size > this.maxSize || this.size * 4 > this.slots.length) this.rehashSlots();
    }
    return Math.max(0, inputTokens - (this.newTokens - earlierNewTokens));
  }

  /** Counts tokens that are known to repeat, such as the history resent by a later turn. */
  addReused(tokens: number): void {
    this.tokens += tokens;
  }

  getReuse(): { fraction: number; estimated: boolean } {
    const fraction = this.tokens === 0
      ? 0
      : Math.max(0, this.tokens - this.newTokens) / this.tokens;
    return { fraction, estimated: this.stride > 1 };
  }

  /** Returns whether the prefix is new. `high` is stored with bit 0 set, so 0 marks a free slot. */
  private insertPrefix(high: number, low: number): boolean {
    const { slots } = this;
    const mask = slots.length - 2;
    let index = high & mask;
    for (; slots[index] !== 0; index = (index + 2) & mask) {
      if (slots[index] === (high | 1) && slots[index + 1] === low) return false;
    }
    slots[index] = high | 1;
    slots[index + 1] = low;
    this.size++;
    return true;
  }

  private rehashSlots(): void {
    const oldSlots = this.slots;
    const isFull = this.size > this.maxSize;
    if (isFull) this.stride *= 2;
    this.slots = new Int32Array(isFull ? oldSlots.length : oldSlots.length * 2);
    this.size = 0;
    for (let index = 0; index < oldSlots.length; index += 2) {
      if (oldSlots[index] !== 0 && (oldSlots[index + 1] & (this.stride - 1)) === 0) {
        this.insertPrefix(oldSlots[index], oldSlots[index + 1]);
      }
    }
  }
}
