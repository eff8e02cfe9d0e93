import * as fc from "fast-check";
import {
  createRawNumber,
  formatPythonFloat,
  isJsonEqual,
  parseLosslessJson,
  toCanonicalJson,
} from "../../lib/util/json.ts";
import { assert, test } from "../support/test.ts";

test("formatPythonFloat matches Python's repr", () => {
  const literals = "0.0 -0.0 1.0 30.0 0.1 -2.5 0.0001 9.999e-05 1e-05 1.5e-07 1e-100 5e-324 " +
    "0.30000000000000004 1000000000000000.0 9999999999999998.0 1e+16 1.2345678901234568e+17 " +
    "1e+21 1e+22 1e+23 2.2250738585072014e-308 1.7976931348623157e+308";
  for (const text of literals.split(" ")) assert.equal(formatPythonFloat(Number(text)), text);
});

test("a formatted float parses to the same value, and is never an integer literal", async () => {
  const finite = fc.double({ noNaN: true, noDefaultInfinity: true });
  await fc.assert(
    fc.property(finite, (value) => {
      assert.equal(JSON.parse(formatPythonFloat(value)), value);
      assert.match(formatPythonFloat(value), /\.\d|e[-+]\d\d/);
    }),
    { seed: 1, numRuns: 1000 },
  );
});

test("canonical JSON orders keys by UTF-16 unit and escapes only what it must", () => {
  const value = { "\ufb33": 1, "😀": 2, 10: [1e21, -0], 9: null, "\r": '\x0f\x7f\u2028/"' };
  assert.equal(
    toCanonicalJson(value),
    '{"\\r":"\\u000f\x7f\u2028/\\"","10":[1e+21,0],"9":null,"😀":2,"\ufb33":1}',
  );
  assert.equal(toCanonicalJson({ b: createRawNumber("30.0"), a: undefined }), '{"b":30.0}');
});

test("a number beyond 2^53 keeps its digits", () => {
  const text = '{"id":18446744073709551615,"n":[1.5,-9007199254740993,1e400]}';
  assert.equal(JSON.stringify(parseLosslessJson(text)), text);
});

test("isJsonEqual agrees with equality of canonical JSON", async () => {
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      fc.constantFrom(null, 0, "0", false),
      fc.array(tie("value"), { maxLength: 2 }),
      fc.dictionary(fc.constantFrom("0", "length", "__proto__"), tie("value"), { maxKeys: 2 }),
    ),
  }));
  await fc.assert(
    fc.property(value, value, (a, b) => {
      assert.equal(isJsonEqual(a, b), toCanonicalJson(a) === toCanonicalJson(b));
      assert.equal(isJsonEqual(a, JSON.parse(toCanonicalJson(a))), true);
    }),
    { seed: 1, numRuns: 1000 },
  );
});
