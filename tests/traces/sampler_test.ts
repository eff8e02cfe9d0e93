import { gunzipSync } from "node:zlib";
import { sampleFile } from "../../lib/traces/sample_file.ts";
import { hashSessionId, selectSample, selectSampleRows } from "../../lib/traces/sampler.ts";
import { writeSampleRows } from "../../lib/traces/write_sample.ts";
import { assert, test } from "../support/test.ts";
import {
  assertTraceError,
  createBailianRow,
  getExample,
  getFixture,
  parseLines,
  readAllRows,
  sampleToText,
  toSource,
} from "./support.ts";

const sessionsTrace = getFixture("sessions.jsonl");

for (const vector of parseLines(getFixture("sampling.jsonl"))) {
  test(`vector ${JSON.stringify(vector.options)}`, async () => {
    if (vector.refused) {
      return assertTraceError(
        sampleToText(sessionsTrace, vector.options),
        "empty_sample",
        RegExp(vector.refused),
      );
    }
    const { text, summary } = await sampleToText(sessionsTrace, vector.options);
    const originals = parseLines(sessionsTrace);
    assert.deepEqual(
      parseLines(text),
      vector.request_ids.map((request_id) => {
        const [session_id, , , line] = request_id.split(":");
        return { ...originals[line], request_id, session_id };
      }),
    );
    assert.deepEqual(Object.keys(summary), Object.keys(vector.summary));
    for (const [name, expected] of Object.entries(vector.summary)) {
      if (typeof expected === "number") assert.ok(Math.abs(summary[name] - expected) < 1e-9, name);
      else assert.equal(summary[name], expected, name);
    }
    const { lines } = await selectSample(toSource(sessionsTrace), {}, vector.options);
    const selectedIds = (await readAllRows(sessionsTrace)).rows.filter(({ line }) =>
      lines.has(line)
    )
      .map((
        row,
      ) => row.request_id);
    assert.deepEqual(selectedIds.sort(), vector.request_ids.toSorted());
  });
}

test("a session id's hash is its 8-byte BLAKE2b digest", () => {
  assert.equal(hashSessionId("0"), Number(0x842b7d9d43cddf75n) / 2 ** 64);
});

test("replay keys and large numbers are preserved in a sample", async () => {
  const formatRow = (fields) =>
    `{"input_length":1,"output_length":1,"output_token_ids":[3],${fields}}`;
  const trace = [
    formatRow('"timestamp":0'),
    "",
    formatRow('"timestamp":9000,"hash_ids":[18446744073709551615]'),
    formatRow('"timestamp":2000,"session_id":"s"'),
    formatRow(
      '"delay":8000,"session_id":"s","request_id":" ","extra":{"seed":18446744073709551615}',
    ),
  ];
  const { text, summary } = await sampleToText(trace, { start_time_s: 1 });
  assert.deepEqual((await readAllRows(text)).rows.map((row) => row.replay.key), [
    "s:0",
    "line:2",
    "s:1",
  ]);
  assert.equal(text.match(/18446744073709551615/g).length, 2);
  assert.deepEqual([summary.end_time_s, summary.mean_append_input_tokens], [10, 1]);
});

test("a CSV sample is written as CSV, timed from its earliest row", async () => {
  const [header, ...rows] = getExample("azure.csv").trim().split("\n");
  const { text, summary } = await sampleToText(["Title", header, ...rows.toReversed()], {
    target_duration_s: 0.5,
  });
  assert.equal(text, `${[header, ...rows.slice(0, 3)].join("\n")}\n`);
  assert.deepEqual([summary.start_time_s, summary.end_time_s], [0, 0.775012]);
});

test("a time exactly on the target ends the sample", async () => {
  const { summary } = await sampleToText([
    createBailianRow(1, -1, 0.1),
    createBailianRow(2, -1, 0.3),
    createBailianRow(3, -1, 0.4),
  ], {
    target_duration_s: 0.2,
  });
  assert.equal(summary.request_count, 2);
});

test("a filter on a field that the trace lacks is an error", async () => {
  await assertTraceError(
    sampleToText(getExample("azure.csv"), { min_overlap_ratio: 0.5 }),
    "no_hash_ids",
  );
  await assertTraceError(sampleToText(getExample("openai.jsonl")), "untimed_trace");
  const recorded = getExample("mooncake_sessions.jsonl");
  await assertTraceError(
    sampleToText(recorded, { max_initial_input_tokens: 5 }),
    "no_lengths",
    /line 1/,
  );
});

test("rows are written in time order at any buffer size", async () => {
  const source = toSource(sessionsTrace.trim().split("\n").reverse());
  const selection = await selectSampleRows(source, {}, { target_duration_s: 1e6 });
  for (const bufferBytes of [0, 5000, 1e9]) {
    let text = "";
    await writeSampleRows(source, selection, (part) => void (text += part), bufferBytes);
    const getTimestamps = (rows) => rows.map((row) => row.timestamp);
    assert.deepEqual(
      getTimestamps(parseLines(text)),
      getTimestamps(parseLines(sessionsTrace)).sort((a, b) => a - b),
    );
  }
});

test("sampleFile never overwrites the trace, and a failure preserves an earlier sample", async () => {
  const directory = await Deno.makeTempDir();
  try {
    const [input, link, output] = ["in.summary.json", "link", "out.gz"].map((name) =>
      `${directory}/${name}`
    );
    await Deno.writeTextFile(input, sessionsTrace);
    await Deno.symlink(input, link);
    for (
      const [from, to] of [[input, input], [link, input], [input, `${directory}/in`], [
        input,
        directory,
      ]]
    ) {
      await assertTraceError(sampleFile(from, to, {}, {}), "bad_output");
    }
    const summary = await sampleFile(input, output, {}, { max_requests: 3 });
    await assertTraceError(
      sampleFile(input, output, {}, { session_sample_rate: 0 }),
      "empty_sample",
    );
    assert.equal(parseLines(gunzipSync(await Deno.readFile(output)).toString()).length, 3);
    assert.deepEqual(JSON.parse(await Deno.readTextFile(`${output}.summary.json`)), summary);
    assert.deepEqual([summary.input_trace_path, summary.output_trace_path], [input, output]);
    assert.equal(await Deno.readTextFile(input), sessionsTrace);
    assert.equal([...Deno.readDirSync(directory)].length, 4);
  } finally {
    await Deno.remove(directory, { recursive: true });
  }
});

test("the summary's means include the turns beyond max_requests", async () => {
  const trace = [[1], [1, 2], [1, 2, 3, 4]].map((ids, index) =>
    createBailianRow(index, index - 1, index, ids)
  );
  for (const max_requests of [1, 2, 3]) {
    assert.partialDeepStrictEqual((await sampleToText(trace, { max_requests })).summary, {
      request_count: max_requests,
      session_count: 1,
      multi_turn_session_count: 1,
      mean_append_input_tokens: ((32 - 16 - 1) + (64 - 32 - 1)) / 2,
      mean_turn_overlap_ratio: 0.5,
    });
  }
});
