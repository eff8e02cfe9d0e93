import { createAudioRows, createWav, startBodyServer } from "../support/audio.ts";
import { runPipeline } from "../support/pipeline.ts";
import { assert, test } from "../support/test.ts";
import { startFleet } from "./support.ts";

test("workers send the batches and audio that the coordinator hashed", async () => {
  await using fleet = await startFleet({}, {});
  const data = Array(3).fill({ embedding: [1] });
  await using server = startBodyServer(() => ({ text: "a tone", data }));
  for (
    const { workload, trace } of [
      { workload: { api: "embeddings", synthetic: { input_tokens: 8 }, batch_size: 3 } },
      { workload: { api: "transcription" }, trace: createAudioRows(createWav(1), createWav(0.5)) },
    ]
  ) {
    const { result } = await runPipeline(server.url, {
      trace,
      workload: { ...workload, requests: 6 },
      load: [{ concurrency: 2 }],
      client: { workers: 2 },
    }, fleet.options);
    assert.deepEqual([result.requests.ok, result.sent_sha256], [6, result.binding.requests_sha256]);
  }
});
