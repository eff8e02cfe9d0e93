// Exact order statistics of many durations, in memory that does not grow with their number.
import { Column } from "../util/column.ts";
import { countAtMost } from "../util/percentile.ts";

/** Fewer values take less memory in a list than as counts. */
const MAX_LISTED_COUNT = 65_536;
/** Durations below about one second are counted by their value in microseconds. */
const MAX_COUNTED_MICROSECONDS = 2 ** 20;

/** Returns -1 unless `ms` is a whole number of microseconds within the counted range. */
function getCountIndex(ms: number): number {
  const index = Math.round(ms * 1000);
  return index >= 0 && index < MAX_COUNTED_MICROSECONDS && Math.abs(ms * 1000 - index) < 1e-6
    ? index
    : -1;
}

/** A multiset of durations in ms. Request records round them to 1 µs, so many are equal. */
export class DurationTally {
  readonly listed: Column = new Column();
  /** By microsecond, of the values that are not `listed`. Its unused pages take no memory. */
  counts: Uint32Array | undefined;
  /** `counts` is 0 from this index on. */
  countsEndIndex = 0;

  push(ms: number): void {
    const index = this.listed.length < MAX_LISTED_COUNT ? -1 : getCountIndex(ms);
    if (index < 0) return this.listed.push(ms);
    (this.counts ??= new Uint32Array(MAX_COUNTED_MICROSECONDS))[index]++;
    if (index >= this.countsEndIndex) this.countsEndIndex = index + 1;
  }
}

/** Adds `sign` to `counts` for each value that it covers, and returns the others in ascending order. */
function mergeTallies(tallies: DurationTally[], sign: number, counts: Int32Array): Float64Array {
  const others = new Float64Array(tallies.reduce((sum, { listed }) => sum + listed.length, 0));
  let otherCount = 0;
  for (const tally of tallies) {
    for (let index = 0; index < tally.countsEndIndex; index++) {
      if (tally.counts![index] > 0) counts[index] += sign * tally.counts![index];
    }
    for (let position = 0; position < tally.listed.length; position++) {
      const ms = tally.listed.at(position), index = getCountIndex(ms);
      if (index >= 0 && index < counts.length) counts[index] += sign;
      else others[otherCount++] = ms;
    }
  }
  return others.subarray(0, otherCount).sort();
}

/** The values of some tallies without those of others, read like a sorted array. */
export class SortedDurations {
  length = 0;
  /** Each run of equal values in ascending order, and the number of values up to and including it. */
  readonly #values = new Column();
  readonly #endRanks = new Column();

  /** Every value of `removed` must be in `added`. */
  constructor(added: DurationTally[], removed: DurationTally[] = []) {
    const endIndex = Math.max(0, ...[...added, ...removed].map((tally) => tally.countsEndIndex));
    const counts = new Int32Array(endIndex);
    const [others, excluded] = [mergeTallies(added, 1, counts), mergeTallies(removed, -1, counts)];
    for (let index = 0, otherIndex = 0, excludedIndex = 0; index <= endIndex; index++) {
      const ms = index < endIndex ? index / 1000 : Infinity;
      for (; otherIndex < others.length && others[otherIndex] < ms; otherIndex++) {
        if (others[otherIndex] === excluded[excludedIndex]) excludedIndex++;
        else this.#appendValue(others[otherIndex], 1);
      }
      if (index < endIndex && counts[index] > 0) this.#appendValue(ms, counts[index]);
    }
  }

  /** The value of rank `rank`, from 0; undefined outside the range. */
  at(rank: number): number | undefined {
    if (!(rank >= 0 && rank < this.length)) return undefined;
    return this.#values.at(countAtMost(this.#endRanks, rank));
  }

  /** The variance is that of a sample; NaN for fewer than two values. */
  computeMoments(): { mean: number; variance: number } {
    const sumValues = (getTerm: (ms: number) => number): number => {
      let sum = 0;
      for (
        let index = 0, rank = 0;
        index < this.#values.length;
        rank = this.#endRanks.at(index++)
      ) {
        sum += getTerm(this.#values.at(index)) * (this.#endRanks.at(index) - rank);
      }
      return sum;
    };
    const mean = sumValues((ms) => ms) / this.length;
    const squareSum = sumValues((ms) => (ms - mean) ** 2);
    return { mean, variance: this.length > 1 ? squareSum / (this.length - 1) : NaN };
  }

  #appendValue(ms: number, count: number): void {
    this.#values.push(ms);
    this.#endRanks.push(this.length += count);
  }
}
