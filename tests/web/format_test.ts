import { formatSentence, formatSkippedRows } from "../../lib/web/browser/ui/format.ts";
import { assert, test } from "../support/test.ts";

test("formatSentence capitalizes a message unless it starts with a field path", () => {
  assert.equal(formatSentence("no such run"), "No such run.");
  assert.equal(formatSentence("api_keys is wrong"), "api_keys is wrong.");
});

test("formatSkippedRows omits reasons with a count of 0", () => {
  assert.equal(formatSkippedRows({ too_long: 1200, bad_row: 0 }), "1,200 too long");
});
