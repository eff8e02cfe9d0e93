import { Buffer } from "node:buffer";
import { createHash } from "node:crypto";
import { crc32 } from "node:zlib";
import * as fc from "fast-check";
import { BodyBuilder } from "../../lib/plan/body_builder.ts";
import { BodyHasher } from "../../lib/plan/body_hasher.ts";
import { executeRun } from "../../lib/runner/execute_run.ts";
import { prepareRun } from "../../lib/runner/prepare_run.ts";
import { startMockEngine } from "../support/mock_engine.ts";
import { createRunInput } from "../support/pipeline.ts";
import { assert, test } from "../support/test.ts";

const BLOCK_TOKENS = 2048;
const STEP = { engine: "a", salt: "salt" };

const requestArbitrary = fc.record({
  ids: fc.array(fc.constantFrom(1, 1, 1, 1, 1, 1, 1, 2), { minLength: 1, maxLength: 8 }),
  lastBlockTokens: fc.constantFrom(-BLOCK_TOKENS, 0, 1, 900, BLOCK_TOKENS, 3 * BLOCK_TOKENS),
  output_tokens: fc.constantFrom(1, 20),
  extra: fc.constantFrom(undefined, undefined, undefined, { top_k: 1 }),
}).map(({ ids, lastBlockTokens, ...fields }) => {
  const tokens = Math.max(1, (ids.length - 1) * BLOCK_TOKENS + lastBlockTokens);
  const blocks = { from_trace: true, ids, block_size: BLOCK_TOKENS, tokens };
  return { ...fields, input_tokens: tokens, prompt: { kind: "blocks", blocks } };
});

test("a body that reuses the previous body's prefix has the bytes and hashes of a new one", async () => {
  // The model name precedes the prompt, so a mix changes the bytes before a shared prefix.
  const { runPlan } = await prepareRun(
    createRunInput("http://127.0.0.1:1", { workload: { model_mix: { one: 9, two: 1 } } }),
  );
  let resumedCount = 0;
  await fc.assert(
    fc.property(fc.array(fc.tuple(requestArbitrary, fc.nat(50)), { minLength: 6 }), (requests) => {
      const [builder, hasher] = [new BodyBuilder(runPlan, STEP), new BodyHasher()];
      for (const [request, sessionIndex] of requests) {
        const expected = new BodyBuilder(runPlan, STEP).buildBody(request, [], sessionIndex).bytes;
        const { bytes, unchangedByteCount } = builder.buildBody(request, [], sessionIndex);
        if (unchangedByteCount > 16 * 1024) resumedCount++;
        assert.equal(Buffer.compare(bytes, expected), 0);
        assert.deepEqual(hasher.hashBody(bytes, unchangedByteCount), {
          sha256: createHash("sha256").update(expected).digest("hex"),
          checksum: crc32(expected),
        });
      }
    }),
    { seed: 1, numRuns: 40 },
  );
  assert.ok(resumedCount > 10, `only ${resumedCount} bodies were resumed`);
});

test("a later turn whose planned body differs from preflight is not sent", async () => {
  await using engine = await startMockEngine();
  const workload = { synthetic: { input_tokens: 8, output_tokens: 2, turns: 2 }, requests: 2 };
  const prepared = await prepareRun(createRunInput(engine.url, { workload }));
  prepared.stepsByLoad[0][0].digests.checksums[1] ^= 1;
  await assert.rejects(executeRun(prepared), { code: "body_mismatch" });
  assert.equal(engine.posts.length, 1);
});
