import { startMockEngine } from "../support/mock_engine.ts";
import { runPipeline } from "../support/pipeline.ts";
import { assert, test } from "../support/test.ts";
import { startFleet } from "./support.ts";

test("workers follow a ramp's schedule and disconnect the same requests as one thread", async () => {
  await using engine = await startMockEngine();
  await using fleet = await startFleet({}, {});
  const fields = {
    workload: { requests: undefined, cancel_share: 0.25 },
    load: [{ stages: [{ duration_seconds: 0.5, rate: { from: 0, to: 80 } }] }],
  };
  const [local, remote] = [
    await runPipeline(engine.url, fields),
    await runPipeline(engine.url, fields, fleet.options),
  ].map(({ lines }) => lines.map((record) => [record.due_ms, record.planned_disconnect]));
  assert.deepEqual([remote.length, remote.filter(([, isSelected]) => isSelected).length], [20, 5]);
  assert.deepEqual(remote, local);
});
