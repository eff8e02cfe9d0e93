import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { createWorkspace, ROOT } from "../support/cli.ts";
import { startService } from "../support/service.ts";
import { assert, test } from "../support/test.ts";
import { assertSuperset } from "./support.ts";

const DIRECTORY = join(ROOT, "tests/fixtures/release_0.2.0");

test("a 0.2.0 store opens, its reports verify, and their manifests give their digests", async () => {
  using workspace = createWorkspace();
  cpSync(join(DIRECTORY, "store"), workspace.path("data"), { recursive: true });
  await using service = await startService({ env: { RUNBIND_DATA: workspace.path("data") } });
  const { runs } = JSON.parse(readFileSync(join(DIRECTORY, "runs.json"), "utf8"));
  assert.deepEqual(runs.map(({ name }) => name), ["check", "ramp", "sweep"]);
  assertSuperset((await service.get("/v1/runs")).json.runs, runs);
  for (const { id } of runs) {
    const { json: signed } = await service.get(`/v1/runs/${id}/report`);
    const { text: results } = await service.get(`/v1/runs/${id}/results`);
    const verification = await service.post("/v1/verify", { report: signed, results });
    assert.ok(verification.json.checks?.includes("metrics"), verification.text);
    const preflight = await service.post("/v1/preflight", { manifest: signed.report.manifest });
    assert.deepEqual(
      preflight.json.steps?.map(({ binding }) => binding),
      signed.report.results.map(({ binding }) => binding),
      preflight.text,
    );
  }
});
