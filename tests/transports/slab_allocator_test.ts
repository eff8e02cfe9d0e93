import { createHash } from "node:crypto";
import * as fc from "fast-check";
import { SlabAllocator } from "../../lib/transports/slab_allocator.ts";
import { sendCompletion, startMockEngine } from "../support/mock_engine.ts";
import { runPipeline } from "../support/pipeline.ts";
import { assert, test } from "../support/test.ts";

test("no two unreleased allocations overlap", async () => {
  const operation = fc.record({
    size: fc.integer({ min: 1, max: 1_200_000 }),
    releaseIndex: fc.nat(5),
  });
  await fc.assert(
    fc.property(fc.array(operation, { maxLength: 60, size: "max" }), (operations) => {
      const [allocator, allocations] = [new SlabAllocator(), []];
      for (const { size, releaseIndex } of operations) {
        allocations.splice(releaseIndex, 1)[0]?.release();
        const allocation = allocator.allocate(size);
        const { buffer, byteOffset, length } = allocation.bytes;
        assert.equal(length, size);
        for (const { bytes } of allocations.filter(({ bytes }) => bytes.buffer === buffer)) {
          assert.ok(bytes.byteOffset + bytes.length <= byteOffset);
        }
        allocations.push(allocation);
      }
    }),
    { seed: 4, numRuns: 40 },
  );
});

test("released memory is reused", () => {
  const [allocator, buffers] = [new SlabAllocator(), new Set()];
  for (let count = 0; count < 1000; count++) {
    const { bytes, release } = allocator.allocate(60_000);
    buffers.add(bytes.buffer);
    release();
  }
  assert.equal(buffers.size, 1);
});

test("an engine that reads slowly receives every body as hashed, and no JIT warm-up request", async () => {
  await using engine = await startMockEngine((reply, post) => {
    // The next body on this connection is buffered in the client.
    reply.socket.pause();
    setTimeout(() => reply.socket.resume(), 10);
    sendCompletion(reply, post);
  });
  const { lines } = await runPipeline(engine.url, {
    client: { transport: "socket" },
    load: [{ concurrency: 8 }],
    workload: {
      synthetic: { input_tokens: { min: 1, max: 60_000 }, output_tokens: 1 },
      requests: 256,
      warmup: 1,
    },
  });
  const received = engine.posts.slice(1).map(({ text }) =>
    createHash("sha256").update(text).digest("hex")
  );
  assert.equal(lines.length, 256);
  assert.deepEqual(received.sort(), lines.map((record) => record.request_sha256).sort());
});
