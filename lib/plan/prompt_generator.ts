import { encodeUtf8 } from "../util/hash.ts";
import { hashNumber, hashText, mix32 } from "../util/random.ts";
import { WORD_BYTES } from "./vocabulary.ts";

/** A synthetic prompt, made of blocks whose text depends only on their id and the salt. */
export interface PromptBlocks {
  /** A trace's hash ids and generated ids are separate namespaces. */
  from_trace: boolean;
  ids: number[];
  /** The length of each block except the last, which has the remainder of `tokens`. */
  block_size: number;
  tokens: number;
}

const POOL_WORD_COUNT = 1 << 15;
const PAGE_BITS = 9;
/** A block's first words encode its id, so that different blocks diverge within a few tokens. */
const ID_WORD_COUNT = 6;

const decoder = new TextDecoder();

export function getPromptByteLength(blocks: PromptBlocks): number {
  return blocks.tokens * WORD_BYTES - 1;
}

/** The number of leading blocks that are complete, equal, and followed by more text in both prompts. */
export function countSharedBlocks(a: PromptBlocks, b: PromptBlocks): number {
  if (a.from_trace !== b.from_trace || a.block_size !== b.block_size) return 0;
  const tokens = Math.min(a.tokens, b.tokens);
  const [idsA, idsB] = [a.ids, b.ids];
  const limit = Math.min(idsA.length, idsB.length, Math.ceil(tokens / a.block_size)) - 1;
  let count = 0;
  while (count < limit && idsA[count] === idsB[count]) count++;
  return count;
}

/** Generates prompts by copying from a pool of pseudorandom words seeded by the salt. */
export class PromptGenerator {
  readonly #vocabularyBytes: Uint8Array;
  readonly #vocabularySize: number;
  /** Two seeds for trace ids, two for generated ids, and one for the pool. */
  readonly #seeds: number[];
  readonly #pool = new Uint8Array(POOL_WORD_COUNT * WORD_BYTES);
  /** The pool is generated on demand, since a generator for warm-up requests reads few words. */
  readonly #isPageFilled = new Uint8Array(POOL_WORD_COUNT >> PAGE_BITS);
  #unfilledPageCount = this.#isPageFilled.length;
  #textBuffer = new Uint8Array(0);

  constructor(vocabulary: string[], salt: string) {
    this.#vocabularyBytes = encodeUtf8(`${vocabulary.join(" ")} `);
    this.#vocabularySize = vocabulary.length;
    this.#seeds = [0, 1, 2, 3, 4].map((seedIndex) => hashText(seedIndex, salt));
  }

  /**
   * Writes `getPromptByteLength(blocks)` bytes and a trailing space. None needs JSON escaping. The
   * bytes of the blocks before `blockIndex` are left unchanged.
   */
  writeBytes(blocks: PromptBlocks, target: Uint8Array, offset: number, blockIndex = 0): void {
    const { from_trace, ids, block_size } = blocks;
    const seedIndex = from_trace ? 0 : 2;
    let tokens = blocks.tokens - blockIndex * block_size;
    offset += blockIndex * block_size * WORD_BYTES;
    for (; blockIndex < ids.length; blockIndex++) {
      let remaining = blockIndex === ids.length - 1 ? tokens : Math.min(block_size, tokens);
      tokens -= remaining;
      const hashA = hashNumber(this.#seeds[seedIndex], ids[blockIndex]);
      const hashB = hashNumber(this.#seeds[seedIndex + 1], ids[blockIndex]);
      for (let index = 0; index < ID_WORD_COUNT && remaining > 0; index++, remaining--) {
        const byte = ((index < 4 ? hashA : hashB) >>> (8 * (index & 3))) & 255;
        this.#writeWord(
          target,
          offset,
          byte < this.#vocabularySize ? byte : byte % this.#vocabularySize,
        );
        offset += WORD_BYTES;
      }
      for (let start = (hashB >>> 16) % POOL_WORD_COUNT; remaining > 0; start = 0) {
        const count = Math.min(remaining, POOL_WORD_COUNT - start);
        if (this.#unfilledPageCount > 0) this.#fillPool(start, start + count);
        target.set(this.#pool.subarray(start * WORD_BYTES, (start + count) * WORD_BYTES), offset);
        offset += count * WORD_BYTES;
        remaining -= count;
      }
    }
  }

  generateText(blocks: PromptBlocks): string {
    const byteLength = getPromptByteLength(blocks);
    if (this.#textBuffer.length <= byteLength) this.#textBuffer = new Uint8Array(2 * byteLength);
    this.writeBytes(blocks, this.#textBuffer, 0);
    return decoder.decode(this.#textBuffer.subarray(0, Math.max(0, byteLength)));
  }

  #fillPool(startIndex: number, endIndex: number): void {
    for (let page = startIndex >> PAGE_BITS; page << PAGE_BITS < endIndex; page++) {
      if (this.#isPageFilled[page]) continue;
      this.#isPageFilled[page] = 1;
      this.#unfilledPageCount--;
      for (let index = page << PAGE_BITS; index >> PAGE_BITS === page; index++) {
        const wordIndex = mix32(this.#seeds[4] + index) % this.#vocabularySize;
        this.#writeWord(this.#pool, index * WORD_BYTES, wordIndex | 0);
      }
    }
  }

  /** The copy is unrolled for `WORD_BYTES`, since it runs six times per block. */
  #writeWord(target: Uint8Array, offset: number, wordIndex: number): void {
    const words = this.#vocabularyBytes, start = wordIndex * WORD_BYTES;
    target[offset] = words[start];
    target[offset + 1] = words[start + 1];
    target[offset + 2] = words[start + 2];
    target[offset + 3] = words[start + 3];
    target[offset + 4] = words[start + 4];
  }
}

/** Returns a one-block prompt that shares no prefix with the prompt of another `id`. */
export function createUniqueBlock(id: number, tokens: number): PromptBlocks {
  return { from_trace: false, ids: [id], block_size: tokens, tokens };
}
