// Files that resemble another format give the right rows or an error that names the cause.
import * as fc from "fast-check";
import { generateTraceNotes } from "../../lib/reports/trace_notes.ts";
import { assert, test } from "../support/test.ts";
import { assertTraceError, readAllRows } from "./support.ts";

const readTexts = async (trace, options) =>
  (await readAllRows(trace, options)).rows.map(({ prompt }) => prompt.text);

test("a column name below the first line does not drop the prompts above it", async () => {
  for (const name of ["Text", "input"]) {
    const lines = ["Name a river.", name, "Name a lake."];
    await assertTraceError(readAllRows(lines), "unknown_format", /line 2.*format.*prompt=/);
    assert.deepEqual(await readTexts(lines, { format: "text" }), lines);
    assert.deepEqual(await readTexts(lines, { columns: `prompt=${name}` }), ["Name a lake."]);
  }
  await assertTraceError(readAllRows("Name a river.\nText, please"), "unknown_format", /line 2/);
});

test("lines that are JSON strings are decoded", async () => {
  const part = fc.constantFrom('"', "\\", "\n", ",", "é", " ", "text", '{"a":');
  const prompt = fc.array(part, { maxLength: 5 }).map((parts) => `${parts.join("")}?"`);
  await fc.assert(
    fc.asyncProperty(fc.array(prompt, { minLength: 1, maxLength: 5 }), async (prompts) => {
      const lines = prompts.map((text) => JSON.stringify(text)).join("\r\n");
      assert.deepEqual(await readTexts(lines), prompts);
      assert.deepEqual(await readTexts(lines, { format: "text" }), prompts);
    }),
    { seed: 1, numRuns: 200 },
  );
  assert.deepEqual(await readTexts('"prompt"\n"a"\n"b"'), ["a", "b"]);
  await assertTraceError(readAllRows('"a\\nb"\n"c"\n"d'), "bad_row", /line 3.*JSON string/);
});

test("an unmapped time column is suggested, without the names of a log's other fields", async () => {
  const getSuggestion = async (name, options) =>
    (await readAllRows(`${name},input_tokens,output_tokens\n0,9,2`, options)).info
      .suggested_time_field;
  for (const name of ["ts", "Date", "offset_ms"]) assert.equal(await getSuggestion(name), name);
  assert.equal(await getSuggestion("alice_time"), "FIELD");
  assert.equal(await getSuggestion("ts", { columns: "time=" }), undefined);
  assert.equal(await getSuggestion("timestamp_s"), undefined);
  const notes = generateTraceNotes({ workloadInfo: { suggested_time_field: "ts" }, manifest: {} });
  assert.match([...notes].join(), /no arrival times.*time=ts$/);
});

test("rows inside an object, and token ids, are rejected with their cause", async () => {
  const document = { version: 1, data: [{ prompt: "a" }, { prompt: "b" }] };
  const wrappedTraces = [
    JSON.stringify(document),
    JSON.stringify(document, null, 2),
    '{"data": [\n{"prompt": "a"},\n{"prompt": "b"}\n]}',
  ];
  for (const trace of wrappedTraces) {
    await assertTraceError(readAllRows(trace), "unknown_format", /jq -c '\.data\[\]'/);
  }
  for (const trace of [[{ prompt_token_ids: [1, 2] }], "[1, 2]\n[3, 4]", "[[1, 2], [3]]"]) {
    await assertTraceError(readAllRows(trace), "unknown_format", /token ids/);
  }
  const csvTable = 'prompt,input_len\n"[1, 2, 3, 4, 5, 6, 7, 8]",8';
  await assertTraceError(readAllRows([{ prompt: [1, 2] }]), "bad_row", /prompt holds token ids/);
  const columns = "prompt=prompt";
  await assertTraceError(readAllRows(csvTable, { columns }), "bad_row", /prompt holds token ids/);
});
