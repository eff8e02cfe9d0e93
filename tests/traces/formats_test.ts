import { assert, test } from "../support/test.ts";
import { assertTraceError, createBailianRow, getExample, readAllRows } from "./support.ts";

const messages = [{ role: "user", content: "hi" }];
const getColumn = ({ rows }, name) => rows.map((row) => row[name]);

test("each example has its format detected", async () => {
  const expected = {
    "mooncake.jsonl": ["mooncake", 8, true],
    "mooncake_sessions.jsonl": ["mooncake", 6, true],
    "mooncake_replay.jsonl": ["mooncake", 4, true],
    "openai.jsonl": ["openai", 4, false],
    "bailian.jsonl": ["bailian", 8, true],
    "azure.csv": ["azure", 6, true],
    "burstgpt.csv": ["burstgpt", 5, true],
    "sharegpt.json": ["sharegpt", 3, false],
  };
  for (const [name, expectedInfo] of Object.entries(expected)) {
    const { rows, info } = await readAllRows(getExample(name));
    assert.deepEqual([info.format, rows.length, info.timed], expectedInfo, name);
  }
});

test("a bare chat row takes the format of the rows after it, and mixed formats are rejected", async () => {
  assert.equal((await readAllRows([{ messages }])).info.format, "openai");
  assert.equal(
    (await readAllRows([{ messages }, { messages, output_length: 5 }])).info.format,
    "mooncake",
  );
  const mixed = [{ messages, max_tokens: 9 }, { messages, output_length: 5 }];
  await assertTraceError(
    readAllRows(mixed),
    "bad_row",
    /line 2: matches the mooncake format.*set workload.format/,
  );
  assert.deepEqual(getColumn(await readAllRows(mixed, { format: "openai" }), "output_tokens"), [
    9,
    256,
  ]);
});

test("mooncake: the four kinds of row", async () => {
  const tools = [{ type: "function" }];
  const { rows } = await readAllRows([
    { input_length: 513, hash_ids: [7, 8], tools: [], text_input: null },
    { text_input: "a", extra: { top_k: 3 } },
    { messages, tools },
    { payload: { prompt: "p", model: "m" } },
  ]);
  assert.deepEqual(rows.map((row) => row.prompt), [
    { kind: "lengths", hash_ids: [7, 8], isAppended: true },
    { kind: "text", text: "a" },
    { kind: "chat", fields: { messages, tools } },
    { kind: "payload", body: { prompt: "p", model: "m" } },
  ]);
  assert.deepEqual(rows[1].extra, { top_k: 3 });
});

test("mooncake: a bad row is reported with its line and cause", async () => {
  const cases = [
    [{ input_length: 1, text_input: "a" }, /exactly one of/],
    [{ output_length: 1 }, /exactly one of/],
    [{ text_input: "a", hash_ids: [1] }, /hash_ids requires input_length/],
    [{ text_input: "a", tools: [{}] }, /tools requires messages/],
    [{ messages: [{ content: "a" }], output_length: 1 }, /role/],
    [{ input_length: 128, hash_ids: [1, 2] }, /set workload.block_size to 64/],
    [{ input_length: 1, hash_ids: [1.5] }, /hash_ids must be/],
    [{ input_length: 10_000_001 }, /input_length must be/],
    [{ input_length: "5" }, /not a string/],
    [{ input_length: 1, delay: -1 }, /delay must be/],
    [{ payload: { prompt: "a", n: 2 } }, /n must be 1/],
    [{ input_length: 1, extra: { n: 2 } }, /n must be 1/],
    [{ session_id: "s", text_input: "a" }, /cannot mix prompt kinds/],
    [
      `{"input_length":1,"extra":{"a":${"[".repeat(70)}${"]".repeat(70)}}}`,
      /nested more than 64/,
    ],
    ["{", /one line/],
    ['{"input_length": NaN}', /no NaN/],
    ['{"input_length": 1,}', /comma/],
    ['{"input_length": 1', /truncated/],
  ];
  for (const [row, cause] of cases) {
    const trace = [{ session_id: "s", input_length: 1 }, "", row];
    await assertTraceError(readAllRows(trace), "bad_row", new RegExp(`line 3: .*${cause.source}`));
    const { rows, info } = await readAllRows(trace, { skip_bad_rows: true });
    assert.deepEqual([rows.length, info.left_out], [1, { bad_rows: 1 }]);
  }
});

