// The expected bodies follow the request types of the OpenAI and Anthropic SDKs.
import { getProtocol, PROTOCOLS } from "../../lib/protocols/registry.ts";
import { prepareRun } from "../../lib/runner/prepare_run.ts";
import { startMockEngine } from "../support/mock_engine.ts";
import { createRunInput, runPipeline } from "../support/pipeline.ts";
import { assert, test } from "../support/test.ts";

const parseBody = (bytes) => JSON.parse(new TextDecoder().decode(bytes));

function encodeBody(api, prompt, { history = [], ...options } = {}) {
  const request = { prompt, output_tokens: 32 };
  const protocol = getProtocol(api, options);
  return parseBody(protocol.encodeRequest(request, history, { model: "m", ...options }).bytes);
}

const PARAMETERS = { type: "object", properties: { city: { type: "string" } } };
const TOOL = { name: "get_weather", description: "Forecast" };
const IMAGE_URL = "data:image/jpeg;base64,AAAA";
const createCall = (id, city) => (
  { id, type: "function", function: { name: TOOL.name, arguments: JSON.stringify({ city }) } }
);
const CHAT_FIELDS = {
  messages: [
    { role: "system", content: "Be brief." },
    {
      role: "user",
      content: [{ type: "text", text: "Here?" }, {
        type: "image_url",
        image_url: { url: IMAGE_URL },
      }],
    },
    {
      role: "assistant",
      content: "Checking.",
      tool_calls: [createCall("a", "Oslo"), createCall("b", "Rome")],
    },
    { role: "tool", tool_call_id: "a", content: "Snow" },
    { role: "tool", tool_call_id: "b", content: "Sun" },
    { role: "user", content: "Thanks." },
  ],
  tools: [{ type: "function", function: { ...TOOL, parameters: PARAMETERS } }],
  tool_choice: { type: "function", function: { name: TOOL.name } },
  parallel_tool_calls: false,
  response_format: { type: "json_schema", json_schema: { name: "city", schema: PARAMETERS } },
  reasoning_effort: "low",
  stop: "END",
  seed: 1,
  top_k: 5,
};

test("a chat request with tools and an image translates to Responses", () => {
  const createItem = (call_id, city) => (
    { type: "function_call", call_id, name: TOOL.name, arguments: `{"city":"${city}"}` }
  );
  assert.deepEqual(encodeBody("responses", { kind: "chat", fields: CHAT_FIELDS }), {
    model: "m",
    store: false,
    input: [
      { role: "system", content: "Be brief." },
      {
        role: "user",
        content: [
          { type: "input_text", text: "Here?" },
          { type: "input_image", image_url: IMAGE_URL, detail: "auto" },
        ],
      },
      { type: "message", role: "assistant", content: "Checking." },
      createItem("a", "Oslo"),
      createItem("b", "Rome"),
      { type: "function_call_output", call_id: "a", output: "Snow" },
      { type: "function_call_output", call_id: "b", output: "Sun" },
      { role: "user", content: "Thanks." },
    ],
    tools: [{ type: "function", ...TOOL, parameters: PARAMETERS, strict: false }],
    tool_choice: { type: "function", name: TOOL.name },
    parallel_tool_calls: false,
    text: { format: { type: "json_schema", name: "city", schema: PARAMETERS } },
    reasoning: { effort: "low" },
    top_k: 5,
    max_output_tokens: 32,
    stream: true,
  });
});

test("a chat request with tools and an image translates to Messages", () => {
  const createBlock = (id, city) => ({ type: "tool_use", id, name: TOOL.name, input: { city } });
  assert.deepEqual(encodeBody("messages", { kind: "chat", fields: CHAT_FIELDS }), {
    model: "m",
    max_tokens: 32,
    system: "Be brief.",
    messages: [
      {
        role: "user",
        content: [
          { type: "text", text: "Here?" },
          { type: "image", source: { type: "base64", media_type: "image/jpeg", data: "AAAA" } },
        ],
      },
      {
        role: "assistant",
        content: [
          { type: "text", text: "Checking." },
          createBlock("a", "Oslo"),
          createBlock("b", "Rome"),
        ],
      },
      {
        role: "user",
        content: [
          { type: "tool_result", tool_use_id: "a", content: "Snow" },
          { type: "tool_result", tool_use_id: "b", content: "Sun" },
          { type: "text", text: "Thanks." },
        ],
      },
    ],
    tools: [{ ...TOOL, input_schema: PARAMETERS }],
    tool_choice: { type: "tool", name: TOOL.name, disable_parallel_tool_use: true },
    output_config: { format: { type: "json_schema", schema: PARAMETERS }, effort: "low" },
    stop_sequences: ["END"],
    top_k: 5,
    stream: true,
  });
});

