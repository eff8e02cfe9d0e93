import * as fc from "fast-check";
import { parseLoadList } from "../../lib/load/load_list.ts";
import { parseNumber, parseRange } from "../../lib/schema/value_syntax.ts";
import { assert, test } from "../support/test.ts";

test("a load list rejects a possible thousands separator, and gives both notations", () => {
  assert.throws(() => parseLoadList("1,500"), /write 1500 for one value, or "1, 500" .* for two/);
  const texts = ["1,000", "2,500.5", "12,500", "100,000", "1,024", "1,234", "1,000,000"];
  const lists = ["500,1,500", "1,500,3,000", "1,500, 3,000", "100..1,500", "1,500..3000"];
  for (const text of [...texts, ...lists]) {
    assert.throws(() => parseLoadList(text), /ambiguous/, text);
  }
});

test("a load list accepts ordinary sweeps", () => {
  const texts = ["1,2,4", "8,16,128", "64,128", "1,256", "50,100", "10,100", "100,200", "1,4,200"];
  for (const text of [...texts, "1, 500", "0.5,500", "1,1500", "200,100", "1500"]) {
    assert.deepEqual(parseLoadList(text), JSON.parse(`[${text}]`));
  }
  for (const text of ["", "1,,2", "1,", "a"]) assert.equal(parseLoadList(text), undefined);
});

test("a list with a space after each comma is never ambiguous", async () => {
  const lists = fc.array(fc.integer({ min: 1, max: 2000 }), { minLength: 1 });
  await fc.assert(
    fc.property(lists, (list) => assert.deepEqual(parseLoadList(list.join(", ")), list)),
    { seed: 1 },
  );
});

test("ranges and numbers accept no comma", () => {
  for (const text of ["256-768", "256 – 768", "256..768", "256:768"]) {
    assert.deepEqual(parseRange(text), { min: 256, max: 768 });
  }
  assert.equal(parseRange("1e3"), 1000);
  for (const text of ["1,500", "256-", "0x10", ""]) {
    assert.throws(() => parseRange(text), /must be/);
  }
  assert.throws(() => parseNumber("1,500"), /no comma/);
  assert.throws(() => parseNumber("$2"), /must be a number/);
});
