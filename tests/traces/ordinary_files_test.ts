// Prompt lists, length tables, logs, dataset variants and AIPerf's turn files, as rows.
import * as fc from "fast-check";
import { assert, test } from "../support/test.ts";
import { assertTraceError, getExample, getFixture, readAllRows, sampleToText } from "./support.ts";

const createUserMessage = (content) => ({ role: "user", content });
const readRows = async (trace, options) => (await readAllRows(trace, options)).rows;
const readTexts = async (trace, options) =>
  (await readRows(trace, options)).map(({ prompt }) => prompt.text);
const readLengths = async (trace, options) =>
  (await readRows(trace, options)).map((row) => [row.time_ms, row.input_tokens, row.output_tokens]);

test("a prompt list gives one request per prompt", async () => {
  for (const name of ["prompts.jsonl", "prompts.txt"]) {
    assert.deepEqual(await readTexts(getFixture(`traces/${name}`)), ["Name a river."]);
  }
  const lists = [
    [{ text: "a, b" }, { text: "c" }],
    [{ question: "a, b", answer: "D" }, { question: "c", answer: "A" }],
    'Prompt\n"a, b"\nc',
    'Export of March\n\nid;Question\n1;a, b\n2;"c"',
    '["a, b", "c"]',
  ];
  for (const list of lists) assert.deepEqual(await readTexts(list), ["a, b", "c"]);
});

test("an Alpaca row joins its instruction and input, and its output sets the length", async () => {
  const rows = await readRows([
    { instruction: "Translate.", input: "Hello", output: "Bonjour", text: "Template" },
    { instruction: "Count.", input: "", output: "" },
  ]);
  assert.deepEqual(rows.map((row) => [row.prompt.text, row.reply_text, row.output_tokens]), [
    ["Translate.\n\nHello", "Bonjour", undefined],
    ["Count.", undefined, 256],
  ]);
});

test("plain lines keep commas, quotation marks and words that are column names", async () => {
  const lines = [
    "Hello, world",
    "Yes, please",
    '"To be or not to be, who wrote it?',
    'And who wrote the reply"',
    "Given the following, text, summarize it.",
    'Repair this JSON: {"a": 1,}',
    "[INST] What is 1,000 + 2,000?",
  ];
  const rows = await readRows(lines);
  assert.deepEqual(rows.map(({ line, prompt }) => [line, prompt.text]), [...lines.entries()]);
});

test("any list of sentences is read verbatim", async () => {
  const word = fc.constantFrom("text", "prompt,", "Input", '"time', 'x"', "é;", "12", "a|b", "{}");
  const sentence = fc.array(word, { maxLength: 6 }).map((words) => `Say ${words.join(" ")} now?`);
  await fc.assert(
    fc.asyncProperty(fc.array(sentence, { minLength: 1, maxLength: 5 }), async (lines) => {
      assert.deepEqual(await readTexts(lines), lines);
    }),
    { seed: 1, numRuns: 300 },
  );
});

test("plain lines do not accept malformed JSON or CSV, binary data or an LFS pointer", async () => {
  const cases = [
    [getFixture("traces/lfs_pointer.jsonl"), "lfs_pointer", /Git LFS/],
    ['{"prompt": "a"', "bad_row", /truncated/],
    ["{'prompt': 'a'}", "bad_row", /not valid JSON/],
    ['pt": "a"}\n{"prompt": "b"}', "bad_row", /line 1/],
    ['pt": "a"}', "unknown_format", /JSON/],
    ["[1, 2]\n[3, 4]", "unknown_format", /JSON/],
    ["0,20,5\n1,30,5", "unknown_format", /no header/],
    ['1,"Name a river."\n2,"Name a lake."', "unknown_format", /no header/],
    ["when,tokens in\n0,20\n1", "unknown_format", /fields are when, tokens in/],
    ["id,body\na,Name a river.", "unknown_format", /prompt=body/],
    ["input,output\n100,20", "unknown_format", /input_tokens=input,output_tokens=output/],
    ['id,prompt\n1,"Name a river.\n2,Name a lake.', "bad_row", /quotation mark/],
    ["2026-03-02 09:00:00 INFO request served", "unknown_format", /log/],
    ['10.0.0.1 - - [02/Mar/2026:09:00:00 +0000] "POST /v1" 200', "unknown_format", /log/],
    ["Mar  2 09:00:00 gateway proxy[7]: request served", "unknown_format", /log/],
    ['level=info key="sk example" prompt_tokens=5', "unknown_format", /log/],
    ["INFO:     127.0.0.1:5000 - POST /v1/completions 200 OK", "unknown_format", /log/],
    ["- prompt: Name a river.\n  max_tokens: 5", "unknown_format", /YAML/],
    ["/data/trace.jsonl", "unknown_format", /a path/],
    ["<!DOCTYPE html>\n<p>Sign in</p>", "unknown_format", /HTML/],
    ["PK\x03\x04 archive", "unknown_format", /binary/],
    [`${"Say a word.\n".repeat(200)}\0`, "bad_row", /line 201/],
    [`${"Say a word.\n".repeat(200)}{"prompt":"a"}`, "bad_row", /line 201/],
  ];
  for (const [trace, code, message] of cases) {
    await assertTraceError(readAllRows(trace), code, message);
  }
  assert.deepEqual(await readTexts("0,20,5\n{a", { format: "text" }), ["0,20,5", "{a"]);
});

