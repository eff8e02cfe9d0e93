import * as fc from "fast-check";
import { chat } from "../../lib/protocols/chat.ts";
import {
  DONE,
  formatDelta,
  formatEvent,
  formatFinish,
  formatToken,
  formatUsage,
} from "../support/mock_engine.ts";
import { assert, test } from "../support/test.ts";
import { decodeResponse, splitBytes, toBytes } from "./support.ts";

const decodeChat = (chunks, retainsText?) => decodeResponse(chat, chunks, { retainsText }).response;

test("only an event with text, reasoning or a tool call is output", () => {
  const { output: { firstAt, lastAt, gapsMs }, answerAt, finishAt } = decodeChat([
    [0, formatDelta({ role: "assistant", content: null })],
    [
      50,
      ": wait\n\n:\n\n" + formatDelta({ content: "" }) +
      formatDelta({ tool_calls: [{ id: "c", function: { arguments: "" } }] }),
    ],
    [100, formatDelta({ reasoning_content: "hm" })],
    [600, formatDelta({ tool_calls: [{ function: { name: "f" } }] })],
    [640, formatDelta({ content: "x" }, "")],
    [700, formatFinish("stop")],
    [800, formatUsage(3) + DONE],
  ]);
  assert.deepEqual([firstAt, answerAt, lastAt, finishAt, gapsMs], [100, 600, 640, 700, [500, 40]]);
});

test("every form of failure event is an error, regardless of later events", () => {
  const cases = [
    [formatEvent({ error: { message: "boom" } }), /^boom$/],
    [formatEvent({ error: "boom" }), /^boom$/],
    [formatEvent({ object: "error", message: "boom" }), /^boom$/],
    ["event: error\ndata: boom\n\n", /^boom$/],
    [formatEvent("{'error': 'boom'}"), /not JSON.*boom/],
    [formatFinish("abort"), /abort/],
    [formatFinish("error"), /error/],
  ];
  for (const [text, message] of cases) {
    const { error } = decodeChat([[1, formatToken()], [
      2,
      text + formatToken() + formatFinish() + DONE,
    ]]);
    assert.match(error.message + (error.engineText ?? ""), message);
  }
});

test("the last usage event applies, and zero counts are ignored", () => {
  const zeros = formatEvent({
    choices: [{ text: "a" }],
    usage: { prompt_tokens: 0, completion_tokens: 0 },
  });
  assert.equal(decodeChat([[1, zeros + DONE]]).outputTokens, null);
  const finalUsage = formatEvent({
    usage: { prompt_tokens: 9, completion_tokens: 2, prompt_tokens_details: { cached_tokens: 4 } },
  });
  const { inputTokens, outputTokens, cachedTokens } = decodeChat([[1, zeros], [2, finalUsage]]);
  assert.deepEqual([inputTokens, outputTokens, cachedTokens], [9, 2, 4]);
});

test("each non-empty text is one output event at any split points, with or without a template", async () => {
  const text = fc.oneof(
    fc.constantFrom("", " a", "€", '"', "\\", "\n", '"},"finish_reason":"stop'),
    fc.string({ unit: "grapheme" }),
  );
  const part = fc.tuple(fc.constantFrom("content", "content", "reasoning"), text);
  await fc.assert(
    fc.property(
      fc.array(part, { maxLength: 30 }),
      fc.array(fc.nat(), { maxLength: 4 }),
      fc.boolean(),
      (parts, offsets, usesCrlf) => {
        const events = [
          ...parts.map(([field, value]) => formatDelta({ [field]: value })),
          formatFinish(),
          DONE,
        ]
          .map((event) => toBytes(usesCrlf ? event.replaceAll("\n", "\r\n") : event));
        const chunks = events.flatMap((bytes, index) =>
          splitBytes(bytes, index % 3 ? [] : offsets).map((chunk) => [index, chunk])
        );
        const times = parts.flatMap(([, value], index) => value ? [index] : []);
        const answers = parts.map(([field, value]) => field === "content" ? value : "");
        for (const retainsText of [false, true]) {
          const response = decodeChat(chunks, retainsText);
          assert.deepEqual([response.error, response.hasTerminalEvent, response.finishAt], [
            null,
            true,
            parts.length,
          ]);
          assert.equal(response.output.firstAt, times[0] ?? NaN);
          assert.equal(response.answerAt, answers.some(Boolean) ? answers.findIndex(Boolean) : NaN);
          assert.deepEqual(
            response.output.gapsMs,
            times.slice(1).map((timeMs, index) => timeMs - times[index]),
          );
          assert.equal(response.texts.text, retainsText ? answers.join("") : "");
        }
      },
    ),
    { seed: 1, numRuns: 300 },
  );
});

const formatToolCall = (fields) => formatDelta({ tool_calls: [fields] });

test("tool call fragments are merged by index, or by id if they have no index", () => {
  for (const [first, second] of [[{ index: 0 }, { index: 1 }], [{}, {}]]) {
    const response = decodeChat(
      [
        { ...first, id: "a", function: { name: "f", arguments: '{"x"' } },
        { ...first, function: { arguments: ":1}" } },
        { ...second, id: "b", function: { name: "g", arguments: "{}" }, unknown: "field" },
      ].map((fields, timeMs) => [timeMs, formatToolCall(fields)]),
      true,
    );
    assert.deepEqual(response.getToolCalls(), [
      { id: "a", name: "f", arguments: '{"x":1}' },
      { id: "b", name: "g", arguments: "{}" },
    ]);
  }
});

test("retained tool calls count against the size limits", () => {
  const cases = [
    [2, (index) => ({ index, id: "x".repeat(1e6) }), /1048608 bytes of text/],
    [2, (index) => ({ index: String(index).repeat(1e6) }), /1048608 bytes of text/],
    [1026, (index) => ({ index }), /1025 tool calls/],
  ];
  for (const [length, createFields, expected] of cases) {
    const chunks = Array.from(
      { length },
      (_, index) => [index, formatToolCall(createFields(index))],
    );
    const handler = decodeResponse(chat, chunks, { retainsText: true, tokenLimit: 1 });
    assert.match(handler.getFailure().message, expected);
  }
});
