// Responses and Messages events in the forms of the vendors' SDK types, which no local engine sends.
import * as fc from "fast-check";
import { createEventTemplate, matchEventTemplate } from "../../lib/protocols/event_template.ts";
import { PROTOCOLS } from "../../lib/protocols/registry.ts";
import { assert, test } from "../support/test.ts";
import { decodeResponse, splitBytes, toBytes } from "./support.ts";

const formatEvent = (event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`;

function summarizeResponse(handler) {
  const { inputTokens, outputTokens, cachedTokens, reasoningTokens, finishReason, output } =
    handler.response;
  return {
    failure: handler.getFailure(),
    usage: [inputTokens, outputTokens, cachedTokens, reasoningTokens],
    finishReason,
    eventCount: output.tokenEstimates.length,
    answerIndex: handler.response.answerIndex,
  };
}

const decodeEvents = (api, events, options) =>
  decodeResponse(PROTOCOLS[api], [...events.map(formatEvent).entries()], options);

const TEXTS = { reasoning: "Hmm.", text: "Café ☕", tool_call: 'get_weather{"city":"Oslo"}' };
const CALL = { id: "call_1", name: "get_weather", arguments: '{"city":"Oslo"}' };
const CALL_ITEM = { type: "function_call", id: "fc_1", call_id: CALL.id, name: CALL.name };
const RESPONSE = {
  status: "completed",
  error: null,
  output: [
    { type: "reasoning", id: "rs_1", summary: [{ type: "summary_text", text: "Hmm." }] },
    { type: "message", id: "msg_1", content: [{ type: "output_text", text: TEXTS.text }] },
    { ...CALL_ITEM, arguments: CALL.arguments },
  ],
  usage: {
    input_tokens: 100,
    input_tokens_details: { cached_tokens: 64 },
    output_tokens: 20,
    output_tokens_details: { reasoning_tokens: 5 },
  },
};
const createDelta = (name, output_index, delta) => (
  { type: `response.${name}.delta`, item_id: "item", output_index, delta }
);
const createBlockDelta = (index, delta) => ({ type: "content_block_delta", index, delta });
const MESSAGE_USAGE = {
  input_tokens: 6,
  cache_read_input_tokens: 64,
  cache_creation_input_tokens: 30,
  output_tokens: 20,
  output_tokens_details: { thinking_tokens: 5 },
};
const TOOL_BLOCK = { type: "tool_use", id: CALL.id, name: CALL.name };

/** Each stream and each body holds `TEXTS`, with 100 prompt tokens of which 64 were cached. */
const CASES = {
  responses: {
    finishReason: "completed",
    body: RESPONSE,
    events: [
      { type: "response.created", response: { status: "in_progress", output: [] } },
      createDelta("reasoning_summary_text", 0, "Hmm."),
      createDelta("output_text", 1, "Café"),
      createDelta("output_text", 1, " ☕"),
      { type: "response.output_text.done", output_index: 1, text: TEXTS.text },
      {
        type: "response.output_item.added",
        output_index: 2,
        item: { ...CALL_ITEM, arguments: "" },
      },
      createDelta("function_call_arguments", 2, '{"city":'),
      createDelta("function_call_arguments", 2, '"Oslo"}'),
      { type: "response.output_item.done", output_index: 2, item: RESPONSE.output[2] },
      { type: "response.completed", response: RESPONSE },
    ].map((event, sequence_number) => ({ ...event, sequence_number })),
  },
  messages: {
    finishReason: "tool_use",
    body: {
      type: "message",
      content: [
        { type: "thinking", thinking: "Hmm.", signature: "c2ln" },
        { type: "text", text: TEXTS.text },
        { ...TOOL_BLOCK, input: { city: "Oslo" } },
      ],
      stop_reason: "tool_use",
      usage: MESSAGE_USAGE,
    },
    events: [
      { type: "message_start", message: { usage: { ...MESSAGE_USAGE, output_tokens: 1 } } },
      { type: "content_block_start", index: 0, content_block: { type: "thinking", thinking: "" } },
      { type: "ping" },
      createBlockDelta(0, { type: "thinking_delta", thinking: "Hmm." }),
      createBlockDelta(0, { type: "signature_delta", signature: "c2ln" }),
      createBlockDelta(1, { type: "text_delta", text: "Café" }),
      createBlockDelta(1, { type: "text_delta", text: " ☕" }),
      { type: "content_block_start", index: 2, content_block: { ...TOOL_BLOCK, input: {} } },
      ...["", '{"city":', '"Oslo"}']
        .map((partial_json) => createBlockDelta(2, { type: "input_json_delta", partial_json })),
      {
        type: "message_delta",
        delta: { stop_reason: "tool_use" },
        usage: { ...MESSAGE_USAGE, input_tokens: null, cache_creation_input_tokens: null },
      },
      { type: "message_stop" },
    ],
  },
  chat: {
    finishReason: "tool_calls",
    body: {
      choices: [{
        index: 0,
        finish_reason: "tool_calls",
        message: {
          reasoning_content: "Hmm.",
          content: TEXTS.text,
          tool_calls: [{ id: CALL.id, function: { name: CALL.name, arguments: CALL.arguments } }],
        },
      }],
      usage: {
        prompt_tokens: 100,
        prompt_tokens_details: { cached_tokens: 64 },
        completion_tokens: 20,
        completion_tokens_details: { reasoning_tokens: 5 },
      },
    },
  },
};

for (const [api, { events, body, finishReason }] of Object.entries(CASES)) {
  const expected = { failure: undefined, usage: [100, 20, 64, 5], finishReason, answerIndex: 1 };
  const checkEverySplit = (protocol, text, expectedEventCount?) => {
    const bytes = toBytes(text);
    for (const offset of bytes.keys()) {
      const chunks = [...splitBytes(bytes, [offset]).entries()];
      const handler = decodeResponse(protocol, chunks, { retainsText: true });
      const { eventCount, ...summary } = summarizeResponse(handler);
      assert.deepEqual([summary, eventCount], [expected, expectedEventCount ?? eventCount]);
      assert.deepEqual([handler.response.texts, handler.response.getToolCalls()], [TEXTS, [CALL]]);
    }
  };

  test(`${api}: a whole response gives its reasoning, text, tool call and usage`, () => {
    checkEverySplit(PROTOCOLS[api].nonStreaming, JSON.stringify(body));
  });

  if (!events) continue;
  test(`${api}: a stream gives its reasoning, text, tool call and usage`, () => {
    checkEverySplit(PROTOCOLS[api], events.map(formatEvent).join(""), 6);
    assert.deepEqual(summarizeResponse(decodeEvents(api, events)), { ...expected, eventCount: 6 });
  });
}

test("responses: the token limit is a success, and other incomplete responses fail", () => {
  const decodeEnd = (type, response) =>
    decodeEvents("responses", [createDelta("output_text", 0, "a"), { type, response }]);
  const decodeIncomplete = (reason) =>
    decodeEnd("response.incomplete", { incomplete_details: { reason } });
  const limited = decodeIncomplete("max_output_tokens");
  assert.deepEqual([limited.getFailure(), limited.response.finishStatus], [
    undefined,
    "token_limit",
  ]);
  assert.match(decodeIncomplete("content_filter").getFailure().message, /content_filter/);
  assert.equal(decodeIncomplete(undefined).getFailure().outcome, "stream_error");
  const failed = decodeEnd("response.failed", { error: { code: "server_error", message: "lost" } });
  assert.equal(failed.getFailure().engineText, "lost");
});

test("responses: output that arrives only in a final event is still output", () => {
  const { events } = CASES.responses, options = { retainsText: true };
  const withoutArguments = events.filter(({ type }) => !type.includes("function_call_arguments"));
  for (const stream of [withoutArguments, events.slice(-1)]) {
    const { response } = decodeEvents("responses", stream, options);
    assert.deepEqual([response.texts, response.getToolCalls()], [TEXTS, [CALL]]);
  }
});

test("an error event, a malformed delta or a refusal after HTTP 200 is a failure", () => {
  const failures = [
    ["responses", { type: "error", code: "rate_limit", message: "slow down" }, /slow down/],
    ["responses", createDelta("output_text", 0, 5), /has no delta/],
    ["messages", { type: "error", error: { message: "Overloaded" } }, /Overloaded/],
    ["messages", createBlockDelta(0, { type: "text_delta" }), /has no text/],
    ["messages", { type: "message_delta", delta: { stop_reason: "refusal" } }, /refusal/],
  ];
  for (const [api, event, pattern] of failures) {
    const { events } = CASES[api];
    const failure = decodeEvents(api, events.toSpliced(4, 0, event)).getFailure();
    assert.equal(failure.outcome, "stream_error");
    assert.match(failure.message + failure.engineText, pattern);
  }
});

test("a whole response of another API, or without output, is a failure", () => {
  for (const api of Object.keys(CASES)) {
    const otherBodies = Object.keys(CASES).filter((other) => other !== api)
      .map((other) => CASES[other].body);
    const emptyBody = { status: "completed", output: [], content: [], choices: [{ message: {} }] };
    for (const body of [...otherBodies, emptyBody, {}, [], null]) {
      const chunks = [[0, JSON.stringify(body)]];
      assert.ok(decodeResponse(PROTOCOLS[api].nonStreaming, chunks).getFailure(), api);
    }
  }
});

/** Token events as each vendor sends them, with a field that changes in every event. */
const VARYING_EVENTS = {
  responses: (delta, sequence_number, obfuscation) =>
    formatEvent({ type: "response.output_text.delta", sequence_number, delta, obfuscation }),
  messages: (text, number) =>
    formatEvent(createBlockDelta(0, { type: "text_delta", text }))
      .replace(/\}\n\n$/, `${" ".repeat(number % 9)}}\n\n`),
};

for (const [api, formatToken] of Object.entries(VARYING_EVENTS)) {
  test(`${api}: a byte template matches events whose number or padding differs`, () => {
    const first = formatToken("The", 7, "abc"), field = api === "responses" ? "delta" : "text";
    const template = createEventTemplate(toBytes(first), 0, first.length, first, field);
    for (const number of [0, 8, 10, 12_345]) {
      const event = formatToken(" word", number, "x".repeat(number % 5));
      assert.equal(matchEventTemplate(template, toBytes(event), 0, event.length), event.length);
      assert.equal(event.slice(template.textStart, template.textEnd), " word");
      for (let end = 0; end < event.length; end++) {
        assert.equal(matchEventTemplate(template, toBytes(event), 0, end), -1);
      }
    }
  });

  test(`${api}: byte templates and the parser agree on any text`, async () => {
    const tokens = fc.array(fc.tuple(fc.string({ unit: "grapheme" }), fc.nat(), fc.string()));
    await fc.assert(
      fc.property(tokens, (tokens) => {
        const events = [["a", 1, "b"], ...tokens].map((token) => formatToken(...token));
        const [matched, parsed] = [false, true].map((retainsText) =>
          decodeResponse(PROTOCOLS[api], [...events.entries()], { retainsText }).response.output
        );
        assert.deepEqual(matched, parsed);
      }),
      { seed: 1 },
    );
  });
}
