const BLOCK_TOKENS = 16;

/** The simulator counts each whitespace-separated word as one token. */
export interface TokenizedPrompt {
  tokenCount: number;
  /** For each complete block, the hash of the prefix that ends with it. */
  blockHashes: number[];
}

export function tokenizePrompt(text: string): TokenizedPrompt {
  const blockHashes: number[] = [];
  let [tokenCount, lowHash, highHash] = [0, 0, 0];
  for (let index = 0, isInWord = false; index <= text.length; index++) {
    const code = text.charCodeAt(index);
    if (code > 32) {
      lowHash = Math.imul(lowHash ^ code, 0x01000193);
      highHash = Math.imul(highHash + code, 0x85ebca6b) ^ (highHash >>> 15);
    } else if (isInWord && ++tokenCount % BLOCK_TOKENS === 0) {
      blockHashes.push((highHash >>> 11) * 2 ** 32 + (lowHash >>> 0));
    }
    isInWord = code > 32;
  }
  return { tokenCount, blockHashes };
}

/** An LRU cache of prompt blocks. */
export class PrefixCache {
  /** In insertion order, so the first element is the least recently used. */
  readonly #blockHashes = new Set<number>();

  constructor(readonly capacityTokens: number) {}

  /** Caches the prompt, and returns the number of leading tokens that were already cached. */
  insertPrompt({ blockHashes }: TokenizedPrompt): number {
    const firstMissIndex = blockHashes.findIndex((block) => !this.#blockHashes.has(block));
    // Reverse order makes a block be evicted before its prefix, without which it cannot be hit.
    for (const block of blockHashes.toReversed()) {
      this.#blockHashes.delete(block);
      this.#blockHashes.add(block);
    }
    for (const oldest of this.#blockHashes) {
      if (this.#blockHashes.size * BLOCK_TOKENS <= this.capacityTokens) break;
      this.#blockHashes.delete(oldest);
    }
    return (firstMissIndex < 0 ? blockHashes.length : firstMissIndex) * BLOCK_TOKENS;
  }

  clear(): void {
    this.#blockHashes.clear();
  }
}
