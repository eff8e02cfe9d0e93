import * as fc from "fast-check";
import { toCanonicalJson } from "../../lib/util/json.ts";
import { decodeUtf8, MAX_JSON_DEPTH, parseStrictJson } from "../../lib/util/strict_json.ts";
import { assert, test } from "../support/test.ts";

const parseInput = (text, options?) => parseStrictJson(text, "the input", options);

function tryParse(read, text) {
  try {
    return read(text);
  } catch {
    return "rejected";
  }
}

test("parseStrictJson agrees with JSON.parse on valid JSON", async () => {
  const assertSameResult = (text) => assert.deepEqual(parseInput(text), JSON.parse(text));
  await fc.assert(fc.property(fc.json({ maxDepth: 4, stringUnit: "binary" }), assertSameResult), {
    seed: 1,
  });
  assertSameResult('{"__proto__":{"a":1},"constructor":2}');
});

test("parseStrictJson agrees with JSON.parse on invalid JSON", async () => {
  const tokens = [...'[]{},:"\\-+.01e \n\t\v\u00a0\x01/', '"a"', "null", "NaN", "//", "\\u00"];
  const texts = fc.array(fc.constantFrom(...tokens), { maxLength: 5 }).map((parts) =>
    parts.join("")
  );
  const assertSameResult = (text) =>
    assert.deepEqual(tryParse(parseInput, text), tryParse(JSON.parse, text));
  await fc.assert(fc.property(texts, assertSameResult), { seed: 1, numRuns: 3000 });
  ["[1,]", '{"a":1,}', "[1] 2", "/**/1", '"\\x"', '"\t"', "Infinity"].forEach(assertSameResult);
});

test("a duplicate key or an overflow is rejected with its position", () => {
  assert.throws(() => parseInput('{"a":1,\n "\\u0061":2}'), {
    message: "the input has a duplicate key at line 2, column 2",
  });
  assert.throws(() => parseInput("[1e999]"), /not finite at line 1, column 2/);
});

test("nesting deeper than MAX_JSON_DEPTH is rejected", () => {
  const createNestedArrays = (depth) => "[".repeat(depth) + "]".repeat(depth);
  assert.equal(
    JSON.stringify(parseInput(createNestedArrays(MAX_JSON_DEPTH))),
    createNestedArrays(MAX_JSON_DEPTH),
  );
  for (const depth of [MAX_JSON_DEPTH + 1, 1e6]) {
    assert.throws(() => parseInput(createNestedArrays(depth)), { code: "too_deep" });
  }
});

test("a fraction or an exponent marks a float", () => {
  const value = parseInput("[2,2.0,2e0,3E1,0.00001,-0,-0.0,0.10]", { markFloats: true });
  assert.equal(toCanonicalJson(value), "[2,2.0,2.0,30.0,1e-05,0,-0.0,0.1]");
});

test("only the top-level member of that name is kept as text", () => {
  const options = { keepAsText: "m" };
  assert.deepEqual(parseInput('{"a":{"m":{}},"m":{ "x": {"y":1.0} },"z":{}}', options), {
    a: { m: {} },
    m: '{ "x": {"y":1.0} }',
    z: {},
  });
  assert.deepEqual(parseInput('[{"m":1},{}]', options), [{ m: 1 }, {}]);
});

test("a byte-order mark is dropped, and UTF-16 is rejected", () => {
  assert.equal(decodeUtf8(Uint8Array.of(0xef, 0xbb, 0xbf, 0x31), "the input"), "1");
  assert.throws(() => decodeUtf8(Uint8Array.of(0xff, 0xfe, 0x31, 0), "the input"), {
    code: "not_utf8",
  });
});
