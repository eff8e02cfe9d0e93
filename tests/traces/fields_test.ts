// Every field of a trace is either sent or reported as unused.
import * as fc from "fast-check";
import { inspectTrace } from "../../lib/traces/inspect.ts";
import { assert, test } from "../support/test.ts";
import {
  assertTraceError,
  createBailianRow,
  getExample,
  getFixture,
  readAllRows,
  sampleToText,
  toSource,
} from "./support.ts";

const user = { role: "user", content: "Name a river." };
const assistant = { role: "assistant", content: "The Nile." };
const messages = [user];
const getUnusedFields = async (trace) => (await inspectTrace(toSource(trace), {})).unused_fields;

test("inspect names the unused fields of every format", async () => {
  const conversations = [{ from: "human", value: "hi", weight: 0 }];
  const cases = [
    [getExample("mooncake.jsonl"), []],
    [getExample("azure.csv"), []],
    [getExample("bailian.jsonl"), ["type"]],
    [getExample("burstgpt.csv"), ["Model", "Total tokens", "Log Type"]],
    [",TIMESTAMP,ContextTokens,GeneratedTokens\n0,2024-01-01 00:00:00,1,1", ["column 1"]],
    [[{ input_length: 1, absent: null }, { input_length: 1, tenant: "a" }], ["tenant"]],
    [[{ input_length: 1, output_length: 2, max_tokens: 3 }], ["max_tokens"]],
    [[{ input_length: 1, delay: 5, seed: "text" }], ["seed", "delay (of a first turn)"]],
    [[{ payload: { messages }, output_length: 2, top_p: 1 }], ["output_length", "top_p"]],
    [[{ messages, model: "m", max_tokens: 1, max_completion_tokens: 2, odd: 1 }], [
      "model",
      "max_completion_tokens",
    ]],
    [[{ custom_id: "a", method: "POST", body: { messages } }], ["method"]],
    [[{ id: "a", conversations }], ["conversations[].weight", "id"]],
  ];
  for (const [trace, expected] of cases) assert.deepEqual(await getUnusedFields(trace), expected);
});

test("unused names are bounded in count and length, and have no control characters", async () => {
  const names = [
    "\x1b[2J\u202e\n",
    "a".repeat(1e5),
    ...Array(99).keys().map((index) => `f${index}`),
  ];
  const unused = await getUnusedFields(names.map((name) => ({ input_length: 1, [name]: 1 })));
  assert.deepEqual(unused.slice(0, 2), ["\ufffd[2J\ufffd\ufffd", `${"a".repeat(64)}…`]);
  assert.deepEqual([unused.length, unused.at(-1)], [33, "…"]);
});

test("request parameters are read with every prompt kind, and extra overrides them", async () => {
  const parameters = { temperature: 0.5, top_k: 2, extra: { top_k: 3 } };
  const traces = [
    [{ input_length: 4, max_tokens: 1, ...parameters }],
    [{ text_input: "a", max_completion_tokens: 1, ...parameters }],
    [createBailianRow(1, -1, 0, [1], parameters)],
  ];
  for (const trace of traces) {
    const { rows: [row], info } = await readAllRows(trace);
    assert.deepEqual([row.extra, row.output_tokens], [{ temperature: 0.5, top_k: 3 }, 1]);
    assert.deepEqual(info.unused_fields, []);
    await assertTraceError(readAllRows([{ ...trace[0], n: 2 }]), "bad_row", /n must be 1/);
  }
});

test("a final assistant message is the reply, unless the row is a request", async () => {
  const conversation = { messages: [user, assistant] };
  const call = { function: { name: "f", arguments: "{}" } };
  const toolReply = { role: "assistant", content: null, tool_calls: [call] };
  for (const timing of [{}, { timestamp: 0 }]) {
    const { rows } = await readAllRows([
      { ...timing, ...conversation },
      { ...timing, messages: [user, toolReply] },
    ]);
    assert.deepEqual(rows.map((row) => [row.prompt.fields, row.reply_text]), [
      [{ messages }, "The Nile."],
      [{ messages }, "f{}"],
    ]);
    const requests = [
      { ...conversation, max_tokens: 3 },
      { ...conversation, max_completion_tokens: 3 },
      { ...conversation, continue_final_message: true },
      { ...conversation, output_length: 3 },
      { ...conversation, extra: { max_tokens: 3 } },
      { messages: [user, { ...assistant, prefix: true }] },
    ];
    for (const request of requests) {
      const [row] = (await readAllRows([{ ...timing, ...request }])).rows;
      assert.deepEqual([row.prompt.fields.messages, row.reply_text], [request.messages, undefined]);
    }
  }
  await assertTraceError(
    readAllRows([{ messages: [assistant] }]),
    "bad_row",
    /only assistant messages/,
  );
});

