import { hashNumber, hashText, mix32 } from "./random.ts";
import { SpillColumn } from "./spill_column.ts";

/** A string or a safe integer. */
type Scalar = string | number;

/** Field offsets within an entry. `NEXT` is the 1-based index of the bucket's next entry. */
const NEXT = 0, HASH = 1, KEY = 2, VALUE = 3, STRIDE = 4;

const MAX_BUCKET_COUNT = 2 ** 22;

/** A double holds three UTF-16 code units exactly. */
function packCodeUnits(text: string, index: number): number {
  const second = index + 1 < text.length ? text.charCodeAt(index + 1) : 0;
  const third = index + 2 < text.length ? text.charCodeAt(index + 2) : 0;
  return text.charCodeAt(index) + second * 2 ** 16 + third * 2 ** 32;
}

function getFilterMask(hash: number): number {
  const bits = mix32(hash + 1);
  return 1 << (bits & 31) | 1 << (bits >> 5 & 31);
}

/**
 * A chained hash map whose entries spill to temporary files. Only the buckets (at most 32 MiB) stay
 * in memory, each with a 32-bit Bloom filter that resolves most lookups of an absent key.
 */
export class SpillMap<Key extends Scalar, Value extends Scalar> {
  /**
   * A number is stored as is, a string as its offset in `#strings` plus 0.5. NaN is a tombstone.
   */
  readonly #entries: SpillColumn;
  readonly #strings: SpillColumn;
  /** Two words per bucket: the 1-based index of its newest entry, and its Bloom filter. */
  #buckets = new Int32Array(2 * 16);
  /** Caches the last lookup, since `set` usually follows `get` with the same key. */
  #lastKey?: Key;
  #lastHash = 0;
  #lastOffset = -1;

  constructor(maxCacheBytes = 16 << 20) {
    this.#entries = new SpillColumn(maxCacheBytes / 2);
    this.#strings = new SpillColumn(maxCacheBytes / 2);
  }

  get(key: Key): Value | undefined {
    const offset = this.#findOffset(key);
    return offset < 0 ? undefined : this.#decodeScalar(this.#entries.at(offset + VALUE)) as Value;
  }

  has(key: Key): boolean {
    return this.get(key) !== undefined;
  }

  set(key: Key, value: Value): void {
    const entries = this.#entries;
    const offset = this.#findOffset(key);
    if (offset >= 0) {
      if (this.#equalsScalar(entries.at(offset + VALUE), value)) return;
      return entries.set(offset + VALUE, this.#encodeScalar(value));
    }
    this.#lastOffset = entries.length;
    entries.push(this.#linkEntry(entries.length, this.#lastHash));
    entries.push(this.#lastHash);
    entries.push(this.#encodeScalar(key));
    entries.push(this.#encodeScalar(value));
    const bucketCount = this.#buckets.length / 2;
    if (entries.length / STRIDE <= 2 * bucketCount || bucketCount === MAX_BUCKET_COUNT) return;
    this.#buckets = new Int32Array(2 * 8 * bucketCount);
    for (let i = 0; i < entries.length; i += STRIDE) {
      entries.set(i + NEXT, this.#linkEntry(i, entries.at(i + HASH)));
    }
  }

  delete(key: Key): void {
    const offset = this.#findOffset(key);
    if (offset >= 0) this.#entries.set(offset + VALUE, NaN);
  }

  /** Visits the entries in the order in which their keys were first set. */
  forEach(visit: (value: Value, key: Key) => void): void {
    for (let offset = 0; offset < this.#entries.length; offset += STRIDE) {
      const value = this.#decodeScalar(this.#entries.at(offset + VALUE));
      if (value === undefined) continue;
      visit(value as Value, this.#decodeScalar(this.#entries.at(offset + KEY)) as Key);
    }
  }

  [Symbol.dispose](): void {
    this.#entries[Symbol.dispose]();
    this.#strings[Symbol.dispose]();
    this.#buckets.buffer.transfer(0);
    this.#buckets = new Int32Array(0);
  }

  /** Makes an entry the head of its bucket, and returns the previous head. */
  #linkEntry(offset: number, hash: number): number {
    const slot = hash << 1 & this.#buckets.length - 1;
    const next = this.#buckets[slot];
    this.#buckets[slot] = offset / STRIDE + 1;
    this.#buckets[slot + 1] |= getFilterMask(hash);
    return next;
  }

  #findOffset(key: Key): number {
    if (key === this.#lastKey) return this.#lastOffset;
    const entries = this.#entries;
    const hash = (typeof key === "string" ? hashText(0, key) : hashNumber(0, key)) | 0;
    const slot = hash << 1 & this.#buckets.length - 1;
    const mask = getFilterMask(hash);
    let offset = ((this.#buckets[slot + 1] & mask) === mask ? this.#buckets[slot] - 1 : -1) *
      STRIDE;
    while (
      offset >= 0 &&
      !(entries.at(offset + HASH) === hash && this.#equalsScalar(entries.at(offset + KEY), key))
    ) offset = (entries.at(offset + NEXT) - 1) * STRIDE;
    this.#lastKey = key;
    this.#lastHash = hash;
    return this.#lastOffset = offset;
  }

  #encodeScalar(scalar: Scalar): number {
    if (typeof scalar === "number") return scalar;
    const stored = this.#strings.length + 0.5;
    this.#strings.push(scalar.length);
    for (let i = 0; i < scalar.length; i += 3) this.#strings.push(packCodeUnits(scalar, i));
    return stored;
  }

  #equalsScalar(stored: number, scalar: Scalar): boolean {
    if (typeof scalar === "number") return stored === scalar;
    let offset = stored - 0.5;
    if (stored % 1 !== 0.5 || this.#strings.at(offset) !== scalar.length) return false;
    for (let i = 0; i < scalar.length; i += 3) {
      if (this.#strings.at(++offset) !== packCodeUnits(scalar, i)) return false;
    }
    return true;
  }

  #decodeScalar(stored: number): Scalar | undefined {
    if (Number.isInteger(stored)) return stored;
    if (Number.isNaN(stored)) return undefined;
    let offset = stored - 0.5;
    const length = this.#strings.at(offset);
    let text = "";
    while (text.length < length) {
      const units = this.#strings.at(++offset);
      text += String.fromCharCode(units, units >>> 16, units / 2 ** 32);
    }
    return text.slice(0, length);
  }
}
