import type { ExternalSort } from "../util/external_sort.ts";
import { computePercentile } from "../util/percentile.ts";
import type { HistogramBin, TraceDistribution } from "../schema/inspection.ts";

const MAX_LINEAR_BINS = 12;

/** Returns the bin edges of a histogram. The last edge is greater than `max`. */
export type BinEdgeGenerator = (min: number, max: number) => number[];

/** For long-tailed distributions. All values below 1 share one bin. */
export const createPowerOfTwoEdges: BinEdgeGenerator = (min, max) => {
  const edges = min < 1 ? [Math.min(0, min), 1] : [2 ** Math.floor(Math.log2(min))];
  while (edges.at(-1)! <= max) edges.push(edges.at(-1)! * 2);
  return edges;
};

/** Bins of equal, round width, starting at 0. */
export const createLinearEdges: BinEdgeGenerator = (_min, max) => {
  const unit = 10 ** Math.floor(Math.log10((max || 1) / MAX_LINEAR_BINS));
  const step = [1, 2, 3, 5, 10, 20].find((size) => size * unit * MAX_LINEAR_BINS > (max || 1))! *
    unit;
  const edges = [0];
  while (edges.at(-1)! <= max) edges.push(Number((edges.length * step).toPrecision(12)));
  return edges;
};

const PERCENTS = [50, 90, 99];

/** The exact distribution of the values; null if there are none. */
export function summarizeValues(
  values: ExternalSort,
  createEdges: BinEdgeGenerator,
): TraceDistribution | null {
  const { count, min, max } = values;
  if (count === 0) return null;
  const edges = createEdges(min, max);
  const histogram: HistogramBin[] = edges.slice(1).map((to, index) => ({
    from: edges[index],
    to,
    count: 0,
  }));
  // Only the two values adjacent to each percentile are kept.
  const lowRanks = PERCENTS.map((percent) => Math.floor((count - 1) * percent / 100));
  const ranks = [...new Set(lowRanks.flatMap((rank) => [rank, rank + 1])), Infinity];
  const retained: Record<number, number> = {};
  const sorted = { length: count, at: (rank: number) => retained[rank] };
  let [sum, binIndex, rank, retainedCount] = [0, 0, 0, 0];
  values.forEach((value) => {
    while (value >= histogram[binIndex].to) binIndex++;
    histogram[binIndex].count++;
    sum += value;
    if (rank++ === ranks[retainedCount]) retained[ranks[retainedCount++]] = value;
  });
  const [p50, p90, p99] = PERCENTS.map((percent) => computePercentile(sorted, percent));
  return { count, mean: sum / count, min, p50, p90, p99, max, histogram };
}
