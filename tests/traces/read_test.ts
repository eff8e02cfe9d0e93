import { Buffer } from "node:buffer";
import { gzipSync } from "node:zlib";
import * as fc from "fast-check";
import { RunbindError } from "../../lib/util/error.ts";
import { computeSha256, encodeUtf8 } from "../../lib/util/hash.ts";
import { MAX_LINE_CHARACTERS } from "../../lib/util/lines.ts";
import { inspectTrace } from "../../lib/traces/inspect.ts";
import { readElements } from "../../lib/traces/json_array.ts";
import { assert, test } from "../support/test.ts";
import {
  assertTraceError,
  EXAMPLES,
  getExample,
  parseLines,
  readAllRows,
  sampleToText,
  toSource,
} from "./support.ts";

const getStatistics = async (trace) => {
  const { sha256: _, unused_fields, ...inspection } = await inspectTrace(toSource(trace), {});
  return { ...inspection, unused_fields: unused_fields.map((name) => name.toLowerCase()).sort() };
};

test("encoding and CSV dialect variants give the same statistics", async () => {
  const fileVariants = [
    (text) => `\ufeff${text}`,
    (text) => text.replaceAll("\n", "\r\n"),
    (text) => `\n${text.replaceAll("\n", "\n \n")}`,
    (text) => text.trimEnd(),
    (text) => gzipSync(text),
    (text) => Buffer.concat([gzipSync(text.slice(0, 99)), gzipSync(text.slice(99))]),
  ];
  const csvVariants = [
    (text) => text.replaceAll(",", ";"),
    (text) => text.replaceAll(",", "\t"),
    (text) => text.replace(/[^,\n]+/g, '"$&"'),
    (text) => text.replace(/.*/, (header) => header.toLowerCase()),
    (text) => `[draft] Requests, March\n,,\n${text},,\n`,
    (text) => text.replace(/.+/g, (line) => line.split(",").reverse().join(", ")),
  ];
  for (const name of EXAMPLES) {
    const expected = await getStatistics(getExample(name));
    for (
      const createVariant of name.endsWith(".csv")
        ? [...fileVariants, ...csvVariants]
        : fileVariants
    ) {
      assert.deepEqual(
        await getStatistics(createVariant(getExample(name))),
        expected,
        `${name} ${createVariant}`,
      );
    }
  }
});

test("an ambiguous or unreadable file is rejected with its cause", async () => {
  const [lines, table] = [getExample("mooncake.jsonl"), getExample("azure.csv")];
  await assertTraceError(readAllRows(Buffer.from(`\ufeff${lines}`, "utf16le")), "not_utf8");
  await assertTraceError(readAllRows(lines.replaceAll("\n", "\r")), "bad_row", /bare CRs/);
  await assertTraceError(readAllRows(table.replaceAll("\n", "\r")), "bad_row", /bare CRs/);
  await assertTraceError(
    readAllRows(table.replace("1840", "1.000")),
    "bad_row",
    /line 2: ContextTokens is "1.000"/,
  );
  await assertTraceError(
    readAllRows(table.replace("1840", "1,840")),
    "bad_row",
    /line 2: has 4 cells/,
  );
  await assertTraceError(
    readAllRows(table.replace("1840", "1.8E+03")),
    "bad_row",
    /may have rounded/,
  );
  assert.equal((await readAllRows(table.replace("1840", "1e+05"))).rows[0].input_tokens, 100_000);
  assert.equal((await readAllRows(table.replace("1840", "1.840E+03"))).rows[0].input_tokens, 1840);
  await assertTraceError(readAllRows(gzipSync(lines).subarray(0, 60)), "bad_gzip");
  await assertTraceError(readAllRows("a,b\n1,2\n"), "unknown_format", /ContextTokens/);
  await assertTraceError(readAllRows([{ note: "a" }]), "unknown_format", /input_length/);
  for (const empty of ["", "\n\n", "[]", table.split("\n")[0]]) {
    await assertTraceError(readAllRows(empty), "empty_trace");
  }
  await assertTraceError(
    readAllRows([{ input_length: 0 }], { skip_bad_rows: true }),
    "empty_trace",
    /line 1/,
  );
});

