// The contract of the protocols that have no output tokens. A new one needs an entry in CAPTURES.
import { join } from "node:path";
import * as fc from "fast-check";
import { PROTOCOLS } from "../../lib/protocols/registry.ts";
import { createAudioRows, createWav, startBodyServer } from "../support/audio.ts";
import { runPipeline } from "../support/pipeline.ts";
import { assert, test } from "../support/test.ts";
import { AVAILABLE_TRANSPORTS, decodeResponse, splitBytes, toBytes } from "./support.ts";

const BATCH = { workload: { synthetic: { input_tokens: 2 }, batch_size: 2 } };
/** `tests/fixtures/streams/ENGINE_PROTOCOL.json` is a real engine's response to two items or a clip. */
const CAPTURES = {
  "embeddings": { engine: "llamacpp", itemCount: 2, inputTokens: 8, fields: BATCH },
  "rerank": { engine: "llamacpp", itemCount: 2, inputTokens: 20, fields: BATCH },
  "rerank-tei": { engine: "llamacpp", itemCount: 2, inputTokens: null, fields: BATCH },
  "transcription": {
    engine: "transformers",
    itemCount: 1,
    inputTokens: null,
    fields: { trace: createAudioRows(createWav(0.1)) },
  },
};

const decodeSplit = (name, body, offsets = []) =>
  decodeResponse(PROTOCOLS[name], [...splitBytes(toBytes(body), offsets).entries()]);

for (const [name, protocol] of Object.entries(PROTOCOLS)) {
  if (protocol.capabilities.outputTokens) continue;
  const { engine, itemCount, inputTokens, fields } = CAPTURES[name];
  const bytes = Deno.readFileSync(
    join(import.meta.dirname, `../fixtures/streams/${engine}_${name}.json`),
  );
  const offsets = [...bytes.keys()];

  test(`${name}: decodes identically at every split point`, () => {
    for (const splitOffsets of [offsets, ...offsets.map((offset) => [offset])]) {
      const handler = decodeSplit(name, bytes, splitOffsets), { response } = handler;
      assert.deepEqual(
        [handler.getFailure(), response.itemCount, response.inputTokens],
        [undefined, itemCount, inputTokens],
      );
    }
  });

  test(`${name}: a partial body, HTML, an error object and another form are failures`, () => {
    const ends = offsets.filter((end) => end < 200 || end > bytes.length - 200);
    const partialBodies = ends.map((end) => bytes.subarray(0, end));
    for (const body of [...partialBodies, "<html></html>", '{"error":"busy"}', "{}", "null"]) {
      assert.ok(decodeResponse(protocol, [[0, body]]).getFailure());
    }
  });

  test(`${name}: the request record is correct on every transport`, async () => {
    await using server = startBodyServer(() => bytes);
    for (const transport of AVAILABLE_TRANSPORTS) {
      const { lines: [record] } = await runPipeline(server.url, {
        ...fields,
        workload: { ...fields.workload, api: name },
        client: { transport },
      });
      assert.equal(server.posts.at(-1).path, protocol.path);
      assert.deepEqual(
        [record.outcome, record.input_tokens, record.output_tokens, record.ttft_ms, record.tpot_ms],
        ["ok", inputTokens, null, null, null],
      );
      assert.ok(Math.abs(record.ended_ms - record.sent_ms - record.e2e_ms) < 0.01);
    }
  });
}

test("embeddings: the scanner agrees with the vectors that were serialized", async () => {
  const vector = fc.array(fc.double({ noNaN: true, noDefaultInfinity: true }), { maxLength: 3 })
    .map((values) => [...values, ...Array(20).fill(0.25)]);
  await fc.assert(
    fc.property(
      fc.array(vector, { minLength: 1, maxLength: 3 }),
      fc.constantFrom("compact", "indented", "base64"),
      fc.array(fc.nat()),
      (vectors, form, offsets) => {
        const data = vectors.map((values) => ({
          object: "embedding",
          embedding: form === "base64"
            ? new Uint8Array(Float32Array.from(values).buffer).toBase64()
            : values,
        }));
        const text = JSON.stringify({ data }, null, form === "indented" ? 2 : 0);
        const handler = decodeSplit("embeddings", text.replaceAll("/", "\\/"), offsets);
        const isUniform = vectors.every(({ length }) => length === vectors[0].length);
        assert.deepEqual(
          [handler.getFailure()?.message, handler.response.itemCount],
          isUniform ? [undefined, vectors.length] : ["the embeddings differ in dimension", null],
        );
      },
    ),
    { seed: 1, numRuns: 300 },
  );
});

test("embeddings: an empty, missing or non-numeric vector is a failure", () => {
  const padding = "0.1234567,".repeat(5);
  const invalidLists = ["null", "NaN", "-Infinity", "[1]"].map((value) => `[${padding}${value},1]`);
  for (const value of [...invalidLists, "[]", "[ ]", '""', "null", "5"]) {
    const failure = decodeSplit("embeddings", `{"data":[{"embedding":${value}}]}`).getFailure();
    assert.match(failure.message, /^an embedding /, value);
  }
});

test("rerank: a missing score and a repeated index are failures", () => {
  for (
    const body of ['[{"index":0,"score":null}]', '[{"index":0,"score":1},{"index":0,"score":1}]']
  ) {
    assert.equal(decodeSplit("rerank", body).getFailure().outcome, "stream_error");
  }
});
