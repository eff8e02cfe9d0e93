import * as v from "valibot";
import { computeManifestBinding } from "../../lib/analysis/bindings.ts";
import { hashCanonicalJson } from "../../lib/util/hash.ts";
import { formatCompareOutcome } from "../../lib/cli/comparison_text.ts";
import { CompareOutcome } from "../../lib/schema/compare_outcome.ts";
import { compareReports } from "../../lib/reports/compare_reports.ts";
import { generateKeyPem, importSigningKey } from "../../lib/signing/keys.ts";
import { signReport } from "../../lib/signing/sign_report.ts";
import { createStepResult, simulateQueue } from "../analysis/queue_model.ts";
import { startMockEngine } from "../support/mock_engine.ts";
import { runPipeline } from "../support/pipeline.ts";
import { assert, test } from "../support/test.ts";

const KEY = await importSigningKey(await generateKeyPem());
const BASE_REPORT = await (async () => {
  await using engine = await startMockEngine();
  return (await runPipeline(engine.url)).report;
})();
let reportCount = 0;

/** `engines` maps each engine name to its service time in each repeat, in ms. */
async function createSignedReport(engines, { loads = [1], workload, ...fields } = {}) {
  const salt = `salt ${reportCount++}`;
  const manifest = {
    ...BASE_REPORT.manifest,
    workload: { ...BASE_REPORT.manifest.workload, salt, ...workload },
  };
  const [results, base] = [[], BASE_REPORT.results[0]];
  for (const [step, concurrency] of loads.entries()) {
    for (const [engine, times] of Object.entries(engines)) {
      const load = fields.capacity?.[0]?.load ?? { concurrency };
      const result = createStepResult(
        load,
        times.map((ms) =>
          simulateQueue({ slots: 8, serviceMs: () => ms, slo: fields.slo }, load, 8)
        ),
      );
      const binding = await computeManifestBinding(manifest, BASE_REPORT.engines.a.endpoint, load);
      results.push({
        ...base,
        ...result,
        engine,
        step,
        binding: { ...binding, requests_sha256: result.sent_sha256 },
        requests: { ...result.requests, planned: result.requests.ok },
        client: base.client,
      });
    }
  }
  return JSON.stringify(
    await signReport({
      ...BASE_REPORT,
      verdict: { state: "MEASURED", reasons: [] },
      manifest,
      manifest_sha256: await hashCanonicalJson(manifest),
      salt,
      engines: Object.fromEntries(
        Object.keys(engines).map((name) => [name, BASE_REPORT.engines.a]),
      ),
      results,
      ...fields,
    }, KEY),
  );
}

async function compareSigned(reports, max_regression) {
  const outcome = await compareReports(await Promise.all(reports), [KEY.publicKey], {
    max_regression,
  });
  assert.deepEqual(v.parse(CompareOutcome, outcome), outcome);
  return outcome;
}

const listPairs = ({ comparisons }) =>
  comparisons.map(({ engine, baseline, load }) =>
    `${engine[0]}/${baseline[0]}@${load.concurrency}`
  );

const createSearchReport = (low, high, fields) =>
  createSignedReport({ a: [100] }, {
    slo: { e2e_ms: 200 },
    capacity: [{
      engine: "a",
      load: low,
      bracket: { low, high },
      share: 0.99,
      confirmed: true,
      limited_by: "engine",
    }],
    ...fields,
  });

test("a gated metric that is worse by more than max_regression is a regression", async () => {
  const slower = [createSignedReport({ a: [100] }), createSignedReport({ a: [125] })];
  const listRegressions = ({ regressions }) =>
    regressions.map((check) => [check.metric, check.worse_by_percent]);
  const latencies = [["ttft_p50_ms", 25], ["tpot_p50_ms", 25], ["e2e_p50_ms", 25]];
  const rates = [["requests_per_second", 20], ["output_tokens_per_second", 20]];
  assert.deepEqual(
    listRegressions(await compareSigned(slower, 10)).sort(),
    [...latencies, ...rates].sort(),
  );
  assert.deepEqual(listRegressions(await compareSigned(slower, 20)).sort(), latencies.sort());
  assert.equal((await compareSigned(slower, 0)).passed, false);
  assert.equal((await compareSigned(slower, 25)).passed, true);
  assert.equal((await compareSigned(slower)).passed, true);
  assert.equal((await compareSigned(slower.toReversed(), 0)).passed, true);
});

