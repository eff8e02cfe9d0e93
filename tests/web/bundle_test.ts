// Whether the committed bundles match the sources is checked by `deno task viewer --check`.
import { Script } from "node:vm";
import { stop } from "esbuild";
import page from "../../generated/page.json" with { type: "json" };
import viewer from "../../generated/viewer.json" with { type: "json" };
import RELEASED_VIEWERS from "../../lib/reports/released_viewers.json" with { type: "json" };
import { createBundle } from "../../scripts/bundle.ts";
import { assert, test } from "../support/test.ts";

for (const [name, { script, style }] of Object.entries({ page, viewer })) {
  test(`the ${name} bundle has no imports, exports or file paths`, () => {
    assert.doesNotThrow(() => new Script(script));
    assert.doesNotMatch(script + style, /@import|file:\/\/|registry\.npmjs\.org|\.ts\b/);
  });

  test(`the ${name} bundle includes the license of uPlot`, () => {
    for (const text of [script, style]) assert.match(text, /\/\*! uplot [\d.]+\nThe MIT License/);
  });
}

test("createBundle rejects a module that imports a node: module", async () => {
  await assert.rejects(createBundle("../../util/hash.ts").finally(stop), /browser cannot load/);
});

test("the viewer of 0.1.0 is the first entry of released_viewers.json", () => {
  assert.deepEqual(Object.entries(RELEASED_VIEWERS)[0], [
    "48d12baf16019e077ccdb8c29e820590a403fabd6dca1172e5c830622c037da1",
    "0.1.0",
  ]);
});
