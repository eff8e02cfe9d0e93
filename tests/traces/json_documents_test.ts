import { join } from "node:path";
import { inspectTrace } from "../../lib/traces/inspect.ts";
import { createTemporaryDirectory } from "../support/temporary_directory.ts";
import { assert, test } from "../support/test.ts";
import { assertTraceError, getExample, parseLines, readAllRows, toSource } from "./support.ts";

test("a directory of indented files equals JSON Lines, and its errors name the file", async () => {
  await using directory = createTemporaryDirectory();
  const traces = parseLines(getExample("weka.jsonl"));
  const formatTrace = (trace) => `\ufeff${JSON.stringify(trace, null, 2).replaceAll("\n", "\r\n")}`;
  traces.forEach((trace, index) =>
    Deno.writeTextFileSync(join(directory.path, `${index}.json`), formatTrace(trace))
  );
  Deno.writeTextFileSync(join(directory.path, "README.md"), "# Traces");
  const inspectWithoutDigest = async (source) => ({
    ...await inspectTrace(source, {}),
    sha256: "",
  });
  assert.deepEqual(
    await inspectWithoutDigest(directory),
    await inspectWithoutDigest(toSource(traces)),
  );
  assert.deepEqual(
    await inspectWithoutDigest(toSource(formatTrace(traces[0]))),
    await inspectWithoutDigest(toSource([traces[0]])),
  );
  Deno.writeTextFileSync(join(directory.path, "2.json"), formatTrace(traces[0]));
  await assertTraceError(
    inspectWithoutDigest(directory),
    "bad_row",
    /repeats the id "fix-bug" \(in "2.json"\)/,
  );
  Deno.writeTextFileSync(join(directory.path, "sample.jsonl"), "");
  await assertTraceError(
    inspectWithoutDigest(directory),
    "unreadable_file",
    /"sample.jsonl" and "0.json"/,
  );
});

test("inputs_json: each payload is a turn, and a truncated file is rejected", async () => {
  const text = getExample("inputs_json.json");
  const expected = JSON.parse(text).data.flatMap(({ session_id, payloads }) =>
    payloads.map((body) => [session_id, body])
  );
  for (const trace of [text, JSON.stringify(JSON.parse(text))]) {
    const { rows } = await readAllRows(trace);
    assert.deepEqual(rows.map(({ session_id, prompt }) => [session_id, prompt.body]), expected);
  }
  await assertTraceError(readAllRows(text.slice(0, -40)), "invalid_json");
});
