import { validateContextLength } from "../../lib/runner/context_length.ts";
import { assert, test } from "../support/test.ts";

test("a synthetic request above the context length advises fewer turns only if it has several", () => {
  const cases = [
    [1, ["input_tokens", "output_tokens"]],
    [2, ["input_tokens", "output_tokens", "turns"]],
  ];
  for (const [turns, expectedNames] of cases) {
    const lengths = { input_tokens: 100, output_tokens: 1, turns };
    const plan = { data: { kind: "synthetic", lengths }, manifest: { workload: {} } };
    assert.throws(() => validateContextLength(plan, "a", 100), {
      code: "context_too_long",
      advice: expectedNames.map((name) => ({
        action: "decrease",
        field: `workload.synthetic.${name}`,
      })),
    });
  }
});
