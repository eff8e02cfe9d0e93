// Runs every SessionGraph through preflight hashing and the step executor, against a mock engine.
import * as fc from "fast-check";
import { LagProbe } from "../../lib/executor/lag_probe.ts";
import { StepExecutor } from "../../lib/executor/step_executor.ts";
import { createUniqueBlock } from "../../lib/plan/prompt_generator.ts";
import { hashStepRequests } from "../../lib/plan/request_digests.ts";
import { createRequestSource } from "../../lib/plan/run_plan.ts";
import { SINGLE_SHARD } from "../../lib/plan/session_schedule.ts";
import { prepareRun } from "../../lib/runner/prepare_run.ts";
import { getRedactor } from "../../lib/transports/redactor.ts";
import { createSocketTransport } from "../../lib/transports/socket_transport.ts";
import { DONE, formatFinish, formatToken, startMockEngine } from "../support/mock_engine.ts";
import { createRunInput } from "../support/pipeline.ts";
import { assert, test } from "../support/test.ts";

/** Records round their times to microseconds. */
const ROUNDING_MS = 0.002;
const createRange = (length) => Array.from({ length }, (_, index) => index);

/** A source of two identical sessions. A node is `{ waitsFor, historyParent, delayMs }`. */
function createGraphSource(nodes) {
  const size = nodes.length;
  const getNode = (index) => nodes[index % size];
  const toPlanIndex = (index, offset) => index - index % size + offset;
  const findOffsets = (predicate) => createRange(size).filter((offset) => predicate(nodes[offset]));
  return {
    requestCount: 2 * size,
    sessionCount: 2,
    graph: {
      getRootIndexes: (sessionIndex) =>
        findOffsets((node) => !node.waitsFor.length).map((offset) => sessionIndex * size + offset),
      getSuccessorIndexes: (index) =>
        findOffsets((node) => node.waitsFor.includes(index % size))
          .map((offset) => toPlanIndex(index, offset)),
      getDependencyCount: (index) => getNode(index).waitsFor.length,
      getHistoryParentIndex(index) {
        const { historyParent = null } = getNode(index);
        return historyParent === null ? null : toPlanIndex(index, historyParent);
      },
    },
    getFirstRequestIndex: (sessionIndex) => sessionIndex * size,
    getSessionStartMs: () => NaN,
    getRequest: (index) => ({
      at_ms: NaN,
      delay_ms: getNode(index).delayMs ?? 0,
      input_tokens: 8,
      output_tokens: 2,
      prompt: { kind: "blocks", blocks: createUniqueBlock(index, 8), isAppended: true },
    }),
  };
}

// 1 forks the history of 0, and 2 starts its own. 3 joins 1 and 2 but continues the history of 0.
// 5 is a second root.
const FORK_JOIN = [
  { waitsFor: [] },
  { waitsFor: [0], historyParent: 0 },
  { waitsFor: [0], delayMs: 20 },
  { waitsFor: [1, 2], historyParent: 0, delayMs: 10 },
  { waitsFor: [3], historyParent: 3 },
  { waitsFor: [] },
];

/**
 * Executes one step in which the request at `failingIndex` gets HTTP 500. A request's `max_tokens`
 * is replaced by its index plus 1, by which the engine identifies it.
 */
async function executeGraph({ fields, nodes, requestCount }, load, failingIndex, handle) {
  await using engine = await startMockEngine(async (reply, { body }) => {
    const index = body.max_tokens - 1;
    await handle?.(index);
    if (index === failingIndex) reply.respond(500, { error: "injected failure" });
    else reply.end(formatToken(`reply ${index}`) + formatFinish() + DONE);
  });
  const { runPlan, stepsByLoad } = await prepareRun(createRunInput(engine.url, fields));
  const original = nodes ? createGraphSource(nodes) : createRequestSource(runPlan.data);
  const getRequest = (index) => ({ ...original.getRequest(index), output_tokens: index + 1 });
  const source = { ...original, getRequest };
  const step = { ...stepsByLoad[0][0].step, load, requests: requestCount };
  const digests = await hashStepRequests(runPlan, step, { source });
  const assignment = { step, shard: SINGLE_SHARD, digests };
  const transport = createSocketTransport(runPlan.targets.a.url, {});
  const redactor = getRedactor({});
  const executor = new StepExecutor(
    runPlan,
    assignment,
    transport,
    new LagProbe(),
    redactor,
    source,
  );
  let text = "";
  try {
    await executor.prepare();
    await executor.run(performance.now(), ({ lines }) => text += lines);
  } finally {
    transport.close();
  }
  const records = text.trim().split("\n").map((line) => JSON.parse(line))
    .sort((a, b) => a.index - b.index);
  return { source, records, bodies: engine.posts.map(({ body }) => body) };
}

