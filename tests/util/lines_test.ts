import { Buffer } from "node:buffer";
import { writeText } from "../../lib/util/lines.ts";
import { assert, test } from "../support/test.ts";

test("writeText splits no character at the buffer boundary", () => {
  for (const prefix of ["", "a", "ab", "abc"]) {
    const [text, chunks] = [prefix + "😀".repeat(150_000), []];
    writeText(text, (bytes) => chunks.push(bytes.slice()));
    assert.ok(Buffer.concat(chunks).equals(Buffer.from(text)));
  }
});
