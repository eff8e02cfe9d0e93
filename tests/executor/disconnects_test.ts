import * as fc from "fast-check";
import { createDisconnectPlan } from "../../lib/plan/disconnects.ts";
import { estimateRequestBytes } from "../../lib/plan/request_size.ts";
import { verifyResults } from "../../lib/reports/verify_report.ts";
import { prepareRun } from "../../lib/runner/prepare_run.ts";
import { TRANSPORT_NAMES } from "../../lib/schema/manifest.ts";
import {
  countWords,
  DONE,
  formatFinish,
  formatToken,
  formatUsage,
  startMockEngine,
} from "../support/mock_engine.ts";
import { createRunInput, runPipeline } from "../support/pipeline.ts";
import { assert, test } from "../support/test.ts";

const SYNTHETIC = { input_tokens: 8, output_tokens: 10 };
const listIndexes = (length) => Array.from({ length }, (_, index) => index);

/**
 * Sends all tokens but the last, each in its own chunk. The rest follows unless `isWithheld(post)`,
 * in which case only a disconnect ends the request.
 */
function createHandler(isWithheld, closedIndexes = []) {
  return (reply, post) => {
    const count = post.body.max_tokens;
    for (let index = 1; index < count; index++) reply.send(formatToken());
    if (isWithheld(post)) return reply.socket.once("close", () => closedIndexes.push(post.index));
    reply.end(formatToken() + formatFinish() + formatUsage(count, countWords(post.text)) + DONE);
  };
}

test("every prefix of a step has the share to within one request, with points in mid-stream", async () => {
  await fc.assert(
    fc.property(fc.integer({ min: 1, max: 99 }), fc.nat(), fc.nat(500), (percent, seed, extra) => {
      const plan = createDisconnectPlan({ cancel_share: percent / 100, seed });
      let count = 0;
      for (const index of listIndexes(300)) {
        count += Number(plan.isSelected(index));
        assert.ok(Math.abs(count - (index + 1) * percent / 100) < 1 + percent / 100);
        const tokenCount = plan.getTokenCount(index, 2 + extra);
        assert.ok(tokenCount >= 1 && tokenCount <= 1 + extra);
      }
      assert.equal(count, 3 * percent);
      assert.equal(plan.getTokenCount(0, 1), Infinity);
    }),
    { seed: 1 },
  );
});

for (const transport of TRANSPORT_NAMES) {
  const skip = transport === "epoll" && Deno.build.os !== "linux";
  test(
    `${transport}: a disconnect closes the connection and is counted apart`,
    { skip },
    async () => {
      const workload = { synthetic: SYNTHETIC, requests: 20, cancel_share: 0.25, seed: 3 };
      const plan = createDisconnectPlan(workload), closedIndexes = [];
      await using engine = await startMockEngine(
        createHandler(({ index }) => plan.isSelected(index), closedIndexes),
      );
      const fields = { workload, client: { transport }, slo: { e2e_ms: 60_000 } };
      const { report, result, lines, text } = await runPipeline(engine.url, fields);
      const selected = listIndexes(20).filter(plan.isSelected);
      const disconnected = lines.filter(({ outcome }) => outcome === "disconnected");
      assert.deepEqual(disconnected.map(({ index }) => index), selected);
      // The last connection may close after the run has ended.
      assert.deepEqual(closedIndexes.slice(0, 4), selected.slice(0, 4));
      for (const { index, gaps_ms, e2e_ms, tpot_ms, output_tokens } of disconnected) {
        assert.equal(gaps_ms.length + 1, plan.getTokenCount(index, 10));
        assert.deepEqual([e2e_ms, tpot_ms, output_tokens], [null, null, null]);
      }
      const { requests, failures, e2e_ms, itl_ms, tokens, goodput } = result;
      assert.deepEqual(requests, {
        planned: 20,
        sent: 20,
        ok: 15,
        failed: 0,
        cancelled: 0,
        disconnected: 5,
        planned_disconnects: 5,
        live: 0,
      });
      assert.deepEqual([failures, e2e_ms.count, itl_ms.count], [[], 15, 15 * 9]);
      assert.deepEqual([tokens.output, goodput.share], [150, 1]);
      assert.notEqual(result.state, "FAILED");
      await verifyResults(report, { bytes: new TextEncoder().encode(text) });
    },
  );
}

test("a session continues from the text that arrived before its disconnect", async () => {
  const workload = { synthetic: { ...SYNTHETIC, turns: 4 }, requests: 4, cancel_share: 0.5 };
  const plan = createDisconnectPlan({ ...workload, seed: 0 });
  await using engine = await startMockEngine(createHandler(({ index }) => plan.isSelected(index)));
  const { result } = await runPipeline(engine.url, { workload });
  const replies = engine.posts[3].body.messages.filter(({ role }) => role === "assistant");
  assert.deepEqual(
    replies.map(({ content }) => content),
    [0, 1, 2].map((index) =>
      " x".repeat(plan.isSelected(index) ? plan.getTokenCount(index, 10) : 10)
    ),
  );
  assert.deepEqual([result.requests.disconnected, result.requests.cancelled], [2, 0]);
  assert.deepEqual([result.sessions.failed, result.sessions.partial], [0, 1]);
  assert.ok(result.by_turn.every(({ failed }) => failed === 0));
});

test("a selected request that ends first is ok, and one that fails is outside goodput", async () => {
  const workload = { synthetic: SYNTHETIC, requests: 8, cancel_share: 0.5 };
  const [firstIndex] = listIndexes(8).filter(
    createDisconnectPlan({ ...workload, seed: 0 }).isSelected,
  );
  await using engine = await startMockEngine((reply, { index, text }) =>
    index === firstIndex
      ? reply.respond(500, "")
      : reply.end(formatToken() + formatFinish("stop") + formatUsage(1, countWords(text)) + DONE)
  );
  const { result, report } = await runPipeline(engine.url, { workload, slo: { e2e_ms: 60_000 } });
  const { ok, failed, disconnected, planned_disconnects } = result.requests;
  assert.deepEqual([ok, failed, disconnected, planned_disconnects], [7, 1, 0, 4]);
  assert.deepEqual([result.state, result.goodput.share], ["FAILED", 1]);
  assert.match(report.notes.join("\n"), /4 more ended before the planned disconnect/);
});

test("cancel_share is rejected without streaming", async () => {
  const input = createRunInput("http://127.0.0.1:9", {
    workload: { cancel_share: 0.1, stream: false },
  });
  await assert.rejects(prepareRun(input), /workload.cancel_share needs streamed responses/);
});

test("the size estimate of a later turn includes images and prompts without a token count", () => {
  const recorded = { input_tokens: null, prompt: { kind: "text", text: "é".repeat(5000) } };
  const textBytes = estimateRequestBytes({}, recorded, [{
    request: recorded,
    reply: "x".repeat(700),
  }]);
  assert.ok(textBytes >= 20_700 && textBytes < 20_900);
  // Each of 2 turns has 2 images of 300 × 100 pixels, at 3 pixels per byte.
  const generated = { input_tokens: 0, prompt: { kind: "blocks" } };
  const history = [{ request: generated, reply: "" }];
  assert.equal(
    estimateRequestBytes({ images: 2, image_size: "300x100" }, generated, history),
    40_000,
  );
});
