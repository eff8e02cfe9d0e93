// These install the last commit, not the working tree.
import { existsSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { createWorkspace, ROOT } from "../support/cli.ts";
import { spawnServer, startEngine } from "../support/service.ts";
import { assert, test } from "../support/test.ts";

const SETUP_SCRIPTS = {
  "a clone": "cd clone",
  "a package": `(cd clone && deno task package) && tar -xzf clone/runbind.tar.gz && rm -rf clone
    cd runbind`,
};

for (const [source, setupScript] of Object.entries(SETUP_SCRIPTS)) {
  const options = { skip: !existsSync(`${ROOT}/.git`) };
  test(`installed from ${source}, it benchmarks, verifies and serves`, options, async () => {
    using workspace = createWorkspace();
    await using engine = startEngine();
    const env = { DENO_INSTALL_ROOT: workspace.directory, RUNBIND_DATA: workspace.path("store") };
    const script = `git clone --quiet "$REPOSITORY" clone
      ${setupScript}
      deno task install
      mkdir ../project && cd ../project
      # A busy machine may make the run INVALID, which is exit status 1.
      ../bin/runbind bench --url "$ENGINE" --requests 5 --input-tokens 8 --out out || test $? = 1
      ../bin/runbind verify out/report.json --results out/results.jsonl`;
    const { success, stderr } = await new Deno.Command("sh", {
      args: ["-eu", "-c", script],
      cwd: workspace.directory,
      env: { ...env, REPOSITORY: pathToFileURL(ROOT).href, ENGINE: engine.url },
    }).output();
    assert.ok(success, new TextDecoder().decode(stderr));

    const serve = [workspace.path("bin/runbind"), "serve", "--port", "0"];
    await using api = await spawnServer(env, serve, workspace.path("project"));
    const [run] = (await api.get("/v1/runs")).json.runs;
    assert.equal(
      (await api.get(`/v1/runs/${run.id}/report`)).json.report.results[0].requests.ok,
      5,
    );
    for (const path of ["/assets/page.js", `/v1/runs/${run.id}/report.html`]) {
      assert.equal((await api.get(path)).status, 200, path);
    }
    const { json } = await api.post("/v1/runs?wait=true", { manifest: engine.createManifest() });
    assert.equal(json.report.results[0].requests.ok, 4);
  });
}
