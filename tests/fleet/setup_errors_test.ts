import { createFleetPoolFactory } from "../../lib/fleet/pool_factory.ts";
import { parseServerUrls } from "../../lib/fleet/nats_connection.ts";
import { createTargetGuard } from "../../lib/fleet/target_guard.ts";
import { startMockEngine } from "../support/mock_engine.ts";
import { runPipeline } from "../support/pipeline.ts";
import { createTemporaryDirectory } from "../support/temporary_directory.ts";
import { assert, test } from "../support/test.ts";
import {
  connectNatsClient,
  copySourceTree,
  startFleet,
  startNats,
  startWorker,
} from "./support.ts";

test("a run that the fleet cannot serve fails before any load", async (t) => {
  await using engine = await startMockEngine();
  await using other = await startMockEngine();
  await using fleet = await startFleet({ env: { RUNBIND_ALLOWED_TARGETS: engine.url } });
  const twoWorkers = { fleet: createFleetPoolFactory({ url: fleet.nats.url, workers: 2 }) };
  using copy = createTemporaryDirectory();
  const editFile = await copySourceTree(copy.path);

  await t.test("too few workers", () =>
    assert.rejects(runPipeline(engine.url, {}, twoWorkers), {
      code: "too_few_workers",
      message: /needs 2 workers, but 1 joined/,
    }));

  await t.test("cancellation while waiting for workers", () =>
    assert.rejects(
      runPipeline(engine.url, {}, { ...twoWorkers, signal: AbortSignal.timeout(500) }),
      {
        code: "cancelled",
      },
    ));

  await t.test("a target that the worker does not allow", () =>
    assert.rejects(runPipeline(other.url, {}, fleet.options), {
      code: "target_not_allowed",
      message: /worker w0.*not an allowed target/,
      advice: [{ action: "check", field: "allowed_targets", purpose: "on that worker" }],
    }));

  await t.test("a header that only the coordinator has", () =>
    assert.rejects(
      runPipeline(engine.url, {}, { ...fleet.options, headers: { a: { "x-pool": "b" } } }),
      {
        code: "worker_header",
      },
    ));

  await t.test("a worker that builds different bodies", async () => {
    editFile("lib/plan/vocabulary.ts", (text) => `${text}\nDEFAULT_VOCABULARY.reverse();\n`);
    await using _ = await startWorker(fleet.nats.url, "modified", { root: copy.path });
    await assert.rejects(
      runPipeline(engine.url, { load: [{ rate: 9 }], workload: { requests: 2 } }, twoWorkers),
      {
        code: "body_mismatch",
        message: /worker modified/,
      },
    );
  });

  await t.test("a worker of another version", async () => {
    editFile("deno.json", (text) => JSON.stringify({ ...JSON.parse(text), version: "0.0.1" }));
    await using _ = await startWorker(fleet.nats.url, "old", { root: copy.path });
    await assert.rejects(runPipeline(engine.url, {}, twoWorkers), {
      code: "worker_version",
      message: /worker old runs runbind 0\.0\.1/,
    });
  });

  await t.test("no request was sent, no stream remains, and the worker serves the next run", async () => {
    assert.deepEqual([engine.posts, other.posts], [[], []]);
    await using client = await connectNatsClient(fleet.nats);
    assert.deepEqual(await client.listStreams(), ["runbind_seats"]);
    assert.equal((await runPipeline(engine.url, {}, fleet.options)).result.requests.ok, 1);
  });
});

test("missing JetStream, a stopped server and no fleet have distinct error codes", async () => {
  await using engine = await startMockEngine();
  await using nats = await startNats({ jetStream: false });
  const options = { fleet: createFleetPoolFactory({ url: nats.url, workers: 1 }) };
  await assert.rejects(runPipeline(engine.url, {}, options), { code: "no_jetstream" });
  await nats.kill();
  await assert.rejects(runPipeline(engine.url, {}, options), { code: "nats_unreachable" });
  await assert.rejects(runPipeline(engine.url, { client: { workers: 2 } }), { code: "no_fleet" });
});

test("without allowed targets, a worker requires NATS and engines on loopback", () => {
  const createManifest = (endpoint) => ({ engines: { a: { endpoint } } });
  const checkTargets = createTargetGuard([], parseServerUrls("localhost:4222"));
  checkTargets(createManifest("http://127.0.0.1:8000/v1"));
  assert.throws(() => checkTargets(createManifest("http://engine.invalid")), {
    code: "target_not_allowed",
  });
  assert.throws(
    () => createTargetGuard([], parseServerUrls("nats://127.0.0.1,nats://queue.invalid")),
    {
      code: "invalid_setting",
    },
  );
});

test("a fleet uses epoll only if every worker can", async () => {
  await using fleet = await startFleet({}, { deno: ["--deny-ffi"] });
  await using engine = await startMockEngine();
  const fields = { workload: { requests: 4 }, load: [{ rate: 100 }] };
  const { report, result } = await runPipeline(engine.url, fields, fleet.options);
  assert.deepEqual([report.transport, result.requests.ok], ["socket", 4]);
  await assert.rejects(
    runPipeline(engine.url, { ...fields, client: { transport: "epoll" } }, fleet.options),
    { code: "transport_unavailable", message: /on worker w1, it needs Deno's FFI permission/ },
  );
});