test("mooncake: only a session's first row decides whether the trace is timed", async () => {
  const [timed, untimed] = [{ timestamp: 5, input_length: 1 }, { delay: 9, input_length: 1 }];
  const session = await readAllRows([timed, untimed].map((row) => ({ ...row, session_id: "s" })));
  assert.ok(session.info.timed);
  assert.deepEqual(getColumn(session, "delay_ms"), [undefined, 9]);
  await assertTraceError(
    readAllRows([timed, untimed]),
    "bad_row",
    /line 2: starts a session with no timestamp/,
  );
  await assertTraceError(
    readAllRows([untimed, timed], { skip_bad_rows: true }),
    "mixed_timing",
    /line 2/,
  );
});

test("hash ids beyond 2^53 stay distinct, and numeric and string ids are equal", async () => {
  const ids = '9007199254740992,9007199254740993,"9007199254740993",5,"5"';
  const { rows } = await readAllRows(`{"input_length":5,"hash_ids":[${ids}]}`, { block_size: 1 });
  assert.deepEqual(rows[0].prompt.hash_ids, [
    "9007199254740992",
    "9007199254740993",
    "9007199254740993",
    5,
    5,
  ]);
});

test("replay keys: request id, else session and turn, else physical line", async () => {
  const createRow = (overrides) => ({
    input_length: 1,
    output_length: 1,
    output_token_ids: [9],
    ...overrides,
  });
  const { rows } = await readAllRows([
    createRow({ request_id: " r ", session_id: " s" }),
    "",
    { session_id: " s", input_length: 0 },
    { session_id: " s", input_length: 1 },
    createRow({ request_id: " ", session_id: " s" }),
    createRow({ session_id: "s" }),
    createRow({ session_id: " ", output_length: 0, output_token_ids: [] }),
  ], { skip_bad_rows: true });
  assert.deepEqual(rows.map((row) => row.replay?.key), ["r", undefined, "s:3", "s:0", "line:6"]);
  assert.deepEqual(rows[0].replay.token_ids, [9]);
});

test("replay: rows that the mock engine would reject or misread are rejected", async () => {
  const createRow = (overrides) => ({
    request_id: "k",
    output_length: 2,
    output_token_ids: [1, 2],
    input_length: 1,
    ...overrides,
  });
  const createPayloadFields = (overrides) => ({
    input_length: null,
    payload: { prompt: "a", ...overrides },
  });
  const cases = [
    [{ output_length: null }, /output_length is required/],
    [{ output_length: 3 }, /equal the 2/],
    [{ output_token_ids: [1, -2] }, /non-negative/],
    [{ extra: { nvext: [] } }, /nvext must be an object/],
    [{ extra: { nvext: { annotations: "x" } } }, /must be an array/],
    [
      createPayloadFields({ nvext: { annotations: ["output_replay_id:other"] } }),
      /not this row's key/,
    ],
    [createPayloadFields({ max_tokens: 1 }), /max_tokens is 1/],
  ];
  for (const [overrides, cause] of cases) {
    await assertTraceError(readAllRows([createRow(overrides)]), "bad_row", cause);
  }
  for (const nvext of [null, { annotations: null }, { annotations: ["x", "output_replay_id:k"] }]) {
    assert.equal(
      (await readAllRows([createRow(createPayloadFields({ nvext }))])).rows[0].replay.key,
      "k",
    );
  }
  const duplicateRead = readAllRows([createRow(), createRow({ request_id: "k " })], {
    skip_bad_rows: true,
  });
  await assertTraceError(duplicateRead, "duplicate_replay_key", /line 2.*line 1/);
});

test("openai: fields pass through, except those that runbind sets", async () => {
  const forwardedFields = `"messages":${
    JSON.stringify(messages)
  },"seed":18446744073709551615,"__proto__":1`;
  const trace = await readAllRows([
    `{"model":"m","stream":false,"stream_options":{},"max_tokens":7,"max_completion_tokens":8,${forwardedFields}}`,
    { messages, max_tokens: null, max_completion_tokens: 8 },
    { custom_id: "c", method: "POST", body: { messages } },
  ]);
  assert.equal(JSON.stringify(trace.rows[0].prompt.fields), `{${forwardedFields}}`);
  assert.deepEqual(getColumn(trace, "output_tokens"), [7, 8, 256]);
  assert.deepEqual([trace.rows[2].request_id, trace.rows[2].prompt.fields], ["c", { messages }]);
  await assertTraceError(readAllRows([{ messages, n: 2 }]), "bad_row", /n must be 1/);
  await assertTraceError(readAllRows([{ messages: [] }]), "bad_row", /non-empty/);
});

