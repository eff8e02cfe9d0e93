import { createFleetPoolFactory } from "../../lib/fleet/pool_factory.ts";
import { RunNamespace } from "../../lib/fleet/run_namespace.ts";
import { sleep, startMockEngine } from "../support/mock_engine.ts";
import { runPipeline } from "../support/pipeline.ts";
import { assert, test } from "../support/test.ts";
import { connectNatsClient, startNats, startWorker } from "./support.ts";

const MIB = 1024 * 1024;

function createConfig(limits) {
  return `accounts { A { jetstream { max_bytes_required: true, ${limits} }, users: [{ user: a }] } }
    no_auth_user: a`;
}

for (const limits of ["max_file: 24M", "max_file: 1G, disk_max_stream_bytes: 8M"]) {
  test(`a fleet runs a trace in an account that requires max_bytes (${limits})`, async () => {
    await using engine = await startMockEngine();
    await using nats = await startNats({ config: createConfig(limits) });
    await using _worker = await startWorker(nats.url, "w0");
    const trace = Array(4).fill({ input_length: 8, output_length: 2 });
    const { result } = await runPipeline(engine.url, { trace }, {
      fleet: createFleetPoolFactory({ url: nats.url, workers: 1 }),
    });
    assert.equal(result.requests.ok, 4);
  });
}

test("a run's bucket fits its files, and an insufficient quota is reported", async () => {
  await using nats = await startNats({ config: createConfig("max_file: 48M") });
  await using client = await connectNatsClient(nats);
  const namespace = await RunNamespace.open(client.nats, "fits");
  await namespace.create(40 * MIB);
  await namespace.putFile("trace", [new Uint8Array(40 * MIB)]);
  assert.equal((await namespace.getFile("trace")).length, 40 * MIB);
  const other = await RunNamespace.open(client.nats, "exceeds");
  await assert.rejects(other.create(40 * MIB), /quota has no room for max_bytes \d+/);
});

test("oversized messages do not fill a bounded bucket", async () => {
  await using nats = await startNats({
    config: createConfig("max_file: 1G"),
  });
  await using client = await connectNatsClient(nats);
  const namespace = await RunNamespace.open(client.nats, "large");
  await namespace.create();
  const controller = new AbortController();
  const batches = namespace.readBatches("reader", controller.signal);
  // 21 MiB in total, through a bucket of 16 MiB.
  for (let number = 1; number <= 14; number++) {
    await namespace.publish("reader", JSON.stringify({ number, letters: ["x".repeat(1.5 * MIB)] }));
    assert.equal((await batches.next()).value.number, number);
    await sleep(20);
  }
  controller.abort();
  await batches.return();
});
