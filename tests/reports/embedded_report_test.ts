import * as fc from "fast-check";
import { embedReport, parseReportHtml } from "../../lib/reports/embedded_report.ts";
import { assert, test } from "../support/test.ts";

const extractJson = (html) => parseReportHtml(html).json;
const PARTS = { json: '{"a":1}', policy: "default-src 'none'", style: "a{}", script: "go();" };
const HTML = embedReport(PARTS);
const BLOCK = '<script type="application/json" id="signed-report">';
const SECOND_BLOCK = `${BLOCK}{"a":2}</script>`;

test("any JSON text round-trips through report.html", async () => {
  const piece = fc.constantFrom(
    "</script>",
    "<!--",
    "<",
    "\\",
    "\r\n",
    "\0",
    "{json}",
    "$&",
    BLOCK,
  );
  const text = fc.array(fc.oneof(piece, fc.string({ unit: "binary" }))).map((pieces) =>
    pieces.join("")
  );
  await fc.assert(
    fc.property(text, (value) => {
      const html = embedReport({ ...PARTS, json: JSON.stringify({ value }) });
      assert.deepEqual(JSON.parse(extractJson(html)), { value });
    }),
    { seed: 8 },
  );
});

test("a byte-order mark, CRLF and trailing blank lines are ignored", () => {
  assert.equal(extractJson(`\ufeff${HTML.replaceAll("\n", "\r\n")}\r\n`), PARTS.json);
});

const EDITS = {
  "a second copy before": HTML.replace(BLOCK, SECOND_BLOCK + BLOCK),
  "a second copy after": HTML + SECOND_BLOCK,
  "a copy in a comment": HTML.replace(BLOCK, `<!--${SECOND_BLOCK}-->${BLOCK}`),
  "a copy in the policy": HTML.replace(PARTS.policy, `">${SECOND_BLOCK}<meta a="`),
  "a copy inside the data": HTML.replace(PARTS.json, `{}</SCRIPT>${SECOND_BLOCK}`),
  "markup after the style": HTML.replace(PARTS.style, "</STYLE ><p>1 ms<style>"),
  "a second script": HTML.replace(PARTS.script, "</script ><script>"),
  "a script whose end is hidden": HTML.replace(PARTS.script, "<!--"),
  "a truncated file": HTML.slice(0, -20),
  "another page": "<html><body>hello</body></html>",
};

for (const [name, html] of Object.entries(EDITS)) {
  test(`parseReportHtml rejects ${name}`, () =>
    assert.throws(() => extractJson(html), { code: "not_a_report" }));
}

test("embedReport rejects a script that contains its closing tag", () => {
  assert.throws(
    () => embedReport({ ...PARTS, script: '"</script>"' }),
    /cannot be embedded in HTML/,
  );
});