test("with repeats, a change within their variation is inconclusive", async () => {
  const steady = await compareSigned([
    createSignedReport({ a: [99, 100, 101] }),
    createSignedReport({ a: [119, 120, 121] }),
  ], 5);
  assert.equal(steady.passed, false);
  const noisy = await compareSigned([
    createSignedReport({ a: [70, 100, 130] }),
    createSignedReport({ a: [90, 120, 150] }),
  ], 5);
  assert.deepEqual([noisy.passed, noisy.status, noisy.regressions], [false, "inconclusive", []]);
  assert.match(
    formatCompareOutcome(noisy, ["x", "y"], "terminal"),
    /^mean of repeats [^]*Inconclusive[^]*E2E p50 \(ms\) 100 → 120, 20% worse \(mean of repeats\)/m,
  );
});

test("engines match by name, then by index, then with the first; loads match if equal", async () => {
  const [fast, slow] = [[100], [200]];
  const baseline = createSignedReport({ a: fast, b: slow }, { loads: [1, 2] });
  const compareWithBaseline = (engines, loads) =>
    compareSigned([baseline, createSignedReport(engines, { loads })], 0);
  const swapped = await compareWithBaseline({ b: slow, a: fast }, [4, 2]);
  assert.deepEqual([listPairs(swapped), swapped.status], [["b/b@2", "a/a@2"], "inconclusive"]);
  assert.equal((await compareWithBaseline({ b: slow, a: fast }, [4, 2, 1])).status, "passed");
  assert.match(
    swapped.notes.join(),
    /did not run concurrency 4.*has no result for a at concurrency 1/,
  );
  assert.deepEqual(listPairs(await compareWithBaseline({ y: fast, x: slow }, [1])), [
    "y/a@1",
    "x/b@1",
  ]);
  assert.deepEqual(listPairs(await compareWithBaseline({ z: fast }, [1, 2])), ["z/a@1", "z/a@2"]);
});

test("incomparable reports are rejected with the report number and the cause", async () => {
  const baseline = createSignedReport({ a: [100] });
  const cases = [
    [{ workload: { seed: 1, requests: 9 } }, "workload_mismatch", /^report 3: .*requests.*seed/],
    [{ loads: [2] }, "workload_mismatch", /no load in common/],
    [{ capacity: [] }, "workload_mismatch", /search/],
    [{ verdict: { state: "INVALID", reasons: ["late"] } }, "not_measured", /INVALID \(late\)/],
  ];
  for (const [fields, code, message] of cases) {
    const reports = [baseline, baseline, createSignedReport({ a: [100] }, fields)];
    await assert.rejects(compareSigned(reports), { code, message });
  }
  const edited = (await baseline).replace('"e2e_p50_ms":100', '"e2e_p50_ms":1');
  await assert.rejects(compareSigned([baseline, edited]), { code: "report_mismatch" });
  await assert.rejects(compareReports([edited, edited], []), { code: "untrusted_key" });
});