test("sharegpt: system and tools are sent, and a leading reply is not", async () => {
  const conversations = [{ from: "gpt", value: "…" }, { from: "human", value: user.content }];
  const { rows, info } = await readAllRows([{
    conversations,
    system: "s",
    tools: '[{"name":"f"}]',
  }]);
  assert.deepEqual(rows.map((row) => row.prompt.fields), [{
    messages: [{ role: "system", content: "s" }, user],
    tools: [{ type: "function", function: { name: "f" } }],
  }]);
  assert.match(info.unused_fields.join(), /before the first user message/);
});

test("both of AIPerf's names select delta messages, and a session cannot mix modes", async () => {
  for (const mode of [{ message_mode: "delta" }, { assistant_responses: "live" }]) {
    const row = { session_id: "s", messages };
    assert.equal((await readAllRows([{ messages, ...mode }])).rows[0].prompt.isAppended, true);
    await assertTraceError(
      readAllRows([{ ...row, ...mode }, row]),
      "bad_row",
      /line 2.*cannot mix/,
    );
  }
  await assertTraceError(
    readAllRows([{ messages, message_mode: "new" }]),
    "bad_row",
    /history or delta/,
  );
});

const HEADER = "Timestamp,Request tokens,Response tokens,Log Type";

test("a quoted cell may span lines, and line numbers stay physical", async () => {
  assert.equal((await readAllRows(getFixture("traces/quoted_newline.csv"))).rows.length, 1);
  const cell = fc.string({ unit: fc.constantFrom(...'a,;"{ \n', "\r\n", "\n1,1,1,") });
  await fc.assert(
    fc.asyncProperty(fc.array(cell, { minLength: 1, maxLength: 5 }), async (cells) => {
      const records = cells.map((text, index) =>
        `${index},${index + 1},1,"${text.replaceAll('"', '""')}"`
      );
      const text = `${[HEADER, ...records].join("\n")}\n`;
      const expected = records.map((_, index) => [
        [HEADER, ...records.slice(0, index)].join("\n").split("\n").length,
        index + 1,
      ]);
      assert.deepEqual(
        (await readAllRows(text)).rows.map((row) => [row.line, row.input_tokens]),
        expected,
      );
      assert.equal((await sampleToText(text)).text, text);
    }),
    { seed: 4, numRuns: 150 },
  );
});

test("an unclosed quote invalidates only its own row", async () => {
  for (const last of ["3,1,1,c", '3,1,1,"c"']) {
    const trace = [HEADER, '1,1,1,"a', "2,1,1,b", last];
    await assertTraceError(readAllRows(trace), "bad_row", /line 2: has a quotation mark/);
    const { rows, info } = await readAllRows(trace, { skip_bad_rows: true });
    assert.deepEqual([rows.map((row) => row.line), info.left_out], [[2, 3], { bad_rows: 1 }]);
  }
});

test("an error names the line and the field, and quotes no text of the trace", async () => {
  const text = "marker prompt";
  const traces = [
    [HEADER, `${text},1,1`],
    [HEADER, `1,${text},1`],
    ["TIMESTAMP,ContextTokens,GeneratedTokens", `${text},1,1`],
    [`{"text_input":"${text}`],
    [{ text_input: "a", timestamp: text }],
    [{ messages, message_mode: text }],
    [{ messages: text }],
    [{ conversations: [{ from: text, value: text }] }],
  ];
  for (const trace of traces) {
    await assert.rejects(readAllRows(trace), (error) => {
      assert.match(error.message, /line \d/);
      assert.doesNotMatch(JSON.stringify([error.message, error.problems]), /marker/);
      return true;
    });
  }
});
