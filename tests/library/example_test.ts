import { cpSync } from "node:fs";
import { join } from "node:path";
import { createWorkspace, ROOT, runShell } from "../support/cli.ts";
import { startMockEngine } from "../support/mock_engine.ts";
import { createRunInput } from "../support/pipeline.ts";
import { assert, test } from "../support/test.ts";

test("the commands in docs/library.md run the example outside the checkout", async () => {
  using workspace = createWorkspace();
  await using engine = await startMockEngine();
  for (const name of ["deno.json", "mod.ts", "lib", "routes", "generated", "examples/library"]) {
    cpSync(join(ROOT, name), workspace.path(`runbind/${name}`), { recursive: true });
  }
  const [, script] = /```sh\n([^`]*)```/.exec(Deno.readTextFileSync(join(ROOT, "docs/library.md")));
  const env = { ENGINE: engine.url, MODEL: "mock", RUNBIND_DATA: workspace.path("data") };
  const { code, stdout, stderr } = await runShell(script, workspace.directory, env);
  assert.equal(code, 0, stderr);
  assert.match(stdout, /512 input tokens\nPlan: 8 requests\n\w+: 8 ok.*\nVerified: .*metrics/);
  const names = Array.from(Deno.readDirSync(workspace.directory), ({ name }) => name);
  assert.deepEqual(names.sort(), ["my-project", "runbind"]);
});

test("importing mod.ts needs no permission and prints nothing", async () => {
  const { code, stdout, stderr } = await runShell("deno run --quiet --no-prompt mod.ts", ROOT);
  assert.deepEqual([code, stdout, stderr], [0, "", ""]);
});

test("a process exits by itself after an aborted run and a closed app", async () => {
  using workspace = createWorkspace();
  await using engine = await startMockEngine();
  const script = `import { createApp, runBenchmark } from "${join(ROOT, "mod.ts")}";
    const manifest = JSON.parse(Deno.args[0]);
    const controller = new AbortController();
    await runBenchmark(manifest, { signal: controller.signal, onResults: () => controller.abort() });
    await using app = await createApp({ hostname: "127.0.0.1" });
    const response = await app.fetch(new Request("http://localhost/v1/runs?wait=true", {
      method: "POST",
      headers: { "content-type": "application/json", host: "localhost" },
      body: JSON.stringify({ manifest }),
    }));
    console.log((await response.json()).report.results[0].requests.ok);`;
  const { manifest } = createRunInput(engine.url, {
    workload: { requests: 20 },
    load: [{ concurrency: 2 }],
    client: { threads: 2 },
  });
  const { code, stdout, stderr } = await runShell(
    'exec deno run --quiet --config deno.json --allow-net --allow-read "$SCRIPT" "$MANIFEST"',
    ROOT,
    { SCRIPT: workspace.path(workspace.write("main.ts", script)), MANIFEST: manifest },
  );
  assert.deepEqual([code, stdout, stderr], [0, "20\n", ""]);
});
