// Opt-in: Responses, Messages, whole responses and images on real servers. See docs/engines.md.
import { runPipeline } from "../support/pipeline.ts";
import { assert, test } from "../support/test.ts";

const MODEL = Deno.env.get("RUNBIND_TEST_MODEL") ?? "HuggingFaceTB/SmolLM2-135M-Instruct";
const APIS = ["chat", "responses", "messages"];

/** Requires every request to succeed. The verdict is not checked: an engine can stall the client. */
async function runRequests(url, model_id, fields) {
  const { lines } = await runPipeline(url, { subject: { model_id }, ...fields });
  assert.ok(lines.length > 0);
  for (const { outcome, error } of lines) assert.equal(outcome, "ok", error);
  return lines;
}

const TOOL_TRACE = [{
  messages: [
    { role: "system", content: "Answer briefly." },
    { role: "user", content: "What is the weather in Oslo?" },
    {
      role: "assistant",
      content: "Checking.",
      tool_calls: [
        { id: "call00001", type: "function", function: { name: "get_weather", arguments: "{}" } },
      ],
    },
    { role: "tool", tool_call_id: "call00001", content: "Snow, 3 degrees below zero." },
  ],
  tools: [{ type: "function", function: { name: "get_weather", parameters: { type: "object" } } }],
  temperature: 0,
  max_tokens: 6,
}];

for (const variable of ["RUNBIND_TEST_VLLM", "RUNBIND_TEST_LLAMACPP"]) {
  const url = Deno.env.get(variable), options = { skip: !url };

  for (const api of APIS) {
    for (const stream of [true, false]) {
      const title = `${variable}: ${api}, ${stream ? "" : "not "}streamed, runs a session`;
      test(title, options, async () => {
        const synthetic = { input_tokens: 16, output_tokens: 5, turns: 2 };
        const [first, second] = await runRequests(url, MODEL, {
          workload: { api, stream, synthetic, requests: 2, warmup: 1 },
          client: { store_text: true },
        });
        assert.ok(second.input_tokens >= first.input_tokens + 16 && first.input_tokens >= 16);
        assert.ok(second.request_text.includes(JSON.stringify(first.reply_text)));
        // llama.cpp cannot force the length in Messages.
        assert.ok(api === "messages" ? first.output_tokens <= 5 : first.output_tokens === 5);
        assert.equal(first.ttft_ms !== null, stream && first.reply_text !== "");
      });
    }
  }

  test(
    `${variable}: a trace with a tool call is the same prompt in every API`,
    options,
    async () => {
      const promptCounts = [];
      for (const api of APIS) {
        const workload = { api, cache: "verbatim" };
        const [record] = await runRequests(url, MODEL, { trace: TOOL_TRACE, workload });
        promptCounts.push(record.input_tokens);
      }
      assert.deepEqual(promptCounts, APIS.map(() => promptCounts[0]));
    },
  );
}

const visionUrl = Deno.env.get("RUNBIND_TEST_VISION");
const VISION_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct";

for (const api of APIS) {
  test(`RUNBIND_TEST_VISION: ${api} decodes a synthetic image`, { skip: !visionUrl }, async () => {
    const synthetic = { input_tokens: 8, output_tokens: 2 };
    const [text, image] = [
      ...await runRequests(visionUrl, VISION_MODEL, { workload: { api, synthetic } }),
      ...await runRequests(visionUrl, VISION_MODEL, {
        workload: { api, synthetic, images: 1, image_size: "96x64" },
      }),
    ];
    assert.deepEqual([image.images, image.planned_input_tokens], [1, 8]);
    // SmolVLM encodes each tile of an image as 64 tokens.
    assert.ok(image.input_tokens >= text.input_tokens + 64, `${image.input_tokens} prompt tokens`);
  });
}
