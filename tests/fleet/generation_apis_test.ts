import * as v from "valibot";
import { startSimulator } from "../../lib/simulator/server.ts";
import { SimulatorSettings } from "../../lib/simulator/settings.ts";
import { runPipeline } from "../support/pipeline.ts";
import { assert, test } from "../support/test.ts";
import { startFleet } from "./support.ts";

test("workers send the translated bodies and images that the coordinator hashed", async () => {
  await using fleet = await startFleet({}, {});
  await using server = startSimulator(v.parse(SimulatorSettings, { model: "mock" }));
  const synthetic = { input_tokens: 8, output_tokens: 2, turns: 2 };
  for (const [api, stream] of [["responses", true], ["messages", false]]) {
    const { result } = await runPipeline(`http://127.0.0.1:${server.addr.port}`, {
      workload: { api, stream, synthetic, images: 1, image_size: "32x32", requests: 4 },
      load: [{ concurrency: 2 }],
      client: { workers: 2 },
    }, fleet.options);
    // Each of the two sessions sends one image, and then two.
    assert.deepEqual(
      [result.requests.ok, result.images, result.sent_sha256],
      [4, 6, result.binding.requests_sha256],
    );
  }
});
