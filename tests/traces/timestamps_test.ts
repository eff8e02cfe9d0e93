import * as fc from "fast-check";
import { inspectTrace } from "../../lib/traces/inspect.ts";
import { assert, test } from "../support/test.ts";
import { assertTraceError, getFixture, readAllRows, toSource } from "./support.ts";

const UNITS_PER_SECOND = { s: 1n, ms: 1000n, us: 1000n ** 2n, ns: 1000n ** 3n };
const FORMATS = {
  mooncake: (times) => times.map((time) => `{"timestamp":${time},"input_length":1}`),
  bailian: (times) =>
    times.map((time, index) =>
      `{"chat_id":${index},"timestamp":${time},"input_length":1,"output_length":1}`
    ),
  burstgpt: (
    times,
  ) => ["Timestamp,Request tokens,Response tokens", ...times.map((t) => `${t},1,1`)],
};
const inspectRows = (trace, options = {}) => inspectTrace(toSource(trace), options);

test("Unix seconds in a mooncake file are inferred, unless a unit is specified", async () => {
  const trace = getFixture("traces/epoch_seconds.jsonl");
  const inferred = await inspectRows(trace);
  assert.deepEqual([inferred.duration_seconds, inferred.inferred_time_unit], [60, "s"]);
  const explicit = await inspectRows(trace, { time_unit: "ms" });
  assert.deepEqual([explicit.duration_seconds, explicit.inferred_time_unit], [0.06, undefined]);
});

test("each format reads each unit: inferred from Unix time, or specified", async () => {
  await fc.assert(
    fc.asyncProperty(
      fc.constantFrom(...Object.values(FORMATS)),
      fc.constantFrom(...Object.keys(UNITS_PER_SECOND)),
      fc.option(fc.integer({ min: 1_300_000_000, max: 2_400_000_000 })),
      fc.array(fc.nat(1_000_000), { minLength: 1, maxLength: 5 }),
      async (format, time_unit, epochSeconds, offsets) => {
        const times = offsets.map((offset) =>
          BigInt(offset + (epochSeconds ?? 0)) * UNITS_PER_SECOND[time_unit]
        );
        const { duration_seconds } = await inspectRows(
          format(times),
          epochSeconds ? {} : { time_unit },
        );
        const expected = Math.max(...offsets) - Math.min(...offsets);
        assert.ok(Math.abs(duration_seconds - expected) < 2e-6, `${duration_seconds} ${expected}`);
      },
    ),
    { seed: 5, numRuns: 100 },
  );
});

test("timestamps that contradict the unit are rejected with the cause", async () => {
  const { mooncake, burstgpt } = FORMATS;
  const cases = [
    [mooncake([0, 1_700_000_000_000]), /line 2: timestamp ranges from 0 to .* 53\.9 years/],
    [mooncake([0, 1_700_000_000]), /19\.7 days/],
    [mooncake([1_700_000_000, 0]), /years/],
    [mooncake([1_700_000_000, 1_700_000_000_000]), /line 2/],
    [mooncake([0, 60_000_000_000]), /694 days/],
    [burstgpt([0, 86_400_000]), /line 3: Timestamp ranges/],
    [mooncake(Array.from({ length: 100 }, (_, index) => index * 0.25)), /may be seconds/],
  ];
  for (const [trace, cause] of cases) {
    await assertTraceError(
      readAllRows(trace, { skip_bad_rows: true }),
      "ambiguous_time_unit",
      cause,
    );
    assert.ok((await readAllRows(trace, { time_unit: "ms" })).info.timed);
  }
});

test("a relative clock may reach the range of Unix seconds", async () => {
  const days = Array.from({ length: 31 }, (_, day) => day * 86_400_000);
  const { duration_seconds, inferred_time_unit } = await inspectRows(FORMATS.mooncake(days));
  assert.deepEqual([duration_seconds, inferred_time_unit], [30 * 86_400, undefined]);
});
