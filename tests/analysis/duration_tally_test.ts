import * as fc from "fast-check";
import { DurationTally, SortedDurations } from "../../lib/analysis/duration_tally.ts";
import { GapSequence } from "../../lib/analysis/gap_sequence.ts";
import { computeGroupPercentiles } from "../../lib/analysis/grouped_percentiles.ts";
import { createSeededRandom } from "../../lib/util/random.ts";
import { assert, test } from "../support/test.ts";

function createTally(values) {
  const tally = new DurationTally();
  for (const ms of values) tally.push(ms);
  return tally;
}

test("tallies have the ranks and moments of the sorted list, with values removed", async () => {
  const count = fc.constantFrom(2, 50, 90_000);
  await fc.assert(
    fc.property(count, count, fc.nat(), (keptCount, removedCount, seed) => {
      const random = createSeededRandom(seed);
      // Most values are whole microseconds. The others are negative, fractional or very long.
      const sampleMs = () =>
        random() < 0.9
          ? Math.round(random() * 3e4) / 1000
          : [-random(), random(), 5000][Math.floor(3 * random())];
      const [kept, removed] = [keptCount, removedCount].map((length) =>
        Array.from({ length }, sampleMs)
      );
      const sorted = new SortedDurations(
        [createTally([...kept.slice(1), ...removed]), createTally(kept.slice(0, 1))],
        [createTally(removed.toReversed())],
      );
      const expected = Float64Array.from(kept).sort();
      assert.equal(sorted.length, keptCount);
      assert.ok(expected.every((ms, rank) => rank % 7 > 0 || sorted.at(rank) === ms));
      const mean = kept.reduce((sum, ms) => sum + ms) / keptCount;
      const variance = kept.reduce((sum, ms) => sum + (ms - mean) ** 2, 0) / (keptCount - 1);
      const moments = sorted.computeMoments();
      assert.ok(
        Math.abs(moments.mean - mean) < 1e-7 && Math.abs(moments.variance - variance) < 1e-4,
      );
    }),
    { seed: 1, numRuns: 8 },
  );
});

test("a tally lists a bounded number of gaps below one second", () => {
  const tally = new DurationTally();
  for (let index = 0; index < 500_000; index++) tally.push(index / 1000);
  assert.equal(tally.listed.length, 65_536);
});

test("a gap sequence returns its gaps in order, from 0 to a day and across blocks", () => {
  const random = createSeededRandom(1), sequence = new GapSequence();
  const gapsMs = Array.from({ length: 60_000 }, () => Math.floor(8.64e10 ** random() - 1) / 1000);
  for (const ms of gapsMs) sequence.push(ms);
  assert.deepEqual(gapsMs.map(sequence.createReader()), gapsMs);
});

test("group percentiles are exact when the groups take several passes", () => {
  // Group g has the values g, g + 0.001, …, g + 200.
  const groups = computeGroupPercentiles(7, (visit) => {
    for (let index = 200_000; index >= 0; index--) {
      for (let group = 0; group < 7; group++) visit(group, group + index / 1000);
    }
  });
  const expected = groups.map((_, g) => ({
    count: 200_001,
    p50: g + 100,
    p99: g + 198,
    max: g + 200,
  }));
  assert.deepEqual([groups.length, groups], [7, expected]);
});
