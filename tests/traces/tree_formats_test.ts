import { inspectTrace } from "../../lib/traces/inspect.ts";
import { assert, test } from "../support/test.ts";
import {
  assertTraceError,
  getExample,
  parseLines,
  readAllRows,
  sampleToText,
  toSource,
} from "./support.ts";

/** Returns, by request id: its delay, then its dependencies. A join has the prefix `+`. */
async function readEdges(trace, options) {
  const { rows } = await readAllRows(trace, options);
  const trees = Map.groupBy(rows, (row) => row.session_id);
  return Object.fromEntries(rows.map(({ request_id, session_id, delay_ms, node }) => {
    const getId = (position) => trees.get(session_id)[position].request_id;
    const joins = node.joins.map((position) => `+${getId(position)}`);
    return [request_id, [delay_ms, ...node.waits_for.map(getId).sort(), ...joins]];
  }));
}

const createWekaRequest = (t, api_time, hash_ids = [1]) => ({
  t,
  type: "n",
  in: 64 * hash_ids.length,
  out: 1,
  api_time,
  hash_ids,
});
const createWekaTrace = (id, requests, fields) => ({ id, block_size: 64, requests, ...fields });
const createTurn = (fields) => ({ messages: [{ role: "user", content: "x" }], ...fields });
const createDagLine = (session_id, ...turns) => ({ session_id, turns: turns.map(createTurn) });
const createLinkedRow = (request_id, wait_for, fields) => ({
  request_id,
  input_length: 8,
  output_length: 1,
  wait_for,
  ...fields,
});

test("weka: the first parent request that reaches a sub-agent's end joins it", async () => {
  assert.deepEqual(await readEdges(getExample("weka.jsonl")), {
    "fix-bug:0": [0],
    // `search` runs from 0.3 s to 0.8 s, and `lint` from 0.4 s to 2.4 s, after the last request.
    "fix-bug:1": [100, "fix-bug:0"],
    "fix-bug:2": [100, "fix-bug:1"],
    "fix-bug:3": [200, "fix-bug:0"],
    "fix-bug:4": [800, "fix-bug:0", "+fix-bug:2"],
    "fix-bug:5": [300, "fix-bug:4"],
    "explain:0": [0],
    "explain:1": [400, "explain:0"],
  });
});

test("weka: a sub-agent may use the trace's clock, and have no duration_ms", async () => {
  const requests = [createWekaRequest(10, 1), createWekaRequest(12, 3)];
  const subagent = { t: 10, type: "subagent", agent_id: "a", duration_ms: null, requests };
  const parents = [createWekaRequest(14), createWekaRequest(15)];
  assert.deepEqual(
    await readEdges([createWekaTrace("w", [createWekaRequest(0, 2), subagent, ...parents])]),
    {
      "w:0": [0],
      "w:1": [8000, "w:0"],
      "w:2": [1000, "w:1"],
      "w:3": [12_000, "w:0"],
      "w:4": [1000, "w:3", "+w:2"],
    },
  );
});

test("weka: overlapping requests form parallel chains, continued by shared prefix", async () => {
  const trace = createWekaTrace("w", [
    createWekaRequest(0, 1, [1]),
    createWekaRequest(2, 10, [1, 2]),
    createWekaRequest(3, 4, [7]),
    createWekaRequest(20, 1, [7, 8]),
    createWekaRequest(22, 1, [1, 2, 3]),
  ]);
  assert.deepEqual(await readEdges([trace]), {
    "w:0": [0],
    "w:1": [1000, "w:0"],
    "w:2": [2000, "w:0"],
    "w:3": [13_000, "w:2"],
    "w:4": [10_000, "w:1"],
  });
});

test("weka: traces share hash ids only in the global scope", async () => {
  for (const [hash_id_scope, expectedReuse] of [["local", 0], ["global", 0.5]]) {
    const traces = ["a", "b"].map((id) =>
      createWekaTrace(id, [createWekaRequest(0, 1)], { hash_id_scope })
    );
    assert.equal((await inspectTrace(toSource(traces), {})).prefix_reuse, expectedReuse);
  }
});

