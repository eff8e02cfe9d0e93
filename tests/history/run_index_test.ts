import * as fc from "fast-check";
import { cpSync } from "node:fs";
import { DatabaseSync } from "node:sqlite";
import { parseTimeBound } from "../../lib/schema/history.ts";
import { deleteStoredRuns, pruneStoredRuns } from "../../lib/store/delete_runs.ts";
import { createRun } from "../../lib/store/runs.ts";
import { openStore } from "../../lib/store/store.ts";
import { applyMergePatch } from "../../lib/util/merge_patch.ts";
import { getFixturePath, readJsonFixture } from "../compatibility/support.ts";
import { createWorkspace } from "../support/cli.ts";
import { assert, test } from "../support/test.ts";
import { addReportedRun, createMemoryStore, listIds } from "./support.ts";

function addRun(store, fields = {}) {
  const run = {
    ...createRun({ source: "cli", model: "m", engines: ["a"] }),
    state: "failed",
    ...fields,
  };
  store.runs.add(run);
  return run;
}

test("each filter selects exactly its runs, and filters combine", async () => {
  using store = createMemoryStore();
  const old = addRun(store, { name: "Größe 100%", created_at: "2026-01-31T23:59:59.999Z" });
  const labeled = addRun(store, { labels: { "k8s.io/zone": "a=b", suite: "1" }, model: "other" });
  const measured = await addReportedRun(store, { labels: { suite: "10" } });
  const [endpoint] = Object.values(measured.summary.endpoints);
  const cases = [
    [{ label: ["suite"] }, [measured, labeled]],
    [{ label: ["suite=1"] }, [labeled]],
    [{ label: ["suite=10", "k8s.io/zone"] }, []],
    [{ label: ["k8s.io/zone=a=b"] }, [labeled]],
    [{ state: "failed" }, [labeled, old]],
    [{ verdict: "MEASURED" }, [measured]],
    [{ model: "other" }, [labeled]],
    [{ engine: "a", state: "failed" }, [labeled, old]],
    [{ engine: `${endpoint}/` }, [measured]],
    [{ workload: measured.summary.workload_id }, [measured]],
    [{ before: "2026-02-01" }, [old]],
    [{ since: "2026-02-01T00:59:59.999+01:00", before: "1h" }, [old]],
    [{ since: "1h" }, [measured, labeled]],
    [{ search: "100% GRÖßE" }, [old]],
    [{ search: "_" }, []],
    [{ search: "' OR 1=1 --" }, []],
    [{ search: "synthetic suite=10" }, [measured]],
  ];
  for (const [filter, expected] of cases) {
    const { runs, total } = store.runs.listPage({ limit: 50, ...filter });
    assert.deepEqual(
      [listIds(runs), total],
      [listIds(expected), expected.length],
      JSON.stringify(filter),
    );
  }
});

test("a time bound is an age, a UTC date or a time, and an impossible date is NaN", () => {
  const nowMs = Date.UTC(2026, 2, 15);
  assert.equal(parseTimeBound("2w", nowMs), Date.UTC(2026, 2, 1));
  assert.equal(parseTimeBound("90m", nowMs), nowMs - 90 * 60_000);
  assert.equal(parseTimeBound("2026-02-28"), Date.UTC(2026, 1, 28));
  assert.ok(["2026-02-30", "2026-13-01"].map((text) => parseTimeBound(text)).every(Number.isNaN));
});

test("any printable name and label value is stored verbatim, and is found by a filter", async () => {
  using store = createMemoryStore();
  const { id } = addRun(store);
  addRun(store, { labels: { key: "\u0000" } });
  const text = fc.string({ unit: "grapheme-composite", minLength: 1, maxLength: 30 })
    .filter((value) => !/[\u2028\u2029\u202a-\u202e\u2066-\u2069]/.test(value));
  await fc.assert(
    fc.asyncProperty(fc.oneof(text, fc.string({ minLength: 1 })), (value) => {
      store.runs.edit(id, { name: value, labels: { key: value } });
      const { runs } = store.runs.listPage({ limit: 5, label: [`key=${value}`], search: value });
      assert.deepEqual(runs.map(({ name, labels }) => [name, labels]), [[value, { key: value }]]);
      return Promise.resolve();
    }),
    { seed: 1, numRuns: 200 },
  );
});

test("an edit during a run survives the owner's save, and a rejected edit changes nothing", () => {
  using store = createMemoryStore();
  const labels = Object.fromEntries(Array.from({ length: 32 }, (_, index) => [`k${index}`, "v"]));
  const run = addRun(store, { state: "running", name: "before", labels });
  const edited = store.runs.edit(run.id, { name: "after", labels: { k0: null, added: "v" } });
  assert.throws(() => store.runs.edit(run.id, { name: "x", labels: { extra: "v" } }), /at most 32/);
  store.runs.save({ ...run, state: "cancelled" });
  assert.deepEqual(store.runs.listAll({ search: "after added=v" }), [{
    ...edited,
    state: "cancelled",
  }]);
});

test("a prefix of the id or of its suffix selects a run only if it is unique", () => {
  using store = createMemoryStore();
  const ids = ["20260101-000000-abcd1111", "20260102-000000-abcd2222"];
  for (const id of ids) addRun(store, { id });
  assert.deepEqual(listIds(["20260101", "abcd2"].map(store.runs.getByPrefix)), ids);
  for (const prefix of ["abcd", "2026", ""]) {
    assert.throws(() => store.runs.getByPrefix(prefix), { code: "ambiguous_run_id" });
  }
  assert.throws(() => store.runs.getByPrefix("1111"), { code: "run_not_found" });
});

