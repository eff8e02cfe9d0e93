import * as fc from "fast-check";
import { selectStartPoint } from "../../lib/plan/start_point.ts";
import { createSyntheticSource } from "../../lib/plan/synthetic_source.ts";
import { generatePresetNotes } from "../../lib/reports/agent_notes.ts";
import { parseManifest } from "../../lib/schema/manifest.ts";
import { prepareRun } from "../../lib/runner/prepare_run.ts";
import { TRANSPORT_NAMES } from "../../lib/schema/manifest.ts";
import { sendCompletion, startMockEngine } from "../support/mock_engine.ts";
import { createRunInput, runPipeline } from "../support/pipeline.ts";
import { assert, test } from "../support/test.ts";
import { CapacitySearch } from "../../lib/analysis/capacity_search.ts";

/** Four turns, 100 s apart; turn n has n + 1 blocks and n + 2 output tokens. */
const WEKA_TRACE = [{
  id: "a",
  models: ["m"],
  block_size: 16,
  hash_id_scope: "local",
  requests: [0, 1, 2, 3].map((turn) => ({
    type: "n",
    model: "m",
    t: 100 * turn,
    in: 16 * (turn + 1),
    out: turn + 2,
    hash_ids: [1, 2, 3, 4].slice(0, turn + 1),
  })),
}];

const STEADY_STATE = {
  steady_state: { start_min: 0.5, start_max: 0.5 },
  duration_seconds: 1,
  max_idle_seconds: 0.01,
  session_header: "X-Session-ID",
};

const getPrompt = ({ body }) => body.messages.map(({ content }) => content).join(" ");

for (const transport of TRANSPORT_NAMES) {
  const skip = transport === "epoll" && Deno.build.os !== "linux";
  test(
    `${transport}: a tree resumes with a warm cache, and its next play has a new salt and id`,
    { skip },
    async () => {
      await using engine = await startMockEngine();
      const fields = { trace: WEKA_TRACE, workload: STEADY_STATE, client: { transport } };
      const { lines, result } = await runPipeline(engine.url, fields);
      const posts = engine.posts.filter(({ headers }) => headers["x-session-id"]).slice(0, 5);
      // The start point is at 150 s, so turn 1 is the warm-up request.
      assert.deepEqual(posts.map(({ body }) => body.max_tokens), [1, 4, 5, 2, 3]);
      assert.deepEqual(lines.slice(0, 4).map(({ turn }) => turn), [2, 3, 0, 1]);
      assert.equal(lines[0].due_ms, 10);
      const prompts = posts.map(getPrompt);
      assert.ok(prompts[1].startsWith(prompts[0]) && prompts[4].startsWith(prompts[3]));
      assert.notEqual(prompts[3].slice(0, 24), prompts[0].slice(0, 24));
      const ids = posts.map(({ headers }) => headers["x-session-id"]);
      assert.deepEqual(ids.map((id) => ids.indexOf(id)), [0, 0, 0, 3, 3]);
      assert.equal(lines[0].reusable_tokens, Math.round(lines[0].input_tokens * 2 / 3));
      assert.ok(result.sessions.partial >= 1);
    },
  );
}

test("a resumed conversation has generated replies, and each play of recorded text its own salt", async () => {
  await using engine = await startMockEngine();
  const trace = [1, 2].map(() => ({ session_id: "s", text_input: "a", output_length: 3 }));
  await runPipeline(engine.url, { trace, workload: STEADY_STATE });
  const [warmUp, resumed, replayed] = engine.posts.map(({ body }) => body.messages);
  assert.deepEqual(resumed[0], warmUp[0]);
  assert.equal(resumed[1].content.trim().split(" ").length, 3);
  assert.equal(replayed.length, 1);
  assert.notEqual(replayed[0].content, warmUp[0].content);
});