async function assertContract(workload, load, failingIndex) {
  const { source, records, bodies } = await executeGraph(workload, load, failingIndex);
  const { graph } = source;
  const indexes = createRange(workload.requestCount);
  assert.deepEqual(records.map(({ index }) => index), indexes);
  const [expectedOutcomes, expectedReplies] = [[], []];
  for (const index of indexes) {
    const dependencies = indexes.filter((other) =>
      graph.getSuccessorIndexes(other).includes(index)
    );
    assert.equal(graph.getDependencyCount(index), dependencies.length);
    assert.ok(dependencies.every((dependency) => dependency < index));
    const parent = graph.getHistoryParentIndex(index);
    const isCancelled = parent === failingIndex ||
      dependencies.some((dependency) => expectedOutcomes[dependency] === "cancelled");
    expectedOutcomes.push(isCancelled ? "cancelled" : index === failingIndex ? "http_error" : "ok");
    expectedReplies.push(parent === null ? [] : [...expectedReplies[parent], `reply ${parent}`]);

    const received = bodies.filter(({ max_tokens }) => max_tokens === index + 1);
    assert.equal(received.length, isCancelled ? 0 : 1);
    if (isCancelled) continue;
    const replies = received[0].messages.filter(({ role }) => role === "assistant");
    assert.deepEqual(replies.map(({ content }) => content), expectedReplies[index]);
    if (dependencies.length === 0) continue;
    const lastEndMs = Math.max(...dependencies.map((dependency) => records[dependency].ended_ms));
    const { due_ms, sent_ms } = records[index];
    assert.ok(Math.abs(due_ms - lastEndMs - source.getRequest(index).delay_ms) < ROUNDING_MS);
    assert.ok(sent_ms > due_ms - ROUNDING_MS);
  }
  assert.deepEqual(records.map(({ outcome }) => outcome), expectedOutcomes);
  return expectedOutcomes;
}

const createRow = (session_id) => ({ session_id, input_length: 8, output_length: 2, delay: 5 });
const createBailianRow = (chat_id, parent_chat_id) => ({
  chat_id,
  parent_chat_id,
  timestamp: 0,
  input_length: 8,
  output_length: 2,
});
const synthetic = { input_tokens: 8, output_tokens: 2, turns: 3, think_ms: 5 };
const WORKLOADS = {
  "single requests": { requestCount: 3 },
  "synthetic chains": { fields: { workload: { synthetic } }, requestCount: 5 },
  "trace chains": { fields: { trace: [..."aaabcc"].map(createRow) }, requestCount: 6 },
  "trace chains without history": {
    fields: { trace: [[0, -1], [1, 0], [2, 1]].map((ids) => createBailianRow(...ids)) },
    requestCount: 3,
  },
  "fork and join": { nodes: FORK_JOIN, requestCount: 12 },
  "fork and join, cut by the request limit": { nodes: FORK_JOIN, requestCount: 9 },
};

for (const [name, workload] of Object.entries(WORKLOADS)) {
  test(`${name}: each request is sent once, after its dependencies, with its history`, async () => {
    for (const load of [{ concurrency: 1 }, { rate: 500 }, { rate: 500, concurrency: 1 }]) {
      await assertContract(workload, load, -1);
    }
  });

  test(`${name}: a failure cancels exactly its dependants`, async () => {
    for (const index of createRange(workload.requestCount)) {
      await assertContract(workload, { concurrency: 2 }, index);
    }
  });
}

test("a failure cancels history children, but not requests that only wait for it", async () => {
  const workload = { nodes: FORK_JOIN, requestCount: 6 };
  assert.deepEqual(
    await assertContract(workload, { concurrency: 1 }, 0),
    ["http_error", "cancelled", "ok", "cancelled", "cancelled", "ok"],
  );
  assert.deepEqual(
    await assertContract(workload, { concurrency: 1 }, 2),
    ["ok", "ok", "http_error", "ok", "ok", "ok"],
  );
});

test("forked requests run in parallel within their session's closed-loop slot", async () => {
  const secondBranch = Promise.withResolvers();
  const delayFirstBranch = (index) => {
    if (index === 2) secondBranch.resolve();
    if (index === 1) return secondBranch.promise;
  };
  const workload = { ...WORKLOADS["fork and join"], fields: { workload: { timeout_seconds: 20 } } };
  const { records } = await executeGraph(workload, { concurrency: 1 }, -1, delayFirstBranch);
  assert.ok(records.every(({ outcome }) => outcome === "ok"));
  const firstSessionEndMs = Math.max(...records.slice(0, 6).map(({ ended_ms }) => ended_ms));
  assert.ok(records.slice(6).every(({ sent_ms }) => sent_ms >= firstSessionEndMs));
});

test("random graphs satisfy the contract", async () => {
  const node = fc.record({ edges: fc.array(fc.nat(), { maxLength: 3 }), hasHistory: fc.boolean() });
  await fc.assert(
    fc.asyncProperty(
      fc.array(node, { minLength: 2 }),
      fc.nat(12),
      async (choices, failingIndex) => {
        const nodes = choices.map(({ edges, hasHistory }, offset) => {
          const waitsFor = offset === 0 ? [] : [...new Set(edges.map((edge) => edge % offset))];
          return { waitsFor, historyParent: hasHistory ? waitsFor[0] : null };
        });
        const workload = { nodes, requestCount: 2 * nodes.length };
        await assertContract(workload, { concurrency: 2 }, failingIndex);
      },
    ),
    { seed: 5, numRuns: 30 },
  );
});
