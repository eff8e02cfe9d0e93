import * as fc from "fast-check";
import { findChangePoints } from "../../lib/analysis/change_points.ts";
import { formatTrend } from "../../lib/cli/trend_text.ts";
import { queryTrend } from "../../lib/store/query_trend.ts";
import { assert, test } from "../support/test.ts";
import { createSeries } from "./seeded_series.ts";
import { addReportedRun, createMemoryStore } from "./support.ts";

const repeatValue = (value, count) => Array(count).fill(value);

test("a shift of three runs or more is a change, and an outlier or a 1% shift is not", () => {
  const cases = [
    [[...repeatValue(100, 10), ...repeatValue(120, 3)], [10]],
    [[...repeatValue(100, 10), ...repeatValue(120, 2)], []],
    [[...repeatValue(100, 20), ...repeatValue(50, 4), ...repeatValue(100, 20)], [20, 24]],
    [[...repeatValue(100, 9), 900, 100, 900, 100, 900, ...repeatValue(100, 9)], []],
    [[...repeatValue(100, 10), ...repeatValue(101, 10)], []],
    [[...repeatValue(0, 5), ...repeatValue(0.01, 5)], [5]],
    [repeatValue(0.1, 50), []],
    [[], []],
  ];
  for (const [series, expected] of cases) assert.deepEqual(findChangePoints(series), expected);
});

test("under 3% noise, at most 3% of series have a false change, and 97% show a 10% shift", () => {
  const seeds = Array.from({ length: 300 }, (_, index) => 50_000 + index);
  const detect = (shifts) =>
    seeds.map((seed) => findChangePoints(createSeries(seed, { length: 50, noise: 0.03, shifts })));
  assert.ok(detect({}).filter(({ length }) => length > 0).length <= 9);
  const hits = detect({ 20: 0.9 }).filter((changes) =>
    changes.some((at) => Math.abs(at - 20) <= 2)
  );
  assert.ok(hits.length >= 291, String(hits.length));
});

test("change points are ascending, and leave at least three runs in each segment", async () => {
  const segment = fc.tuple(
    fc.double({ min: 0, max: 1e6, noNaN: true }),
    fc.integer({ min: 1, max: 9 }),
  );
  await fc.assert(
    fc.asyncProperty(fc.array(segment), (segments) => {
      const series = segments.flatMap(([value, count]) => repeatValue(value, count));
      const changes = findChangePoints(series);
      const bounds = [0, ...changes, series.length];
      return Promise.resolve(
        changes.every((at, index) => at - bounds[index] >= 3 && bounds[index + 2] - at >= 3),
      );
    }),
    { seed: 1, numRuns: 300 },
  );
});

test("a trend marks the first run at a new level, with the setup that changed there", async () => {
  using store = createMemoryStore();
  const runs = [];
  for (const [index, value] of [100, 101, 99, 100, 150, 151, 149].entries()) {
    const editReport = ({ results, engines }) => {
      results[0].ttft_ms.p50 = value;
      engines[results[0].engine].claims.version = index < 4 ? "1.0" : "1.1";
    };
    runs.push(await addReportedRun(store, { editReport, name: "<b>|x", labels: { suite: "a" } }));
  }
  await addReportedRun(store, { fixture: "failures", labels: { suite: "a" } });
  await addReportedRun(store, { labels: { suite: "b" } });
  const trend = queryTrend(store, { label: ["suite=a"], metric: "ttft_p50_ms", limit: 200 });
  const [{ points, changes }, ...otherSeries] = trend.series;
  assert.deepEqual(otherSeries, []);
  assert.deepEqual(points.map(({ value }) => value), [100, 101, 99, 100, 150, 151, 149]);
  assert.deepEqual(changes, [{
    index: 4,
    run: runs[4].id,
    before: 100,
    after: 150,
    change_percent: 50,
    direction: "worse",
    setup_changes: ["engine version: 1.0 to 1.1"],
  }]);
  assert.ok(trend.notes.includes("omitted: 1 run (not MEASURED)"));
  assert.ok(
    formatTrend(trend, "terminal").includes(
      `worse at ${runs[4].id}: median 100 to 150 ms (+50.0%)`,
    ),
  );
  assert.ok(formatTrend(trend, "markdown").includes("\\<b\\>\\|x"));
});

test("runs that are not comparable form separate series, and a note names the difference", async () => {
  const edits = {
    workload: ({ manifest }) => manifest.workload.seed = 7,
    load: ({ results }) => results[0].load = { concurrency: 99 },
    model: (report) => report.model = "other",
    "metric definitions": (report) => report.schema = "runbind.report/v2",
    "cache state": ({ cache }) => cache.state = "RESET",
    SLO: (report) => report.slo = { ttft_ms: 12_345 },
  };
  for (const [difference, edit] of Object.entries(edits)) {
    using store = createMemoryStore();
    for (const editOther of [() => {}, edit, ({ manifest }) => manifest.workload.salt = "other"]) {
      const editReport = (report) => (report.results[0].goodput.share = 1, editOther(report));
      await addReportedRun(store, { editReport });
    }
    const { series, notes } = queryTrend(store, { metric: "goodput_share", limit: 200 });
    assert.deepEqual(series.map(({ points }) => points.length), [2, 1], difference);
    assert.notEqual(series[0].title, series[1].title);
    assert.ok(notes.some((note) => note.endsWith(`they differ in ${difference}`)), notes.join());
  }
});

test("a search contributes only a capacity that the engine limited", async () => {
  using store = createMemoryStore();
  for (const limited_by of ["client", "engine"]) {
    const editReport = ({ capacity }) => Object.assign(capacity[0], { limited_by });
    await addReportedRun(store, { fixture: "search", editReport });
  }
  const { metric, series, notes } = queryTrend(store, { limit: 200 });
  assert.deepEqual([metric, series[0].points.length], ["capacity", 1]);
  assert.ok(notes.includes("omitted: 1 run without capacity"));
  assert.deepEqual(queryTrend(store, { metric: "ttft_p50_ms", limit: 200 }).series, []);
});