test("a length table needs a time unit unless its values or its column name give one", async () => {
  const table = getFixture("traces/lengths.csv");
  await assertTraceError(readAllRows(table), "ambiguous_time_unit", /workload.time_unit/);
  const expected = [[0, 20, 5], [1000, 30, 5]];
  assert.deepEqual(await readLengths(table, { time_unit: "s" }), expected);
  const vidurTable = "arrived_at,num_prefill_tokens,num_decode_tokens\n0.0,20,5\n1.0,30,5";
  assert.deepEqual(await readLengths(vidurTable), expected);
  const rows = expected.map(([timestamp_ms, prompt_tokens_count, output_tokens_count]) => {
    return { timestamp_ms, prompt_tokens_count, output_tokens_count };
  });
  assert.deepEqual(await readLengths(rows), expected);
  assert.deepEqual(await readLengths("input_len\toutput_len\n7\t3"), [[undefined, 7, 3]]);
  await assertTraceError(readAllRows(`${vidurTable}\n2,30,`), "bad_row", /num_decode_tokens is/);
});

test("a gateway log has its times and lengths, without its failed rows", async () => {
  const expected = [[0, 900, 40], [4500, 300, 12]];
  assert.deepEqual(await readLengths(getFixture("traces/gateway_log.jsonl")), expected);
  const { rows, info } = await readAllRows(getExample("table.jsonl"));
  assert.deepEqual(rows.map((row) => row.time_ms), [0, 650, 1500]);
  assert.deepEqual([info.left_out, info.unused_fields], [{ failed_in_trace: 1 }, ["team"]]);
});

test("a log with a timestamp or an id beside its text keeps its lengths and status", async () => {
  const entries = [["09:00:00", "failure"], ["09:00:01", "success"], ["09:00:03", "success"]];
  const usage = { prompt_tokens: 9, completion_tokens: 4 };
  const messages = [createUserMessage("a")];
  const shapes = [
    (time) => ({ timestamp: time, messages }),
    (time) => ({ timestamp: Date.parse(time), messages, max_tokens: 4096 }),
    (time) => ({ created_at: time, request_id: time, messages }),
    (time) => ({ timestamp: time, text: "a" }),
  ];
  for (const createFields of shapes) {
    const log = entries.map(([time, status]) => {
      return { ...createFields(`2026-03-02T${time}Z`), status, usage };
    });
    const [[firstMs, ...first], [secondMs, ...second], ...others] = await readLengths(log);
    assert.deepEqual([secondMs - firstMs, first, second, others], [2000, [9, 4], [9, 4], []]);
  }
  for (const fields of [{ timestamp: 500 }, { timestamp: 1.7e9, output_length: 3 }]) {
    assert.equal((await readAllRows([{ ...fields, messages, usage }])).info.format, "mooncake");
  }
});

test("Anthropic's cache counts are part of a log's input length", async () => {
  const cacheCounts = { cache_read_input_tokens: 5000, cache_creation_input_tokens: 300 };
  const usage = { input_tokens: 9, ...cacheCounts, output_tokens: 4 };
  const logs = [
    [usage],
    [{ message: { usage } }],
    [Object.keys(usage).join(), Object.values(usage).join()],
    [{ usage: { prompt_tokens: 5309, ...cacheCounts, completion_tokens: 4 } }],
  ];
  for (const log of logs) assert.deepEqual(await readLengths(log), [[undefined, 5309, 4]]);
});

