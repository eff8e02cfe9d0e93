const MIN_BATCH_SIZE = 1024;

/**
 * Selects a prefix of the sorted order of a stream of items, in memory proportional to that prefix.
 * `findLastIndex` receives the sorted items and returns the index at which the prefix ends, or -1
 * if it is incomplete. Adding items must never move the end of a complete prefix to a later item.
 */
export class PrefixSelector<Item extends Key, Key = Item> {
  readonly #items: Item[] = [];
  #lastItem?: Item;
  #pruneAtLength = MIN_BATCH_SIZE;

  constructor(
    private readonly compare: (a: Key, b: Key) => number,
    private readonly findLastIndex: (sorted: Item[]) => number,
  ) {}

  /** Whether `item` is already known to sort after the prefix. */
  excludes(item: Key): boolean {
    return this.#lastItem !== undefined && this.compare(item, this.#lastItem) > 0;
  }

  add(item: Item): void {
    if (!this.excludes(item) && this.#items.push(item) >= this.#pruneAtLength) this.prune();
  }

  /** Whether the prefix is longer than `maxCount`. An excess of up to 5% may be missed. */
  exceeds(maxCount: number): boolean {
    return this.#items.length > 1.05 * maxCount && this.prune().length > maxCount;
  }

  /** Returns the prefix of the items added so far, in order, and drops the rest. */
  prune(): Item[] {
    const lastIndex = this.findLastIndex(this.#items.sort(this.compare));
    if (lastIndex >= 0 && lastIndex < this.#items.length) {
      this.#lastItem = this.#items[lastIndex];
      this.#items.length = lastIndex + 1;
    }
    this.#pruneAtLength = Math.ceil(1.5 * this.#items.length) + MIN_BATCH_SIZE;
    return this.#items;
  }
}
