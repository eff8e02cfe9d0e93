/** Values in ascending order: an array, or a compressed form of one. */
export interface SortedValues {
  length: number;
  at(rank: number): number | undefined;
}

/** Linear interpolation at (n − 1)·p, for a percent from 0 to 100. NaN without samples. */
export function computePercentile(sorted: SortedValues, percent: number): number {
  const rank = (sorted.length - 1) * percent / 100;
  const low = sorted.at(Math.floor(rank))!;
  return low + (sorted.at(Math.ceil(rank))! - low) * (rank % 1);
}

/** The number of values that are less than `limit`, or also equal to it, by binary search. */
export function countBelow(sorted: SortedValues, limit: number, isInclusive = false): number {
  // Indexing is several times faster than `at`, which is polymorphic here.
  const array = sorted instanceof Float64Array ? sorted : undefined;
  let low = 0, high = sorted.length;
  while (low < high) {
    const middle = Math.floor((low + high) / 2);
    const value = array ? array[middle] : sorted.at(middle)!;
    if (value < limit || isInclusive && value === limit) low = middle + 1;
    else high = middle;
  }
  return low;
}

export function countAtMost(sorted: SortedValues, limit: number): number {
  return countBelow(sorted, limit, true);
}
