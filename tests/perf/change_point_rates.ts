// Prints the false alarm and detection rates of `findChangePoints` on seeded series.
// Usage: deno run tests/perf/change_point_rates.ts [first seed] [series per row]
import { findChangePoints } from "../../lib/analysis/change_points.ts";
import { createSeries, type SeriesOptions } from "../history/seeded_series.ts";

const [firstSeed = 100_000, seriesCount = 2000] = Deno.args.map(Number);

/** A shift is detected if a change is reported within two runs of it. */
function measureRate(options: SeriesOptions): string {
  const shiftIndexes = Object.keys(options.shifts ?? {}).map(Number);
  let count = 0;
  for (let seed = firstSeed; seed < firstSeed + seriesCount; seed++) {
    const changes = findChangePoints(createSeries(seed, options));
    const isCounted = shiftIndexes.length === 0
      ? changes.length > 0
      : shiftIndexes.every((shift) => changes.some((index) => Math.abs(index - shift) <= 2));
    if (isCounted) count++;
  }
  return `${(100 * count / seriesCount).toFixed(1)}%`;
}

const NOISE_MODELS = {
  "1% noise": { noise: 0.01 },
  "3% noise": { noise: 0.03 },
  "8% noise": { noise: 0.08 },
  "3% noise, 5% of runs 50% slower": { noise: 0.03, outlierShare: 0.05 },
  "3% noise, autocorrelation 0.3": { noise: 0.03, autocorrelation: 0.3 },
  "3% noise, autocorrelation 0.6": { noise: 0.03, autocorrelation: 0.6 },
};
const CASES = {
  "false, 14 runs": { length: 14 },
  "false, 60 runs": { length: 60 },
  "false, 200 runs": { length: 200 },
  "+5% at 30 of 60": { length: 60, shifts: { 30: 1.05 } },
  "+10% at 30 of 60": { length: 60, shifts: { 30: 1.1 } },
  "+25% at 7 of 14": { length: 14, shifts: { 7: 1.25 } },
  "+15% in last 3 of 30": { length: 30, shifts: { 27: 1.15 } },
  "+15% for 7 of 60": { length: 60, shifts: { 25: 1.15, 32: 1 } },
};

console.table(Object.fromEntries(
  Object.entries(NOISE_MODELS).map(([model, noise]) => [
    model,
    Object.fromEntries(
      Object.entries(CASES).map(([name, shape]) => [name, measureRate({ ...noise, ...shape })]),
    ),
  ]),
));
