import { SINGLE_SHARD } from "../../lib/plan/session_schedule.ts";
import { connectNats } from "../../lib/fleet/nats_connection.ts";
import { OrderedChannel } from "../../lib/fleet/ordered_channel.ts";
import { RunNamespace } from "../../lib/fleet/run_namespace.ts";
import { computeAssignmentDigest } from "../../lib/fleet/assignment_digest.ts";
import { uploadPlan } from "../../lib/fleet/plan_transfer.ts";
import { WorkerShards } from "../../lib/fleet/worker_shards.ts";
import { prepareRun } from "../../lib/runner/prepare_run.ts";
import { startMockEngine } from "../support/mock_engine.ts";
import { createRunInput } from "../support/pipeline.ts";
import { assert, test } from "../support/test.ts";
import { startNats } from "./support.ts";

test("in a run's namespace", async (t) => {
  await using server = await startNats();
  await using nats = await connectNats(server.url, {}, "test");
  const namespace = await RunNamespace.open(nats, "one");
  await namespace.create();

  await t.test("a duplicate batch is ignored, and a missing one disconnects the channel", async () => {
    for (const number of [1, 2, 2, 3, 5, 4]) {
      await namespace.publish("local", JSON.stringify({ from: "peer", number, letters: [number] }));
    }
    const [received, controller] = [[], new AbortController()];
    const channel = new OrderedChannel(namespace, "local", "peer", {
      onMessage: (message) => received.push(message),
      onDisconnect: (reason) => controller.abort(reason),
      isSendingLoad: () => false,
    });
    for await (const batch of namespace.readBatches("local", controller.signal)) {
      channel.receive(batch);
    }
    await channel.close();
    assert.deepEqual(received, [1, 2, 3]);
    assert.match(controller.signal.reason, /lost some of its messages/);
  });

  await t.test("a start time that is received too late is recorded as a stall", async () => {
    await using engine = await startMockEngine();
    const prepared = await prepareRun(createRunInput(engine.url));
    const assignment = { ...prepared.stepsByLoad[0][0], shard: SINGLE_SHARD };
    const shards = new WorkerShards(namespace, { checkTargets() {}, getHeaders: () => ({}) });
    const expectedDigest = computeAssignmentDigest(prepared.runPlan, assignment);
    await shards.methods.open(await uploadPlan(prepared, namespace), 1);
    await shards.methods.prepare(0, { ...assignment, expectedDigest });
    const summary = await shards.methods.run(0, shards.getEpochMs() - 60_000, () => {});
    await shards.close();
    assert.equal(summary.results, 1);
    assert.ok(summary.stalls_ms[0] >= 60_000);
  });
});