test("bailian: sessions are resolved in any row order", async () => {
  const rows = [
    createBailianRow(1, -1, 0),
    createBailianRow(2, 1, 1),
    createBailianRow(3, 2, 2),
    createBailianRow(4, -1, 0, [1], { session_id: "named" }),
    createBailianRow(5, 4, 1),
    createBailianRow(6, 5, 2),
    createBailianRow(7, 99, 1),
    createBailianRow(8, 7, 2),
  ];
  const sessions = ["1", "1", "1", "named", "named", "named", "99", "99"];
  assert.deepEqual(getColumn(await readAllRows(rows), "session_id"), sessions);
  assert.deepEqual(
    getColumn(await readAllRows(rows.toReversed()), "session_id"),
    sessions.toReversed(),
  );
  const cycle = getColumn(
    await readAllRows([
      createBailianRow(1, 2, 0),
      createBailianRow(2, 3, 0),
      createBailianRow(3, 1, 0),
    ]),
    "session_id",
  );
  assert.equal(new Set(cycle).size, 1);
  const [row] = (await readAllRows(["", createBailianRow(5, 4, 1.5, [1], { turn: 2 })])).rows;
  assert.deepEqual([row.request_id, row.time_ms, row.order], ["4:2:5:1", 1500, [1500, 2, 5]]);
});

test("azure: times keep their microseconds and apply the UTC offset", async () => {
  const createCsv = (
    ...times
  ) => ["TIMESTAMP,ContextTokens,GeneratedTokens", ...times.map((time) => `${time},5,6`)];
  const trace = await readAllRows(createCsv(
    "2023-11-16 18:17:03.9799600",
    "2023-11-16 18:17:03.9799619",
    "2023-11-16T19:17:04.97996+01:00",
    "2023-11-16 18:17:03Z",
  ));
  assert.deepEqual(getColumn(trace, "time_ms"), [0, 0.001, 1000, -979.96]);
  for (
    const time of ["01/02/2024 10:00:00", "2023-02-30 10:00:00", "2023-11-16 18:17", "17:04.0"]
  ) {
    await assertTraceError(readAllRows(createCsv(time)), "bad_row", /line 2: TIMESTAMP is/);
  }
});

test("burstgpt: failed requests are counted, and session ids join turns", async () => {
  const trace = await readAllRows(getExample("burstgpt.csv"));
  assert.deepEqual(trace.info.left_out, { failed_in_trace: 1 });
  assert.deepEqual(getColumn(trace, "session_id"), ["a1", undefined, "a1", "b2", undefined]);
  assert.deepEqual(getColumn(trace, "time_ms"), [5000, 5000, 7000, 7000, 8000]);
});

test("sharegpt: each user message is a turn with the history before it", async () => {
  const createMessage = (from, value) => ({ from, value });
  const punctuation = 'a "],[{\\';
  const { rows, info } = await readAllRows(JSON.stringify(
    [
      {
        conversations: [
          createMessage("system", "s"),
          createMessage("human", punctuation),
          createMessage("gpt", "b"),
          createMessage("user", "c"),
        ],
      },
      { conversations: [] },
    ],
    null,
    2,
  ));
  assert.deepEqual(rows[1].prompt.fields.messages, [
    { role: "system", content: "s" },
    { role: "user", content: punctuation },
    { role: "assistant", content: "b" },
    { role: "user", content: "c" },
  ]);
  assert.deepEqual(rows.map((row) => [row.reply_text, row.output_tokens]), [["b", undefined], [
    undefined,
    256,
  ]]);
  assert.equal(rows[0].session_id, rows[1].session_id);
  assert.deepEqual(info.left_out, { no_user_message: 1 });
  await assertTraceError(
    readAllRows(getExample("sharegpt.json").slice(0, -9)),
    "invalid_json",
    /unterminated/,
  );
  await assertTraceError(
    readAllRows(getExample("sharegpt.json").repeat(2)),
    "invalid_json",
    /after the end/,
  );
});
