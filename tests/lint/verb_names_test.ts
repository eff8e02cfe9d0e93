import { assert, test } from "../support/test.ts";
import plugin from "./verb_names.ts";

test("an exported function whose name does not start with a verb is reported", () => {
  const source = `export function metricsOf() {}
    export const status = async () => {};
    export function computeMetrics() {}
    export const limits = [];
    function figure() {}`;
  const names = Deno.lint.runPlugin(plugin, "example.ts", source)
    .map(({ range }) => source.slice(...range));
  assert.deepEqual(names, ["metricsOf", "status"]);
});