test("the headline is the peak throughput, an open loop's TTFT, the capacity, or null", async () => {
  using store = createMemoryStore();
  const getHeadline = async (fixture) =>
    (await addReportedRun(store, { fixture })).summary.headline;
  const readReport = (fixture) => readJsonFixture(`reports/${fixture}/report.json`).report;
  const throughputs = readReport("slo").results.map((step) =>
    step.throughput.output_tokens_per_second
  );
  assert.equal((await getHeadline("slo")).value, Math.max(...throughputs));
  assert.equal((await getHeadline("timed")).value, readReport("timed").results[0].ttft_ms.p50);
  assert.deepEqual((await getHeadline("search")).load, readReport("search").capacity[0].load);
  assert.notEqual(readReport("failures").verdict.state, "MEASURED");
  assert.equal(await getHeadline("failures"), null);
  const { summary } = await addReportedRun(store, { fixture: "declared" });
  assert.match(summary.workload, /^declared, \d+ out/);
});

test("a 0.1.0 store gains a summary for each report, also while a format 1 process writes", () => {
  using workspace = createWorkspace();
  cpSync(getFixturePath("store"), workspace.directory, { recursive: true });
  using oldProcess = new DatabaseSync(workspace.path("index.sqlite"));
  const originals = oldProcess.prepare("SELECT document FROM runs ORDER BY position DESC").all()
    .map(({ document }) => JSON.parse(document));
  const [damaged, late, ...others] = originals.filter(({ verdict }) => verdict);
  const saveRun = (run) =>
    oldProcess.prepare("UPDATE runs SET state = ?, document = ? WHERE id = ?")
      .run(run.state, JSON.stringify(run), run.id);
  workspace.write(`runs/${damaged.id}/report.json`, "{");
  saveRun({ ...late, state: "running", verdict: null });

  using cleanup = new DisposableStack();
  const store = openStore({ directory: workspace.directory });
  cleanup.defer(store.close);
  const unindexed = store.runs.get(others[0].id);
  const listSummarized = () => store.runs.listAll({}).filter(({ summary }) => summary);
  assert.deepEqual(listIds(listSummarized()), listIds(others));
  assert.deepEqual(listSummarized()[0], unindexed);
  saveRun(late);
  assert.deepEqual(listIds(listSummarized()), listIds([late, ...others]));
  const defaults = { name: null, labels: {}, rerun_of: null, gate: null, accepted: false };
  assert.deepEqual(
    store.runs.listAll({}).map(({ summary: _summary, ...run }) => run),
    originals.map((run) => ({ ...run, ...defaults })),
  );
  for (const { id, summary } of listSummarized()) {
    const { engines, verdict } = readJsonFixture(`store/runs/${id}/report.json`).report;
    assert.deepEqual(
      Object.values(summary.endpoints),
      Object.values(engines).map((e) => e.endpoint),
    );
    assert.equal(summary.headline !== null, verdict.state === "MEASURED");
  }
});

test("prune needs a criterion, and keeps the newest, active and baseline runs", async () => {
  using store = createMemoryStore();
  const labels = { suite: "a" };
  const oldest = await addReportedRun(store, { labels });
  const baseline = await addReportedRun(store, { labels });
  const active = addRun(store, { labels, state: "running" });
  const unlabeled = await addReportedRun(store);
  const gate = { status: "regressed", baseline: baseline.id };
  const regressed = await addReportedRun(store, { labels, gate });
  for (const request of [{}, { dry_run: true }, { label: [] }, { search: " " }]) {
    await assert.rejects(pruneStoredRuns(store, request), { code: "no_criterion" });
  }
  await assert.rejects(pruneStoredRuns(store, { before: "6m" }), { code: "ambiguous_age" });
  await assert.rejects(deleteStoredRuns(store, [oldest, active]), { code: "run_not_ended" });

  const skipped = [{ id: active.id, reason: "active" }, { id: baseline.id, reason: "baseline" }];
  for (const dry_run of [true, false]) {
    assert.equal(store.files.list("runs").length, 4);
    const outcome = await pruneStoredRuns(store, { label: ["suite=a"], keep: 1, dry_run });
    assert.deepEqual(outcome, { dry_run, deleted: [oldest.id], skipped });
  }
  assert.deepEqual(
    listIds(store.runs.listAll({})),
    listIds([regressed, unlabeled, active, baseline]),
  );
  assert.deepEqual(store.files.list("runs"), listIds([baseline, unlabeled, regressed]));
});

test("applyMergePatch matches the examples of RFC 7396", () => {
  const cases = [
    [{ a: "b" }, { a: null }, {}],
    [{ a: { b: "c" } }, { a: { b: "d", c: null } }, { a: { b: "d" } }],
    [{ a: [{ b: "c" }] }, { a: [1] }, { a: [1] }],
    [{ e: null }, { a: 1 }, { e: null, a: 1 }],
    [[1, 2], { a: "b", c: null }, { a: "b" }],
    [{}, { a: { bb: { ccc: null } } }, { a: { bb: {} } }],
  ];
  for (const [target, patch, expected] of cases) {
    assert.deepEqual(applyMergePatch(target, patch), expected);
  }
});
