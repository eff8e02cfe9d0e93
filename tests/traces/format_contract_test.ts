// The contract of `Format`, checked for each entry of the registry against its example file.
import { gzipSync } from "node:zlib";
import { TRACE_FORMATS } from "../../lib/schema/trace_options.ts";
import { FORMATS } from "../../lib/traces/registry.ts";
import { assert, test } from "../support/test.ts";
import { assertTraceError, EXAMPLES, getExample, readAllRows, sampleToText } from "./support.ts";

const MANUAL = Deno.readTextFileSync(new URL("../../docs/traces.md", import.meta.url));

/** The example as lines: a JSON document becomes JSON Lines. */
function splitRecords(text) {
  if (!/^(\[|\{\n)/.test(text)) return text.trim().split("\n");
  const document = JSON.parse(text);
  return [document.data ?? document].flat().map((record) => JSON.stringify(record));
}

test("the schema lists exactly the registered formats", () => {
  assert.deepEqual(TRACE_FORMATS.toSorted(), Object.keys(FORMATS).sort());
});

for (const [name, format] of Object.entries(FORMATS)) {
  test(`format contract: ${name}`, async (context) => {
    const exampleName = EXAMPLES.find((fileName) => fileName.startsWith(`${name}.`));
    assert.ok(exampleName, `examples/traces has no ${name}.* file`);
    const records = splitRecords(getExample(exampleName));
    const { rows, info } = await readAllRows(records);

    await context.test("is documented, and listed by the unknown_format error", async () => {
      assert.match(MANUAL, new RegExp(`^\\| \`${name}\``, "m"));
      if (name === "text") return;
      const unknownTrace = format.columns ? "a,b\n1,2" : [{ no_such_field: 1 }];
      await assertTraceError(readAllRows(unknownTrace), "unknown_format", RegExp(`\\(${name}\\)`));
    });

    await context.test("is detected, and gives the same rows when specified", async () => {
      assert.equal(info.format, name);
      assert.deepEqual((await readAllRows(records, { format: name })).rows, rows);
    });

    await context.test("gives the same rows in every container", async () => {
      const containers = [gzipSync(records.join("\n")), `\ufeff${records.join("\r\n")}\r\n`];
      if (name === "text") containers.push(JSON.stringify(records));
      else if (!format.columns) containers.push(`[${records.join(",")}]`);
      for (const trace of containers) assert.deepEqual((await readAllRows(trace)).rows, rows);
    });

    await context.test("gives valid rows in file order", () => {
      const sessionIds = new Set();
      for (const [index, row] of rows.entries()) {
        // A tree is in topological order.
        assert.ok(
          (row.node || row.line >= (rows[index - 1]?.line ?? 0)) && row.line < records.length,
        );
        if (row.prompt.kind === "lengths") assert.ok(row.input_tokens >= 1);
        const blockCount = row.prompt.hash_ids?.length;
        if (blockCount) assert.equal(blockCount, Math.ceil(row.input_tokens / info.block_size));
        if (!sessionIds.has(row.session_id)) assert.equal(row.time_ms !== undefined, info.timed);
        if (row.session_id !== undefined) sessionIds.add(row.session_id);
      }
    });

    await context.test("rejects an invalid record by line, or skips it", async () => {
      const trace = [...records, format.columns ? "secret" : { secret: "secret" }];
      // JSON among the leading lines would prevent the detection of plain text.
      if (name === "text") return;
      const location = new RegExp(`^(?!.*secret).*line ${trace.length}:`);
      await assertTraceError(readAllRows(trace), "bad_row", location);
      const skipped = await readAllRows(trace, { skip_bad_rows: true });
      assert.deepEqual(skipped.rows, rows);
      assert.deepEqual(skipped.info.left_out, { ...info.left_out, bad_rows: 1 });
    });

    await context.test("is sampled without changing its requests, if it is timed", async () => {
      if (!info.timed) return assertTraceError(sampleToText(records), "untimed_trace");
      const sample = await readAllRows((await sampleToText(records)).text);
      const listRequests = (rows) =>
        rows.map(({ session_id, time_ms, input_tokens, output_tokens, prompt }) =>
          JSON.stringify([session_id, time_ms, input_tokens, output_tokens, prompt])
        ).sort();
      assert.deepEqual([sample.info.format, listRequests(sample.rows)], [name, listRequests(rows)]);
    });
  });
}
