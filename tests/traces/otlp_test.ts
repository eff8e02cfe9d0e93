// OTLP JSON gives the same requests as the equivalent `spans` record.
import { assert, test } from "../support/test.ts";
import { assertTraceError, getExample, readAllRows, sampleToText } from "./support.ts";

const encodeKeyValues = (object) =>
  Object.entries(object).map(([key, value]) => ({ key, value: encodeAnyValue(value) }));

function encodeAnyValue(value) {
  if (typeof value === "string") return { stringValue: value };
  if (typeof value === "number") return { intValue: String(value) };
  if (Array.isArray(value)) return { arrayValue: { values: value.map(encodeAnyValue) } };
  return { kvlistValue: { values: encodeKeyValues(value) } };
}

const encodeTime = (text) => `${Date.parse(/Z|\+/.test(text) ? text : `${text}Z`)}000000`;
const createBatch = (spans) => ({ resourceSpans: [{ resource: {}, scopeSpans: [{ spans }] }] });
const { spans } = JSON.parse(getExample("otel.json"));
const encodeSpans = (traceId) =>
  spans.map((span) => ({
    traceId,
    spanId: span.span_id,
    name: span.name,
    startTimeUnixNano: encodeTime(span.start_time),
    endTimeUnixNano: encodeTime(span.end_time),
    attributes: encodeKeyValues(span.attributes),
  }));
const readRows = async (trace) => (await readAllRows(trace)).rows.map(({ line: _, ...row }) => row);

test("OTLP spans are grouped by traceId, across batches and in any order", async () => {
  const expected = await readRows(["a", "b"].map((trace_id) => ({ trace_id, spans })));
  const [first, second] = ["a", "b"].map(encodeSpans);
  const batches = first.map((span, index) => createBatch([span, second[index]])).reverse();
  assert.equal(expected.length, 8);
  assert.deepEqual(await readRows(batches), expected);
  const document = JSON.stringify(createBatch([...first, ...second]), null, 2);
  assert.deepEqual(await readRows(document), expected);
  assert.deepEqual(await readRows(document.replace(/"(\d{19})"/g, "$1")), expected);
  await assertTraceError(sampleToText(batches), "invalid_option", /cannot be sampled/);
  const { text } = await sampleToText([first, second].map(createBatch));
  assert.deepEqual(await readRows(text), expected);
});

test("failed and repeated OTLP spans are counted, and a time in another unit is rejected", async () => {
  const span = encodeSpans("a").find(({ spanId }) => spanId === "outline");
  const failedSpan = { ...span, spanId: "failed", status: { code: 2 } };
  const { rows, info } = await readAllRows([createBatch([span, span, failedSpan])]);
  assert.deepEqual([rows.length, info.left_out], [1, { failed_in_trace: 1, duplicate_span: 1 }]);
  const batch = createBatch([{ ...span, startTimeUnixNano: "1767225600000" }]);
  await assertTraceError(readAllRows([batch]), "bad_row", /startTimeUnixNano/);
});
