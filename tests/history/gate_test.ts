import { chmodSync, readFileSync } from "node:fs";
import { delimiter } from "node:path";
import { pruneStoredRuns } from "../../lib/store/delete_runs.ts";
import { evaluateStoredGate } from "../../lib/store/gate_run.ts";
import { createRerunOrigin } from "../../lib/store/rerun_template.ts";
import { createCheckError } from "../../lib/signing/envelope.ts";
import { createWorkspace, ROOT, runShell } from "../support/cli.ts";
import { sendCompletion, startMockEngine } from "../support/mock_engine.ts";
import { assert, test } from "../support/test.ts";
import { addReportedRun, createMemoryStore } from "./support.ts";

const labels = { suite: "nightly" };
const REQUEST = { baseline: ["suite=nightly"], max_regression: 5 };

/** Stores a run, and gates it with a comparison whose status is `status`. */
async function addGatedRun(store, status, fields = {}, request = {}) {
  const { id } = await addReportedRun(store, { labels, ...fields });
  const compare = () =>
    status instanceof Error ? Promise.reject(status) : { status, passed: status === "passed" };
  return evaluateStoredGate(store, id, { ...REQUEST, ...request }, compare);
}

test("without a baseline, only a first run that has the labels passes", async () => {
  for (
    const [fields, request, passed] of [
      [{}, {}, true],
      [{}, { require_baseline: true }, false],
      [{ labels: {} }, {}, false],
    ]
  ) {
    using store = createMemoryStore();
    const outcome = await addGatedRun(store, "regressed", fields, request);
    const nextBaseline = fields.labels ? null : outcome.run.id;
    assert.deepEqual([outcome.status, outcome.passed, outcome.next_baseline], [
      "no_baseline",
      passed,
      nextBaseline,
    ]);
  }
});

test("a run that fails its gate, or follows one ungated, is no baseline until accepted", async () => {
  using store = createMemoryStore();
  await addReportedRun(store, { labels });
  const ungated = await addReportedRun(store, { labels });
  const regressed = await addGatedRun(store, "regressed");
  await addReportedRun(store, { labels, rerun_of: regressed.run.id });
  await addReportedRun(store, { labels, gate: { status: "pending", baseline: null } });
  const failed = await addGatedRun(store, "passed", {
    editReport: ({ verdict }) => verdict.state = "INVALID",
  });
  const unverified = await addGatedRun(store, createCheckError("bad_signature", "damaged"));
  const inconclusive = await addGatedRun(store, "inconclusive");
  for (
    const { baseline, next_baseline, passed, run } of [regressed, failed, unverified, inconclusive]
  ) {
    assert.deepEqual([baseline.id, run.gate.baseline, next_baseline, passed], [
      ungated.id,
      ungated.id,
      ungated.id,
      false,
    ]);
  }
  assert.deepEqual([failed.reason, unverified.reason], [
    "the run is INVALID, not MEASURED",
    "damaged",
  ]);

  store.runs.edit(regressed.run.id, { accepted: true });
  store.runs.delete(...store.runs.listAll({}).filter((run) => run.rerun_of).map(({ id }) => id));
  const passed = await addGatedRun(store, "passed");
  assert.deepEqual([passed.baseline.id, passed.next_baseline], [regressed.run.id, passed.run.id]);
});

test("after its baseline is deleted, a regression does not become a first run", async () => {
  using store = createMemoryStore();
  const first = await addGatedRun(store, "passed");
  await addGatedRun(store, "regressed");
  store.runs.delete(first.run.id);
  const { status, passed, next_baseline } = await addGatedRun(store, "passed");
  assert.deepEqual([status, passed, next_baseline], ["inconclusive", false, null]);
});

test("a mistyped baseline label does not make a regression the baseline", async () => {
  using store = createMemoryStore();
  const first = await addGatedRun(store, "passed");
  const { run } = await addGatedRun(store, "regressed");
  const mistyped = { ...REQUEST, baseline: ["suite=nigthly"] };
  const repeated = await evaluateStoredGate(store, run.id, mistyped, assert.fail);
  assert.deepEqual([repeated.passed, store.runs.get(run.id).gate], [false, run.gate]);
  await addGatedRun(store, "passed", {}, mistyped);
  assert.equal((await addGatedRun(store, "regressed")).baseline.id, first.run.id);

  store.runs.delete(first.run.id);
  const withoutBaseline = await evaluateStoredGate(store, run.id, REQUEST, assert.fail);
  assert.deepEqual([withoutBaseline.passed, withoutBaseline.next_baseline], [false, null]);
});