test("a workload mismatch names each report, each differing field and both values", async () => {
  const createReport = (workload, loads) => createSignedReport({ a: [100] }, { workload, loads });
  const synthetic = { input_tokens: 512, output_tokens: 128 };
  const texts = await Promise.all([
    createReport({ synthetic }),
    createReport({ synthetic: { ...synthetic, input_tokens: 1024, turns: 2 } }),
    createReport({ synthetic }),
    createReport({ synthetic }, [2, 4]),
  ]);
  const names = ["main", "long", "same", "loaded"];
  await assert.rejects(compareReports(texts, [KEY.publicKey], { names }), {
    code: "workload_mismatch",
    message:
      /^report 2 \(long\): .*input_tokens is 1024 \(baseline: 512\), .*turns is 2 \(baseline: not set\); report 4 \(loaded\): .*; the baseline is main$/,
    differences: [
      { report: 2, field: "workload.synthetic.input_tokens", baseline_value: 512, value: 1024 },
      { report: 2, field: "workload.synthetic.turns", baseline_value: null, value: 2 },
      {
        report: 4,
        field: "load",
        baseline_value: [{ concurrency: 1 }],
        value: [{ concurrency: 2 }, { concurrency: 4 }],
      },
    ],
  });
});

test("notes list every setup difference", async () => {
  const baseline = createSignedReport({ a: [100] }, { slo: { e2e_ms: 500 } });
  const identical = await compareSigned([
    baseline,
    createSignedReport({ a: [100] }, { slo: { e2e_ms: 500 } }),
  ]);
  assert.deepEqual(identical.comparisons[0].notes, []);
  const other = createSignedReport({ a: [100] }, {
    model: "other",
    transport: "socket",
    cache: { state: "RESET", ideal_share: 0 },
    workload: { cache: "reset", warmup: 3 },
    slo: { e2e_ms: 50 },
  });
  const [{ notes, metrics }] = (await compareSigned([baseline, other])).comparisons;
  assert.deepEqual(notes, [
    "models differ: other against mock",
    "transports differ: socket against fetch",
    "cache states differ: RESET against SALTED",
    "the manifests differ in warmup",
    "the SLOs differ, so goodput is not compared",
  ]);
  assert.ok(metrics.every(({ metric }) => metric !== "goodput_share"));
});

test("searches are compared by their capacities and brackets", async () => {
  const baseline = createSearchReport({ rate: 40 }, { rate: 44 });
  const lower = await compareSigned([baseline, createSearchReport({ rate: 30 }, { rate: 33 })], 10);
  const [{ ratio, interval, finding }] = lower.capacities;
  assert.deepEqual([ratio, interval.high, finding, lower.comparisons], [0.75, 0.825, "worse", []]);
  assert.deepEqual(lower.regressions.map(({ metric }) => metric), ["capacity"]);
  assert.match(
    formatCompareOutcome(lower, ["x", "y"], "terminal"),
    /capacity +40 req\/s +30 req\/s/,
  );
  const overlapping = await compareSigned([
    baseline,
    createSearchReport({ rate: 38 }, { rate: 41 }),
  ], 1);
  assert.equal(overlapping.status, "inconclusive");
  assert.equal(
    (await compareSigned([baseline, createSearchReport({ rate: 38 }, { rate: 41 })], 5)).passed,
    true,
  );
  assert.equal(
    (await compareSigned([baseline, createSearchReport({ rate: 20 }, null)], 5)).status,
    "inconclusive",
  );
  for (
    const other of [
      createSearchReport({ concurrency: 4 }, null),
      createSearchReport({ rate: 4 }, null, { slo: null }),
    ]
  ) {
    await assert.rejects(compareSigned([baseline, other]), { code: "workload_mismatch" });
  }
});

test("a model name is escaped in Markdown and terminal output", async () => {
  const model = "\x1b[2J<img> [a](b) | @team\n# x";
  const outcome = await compareSigned([
    createSignedReport({ a: [100] }),
    createSignedReport({ a: [100] }, { model }),
  ]);
  assert.ok(!formatCompareOutcome(outcome, ["x", "y"], "terminal").includes("\x1b[2J"));
  const markdown = formatCompareOutcome(outcome, ["x", "y"], "markdown");
  assert.ok(markdown.includes(String.raw`\<img\> \[a\](b) \| @&#8203;team #&#8203; x`), markdown);
});
