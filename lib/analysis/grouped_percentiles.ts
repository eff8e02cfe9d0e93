import quickselect from "quickselect";
import { computePercentile } from "../util/percentile.ts";

/** More values are collected half at a time. */
const MAX_SINGLE_PASS_COUNT = 2 ** 20;

export interface GroupPercentiles {
  count: number;
  /** NaN for an empty group. */
  p50: number;
  p99: number;
  max: number;
}

/** Calls `visit` with each latency and its group's index. It must repeat the same calls each time. */
export type GroupedValues = (visit: (groupIndex: number, ms: number) => void) => void;

/** The p50 and the p99 in ms of `values` in µs, which are reordered. */
function selectPercentiles(values: Uint32Array | Float64Array): { p50: number; p99: number } {
  if (values.length === 0) return { p50: NaN, p99: NaN };
  // Only the ranks around each percentile are read, so the array need not be sorted.
  let startIndex = 0;
  const [p50, p99] = [50, 99].map((percent) => {
    const rank = (values.length - 1) * percent / 100;
    for (const index of [Math.floor(rank), Math.ceil(rank)]) {
      if (index < startIndex) continue;
      quickselect(values as unknown as number[], index, startIndex);
      startIndex = index + 1;
    }
    return Math.round(computePercentile(values, percent)) / 1000;
  });
  return { p50, p99 };
}

/** Exact to 1 µs, in linear time and about 2 bytes per value. NaN and unknown groups are ignored. */
export function computeGroupPercentiles(
  groupCount: number,
  visitValues: GroupedValues,
): GroupPercentiles[] {
  const counts = new Float64Array(groupCount), maxima = new Float64Array(groupCount);
  visitValues((group, ms) => {
    if (!(ms >= 0 && group >= 0 && group < groupCount)) return;
    counts[group]++;
    if (ms > maxima[group]) maxima[group] = ms;
  });
  const ArrayType = maxima.every((ms) => ms * 1000 < 2 ** 32 - 1) ? Uint32Array : Float64Array;
  const totalCount = counts.reduce((sum, count) => sum + count, 0);
  const valuesPerPass = totalCount > MAX_SINGLE_PASS_COUNT ? Math.ceil(totalCount / 2) : totalCount;
  // With room for one more group, the first of two passes collects at least half of the values.
  const buffer = new ArrayType(Math.min(totalCount, valuesPerPass + Math.max(0, ...counts)));
  const results: GroupPercentiles[] = [], offsets = new Float64Array(groupCount);
  // Each pass collects as many adjacent groups as the buffer holds.
  for (let first = 0, end = 0; first < groupCount; first = end) {
    for (
      let size = 0;
      end < groupCount && size + counts[end] <= buffer.length;
      size += counts[end++]
    ) {
      offsets[end] = size;
    }
    visitValues((group, ms) => {
      if (ms >= 0 && group >= first && group < end) {
        buffer[offsets[group]++] = Math.round(ms * 1000);
      }
    });
    for (let group = first; group < end; group++) {
      const values = buffer.subarray(offsets[group] - counts[group], offsets[group]);
      results.push({
        count: values.length,
        ...selectPercentiles(values),
        max: values.length > 0 ? Math.round(maxima[group] * 1000) / 1000 : NaN,
      });
    }
  }
  return results;
}
