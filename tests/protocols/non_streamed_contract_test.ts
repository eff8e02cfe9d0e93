// The contract of each protocol's `nonStreaming` form, on responses that llama.cpp sent.
import { join } from "node:path";
import { PROTOCOLS } from "../../lib/protocols/registry.ts";
import { prepareRun } from "../../lib/runner/prepare_run.ts";
import { startMockEngine } from "../support/mock_engine.ts";
import { createRunInput, runPipeline } from "../support/pipeline.ts";
import { assert, test } from "../support/test.ts";
import { AVAILABLE_TRANSPORTS, decodeResponse, splitBytes } from "./support.ts";

const ANSWER = "The capital of France is Paris. It is a city known";
/** By protocol: the text, the finish reason, and the input, output and cached tokens. */
const CAPTURES = {
  chat: [ANSWER, "length", 37, 12, 36],
  completions: [" 4, ", "length", 8, 4, 0],
  responses: [ANSWER, "completed", 37, 12, 36],
  messages: [ANSWER, "max_tokens", 37, 12, 36],
};

for (const { name, nonStreaming } of Object.values(PROTOCOLS)) {
  if (!nonStreaming) continue;
  const path = join(import.meta.dirname, `../fixtures/streams/llamacpp_${name}.json`);
  const bytes = Deno.readFileSync(path);

  test(`${name}, not streamed: decodes at every split point, and fails if cut there`, () => {
    for (const offset of bytes.keys()) {
      const chunks = [...splitBytes(bytes, [offset]).entries()];
      const handler = decodeResponse(nonStreaming, chunks, { retainsText: true });
      const { texts, finishReason, inputTokens, outputTokens, cachedTokens } = handler.response;
      assert.equal(handler.getFailure(), undefined);
      assert.deepEqual(
        [texts.text, finishReason, inputTokens, outputTokens, cachedTokens],
        CAPTURES[name],
      );
      assert.ok(decodeResponse(nonStreaming, [[0, bytes.subarray(0, offset)]]).getFailure());
    }
  });

  test(`${name}, not streamed: the record has an E2E and no TTFT on every transport`, async () => {
    const bodies = [];
    await using server = await startMockEngine((reply, { body }) => {
      bodies.push(body);
      reply.respond(200, new TextDecoder().decode(bytes));
    });
    for (const transport of AVAILABLE_TRANSPORTS) {
      const { lines: [record] } = await runPipeline(server.url, {
        workload: { api: name, stream: false, synthetic: { input_tokens: 8, output_tokens: 12 } },
        client: { transport, store_text: true },
      });
      const { reply_text, finish_reason, input_tokens, output_tokens, cached_tokens } = record;
      assert.deepEqual(
        [reply_text, finish_reason, input_tokens, output_tokens, cached_tokens],
        CAPTURES[name],
      );
      assert.deepEqual([record.outcome, record.ttft_ms, record.tpot_ms], ["ok", null, null]);
      assert.ok(record.e2e_ms > 0);
      assert.deepEqual([bodies.at(-1).stream, bodies.at(-1).stream_options], [false, undefined]);
    }
  });
}

test("a TTFT SLO without streaming is rejected", async () => {
  await using server = await startMockEngine((reply) => reply.respond(500, {}));
  const input = createRunInput(server.url, { workload: { stream: false }, slo: { ttft_ms: 100 } });
  await assert.rejects(prepareRun(input), /slo.ttft_ms needs streamed responses/);
});