test("maxRows stops parsing an untimed trace, but the digest covers all of it", async () => {
  const invalidLines = Array.from(
    { length: 9000 },
    (_, index) => `broken ${Math.sin(index)} ${Math.cos(index)}`,
  );
  const text = ['{"input_length":1}', '{"input_length":2}', ...invalidLines].join("\n");
  for (const bytes of [encodeUtf8(text), gzipSync(text, { level: 0 })]) {
    const { rows, info } = await readAllRows(bytes, { maxRows: 2 });
    assert.deepEqual([rows.length, info.sha256], [2, await computeSha256(bytes)]);
  }
  assert.equal((await readAllRows(getExample("mooncake.jsonl"), { maxRows: 2 })).rows.length, 8);
});

test("a long line or element, and a gzip bomb, are rejected even with skip_bad_rows", async () => {
  const options = { skip_bad_rows: true };
  const long = `{"text_input":"${"a".repeat(MAX_LINE_CHARACTERS)}"}`;
  await assertTraceError(
    readAllRows(`{"input_length":1}\n${long}`, options),
    "line_too_long",
    /line 2/,
  );
  await assertTraceError(readAllRows(gzipSync(`[${long}]`), options), "line_too_long", /element 1/);
  const member = gzipSync(`${" ".repeat(1023)}\n`.repeat(1024));
  const bomb = Buffer.concat([gzipSync('{"input_length":1}\n'), ...Array(4096).fill(member)]);
  await assertTraceError(readAllRows(bomb, options), "gzip_expands_too_far");
});

test("array elements are split correctly at any chunk size", async () => {
  const cases = fc.tuple(
    fc.array(fc.jsonValue(), { minLength: 1 }),
    fc.integer({ min: 1, max: 9 }),
  );
  await fc.assert(
    fc.asyncProperty(cases, async ([values, size]) => {
      const text = JSON.stringify(values, null, 1);
      const chunks = ReadableStream.from(text.match(new RegExp(`.{1,${size}}`, "gs")));
      const elements = (await Array.fromAsync(readElements(chunks))).flat();
      assert.deepEqual(elements.map((element) => JSON.parse(element)), JSON.parse(text));
    }),
    { seed: 1, numRuns: 60 },
  );
});

async function assertOnlyCodedErrors(trace, skip_bad_rows) {
  const outcomes = await Promise.allSettled([
    inspectTrace(toSource(trace), { skip_bad_rows }),
    sampleToText(trace, {}, { skip_bad_rows }),
  ]);
  for (const { reason } of outcomes.filter(({ status }) => status === "rejected")) {
    assert.ok(reason instanceof RunbindError && reason.code !== "trace_changed", reason.stack);
  }
}

test("corrupted bytes give a result or a coded error", async () => {
  const byte = fc.oneof(fc.nat(255), fc.constantFrom(...encodeUtf8('"\\\n\r,:[]{}-.e09')));
  const edits = fc.array(fc.tuple(fc.nat(), fc.nat(6), fc.array(byte, { maxLength: 3 })), {
    minLength: 1,
    maxLength: 4,
  });
  await fc.assert(
    fc.asyncProperty(
      fc.constantFrom(...EXAMPLES),
      edits,
      fc.nat(5),
      fc.boolean(),
      (name, edits, gzipChoice, skipBadRows) => {
        const bytes = [
          ...gzipChoice === 0 ? gzipSync(getExample(name)) : encodeUtf8(getExample(name)),
        ];
        for (const [index, deleteCount, added] of edits) {
          bytes.splice(index % bytes.length, deleteCount, ...added);
        }
        return assertOnlyCodedErrors(Uint8Array.from(bytes), skipBadRows);
      },
    ),
    { seed: 2, numRuns: 300 },
  );
});

test("any value in any field gives a result or a coded error", async () => {
  const traces = EXAMPLES.filter((name) => name.endsWith(".jsonl")).map((name) =>
    parseLines(getExample(name))
  );
  traces.push(JSON.parse(getExample("sharegpt.json")));
  const names = new Set([...traces.flat().flatMap(Object.keys), "extra", "n"]);
  const value = fc.oneof(
    fc.jsonValue({ maxDepth: 2 }),
    fc.integer({ min: -2, max: 9 }),
    fc.constantFrom("1e999", "18446744073709551616", "-0").map(JSON.rawJSON),
  );
  await fc.assert(
    fc.asyncProperty(
      fc.constantFrom(...traces),
      fc.nat(),
      fc.constantFrom(...names),
      value,
      fc.boolean(),
      (rows, index, name, value, skipBadRows) => {
        index %= rows.length;
        return assertOnlyCodedErrors(
          rows.with(index, { ...rows[index], [name]: value }),
          skipBadRows,
        );
      },
    ),
    { seed: 3, numRuns: 300 },
  );
});