test("ISO dates are valid timestamps in JSON, but cannot be mixed with numbers", async () => {
  const createRow = (timestamp) => ({ timestamp, input_length: 8, output_length: 2 });
  const rows = ["2026-03-02T09:00:00Z", "2026-03-02T10:00:01.5+01:00"].map(createRow);
  assert.deepEqual(await readLengths(rows), [[0, 8, 2], [1500, 8, 2]]);
  await assertTraceError(readAllRows([...rows, createRow(5)]), "bad_row", /line 3.*dates/);
  await assertTraceError(readAllRows([createRow(5), ...rows]), "bad_row", /line 2.*numbers/);
  await assertTraceError(readAllRows([createRow("01/02/2026 09:00:00")]), "bad_row", /year-first/);
});

test("an unknown log's error lists its fields, and its suggested mapping works", async () => {
  const log = [1_700_000_000, 1_700_000_002].map((ts) => {
    return { ts, tokens: { in: 30, out: 4 }, thread: "secret" };
  });
  const { message, advice: [{ value }] } = await readAllRows(log).catch((error) => error);
  assert.match(message, /^(?!.*secret).*fields are ts, tokens.in, tokens.out, thread/);
  assert.equal(value, "time=ts,input_tokens=tokens.in,output_tokens=tokens.out,session=thread");
  const expected = [[1.7e12, 30, 4], [1.7e12 + 2000, 30, 4]];
  assert.deepEqual(await readLengths(log, { columns: value }), expected);
  const { text } = await sampleToText(log, {}, { columns: value });
  assert.deepEqual(await readLengths(text, { columns: value }), expected);
  const columns = { input_tokens: "tokens.input" };
  await assertTraceError(readAllRows(log, { columns }), "unknown_column", /"tokens.input"/);
  await assertTraceError(readAllRows(log, { columns, format: "azure" }), "invalid_option");
});

test("output lengths under an unknown name are not replaced by the default", async () => {
  const table = "prompt_tokens,generated_tokens\n100,10";
  const { code, advice } = await readAllRows(table).catch((error) => error);
  assert.equal(code, "unknown_column");
  const lengths = await Promise.all(
    advice.map(({ value }) => readLengths(table, { columns: value })),
  );
  assert.deepEqual(lengths, [[[undefined, 100, 10]], [[undefined, 100, 256]]]);
});

test("one cell of a column-oriented table is not suggested as the prompt", async () => {
  const { advice } = await readAllRows([{ prompt: { 0: "a", 1: "b" } }]).catch((error) => error);
  assert.equal(advice[0].value, "prompt=FIELD");
});

test("a mapping overrides a known format, and an empty field disables a role", async () => {
  const log = [{
    timestamp: 5,
    messages: [createUserMessage("a")],
    prompt_tokens: 9,
    completion_tokens: 2,
  }];
  const [row] = await readRows(log, { columns: { prompt: "", time: "" } });
  assert.deepEqual([row.prompt.kind, row.time_ms, row.input_tokens], ["lengths", undefined, 9]);
});

test("a CSV cell may hold messages as JSON, but not in Python's notation", async () => {
  const header = "messages,prompt_tokens";
  const rows = await readRows([header, '"[{""role"":""user"",""content"":""a""}]",3', "{},4"]);
  assert.deepEqual(rows.map(({ prompt }) => prompt.fields?.messages), [
    [createUserMessage("a")],
    undefined,
  ]);
  const pythonRow = `"[{'role': 'user', 'content': 'a'}]",3`;
  await assertTraceError(readAllRows([header, pythonRow]), "bad_row", /messages must be/);
});

test("a CSV row's tools are sent with its messages", async () => {
  const cells = [[createUserMessage("a")], [{ name: "f" }]]
    .map((value) => `"${JSON.stringify(value).replaceAll('"', '""')}"`);
  const [{ prompt }] = await readRows(["messages,tools", cells.join()]);
  assert.deepEqual(prompt.fields.tools, [{ type: "function", function: { name: "f" } }]);
});