test("a rerun of a gated run does not replace the baseline, even after pruning", async () => {
  using store = createMemoryStore();
  const addRerun = (run) => addReportedRun(store, { labels, ...createRerunOrigin(run) });
  const ungatedRerun = await addRerun(await addReportedRun(store, { labels }));
  const passed = await addGatedRun(store, "passed");
  assert.equal(passed.baseline.id, ungatedRerun.id);
  await addRerun(passed.run);
  const regressed = await addGatedRun(store, "regressed");
  assert.equal(regressed.baseline.id, passed.run.id);
  await addRerun(regressed.run);
  await pruneStoredRuns(store, { keep: 1 });
  assert.equal((await addGatedRun(store, "regressed")).baseline.id, passed.run.id);
});

test("a changed setup fails once, names both values, and has its own baseline", async () => {
  using store = createMemoryStore();
  const first = await addGatedRun(store, "passed", { name: "first" });
  const editReport = (report) => report.model = "other";
  const changed = await addGatedRun(store, "passed", { editReport });
  assert.deepEqual([changed.status, changed.passed], ["no_baseline", false]);
  assert.ok(changed.reason.includes(`${first.run.id} (first)`), changed.reason);
  assert.ok(changed.reason.endsWith(`(${first.run.model} there, other here)`), changed.reason);
  assert.equal((await addGatedRun(store, "passed")).baseline.id, first.run.id);
  assert.equal((await addGatedRun(store, "passed", { editReport })).baseline.id, changed.run.id);
});

test("the example workflow sets a baseline, fails on a regression, and accepts a run", async () => {
  const workflow = readFileSync(`${ROOT}/examples/ci/nightly.yml`, "utf8");
  const [accept, gate, trend] = [...workflow.matchAll(/run: \|\n((?: {10}.*\n)+)/g)]
    .map(([, script]) => script);
  let delayMs = 300;
  await using engine = await startMockEngine((reply, post) =>
    setTimeout(() => sendCompletion(reply, post), post.body.max_tokens === 128 ? delayMs : 0)
  );
  using workspace = createWorkspace();
  workspace.write(
    "runbind",
    `#!/bin/sh\nexec "${Deno.execPath()}" run -qA "${ROOT}/main.ts" "$@"\n`,
  );
  chmodSync(workspace.path("runbind"), 0o700);
  const runStep = async (script, env = {}) => {
    workspace.write("summary.md", "");
    const { code, stdout, stderr } = await runShell(script, workspace.directory, {
      ...Object.fromEntries(
        [...workflow.matchAll(/^ {2}([A-Z_]+): (.*)$/gm)].map((m) => m.slice(1)),
      ),
      PATH: workspace.directory + delimiter + Deno.env.get("PATH"),
      ENGINE_URL: engine.url,
      // Above 16 streams the transport has kernel timestamps, which CPU contention does not affect.
      CONCURRENCY: "20",
      REQUESTS: "20",
      REPEATS: "1",
      // Actions sets an undefined secret to the empty string.
      RUNBIND_API_KEY: "",
      RUNBIND_SIGNING_KEY: "",
      GITHUB_RUN_NUMBER: "*1*",
      GITHUB_STEP_SUMMARY: "summary.md",
      ...env,
    });
    const summary = workspace.read("summary.md");
    return { code, stdout, stderr, summary, id: /^- Run: ([\w-]+)/m.exec(summary)?.[1] };
  };
  /** CPU contention can make a run INVALID, which changes no baseline. */
  const runGate = async (attemptCount = 5) => {
    const output = await runStep(gate);
    const shouldRetry = attemptCount > 1 && output.summary.includes("the run is INVALID");
    return shouldRetry ? runGate(attemptCount - 1) : output;
  };

  const first = await runGate();
  assert.equal(first.code, 0, first.stderr + first.summary);
  assert.match(first.summary, /^## No baseline: .*\n\n- Run: \S+ \(nightly \\\*1\\\*\)/);
  delayMs = 1000;
  const slow = await runGate();
  assert.equal(slow.code, 1, slow.stderr + slow.summary);
  assert.match(slow.summary, /^## Regressed: [^]*\| TTFT p50/);
  assert.ok(slow.summary.includes(`- Next baseline: ${first.id}\n`));
  const trendOutput = await runStep(trend);
  assert.equal(trendOutput.code, 0, trendOutput.stderr);
  assert.match(trendOutput.summary, new RegExp(`\\| ${first.id} .*\\n\\| ${slow.id} `));
  assert.match((await runStep(accept, { ACCEPTED_RUN: slow.id })).stdout, /MEASURED, accepted/);
  const invalid = await runStep(gate, { ENGINE_URL: "not a URL" });
  assert.equal(invalid.code, 2);
  assert.match(invalid.summary, /^## The gate did not run/);
  const withoutEngine = await runStep(gate.replace(/--url \S+/, ""));
  assert.equal(withoutEngine.code, 2);
  assert.match(withoutEngine.stderr, /a gate needs --url or a manifest/);
});
