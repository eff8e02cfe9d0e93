// Finds the level shifts in a series of runs: seeded binary segmentation proposes them, and a t-test
// between adjacent segments confirms each one.
import { computePercentile } from "../util/percentile.ts";
import { computeCriticalValue, computeMean, computeSum } from "./statistics.ts";

/** Fewer consecutive runs at another level are outliers. */
export const MIN_SEGMENT_LENGTH = 3;
/** A smaller shift is not reported, however significant it is. */
const MIN_RELATIVE_CHANGE = 0.02;
/** The probability of any false change in a series, divided among its positions. */
const FAMILY_ALPHA = 0.02;
/** In standard deviations of the noise. */
const CANDIDATE_THRESHOLD = 3;
const OUTLIER_LIMIT = 4;
const MAX_AUTOCORRELATION = 0.6;
const MAX_DEGREES = 200;
/** The median absolute difference of two independent standard normal values. */
const MEDIAN_NORMAL_DIFFERENCE = 0.9539;

export function computeMedian(values: number[]): number {
  return computePercentile(Float64Array.from(values).sort(), 50);
}

/** Estimates the noise's standard deviation from consecutive differences, which few shifts affect. */
function estimateNoise(values: number[]): number {
  const differences = values.slice(1).map((value, index) => Math.abs(value - values[index]));
  return computeMedian(differences) / MEDIAN_NORMAL_DIFFERENCE;
}

/** Clips each value to the running median, which follows a shift but not an isolated outlier. */
function clipOutliers(values: number[], limit: number): number[] {
  const windowSize = 2 * MIN_SEGMENT_LENGTH - 1;
  return values.map((value, index) => {
    const start = Math.min(Math.max(0, index - MIN_SEGMENT_LENGTH + 1), values.length - windowSize);
    const median = computeMedian(values.slice(start, start + windowSize));
    return Math.min(Math.max(value, median - limit), median + limit);
  });
}

/** Returns the index in `[start, end)` with the highest CUSUM score. `sums` are prefix sums. */
function findBestSplit(sums: number[], start: number, end: number) {
  let best = { index: -1, score: 0 };
  for (let index = start + MIN_SEGMENT_LENGTH; index <= end - MIN_SEGMENT_LENGTH; index++) {
    const [leftCount, rightCount] = [index - start, end - index];
    const shift = (sums[end] - sums[index]) / rightCount - (sums[index] - sums[start]) / leftCount;
    const score = Math.abs(shift) / Math.sqrt(1 / leftCount + 1 / rightCount);
    if (score > best.score) best = { index, score };
  }
  return best;
}

/** Also searches overlapping subintervals, since a shift that is later reverted cancels in the whole. */
function listCandidates(sums: number[], start: number, end: number, threshold: number): number[] {
  let best = { index: -1, score: threshold };
  for (let length = end - start; length >= 2 * MIN_SEGMENT_LENGTH; length = Math.ceil(length / 2)) {
    for (let offset = start; offset < end - length / 2; offset += Math.ceil(length / 2)) {
      const split = findBestSplit(sums, offset, Math.min(end, offset + length));
      if (split.score > best.score) best = split;
    }
  }
  return best.index < 0 ? [] : [
    ...listCandidates(sums, start, best.index, threshold),
    best.index,
    ...listCandidates(sums, best.index, end, threshold),
  ];
}

/** The t statistic of the difference of two segments' means, corrected for lag-1 autocorrelation. */
function computeShiftStatistic(segments: number[][]): number {
  const means = segments.map(computeMean);
  const residuals = segments.flatMap((values, side) => values.map((value) => value - means[side]));
  const squareSum = computeSum(residuals.map((residual) => residual ** 2));
  const lagSum = computeSum(
    residuals.slice(1).map((residual, index) => residual * residuals[index]),
  );
  const correlation = Math.min(Math.max(0, lagSum / squareSum || 0), MAX_AUTOCORRELATION);
  const variance = squareSum / (residuals.length - 2) * (1 + correlation) / (1 - correlation);
  const standardError = Math.sqrt(variance * (1 / segments[0].length + 1 / segments[1].length));
  return Math.abs(means[1] - means[0]) / standardError || 0;
}

function hasConsecutiveMatches(values: number[], isMatch: (value: number) => boolean): boolean {
  let count = 0;
  return values.some((value) => (count = isMatch(value) ? count + 1 : 0) >= MIN_SEGMENT_LENGTH);
}

/** Returns the index of the first value at each new level, in ascending order. */
export function findChangePoints(series: number[]): number[] {
  if (series.length < 2 * MIN_SEGMENT_LENGTH) return [];
  // The noise of a latency or a rate is proportional to its level.
  const scaled = series.every((value) => value > 0) ? series.map(Math.log) : series;
  const noise = estimateNoise(scaled);
  const values = clipOutliers(scaled, OUTLIER_LIMIT * noise);
  const sums = [0];
  for (const value of values) sums.push(sums.at(-1)! + value - values[0]);
  const threshold = Math.max(CANDIDATE_THRESHOLD * noise, 1e-9);
  const bounds = [0, ...listCandidates(sums, 0, values.length, threshold), values.length];

  const criticalValues = new Map<number, number>();
  /** At least 1 if the shift at `bounds[position]` is significant and large enough to report. */
  const computeEvidence = (position: number): number => {
    const [start, index, end] = bounds.slice(position - 1, position + 2);
    const split = (source: number[]) => [source.slice(start, index), source.slice(index, end)];
    const [before, after] = split(series).map(computeMedian);
    if (Math.abs(after - before) <= MIN_RELATIVE_CHANGE * before) return 0;
    // The running median also follows outliers that alternate with ordinary values.
    const isNearerToAfter = (value: number) => Math.abs(value - after) < Math.abs(value - before);
    const isSustained = split(series).every((segment, side) =>
      hasConsecutiveMatches(segment, (value) => isNearerToAfter(value) === (side === 1))
    );
    if (!isSustained) return 0;
    const criticalValue = criticalValues.getOrInsertComputed(
      Math.min(end - start - 2, MAX_DEGREES),
      (degrees) => computeCriticalValue(FAMILY_ALPHA / 2 / values.length, degrees),
    );
    return computeShiftStatistic(split(values)) / criticalValue;
  };
  // Backward elimination: removing the weakest candidate lengthens its neighbors' segments.
  const evidence = bounds.map((_, position) =>
    position === 0 || position === bounds.length - 1 ? Infinity : computeEvidence(position)
  );
  for (let weakest; (weakest = Math.min(...evidence)) < 1;) {
    const position = evidence.indexOf(weakest);
    for (const list of [bounds, evidence]) list.splice(position, 1);
    for (const neighbor of [position - 1, position]) {
      if (neighbor > 0 && neighbor < bounds.length - 1) {
        evidence[neighbor] = computeEvidence(neighbor);
      }
    }
  }
  for (let position = 1; position < bounds.length - 1; position++) {
    bounds[position] = findBestSplit(sums, bounds[position - 1], bounds[position + 1]).index;
  }
  return bounds.slice(1, -1);
}
