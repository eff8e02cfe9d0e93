import { startDemo } from "../../lib/simulator/demo.ts";
import { createWorkspace, ROOT } from "../support/cli.ts";
import { spawnServer } from "../support/service.ts";
import { assert, test } from "../support/test.ts";

test("the manual's curl walk-through works as written", async () => {
  const manual = Deno.readTextFileSync(`${ROOT}/docs/api.md`);
  const script = [...manual.matchAll(/^```sh\n(.*?)^```/gms)].map((match) => match[1]).join("");
  using workspace = createWorkspace();
  await using api = await spawnServer({ RUNBIND_DATA: workspace.path("store") });
  using cleanup = new DisposableStack();
  const demo = cleanup.adopt(await startDemo(), (demo) => demo.close());
  const ENGINE = Object.values(demo.manifest.engines)[0].endpoint;

  const { success, stdout, stderr } = await new Deno.Command("sh", {
    args: ["-eu", "-c", script],
    cwd: workspace.directory,
    env: { RUNBIND: api.url, ENGINE, no_proxy: "127.0.0.1" },
  }).output();
  assert.ok(success, new TextDecoder().decode(stderr));
  const output = new TextDecoder().decode(stdout);
  assert.match(output, /^event: progress$.*^event: done$/ms);
  assert.equal(JSON.parse(output.split("\n").at(-1)).verified, true);
  const readFile = (name) => Deno.readTextFileSync(`${workspace.directory}/${name}`);
  assert.equal(JSON.parse(readFile("preflight.json")).requests, 20);
  assert.equal(JSON.parse(readFile("report.json")).report.results[0].requests.ok, 20);
  assert.equal(readFile("results.jsonl").trimEnd().split("\n").length, 20);
});
