import * as fc from "fast-check";
import * as v from "valibot";
import { Inspection } from "../../lib/schema/inspection.ts";
import { inspectTrace } from "../../lib/traces/inspect.ts";
import { PrefixReuse } from "../../lib/traces/prefix_reuse.ts";
import { assert, test } from "../support/test.ts";
import { createBailianRow, EXAMPLES, getExample, getFixture, toSource } from "./support.ts";

const inspectRows = (trace) => inspectTrace(toSource(trace), {});

test("the statistics of three rows equal a manual calculation", async () => {
  const { distributions, ...inspection } = await inspectRows([
    createBailianRow(2, 1, 14, [1, 2, 3, 4]),
    createBailianRow(1, -1, 10, [1, 2]),
    createBailianRow(3, -1, 11, [1, 9, 3]),
  ]);
  assert.partialDeepStrictEqual(inspection, {
    requests: 3,
    sessions: 2,
    multi_turn_sessions: 1,
    input_tokens: 144,
    output_tokens: 3,
    duration_seconds: 4,
    prefix_reuse: 3 / 9,
    prefix_reuse_estimated: false,
  });
  assert.deepEqual(distributions.input_tokens.histogram, [
    { from: 32, to: 64, count: 2 },
    { from: 64, to: 128, count: 1 },
  ]);
  assert.equal(distributions.input_tokens.p90, 48 + 0.8 * 16);
  assert.equal(distributions.arrival_gap_ms.mean, 2000);
  assert.equal(distributions.append_tokens.mean, 64 - 32 - 1);
  assert.equal(distributions.overlap_ratio.mean, 0.5);
});

test("the history that an appended turn resends counts as reused", async () => {
  const turn = { session_id: "s", input_length: 100, output_length: 10, hash_ids: [1] };
  const inspection = await inspectRows([turn, turn, turn]);
  assert.deepEqual([inspection.input_tokens, inspection.carried_tokens], [300, 110 + 220]);
  assert.equal(inspection.prefix_reuse, 330 / 630);
});

test("a value that the trace lacks is null or marked as estimated", async () => {
  const inspection = await inspectRows([{ messages: [{ role: "user", content: "a".repeat(40) }] }]);
  assert.deepEqual(
    [inspection.input_tokens, inspection.duration_seconds, inspection.prefix_reuse],
    [
      null,
      null,
      null,
    ],
  );
  assert.partialDeepStrictEqual(inspection.distributions.input_tokens, {
    mean: 10,
    estimated: true,
  });
  assert.equal((await inspectRows(getExample("azure.csv"))).prefix_reuse, null);
});

test("every example matches the schema, and its histograms count every value", async () => {
  for (const name of EXAMPLES) {
    const inspection = await inspectRows(getExample(name));
    assert.deepEqual(v.parse(Inspection, JSON.parse(JSON.stringify(inspection))), inspection);
    for (const { histogram, count } of Object.values(inspection.distributions).filter(Boolean)) {
      assert.equal(histogram.reduce((sum, bin) => sum + bin.count, 0), count);
    }
  }
});

const id = fc.constantFrom(
  0,
  1,
  -1,
  65536,
  2 ** 32,
  2 ** 40,
  "9007199254740992",
  "9007199254740993",
);

test("prefix reuse equals a count of the prefixes seen before", async () => {
  const prompt = fc.tuple(fc.array(id, { minLength: 1, maxLength: 5 }), fc.nat(3));
  await fc.assert(
    fc.property(fc.array(prompt, { minLength: 1, maxLength: 60, size: "max" }), (prompts) => {
      const [reuse, seen] = [new PrefixReuse(4), new Set()];
      let [reused, total] = [0, 0];
      for (const [ids, missingTokens] of prompts) {
        const tokens = ids.length * 4 - missingTokens;
        reuse.add(ids, tokens);
        total += tokens;
        ids.forEach((_, index) => {
          const prefix = ids.slice(0, index + 1).join();
          if (seen.has(prefix)) reused += Math.min(4, tokens - index * 4);
          seen.add(prefix);
        });
      }
      assert.deepEqual(reuse.getReuse(), { fraction: reused / total, estimated: false });
    }),
    { seed: 4 },
  );
});

test("above maxSize, prefix reuse is within 0.01 and marked as estimated", () => {
  const reuse = new PrefixReuse(16, 4096);
  // 50,001 distinct blocks among 200,000.
  for (let index = 0; index < 100_000; index++) reuse.add([-1, index % 50_000], 32);
  const { fraction, estimated } = reuse.getReuse();
  assert.ok(estimated && Math.abs(fraction - 0.75) < 0.01, String(fraction));
});

test("overlaps are exact in any file order", async () => {
  const turn = fc.tuple(fc.nat(3), fc.nat(20), fc.array(fc.oneof(id, fc.nat(4)), { maxLength: 6 }));
  await fc.assert(
    fc.asyncProperty(
      fc.array(turn, { minLength: 1, maxLength: 25, size: "max" }),
      async (turns) => {
        const trace = turns.map(([session_id, time, ids], index) =>
          createBailianRow(index, -1, time, ids, { session_id, input_length: ids.length * 16 || 1 })
        );
        const expected = [...Map.groupBy(trace, (row) => row.session_id).values()].flatMap((rows) =>
          rows.sort((a, b) => a.timestamp - b.timestamp).slice(1).map(({ hash_ids }, index) =>
            hash_ids.filter((hashId) => rows[index].hash_ids.includes(hashId)).length /
              hash_ids.length || 0
          )
        ).sort((a, b) => a - b);
        const { block_size, distributions: { overlap_ratio } } = await inspectRows(trace);
        if (block_size === null || expected.length === 0) return assert.equal(overlap_ratio, null);
        assert.partialDeepStrictEqual(overlap_ratio, {
          count: expected.length,
          mean: expected.reduce((sum, value) => sum + value) / expected.length,
          min: expected[0],
          max: expected.at(-1),
        });
      },
    ),
    { seed: 5, numRuns: 150 },
  );
});

test("the order of a bailian file's rows changes no statistic", async () => {
  const rows = getFixture("sessions.jsonl").trim().split("\n");
  const [sorted, reversed] = [await inspectRows(rows), await inspectRows(rows.toReversed())];
  assert.deepEqual([reversed.sessions, reversed.distributions], [
    sorted.sessions,
    sorted.distributions,
  ]);
});