test("a synthetic request forces its length with the field that each API's engines read", () => {
  const prompt = { kind: "synthetic", text: "Hi" }, input = [{ role: "user", content: "Hi" }];
  const common = { model: "m", temperature: 0, stream: false };
  assert.deepEqual(
    ["chat", "responses", "messages"].map((api) => encodeBody(api, prompt, { stream: false })),
    [
      { ...common, messages: input, ignore_eos: true, max_tokens: 32 },
      { ...common, input, ignore_eos: true, max_output_tokens: 32, store: false },
      { ...common, messages: input, min_tokens: 32, max_tokens: 32 },
    ],
  );
  assert.ok(!("min_tokens" in encodeBody("messages", prompt, { ignore_eos: false })));
});

test("extra fields are sent as written, and only they can set store", () => {
  const prompt = { kind: "chat", fields: { messages: [], store: true } };
  assert.equal(encodeBody("responses", prompt).store, false);
  const extra = { seed: 7, store: true, tools: [{ type: "web_search" }] };
  const { seed, store, tools } = encodeBody("responses", { kind: "text", text: "Hi" }, { extra });
  assert.deepEqual({ seed, store, tools }, extra);
});

test("a live tool call and its result are in the next turn", () => {
  const toolCalls = [{ id: "live", name: TOOL.name, arguments: '{"city":"Oslo"}' }];
  const history = [{ prompt: { kind: "text", text: "Weather?" }, reply: "", toolCalls }];
  const encodeTurn = (api) => encodeBody(api, { kind: "text", text: "Next" }, { history });
  assert.deepEqual(
    encodeTurn("responses").input.map(({ role, type, call_id }) => role ?? `${type} ${call_id}`),
    ["user", "function_call live", "function_call_output live", "user"],
  );
  const [, call, result] = encodeTurn("messages").messages;
  assert.deepEqual(call.content, [{
    type: "tool_use",
    id: "live",
    name: TOOL.name,
    input: { city: "Oslo" },
  }]);
  assert.deepEqual(result.content.map((block) => block.tool_use_id ?? block.text), [
    "live",
    "Next",
  ]);
});

test("a payload that was recorded from Responses or Messages is salted and otherwise unchanged", () => {
  const salt = { text: "S ", tokenCount: 1 };
  const responsesBody = { instructions: "Be brief.", input: "Hi", max_output_tokens: 20 };
  assert.deepEqual(encodeBody("responses", { kind: "payload", body: responsesBody }, { salt }), {
    ...responsesBody,
    ...{ instructions: "S Be brief.", input: "S Hi", model: "m", store: false, stream: true },
  });
  const system = [{ type: "text", text: "Be brief.", cache_control: { type: "ephemeral" } }];
  const call = {
    role: "assistant",
    content: [{ type: "tool_use", id: "a", name: "f", input: {} }],
  };
  const body = { system, messages: [{ role: "user", content: "Hi" }, call], max_tokens: 20 };
  assert.deepEqual(encodeBody("messages", { kind: "payload", body }, { salt }), {
    system: [{ type: "text", text: "S " }, ...system],
    messages: [{ role: "user", content: "S Hi" }, call],
    ...{ max_tokens: 20, model: "m", stream: true },
  });
});

test("a Responses warm-up requests OpenAI's minimum of 16 tokens", () => {
  const request = { prompt: { kind: "text", text: "Hi" }, output_tokens: 8 };
  const bytes = PROTOCOLS.responses.encodeWarmUpRequest(request, "warm", { model: "m" });
  assert.equal(parseBody(bytes).max_output_tokens, 16);
});

test("the report names each field that a translation omits", async () => {
  await using server = await startMockEngine((reply) => reply.respond(500, {}));
  const messages = [{ role: "user", name: "ann", content: "Hi" }];
  const trace = [{ ...CHAT_FIELDS, messages, presence_penalty: 0, max_tokens: 4 }];
  const expectedFields = {
    responses: ["messages.name", "seed", "stop"],
    messages: ["messages.name", "seed"],
  };
  for (const [api, fields] of Object.entries(expectedFields)) {
    const { report } = await runPipeline(server.url, { trace, workload: { api } });
    const expected = fields.map((field) => `${field} (not in the ${api} API)`);
    assert.deepEqual(report.workload.unused_fields.toSorted(), expected);
  }
});

test("a part of the prompt that cannot be translated fails before the run", async () => {
  await using server = await startMockEngine((reply) => reply.respond(500, {}));
  const content = [{ type: "input_audio", input_audio: { data: "AAAA", format: "wav" } }];
  const trace = ["Hi", content].map((content) => ({
    messages: [{ role: "user", content }],
    max_tokens: 4,
  }));
  for (const api of ["responses", "messages"]) {
    await assert.rejects(prepareRun(createRunInput(server.url, { trace, workload: { api } })), {
      code: "untranslatable",
      message:
        `the trace, line 2: the content type input_audio has no equivalent in the ${api} API`,
    });
  }
});