test("a failed context warm-up fails the step, and nothing is measured", async () => {
  await using engine = await startMockEngine((reply, post) =>
    post.body.max_tokens === 1 ? reply.respond(500, "") : sendCompletion(reply, post)
  );
  const { result } = await runPipeline(engine.url, { trace: WEKA_TRACE, workload: STEADY_STATE });
  assert.equal(result.state, "FAILED");
  assert.match(result.reasons.join(), /warms a session's context failed \(HTTP 500/);
  assert.equal(engine.posts.length, 1);
});

test("max_delay_seconds caps each delay", async () => {
  await using engine = await startMockEngine();
  const fields = { trace: WEKA_TRACE, workload: { max_delay_seconds: 0.02 } };
  const { lines } = await runPipeline(engine.url, fields);
  assert.ok(Math.abs(lines[1].due_ms - lines[0].ended_ms - 20) < 0.01);
});

test("a start point skips no request without its dependencies, and warms each resumed history", async () => {
  const shape = fc.record({
    turns: fc.integer({ min: 4, max: 9 }),
    fan_out: fc.nat(3),
    spawn_every: fc.integer({ min: 1, max: 3 }),
    child_turns: fc.integer({ min: 1, max: 3 }),
  });
  await fc.assert(
    fc.property(shape, fc.nat(), (shape, seed) => {
      const lengths = {
        ...shape,
        input_tokens: 8,
        output_tokens: 2,
        think_ms: { min: 0, max: 5000 },
      };
      const source = createSyntheticSource({ lengths, seed, template_tokens: Array(9).fill(0) });
      const requestCount = source.getFirstRequestIndex(1);
      const session = { sessionIndex: 1, firstRequestIndex: requestCount, requestCount };
      const point = selectStartPoint(source, session, { seed, steady_state: {} });
      const isSkipped = (index) => point.offsetsMs.get(index) < 0;
      const remaining = [...point.offsetsMs.keys()].filter((index) => !isSkipped(index));
      assert.ok(remaining.length > 0);
      assert.ok(!remaining.flatMap(source.graph.getSuccessorIndexes).some(isSkipped));
      const parents = remaining.map(source.graph.getHistoryParentIndex).filter(isSkipped);
      assert.deepEqual(point.warmUpIndexes, new Set(parents));
    }),
    { seed: 17 },
  );
});

test("a steady-state search finds the session limit, even if no trial reaches a first turn", () => {
  const search = new CapacitySearch({ concurrency: 2 }, 0.99, false, true);
  for (let trial; (trial = search.getNextTrial());) {
    search.addResult({
      load: trial.load,
      state: "MEASURED",
      stopped: null,
      goodput: { share: trial.load.concurrency <= 9 ? 1 : 0.5 },
      by_turn: [{ ok: 0 }, { ok: 50 }],
      e2e_ms: { count: 50, p50: 100 },
      repeats: [{}],
    });
  }
  const { load, confirmed, limited_by } = search.getCapacity("a");
  assert.deepEqual([load, confirmed, limited_by], [{ concurrency: 9 }, true, "engine"]);
});

test("the agentx preset fills in its rules, and rejects settings that break them", async () => {
  const prepareWekaRun = (workload, load) =>
    prepareRun(createRunInput("http://127.0.0.1:1", { trace: WEKA_TRACE, workload, load }));
  const { manifest: { workload, load } } = await prepareWekaRun({ preset: "agentx" });
  const { duration_seconds, max_idle_seconds, ignore_eos, steady_state } = workload;
  assert.deepEqual([duration_seconds, max_idle_seconds, ignore_eos, steady_state], [
    1800,
    10,
    true,
    {},
  ]);
  assert.deepEqual(load, [{ concurrency: 8 }]);
  const conflicts = {
    duration_seconds: 899,
    max_idle_seconds: 11,
    max_delay_seconds: 60,
    max_input_tokens: 9,
    ignore_eos: false,
    stream: false,
    requests: 5,
    cache: "verbatim",
    session_header: "Content-Length",
  };
  for (const [field, value] of Object.entries(conflicts)) {
    await assert.rejects(
      prepareWekaRun({ preset: "agentx", [field]: value }),
      RegExp(`workload.${field} must`),
    );
  }
  await assert.rejects(prepareWekaRun({ preset: "agentx" }, [{ rate: 1 }]), /concurrency alone/);
  const { manifest } = await prepareWekaRun({ preset: "agentx" });
  const extra = { ignore_eos: null };
  const engines = { a: { endpoint: "http://127.0.0.1:1", extra } };
  assert.throws(() => parseManifest({ ...manifest, engines }), /engines.a.extra.ignore_eos must/);
  await assert.rejects(prepareWekaRun({ preset: "agentx", extra }), /extra.ignore_eos must/);

  const results = [{ stopped: null, client: { threads: 1 } }];
  const [note] = generatePresetNotes(workload, "weka", results);
  assert.match(note, /same rules/);
  assert.doesNotMatch(note, /valid|submission|except/);
  assert.match([...generatePresetNotes(workload, "mooncake", results)][0], /except that/);
});