test("inspect counts trees, and compares a turn with its own agent's previous turn", async () => {
  const { sessions, trees, distributions } = await inspectTrace(
    toSource(getExample("weka.jsonl")),
    {},
  );
  assert.deepEqual([sessions, trees], [2, { children: 2, child_requests: 3, joins: 1 }]);
  // 270 − 148, 330 − 216, 400 − 346 and 260 − 142.
  const { count, min, max } = distributions.append_tokens;
  assert.deepEqual([count, min, max], [4, 54, 122]);
});

test("sample keeps a tree whole, even beyond max_requests", async () => {
  for (
    const [name, lineCount, requestCount] of [["weka", 1, 6], ["agentic_mooncake", 3, 3], [
      "dynamo",
      4,
      3,
    ]]
  ) {
    const trace = getExample(`${name}.jsonl`);
    const { text, summary } = await sampleToText(trace, { max_requests: 2 });
    assert.deepEqual([parseLines(text).length, summary.request_count], [lineCount, requestCount]);
    const expectedEdges = Object.entries(await readEdges(trace)).slice(0, requestCount);
    assert.deepEqual(Object.entries(await readEdges(text)), expectedEdges);
  }
});

test("dag_jsonl: join_at, pre-session spawns and a child of two parents", async () => {
  const root = createDagLine("r", { spawns: [{ children: ["c"], join_at: 2 }] }, { delay: 5 }, {
    spawns: ["c"],
  });
  const trace = [
    createDagLine("c", {}, {}),
    { ...root, pre_session_spawns: ["p"] },
    createDagLine("p", {}),
  ];
  assert.deepEqual(await readEdges(trace), {
    "p:0": [0],
    "r:0": [0],
    "c:0": [0, "r:0"],
    "c:1": [0, "c:0"],
    "r:1": [5, "r:0"],
    "r:2": [0, "c:1", "r:1"],
    "c#2:0": [0, "r:2"],
    "c#2:1": [0, "c#2:0"],
  });
});

test("dag_jsonl: each round of an orchestrator waits for the previous round", async () => {
  const rounds = [{ spawns: ["a", "b"] }, { spawns: ["c"], think_time_ms: 40 }];
  const children = ["a", "b", "c"].map((id) => createDagLine(id, {}));
  assert.deepEqual(
    await readEdges([{ session_id: "o", orchestrator: true, rounds }, ...children]),
    {
      "a:0": [0],
      "b:0": [0],
      "c:0": [40, "a:0", "b:0"],
    },
  );
});

test("cycles and unknown ids are rejected with their line, even with skip_bad_rows", async () => {
  const [a, b] = [createDagLine("a", {}), createDagLine("b", { spawns: ["c"] })];
  const [plan, search] = parseLines(
    getExample("dynamo.jsonl").replaceAll("18000000000000000", "1"),
  );
  const exponentialTree = Array.from(
    { length: 30 },
    (_, n) => createDagLine(`s${n}`, { spawns: n < 29 ? [`s${n + 1}`, `s${n + 1}`] : [] }),
  );
  const cases = [
    [[a, b], "unknown_id", /line 2: starts "c"/],
    [[a, b, createDagLine("c", { forks: ["b"] })], "dependency_cycle", /line 3: .*"b" → "c" → "b"/],
    [
      [a, createDagLine("b", { forks: ["a"] }), createDagLine("c", { forks: ["a"] })],
      "duplicate_id",
      /line 3:/,
    ],
    [exponentialTree, "tree_too_large", /line 1:/],
    [
      [createLinkedRow("a", []), createLinkedRow("b", ["c"])],
      "unknown_id",
      /line 2: wait_for names "c"/,
    ],
    [
      [createLinkedRow("a", ["b"]), createLinkedRow("b", ["b"])],
      "dependency_cycle",
      /line 2: request "b"/,
    ],
    [
      [{ ...plan, agent_context: { session_id: "lead", parent_session_id: "helper" } }, search],
      "dependency_cycle",
      /line 2:/,
    ],
  ];
  for (const [trace, code, message] of cases) {
    await assertTraceError(readAllRows(trace, { skip_bad_rows: true }), code, message);
  }
});