test("a LiteLLM log replays complete prompts, and the lengths of the others", async () => {
  const { rows, info } = await readAllRows(getExample("litellm.jsonl"));
  assert.deepEqual(rows.map((row) => [row.time_ms - rows[0].time_ms, row.output_tokens]), [
    [0, 20],
    [750, 48],
  ]);
  const messages = [createUserMessage("Name three rivers of Europe.")];
  assert.deepEqual(rows[0].prompt.fields, { messages, temperature: 0.2 });
  assert.deepEqual([rows[1].prompt.kind, rows[1].input_tokens], ["lengths", 640]);
  assert.deepEqual(info.left_out, { failed_in_trace: 1 });

  const spendLogs = await readAllRows([
    "call_type,startTime,prompt_tokens,completion_tokens,cache_hit,messages,proxy_server_request",
    'acompletion,2026-03-02 09:00:00,9,2,None,{},"{""messages"":[{""role"":""user"",""content"":""a""}]}"',
    "acompletion,2026-03-02 09:00:01,9,2,True,{},{}",
    "aembedding,2026-03-02 09:00:02,9,0,False,{},{}",
    "anthropic_messages,2026-03-02 09:00:03,70,5,False,{},{}",
  ]);
  assert.deepEqual(spendLogs.rows.map(({ time_ms, prompt }) => [time_ms, prompt.fields]), [
    [0, { messages: [createUserMessage("a")] }],
    [3000, undefined],
  ]);
  assert.deepEqual(spendLogs.info.left_out, { gateway_cache_hit: 1, not_a_generation: 1 });
});

test("ShareGPT's variants give the same request", async () => {
  const [prompt, reply] = ["When do we sail?", "At noon."];
  const variants = [
    getFixture("traces/sharegpt_role_content.jsonl"),
    [{
      conversation: [createUserMessage(prompt), { role: "assistant", content: reply }],
      timestamp: 1,
    }],
    [{ messages: [{ from: "human", value: prompt }, { from: "gpt", value: reply }] }],
    [{ conversation: [{ human: prompt, assistant: reply }] }],
    [{ conversation: [{ system: "", input: prompt, output: reply }] }],
  ];
  for (const variant of variants) {
    const rows = (await readRows(variant)).map((row) => [row.prompt.fields, row.reply_text]);
    assert.deepEqual(rows, [[{ messages: [createUserMessage(prompt)] }, reply]]);
  }
});

test("a ShareGPT tool result ends a turn, and answers the call before it", async () => {
  const [first, second, ...others] = await readRows(getFixture("traces/sharegpt_tool_roles.json"));
  assert.deepEqual([others, first.session_id, second.reply_text], [[], second.session_id, "High."]);
  const [question, { role, tool_calls: [call] }, result] = second.prompt.fields.messages;
  assert.deepEqual([question, role, call.function.arguments], [
    createUserMessage("Tide?"),
    "assistant",
    "{}",
  ]);
  assert.deepEqual(result, { role: "tool", tool_call_id: call.id, content: "high" });

  const calls = [{ name: "f", arguments: { a: 1 } }, { name: "g", arguments: {} }];
  const conversations = [["human", "a"], ["function_call", JSON.stringify(calls)], ["tool", "1"], [
    "tool",
    "2",
  ]]
    .map(([from, value]) => ({ from, value }));
  const rows = await readRows([{ conversations }]);
  const [, { tool_calls }, ...results] = rows[1].prompt.fields.messages;
  assert.deepEqual([rows.length, rows[0].reply_text], [2, 'f{"a":1}g{}']);
  assert.deepEqual(results.map((result) => result.tool_call_id), tool_calls.map(({ id }) => id));
});

test("single_turn rows are independent messages, and name no local file", async () => {
  const url = "data:image/png;base64,AAAA";
  const rows = await readRows([
    { text: "a" },
    { texts: [{ name: "q", contents: ["b"] }], image: url, audio: "wav,AAAA", session_id: "s" },
    { text: "c", session_id: "s", delay: 20 },
  ]);
  const parts = [
    { type: "text", text: "b" },
    { type: "image_url", image_url: { url } },
    { type: "input_audio", input_audio: { data: "AAAA", format: "wav" } },
  ];
  assert.deepEqual(rows.map(({ prompt, delay_ms }) => [prompt, delay_ms]), [
    [{ kind: "text", text: "a" }, undefined],
    [{ kind: "chat", fields: { messages: [createUserMessage(parts)] } }, undefined],
    [{ kind: "chat", fields: { messages: [createUserMessage("c")] } }, 20],
  ]);
  await assertTraceError(
    readAllRows([{ question_id: 1, text: "a", image: "a.png" }]),
    "bad_row",
    /local files/,
  );
  assert.deepEqual(await readTexts([{ question_id: 81, turns: ["a", "b"] }]), ["a", "b"]);
});
