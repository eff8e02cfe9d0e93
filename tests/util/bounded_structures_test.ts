import * as fc from "fast-check";
import { ExternalSort } from "../../lib/util/external_sort.ts";
import { PrefixSelector } from "../../lib/util/prefix_selector.ts";
import { createSeededRandom, hashText } from "../../lib/util/random.ts";
import { SpillMap } from "../../lib/util/spill_map.ts";
import { SessionGrouper } from "../../lib/traces/sessions.ts";
import { assert, test } from "../support/test.ts";

/** Two blocks per column, so that nearly every access goes to the temporary file. */
const SMALL_CACHE_BYTES = 32 * 1024;

function createRandomInteger(seed) {
  const random = createSeededRandom(seed);
  return (limit) => Math.floor(random() * limit);
}

test("a spill map agrees with a Map through spills, growth and deletions", () => {
  const randomInteger = createRandomInteger(1);
  const createScalar = () => {
    const number = randomInteger(1500);
    return [
      number,
      -number - 2 ** 52,
      `${number}`,
      `\0\ud800\uffff${number}`,
      "",
    ][randomInteger(5)];
  };
  using map = new SpillMap(SMALL_CACHE_BYTES);
  const expected = new Map();
  for (let step = 0; step < 20_000; step++) {
    const [key, value] = [createScalar(), createScalar()];
    assert.equal(map.get(key), expected.get(key));
    for (const target of [map, expected]) {
      step % 10 === 0 ? target.delete(key) : target.set(key, value);
    }
  }
  const entries = new Map();
  map.forEach((value, key) => entries.set(key, value));
  assert.deepEqual(entries, expected);
});

test("a spill map separates keys with equal hashes", () => {
  const keysByHash = new Map();
  let key, hash;
  for (let index = 0; !keysByHash.has(hash = hashText(0, key = `session-${index}-id`)); index++) {
    keysByHash.set(hash, key);
  }
  using map = new SpillMap();
  map.set(keysByHash.get(hash), 1);
  assert.equal(map.has(key), false);
  map.set(key, 2);
  assert.deepEqual([map.get(keysByHash.get(hash)), map.get(key)], [1, 2]);
});

test("an external sort equals a sort in memory, at any run length", async () => {
  const values = fc.array(fc.oneof(fc.nat(5), fc.double({ min: 1e-9 })), { size: "+1" });
  await fc.assert(
    fc.property(values, fc.integer({ min: 1, max: 30 }), (values, runLength) => {
      using sort = new ExternalSort(runLength);
      values.forEach((value) => sort.add(value));
      const sorted = [];
      sort.forEach((value) => sorted.push(value));
      assert.deepEqual(sorted, [...new Float64Array(values).filter((value) => value >= 0).sort()]);
    }),
    { seed: 1 },
  );
});

test("a prefix selector gives the prefix of a stable sort, in any arrival order", () => {
  const randomInteger = createRandomInteger(2);
  for (const getTime of [(index) => index, (index) => -index, () => randomInteger(900)]) {
    const items = Array.from({ length: 9000 }, (_, index) => ({ index, time: getTime(index) }));
    const compareTimes = (a, b) => a.time - b.time;
    const findLastIndex = (sorted) => sorted.findIndex(({ time }) => time - sorted[0].time >= 40);
    const selector = new PrefixSelector(compareTimes, findLastIndex);
    items.forEach((item) => selector.add(item));
    items.sort(compareTimes);
    assert.deepEqual(selector.prune(), items.slice(0, findLastIndex(items) + 1));
  }
});

test("sessions that spill to disk keep their turns and their turn order", () => {
  const randomInteger = createRandomInteger(3);
  const rows = Array.from({ length: 5000 }, (_, line) => {
    const time_ms = randomInteger(50);
    const session_id = `session-${randomInteger(700)}`;
    return { line, session_id, time_ms, order: [time_ms], prompt: { kind: "lengths" } };
  });
  const linesById = new Map();
  using grouper = new SessionGrouper(
    ({ id, turns }) => linesById.set(id, Array.from(turns, ({ line }) => line)),
    SMALL_CACHE_BYTES,
  );
  rows.forEach((row) => grouper.add(row));
  grouper.finish();
  const expected = Map.groupBy(rows.sort((a, b) => a.time_ms - b.time_ms), (row) => row.session_id);
  assert.equal(linesById.size, expected.size);
  for (const [id, turns] of expected) {
    assert.deepEqual(linesById.get(id), turns.map(({ line }) => line));
  }
});
