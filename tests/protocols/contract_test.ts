// The contract of `Protocol`, for every registered protocol. A new protocol needs an entry in CAPTURES.
import { join } from "node:path";
import { resolveControlUrl } from "../../lib/protocols/endpoint_url.ts";
import { PROTOCOLS } from "../../lib/protocols/registry.ts";
import { startMockEngine } from "../support/mock_engine.ts";
import { runPipeline } from "../support/pipeline.ts";
import { assert, test } from "../support/test.ts";
import { AVAILABLE_TRANSPORTS, decodeResponse, splitBytes } from "./support.ts";

/** The content of `tests/fixtures/streams/ENGINE_PROTOCOL.sse`, captured from real engines. */
const CAPTURES = {
  // The prompt is "What is the capital of France?". The eighth token ends the turn and has no text.
  chat: {
    text: "The capital of France is Paris.",
    // The first event has only the role.
    firstOutputIndex: 1,
    expected: { gapCount: 6, inputTokens: 37, outputTokens: 8, finishReason: "stop" },
    cachedTokensByEngine: { llamacpp: 36, vllm: 0, transformers: null },
  },
  // The prompt is "1, 2, 3,".
  completions: {
    text: " 4, ",
    firstOutputIndex: 0,
    expected: { gapCount: 3, inputTokens: 8, outputTokens: 4, finishReason: "length" },
    cachedTokensByEngine: { llamacpp: 0, vllm: 0, transformers: null },
  },
  // The chat prompt, with a limit of 12 tokens. llama.cpp reports `completed` at the limit.
  responses: {
    text: "The capital of France is Paris. It is a city known",
    firstOutputIndex: 4,
    expected: { gapCount: 11, inputTokens: 37, outputTokens: 12, finishReason: "completed" },
    cachedTokensByEngine: { llamacpp: 0 },
  },
  messages: {
    text: "The capital of France is Paris. It is a city known",
    firstOutputIndex: 2,
    expected: { gapCount: 11, inputTokens: 37, outputTokens: 12, finishReason: "max_tokens" },
    cachedTokensByEngine: { llamacpp: 36 },
  },
};

const decodeText = (bytes) => new TextDecoder().decode(bytes);

