import { cpSync } from "node:fs";
import { createWorkspace } from "../support/cli.ts";
import { startService } from "../support/service.ts";
import { assert, test } from "../support/test.ts";
import { startScriptedEngine } from "./scripted_engine.ts";
import { assertSuperset, getFixturePath, readFixture, readJsonFixture } from "./support.ts";

const { responses, killedIds, idempotentId, idempotentBody } = readJsonFixture("store.json");

test("the service opens a 0.1.0 store", async (context) => {
  using workspace = createWorkspace();
  cpSync(getFixturePath("store"), workspace.path("data"), { recursive: true });
  // The queued run starts with the service, and the port that it names is not this test's.
  await using engine = await startScriptedEngine();
  const [runningId, queuedId] = killedIds;
  const requestPath = `data/runs/${queuedId}/request.json`;
  const storedEndpoint = idempotentBody.manifest.engines.a.endpoint;
  workspace.write(requestPath, workspace.read(requestPath).replaceAll(storedEndpoint, engine.url));
  await using service = await startService({ env: { RUNBIND_DATA: workspace.path("data") } });
  const { runs } = (await service.get("/v1/runs")).json;

  await context.test("keys, traces and ended runs are unchanged", async () => {
    for (const [path, expected] of Object.entries(responses)) {
      assertSuperset((await service.get(path)).json, expected);
    }
    assert.equal(runs.length, 8);
  });

  await context.test("the running run is interrupted, and the queued run completes", async () => {
    await service.waitForState(runningId, "interrupted");
    await service.waitForState(queuedId, "completed");
    assert.equal(engine.posts.length, 6);
    const { text } = await service.get(`/v1/runs/${runningId}/results`);
    assert.equal(text, readFixture(`store/runs/${runningId}/results.jsonl`));
  });

  await context.test("reports of both keys verify, render and export", async () => {
    const reportedRuns = runs.filter(({ id, verdict }) => verdict && id !== queuedId);
    assert.equal(reportedRuns.length, 5);
    for (const { id } of reportedRuns) {
      const readRoute = async (route) => {
        const { status, text } = await service.get(`/v1/runs/${id}/${route}`);
        assert.equal(status, 200, text);
        return text;
      };
      const results = await readRoute("results");
      for (const route of ["report", "report.html"]) {
        const body = { report: await readRoute(route), results };
        const { text, json } = await service.post("/v1/verify", body);
        assert.ok(json.checks?.includes("metrics"), text);
      }
      const { report } = readJsonFixture(`store/runs/${id}/report.json`);
      const [exported] = JSON.parse(await readRoute("report?format=vllm"));
      assert.equal(exported.median_ttft_ms, report.results[0].ttft_ms.p50);
    }
  });

  await context.test("an idempotency key returns its run", async () => {
    const headers = { "idempotency-key": "fixture" };
    const { json, text } = await service.post("/v1/runs", idempotentBody, headers);
    assert.equal(json.id, idempotentId, text);
  });

  await context.test("a new run replays the stored trace, signed by the stored key", async () => {
    const trace_sha256 = responses["/v1/traces"].traces[0].sha256;
    const manifest = {
      ...idempotentBody.manifest,
      workload: { trace_sha256, max_output_tokens: 2, warmup: 0 },
      load: [{ concurrency: 8 }],
      engines: { a: { endpoint: engine.url } },
    };
    const { json: report, text } = await service.post("/v1/runs?wait=true", { manifest });
    assert.equal(report.report?.results[0].requests.ok, 8, text);
    const verification = await service.post("/v1/verify", {
      report,
      key: readFixture("public.pem"),
    });
    assert.equal(verification.status, 200, verification.text);
  });
});