test("dag_jsonl: an invalid turn is rejected without quoting a value", async () => {
  const cases = [
    [[{ spawn: ["secret"] }], /"turns.0.spawn" is not a known field/],
    [[{ max_tokens: "secret" }], /^(?!.*secret).*"turns.0.max_tokens" must be number/],
    [[{ forks: ["b"] }, {}], /must set background/],
    [[{ spawns: [{ children: ["b"], join_at: 0 }] }, {}], /join_at 0/],
  ];
  for (const [turns, message] of cases) {
    await assertTraceError(readAllRows([createDagLine("a", ...turns)]), "bad_row", message);
  }
});

test("agentic_mooncake: delay_ms is delay plus tool_wait_ms, in any row order", async () => {
  const records = parseLines(getExample("agentic_mooncake.jsonl"));
  const expectedEdges = {
    plan: [0],
    search: [20, "plan"],
    merge: [230, "plan", "search"],
    other: [0],
  };
  assert.deepEqual(await readEdges(records), expectedEdges);
  // The first row is then a plain mooncake row.
  assert.deepEqual(await readEdges(records.toReversed()), expectedEdges);
});

test("dynamo: recorded times give the spawn and the join, unless a tool event links them", async () => {
  const lines = getExample("dynamo.jsonl").trim().split("\n");
  assert.deepEqual(await readEdges(lines), {
    plan: [0],
    search: [50, "plan"],
    merge: [50, "plan", "search"],
  });
  const event = JSON.parse(lines[2]);
  event.tool.claude = {
    source_request_id: "plan",
    child_session_id: "helper",
    execution_mode: "background",
  };
  assert.deepEqual((await readEdges([...lines, { timestamp: 1, event }])).merge, [400, "plan"]);
  // The hashes differ only in digits that a double loses. Two of three prompts reuse one block.
  assert.equal((await inspectTrace(toSource(lines), {})).prefix_reuse, 32 / 130);
});

test("otel: a call waits for the replies in its prompt and the nearest earlier call", async () => {
  const trace = getExample("otel.json");
  assert.deepEqual(await readEdges(trace), {
    outline: [0],
    detail: [100, "outline"],
    style: [200, "outline"],
    report: [100, "detail", "style"],
  });
  const { rows } = await readAllRows(trace);
  // Only `detail` continues another call, so only it gets a live reply.
  assert.deepEqual(rows.map(({ prompt, node }) => [prompt.fields.messages.length, node.previous]), [
    [1, undefined],
    [1, 0],
    [1, undefined],
    [5, undefined],
  ]);
  const { input_tokens, carried_tokens } = await inspectTrace(toSource(trace), {});
  assert.equal(input_tokens + carried_tokens, 10 + 20 + 10 + 40);
});

test("otel: parts become chat messages, and a gap is capped at 15 s", async () => {
  const question = { role: "user", parts: [{ type: "text", content: "Weather?" }] };
  const call = {
    role: "assistant",
    parts: [{ type: "tool_call", id: "c", name: "f", arguments: { a: 1 } }],
  };
  const result = {
    role: "tool",
    parts: [{ type: "tool_call_response", id: "c", response: "rain" }],
  };
  const createSpan = (span_id, time, messages) => ({
    span_id,
    start_time: `2026-01-01T${time}`,
    end_time: `2026-01-01T${time}`,
    attributes: { "gen_ai.input.messages": messages, "gen_ai.output.messages": [call] },
  });
  const spans = [
    createSpan("b", "00:05:00", [question, call, result]),
    { name: "db" },
    createSpan("a", "00:00:00", [question]),
  ];
  const { rows: [, row] } = await readAllRows([{ spans }]);
  assert.equal(row.delay_ms, 15_000);
  assert.deepEqual(row.prompt.fields.messages, [
    { role: "user", content: "Weather?" },
    {
      role: "assistant",
      content: "",
      tool_calls: [{ id: "c", type: "function", function: { name: "f", arguments: '{"a":1}' } }],
    },
    { role: "tool", tool_call_id: "c", content: "rain" },
  ]);
});