for (const [name, protocol] of Object.entries(PROTOCOLS)) {
  // non_generative_contract_test.ts covers the other protocols.
  if (!protocol.capabilities.outputTokens) continue;
  const encodeText = (prompt, history = [], options = {}) => {
    const request = { prompt, output_tokens: 77 };
    const body = protocol.encodeRequest(request, history, { model: "model-1", ...options });
    return { ...body, text: decodeText(body.bytes) };
  };

  test(`${name}: the registry key, path and headers are consistent`, () => {
    assert.equal(protocol.name, name);
    const modelsUrl = resolveControlUrl(
      `http://host/team/v1${protocol.path.replace("/v1", "")}`,
      "/v1/models",
    );
    assert.equal(modelsUrl, "http://host/team/v1/models");
    const headers = protocol.createHeaders("key-1");
    assert.match(Object.values(headers).join(), /key-1/);
    assert.doesNotMatch(Object.keys(headers).join(), /[A-Z]/);
    assert.doesNotMatch(Object.values(protocol.createHeaders()).join(), /undefined/);
  });

  test(`${name}: a synthetic prompt appears once, so a byte template equals the encoding`, () => {
    assert.ok(protocol.acceptsPrompt({ kind: "lengths", isAppended: false }));
    const options = { salt: { text: "salt\n", tokenCount: 2 } };
    const [first, second] = ["first prompt", "another"]
      .map((text) => encodeText({ kind: "synthetic", text }, [], options));
    assert.equal(first.text.split("first prompt").join("another"), second.text);
    assert.equal(first.text.split("first prompt").length, 2);
    assert.match(first.text, /model-1/);
    assert.equal(first.saltTokenCount, 0);
    assert.equal(first.outputTokenLimit, protocol.capabilities.outputTokens ? 77 : null);
  });

  test(`${name}: the salt precedes the history, which precedes the prompt`, () => {
    const history = [{ prompt: { kind: "text", text: "question-1" }, reply: "reply-1" }];
    const salt = { text: "salt-1\n", tokenCount: 3 };
    const body = encodeText({ kind: "text", text: "question-2" }, history, { salt });
    assert.match(body.text, /salt-1.*question-1.*reply-1.*question-2/);
    assert.equal(body.saltTokenCount, 3);
  });

  test(`${name}: a warm-up request has the extra fields and not the original prompt`, () => {
    const request = { prompt: { kind: "text", text: "measured" }, output_tokens: 8 };
    const options = { model: "m", extra: { top_k: 5 } };
    const body = decodeText(protocol.encodeWarmUpRequest(request, "warm up", options));
    assert.ok(body.includes("warm up") && body.includes("top_k") && !body.includes("measured"));
  });

  test(`${name}: an empty body and an HTML body are failures`, () => {
    assert.ok(decodeResponse(protocol, []).getFailure());
    assert.ok(decodeResponse(protocol, [[0, "<html></html>\n\n"]]).getFailure());
  });

  const { text, firstOutputIndex, cachedTokensByEngine } = CAPTURES[name];
  for (const [engine, cachedTokens] of Object.entries(cachedTokensByEngine)) {
    const bytes = Deno.readFileSync(
      join(import.meta.dirname, `../fixtures/streams/${engine}_${name}.sse`),
    );
    const expected = { ...CAPTURES[name].expected, cachedTokens };
    const offsets = [...bytes.keys()];
    const eventOffsets = offsets.filter((offset) =>
      bytes[offset - 1] === 10 && bytes[offset - 2] === 10
    );
    /** Each chunk's index is its arrival time. */
    const decodeSplit = (splitOffsets, retainsText) =>
      decodeResponse(protocol, [...splitBytes(bytes, splitOffsets).entries()], { retainsText });

    test(`${name}, ${engine}: decodes identically at every split point`, () => {
      for (const splitOffsets of [eventOffsets, offsets, ...offsets.map((offset) => [offset])]) {
        for (const retainsText of [false, true]) {
          const handler = decodeSplit(splitOffsets, retainsText);
          const { output, inputTokens, outputTokens, cachedTokens, finishReason, texts } =
            handler.response;
          const gapCount = output.gapsMs.length;
          assert.deepEqual(
            { gapCount, inputTokens, outputTokens, cachedTokens, finishReason },
            expected,
          );
          assert.deepEqual([handler.getFailure(), texts.text], [
            undefined,
            retainsText ? text : "",
          ]);
        }
      }
    });

    test(`${name}, ${engine}: byte templates give the same output events as the parser`, () => {
      const [matched, parsed] = [false, true].map((retainsText) =>
        decodeSplit(eventOffsets, retainsText).response.output
      );
      assert.deepEqual(matched, parsed);
      assert.equal(matched.firstAt, firstOutputIndex);
    });

    test(`${name}, ${engine}: a stream that ends before its finish reason is truncated`, () => {
      const finishOffset = decodeText(bytes).indexOf(`"${expected.finishReason}"`);
      for (let end = 0; end <= finishOffset; end++) {
        const handler = decodeResponse(protocol, [[0, bytes.subarray(0, end)]]);
        assert.equal(handler.getFailure().outcome, "truncated");
      }
    });

    test(`${name}, ${engine}: the request record is correct on every transport`, async () => {
      await using server = await startMockEngine((reply) => reply.end(bytes));
      for (const transport of AVAILABLE_TRANSPORTS) {
        const { lines: [record] } = await runPipeline(server.url, {
          workload: { api: name, synthetic: { input_tokens: 8, output_tokens: 12 } },
          client: { transport, store_text: true },
        });
        assert.deepEqual([record.outcome, record.reply_text], ["ok", text]);
        assert.deepEqual({
          gapCount: record.gaps_ms.length,
          inputTokens: record.input_tokens,
          outputTokens: record.output_tokens,
          cachedTokens: record.cached_tokens,
          finishReason: record.finish_reason,
        }, expected);
      }
    });
  }
}
