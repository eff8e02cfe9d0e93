import { createHash } from "node:crypto";
import { gzipSync } from "node:zlib";
import { createWorkspace } from "../support/cli.ts";
import { assertProblem, createSmallTrace, startEngine, startService } from "../support/service.ts";
import { assert, test } from "../support/test.ts";

const computeSha256 = (data) => createHash("sha256").update(data).digest("hex");

test("a trace is stored once, under the digest of its bytes", async () => {
  using workspace = createWorkspace();
  await using api = await startService({ env: { RUNBIND_DATA: workspace.directory } });
  const text = createSmallTrace(5);
  const gzipped = gzipSync(text);
  for (const body of [text, new Blob([text]).stream(), gzipped]) {
    const { status, json } = await api.post("/v1/traces", body);
    assert.deepEqual([status, json.requests, json.input_tokens], [201, 5, 40]);
  }
  const first = (await api.get("/v1/traces?limit=1")).json;
  const second = (await api.get(`/v1/traces?limit=1&cursor=${first.next}`)).json;
  assert.deepEqual(
    [first.traces[0].sha256, second.traces[0].sha256, second.next],
    [computeSha256(gzipped), computeSha256(text), null],
  );
  assert.equal(Deno.readTextFileSync(`${workspace.directory}/traces/${computeSha256(text)}`), text);
});

test("an invalid trace is rejected, and is not stored", async () => {
  await using api = await startService();
  for (const body of ["", '{"note":"hello"}', `${createSmallTrace(1)}{`]) {
    assert.equal((await api.post("/v1/traces", body)).status, 400, body);
  }
  assertProblem(await api.post("/v1/traces?format=pcap", createSmallTrace()), 400, "invalid_query");
  assert.deepEqual([api.store.files.list("scratch"), api.store.files.list("traces")], [[], []]);
  const response = await api.post("/v1/traces?skip_bad_rows=true", `${createSmallTrace(2)}{`);
  assert.equal(response.json.requests, 2);
});

test("a sample is stored as a trace, which cannot be deleted while a run uses it", async () => {
  await using engine = startEngine();
  await using api = await startService();
  const original = (await api.post("/v1/traces", createSmallTrace(9))).json;
  const sample = (await api.post(`/v1/traces/${original.sha256}/sample`, { max_requests: 3 })).json;
  assert.equal(sample.requests, 3);
  assert.equal(typeof sample.summary, "object");

  engine.hold();
  const path = `/v1/traces/${sample.sha256}`;
  const workload = { synthetic: undefined, requests: undefined, trace_sha256: sample.sha256 };
  const { id } = (await api.post("/v1/runs", { manifest: engine.createManifest(workload) })).json;
  assertProblem(await api.call("DELETE", path), 409, "trace_in_use");
  engine.release();
  await api.waitForState(id, "completed");
  assert.equal(engine.getPostRequests().length, 3);
  assert.equal((await api.call("DELETE", path)).status, 204);
  assertProblem(await api.get(path), 404, "trace_not_found");
  assert.deepEqual(api.store.files.list("traces"), [original.sha256]);
});
