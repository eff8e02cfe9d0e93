import { createWorkspace } from "../support/cli.ts";
import { startMockEngine } from "../support/mock_engine.ts";
import { assert, test } from "../support/test.ts";

test("inspect, preflight and bench name unused fields and apply the time unit", async () => {
  using workspace = createWorkspace();
  await using engine = await startMockEngine();
  const rows = [0, 60].map((timestamp) => ({ timestamp, text_input: "a", "x\x1b[2J": 1 }));
  const trace = workspace.write("trace.jsonl", rows);
  const flags = ["--url", engine.url, "--model", "mock", "--trace", trace, "--time-unit", "s"];
  const [inspect, preflight, bench] = await Promise.all([
    workspace.run(["inspect", trace, "--time-unit", "s"]),
    workspace.run(["preflight", ...flags]),
    workspace.run(["bench", ...flags, "--speedup", 200]),
  ]);
  assert.match(inspect.stdout, /Duration +60 s.*Unused fields +x\ufffd\[2J/s);
  assert.match(preflight.stdout, / 60 s .*unused fields of the trace: x\ufffd/s);
  assert.match(bench.stderr, /unused fields of the trace: x\ufffd.*Planned duration.*: 0\.3 s/s);
});

test("preflight and bench suggest the mapping of a length table's time column", async () => {
  using workspace = createWorkspace();
  await using engine = await startMockEngine();
  const row = { ts: 0, private_name: 1, input_tokens: 20, output_tokens: 2 };
  const flags = [
    "--url",
    engine.url,
    "--model",
    "mock",
    "--trace",
    workspace.write("t.jsonl", [row]),
  ];
  for (const command of ["preflight", "bench"]) {
    const { stdout, stderr } = await workspace.run([command, ...flags]);
    assert.match(stdout + stderr, /no arrival times.*time=ts/s);
    assert.doesNotMatch(stdout + stderr, /private_name/);
  }
});
