import { formatAdviceLines, formatError, formatFlag } from "../../lib/cli/advice_flags.ts";
import { createInputError } from "../../lib/util/error.ts";
import { assert, test } from "../support/test.ts";

test("formatFlag names the flag or variable of a field", () => {
  const cases = [
    ["client.transport", "socket", "--transport socket"],
    ["engines.endpoint", undefined, "--url"],
    ["load.rate", undefined, "--rate"],
    ["workload.ignore_eos", true, "--ignore-eos"],
    ["workload.ignore_eos", false, "--no-ignore-eos"],
    ["workload.sample.max_requests", undefined, "--max-requests"],
    ["secrets.TOKEN", undefined, "RUNBIND_SECRET_TOKEN"],
    ["store.directory", ":memory:", "RUNBIND_DATA=:memory:"],
    ["unknown.field", undefined, undefined],
  ];
  for (const [field, value, expected] of cases) assert.equal(formatFlag(field, value), expected);
});

test("errors and verdicts list their advice as alternatives", () => {
  const advice = [
    { action: "increase", field: "workload.timeout_seconds" },
    { action: "check", field: "api_key" },
  ];
  const expected = "increase --timeout, or check RUNBIND_API_KEY";
  const error = createInputError("code", "failed").withAdvice(...advice);
  assert.equal(formatError(error), `failed; ${expected}`);
  assert.deepEqual(formatAdviceLines(advice), [`Advice: ${expected}`]);
  assert.deepEqual(formatAdviceLines([]), []);
});
