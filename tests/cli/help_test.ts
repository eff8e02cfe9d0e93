import { RUN_FLAGS } from "../../lib/cli/run_flags.ts";
import { createWorkspace } from "../support/cli.ts";
import { startMockEngine } from "../support/mock_engine.ts";
import { assert, test } from "../support/test.ts";

test("bench --help lists every run flag, and wraps the descriptions at 80 columns", async () => {
  using workspace = createWorkspace();
  const { stdout } = await workspace.run(["bench", "--help"]);
  const flagList = stdout.slice(0, stdout.indexOf("--help"));
  for (const { usage } of RUN_FLAGS) assert.ok(flagList.includes(`\n  ${usage}`), usage);
  assert.deepEqual(flagList.split("\n").filter((line) => line.length > 80), []);
});

test("model_needed suggests a flag scoped to the engine, if the run has several", async () => {
  using workspace = createWorkspace();
  const gets = { "/v1/models": { data: [{ id: "base" }, { id: "sql" }] } };
  await using engine = await startMockEngine(undefined, { gets });
  const urlFlags = ["--url", `a=${engine.url}`, "--url", `b=${engine.url}`];
  const { code, stderr } = await workspace.run(["bench", ...urlFlags]);
  assert.equal(code, 2);
  assert.match(stderr, /set --model a=NAME; a lists base, sql \[model_needed\]/);
});
