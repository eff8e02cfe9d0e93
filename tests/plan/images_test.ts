import { convertIndexedToRgb, decode as decodePng } from "fast-png";
import { inflateSync } from "node:zlib";
import * as v from "valibot";
import { ImageGenerator } from "../../lib/plan/image_generator.ts";
import { createUniqueBlock } from "../../lib/plan/prompt_generator.ts";
import { prepareRun } from "../../lib/runner/prepare_run.ts";
import { SimulatorSettings } from "../../lib/simulator/settings.ts";
import { startSimulator } from "../../lib/simulator/server.ts";
import { formatFinish, formatToken, formatUsage, startMockEngine } from "../support/mock_engine.ts";
import { createRunInput, runPipeline } from "../support/pipeline.ts";
import { assert, test } from "../support/test.ts";

const decodeImage = (base64) => decodePng(Uint8Array.fromBase64(base64), { checkCrc: true });
/** The base64 of each PNG in a body of any API. */
const findImages = (text) => text.match(/iVBORw0KGgo[\w+/=]+/g) ?? [];

function generateImage({ size = "32x16", seed = 0, salt = "a", id = 0, index = 0 } = {}) {
  const generator = new ImageGenerator(size, seed, salt);
  return generator.generateImage(createUniqueBlock(id, 8), index).toString();
}

const AZURE_TRACE = `TIMESTAMP,NumImages,ContextTokens,GeneratedTokens
2024-10-15T12:00:00.269Z,0,20,2
2024-10-15T12:00:00.270Z,3,30,2
2024-10-15T12:00:00.271Z,1,40,2`;

function startFastSimulator() {
  const settings = { model: "mock", ttft_ms: 0, prefill_ms_per_token: 0, itl_ms: 0 };
  const server = startSimulator(v.parse(SimulatorSettings, settings));
  const url = `http://127.0.0.1:${server.addr.port}`;
  return { url, [Symbol.asyncDispose]: () => server.shutdown() };
}

test("an image is a valid PNG of the requested size", () => {
  // The last size needs two deflate blocks.
  for (const [width, height] of [[16, 16], [17, 33], [1023, 300]]) {
    const base64 = generateImage({ size: `${width}x${height}` });
    const image = decodeImage(base64);
    assert.deepEqual([image.width, image.height], [width, height]);
    // zlib checks the Adler-32 of the IDAT data, which lies between 65 and 16 bytes of other fields.
    const rows = inflateSync(Uint8Array.fromBase64(base64).subarray(65, -16));
    assert.equal(rows.length, height * (1 + Math.ceil(width / 4)));
  }
});

test("the pixels depend on the seed, the salt, the prompt and the index, and on nothing else", () => {
  const variants = [{}, { seed: 1 }, { salt: "b" }, { id: 1 }, { index: 1 }];
  const getPixels = (variant) => convertIndexedToRgb(decodeImage(generateImage(variant))).toHex();
  assert.equal(new Set(variants.map(getPixels)).size, variants.length);
  assert.equal(generateImage(), generateImage());
});

for (const api of ["chat", "responses", "messages"]) {
  test(`${api}: a session resends its images, which are counted apart from its text`, async () => {
    await using server = startFastSimulator();
    const synthetic = { input_tokens: 10, output_tokens: 3, turns: 2 };
    for (const stream of [true, false]) {
      const { result, lines } = await runPipeline(server.url, {
        workload: { api, stream, synthetic, requests: 2, images: 2, image_size: "48x32" },
        client: { store_text: true },
      });
      // The simulator counts a word as one token, and an image as 256.
      assert.deepEqual(
        lines.map((
          line,
        ) => [line.outcome, line.images, line.planned_input_tokens, line.input_tokens]),
        [["ok", 2, 10, 10 + 512], ["ok", 4, 23, 23 + 1024]],
      );
      assert.deepEqual([result.images, result.requests.live], [6, 1]);
      // The first turn is built from a byte template, and the second by the protocol.
      const [first, second] = lines.map((line) => findImages(line.request_text));
      assert.deepEqual([second.slice(0, 2), new Set(second).size], [first, 4]);
      assert.equal(decodeImage(second[3]).width, 48);
      assert.ok(lines[1].request_text.includes(lines[0].reply_text));
    }
  });
}

test("Azure's multimodal trace replays with its images, unless the count is overridden", async () => {
  await using server = startFastSimulator();
  for (const [images, expected] of [[undefined, [0, 3, 1]], [0, [0, 0, 0]], [2, [2, 2, 2]]]) {
    const { lines, report } = await runPipeline(server.url, {
      trace: AZURE_TRACE,
      workload: { images, image_size: "16x16" },
      client: { store_text: true },
    });
    assert.deepEqual(lines.map((line) => findImages(line.request_text).length), expected);
    assert.deepEqual(lines.map((line) => line.planned_input_tokens), [20, 30, 40]);
    assert.deepEqual(report.workload.unused_fields, []);
  }
});

test("a large prompt count is a usage mismatch only without images", async () => {
  await using server = await startMockEngine((reply) =>
    reply.end(formatToken() + formatFinish() + formatUsage(1, 25_000))
  );
  for (const [images, outcome] of [[1, "ok"], [0, "usage_mismatch"]]) {
    const { lines } = await runPipeline(server.url, { workload: { images } });
    assert.equal(lines[0].outcome, outcome);
  }
});

test("images that cannot be sent are rejected before the run", async () => {
  await using server = await startMockEngine((reply) => reply.respond(500, {}));
  const cases = [
    [{ workload: { api: "completions", images: 1 } }, "wrong_api"],
    [{ workload: { api: "completions" }, trace: AZURE_TRACE }, "wrong_api"],
    [
      { workload: { images: 1 }, trace: [{ text_input: "Hi", output_length: 1 }] },
      "images_need_lengths",
    ],
    [{ workload: { images: 100, image_size: "8192x8192" } }, "images_too_large"],
    [{ workload: { image_size: "512" } }, "invalid_manifest"],
    [{ workload: { image_size: "9000x16" } }, "invalid_manifest"],
  ];
  for (const [fields, code] of cases) {
    await assert.rejects(prepareRun(createRunInput(server.url, fields)), { code });
  }
});
