import type { Sample, SampleAccumulator } from "./sample_accumulator.ts";

/** Assigns each request to one of `count` groups, or to none with an index outside that range. */
export interface Grouping {
  count: number;
  getIndex(sample: Sample): number;
}

/** For each group, the values of `getValue` without NaN, in ascending order. */
export function collectGroupValues(
  repeats: SampleAccumulator[],
  { count, getIndex }: Grouping,
  getValue: (sample: Sample) => number,
): Float64Array[] {
  function visitValues(visit: (index: number, value: number) => void): void {
    for (const samples of repeats) {
      samples.forEach((sample) => {
        const index = getIndex(sample), value = getValue(sample);
        if (index >= 0 && index < count && !Number.isNaN(value)) visit(index, value);
      });
    }
  }
  const lengths = new Array<number>(count).fill(0);
  visitValues((index) => lengths[index]++);
  const groups = lengths.map((length) => new Float64Array(length));
  visitValues((index, value) => groups[index][--lengths[index]] = value);
  return groups.map((values) => values.sort());
}

/** For each group, the sum of `getValue` and the number of its values, both without NaN. */
export function sumGroupValues(
  repeats: SampleAccumulator[],
  { count, getIndex }: Grouping,
  getValue: (sample: Sample) => number,
): { sum: number; count: number }[] {
  const totals = Array.from({ length: count }, () => ({ sum: 0, count: 0 }));
  for (const samples of repeats) {
    samples.forEach((sample) => {
      const total = totals[getIndex(sample)], value = getValue(sample);
      if (!total || Number.isNaN(value)) return;
      total.sum += value;
      total.count++;
    });
  }
  return totals;
}
