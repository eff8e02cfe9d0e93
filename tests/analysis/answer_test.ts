import {
  describeAnswerCriterion,
  describeAnswers,
  formatAnswer,
} from "../../lib/analysis/answer.ts";
import { getSloStatus } from "../../lib/analysis/slo.ts";
import { formatMarkdownReport } from "../../lib/cli/report_markdown.ts";
import { formatReport } from "../../lib/cli/report_text.ts";
import { assert, test } from "../support/test.ts";
import { createStepResult, createSyntheticReport } from "../web/synthetic_report.ts";

const { report: searchReport } = await createSyntheticReport();

const withGoodput = (share) => ({ goodput: { met: 0, share, per_second: 1, unmeasured: [] } });
const OUTCOMES = {
  met: withGoodput(1),
  missed: withGoodput(0.125),
  failed: { ...withGoodput(1), state: "FAILED", reasons: ["9 of 10 requests failed"] },
  incorrect: { ...withGoodput(1), state: "FAILED", output_check: { state: "failed" } },
  invalid: { ...withGoodput(1), state: "INVALID", reasons: ["the client is overloaded"] },
};

function createReport(results, overrides = {}) {
  return { ...searchReport, capacity: undefined, comparisons: [], results, ...overrides };
}

/** A sweep over concurrency 4, 8, 16, …, with one outcome for each. */
function createSweep(outcomes: string, overrides = {}) {
  const results = outcomes.split(" ")
    .map((name, index) => createStepResult("a", index, 4 << index, 40, OUTCOMES[name]));
  return createReport(results, overrides);
}

test("a sweep's answer names the highest passing load and every exception", () => {
  const cases = [
    ["met met missed missed", "met the SLO up to concurrency 8, missed at 16", 8, "warning"],
    ["met met", "met the SLO up to concurrency 8, the highest load tested", 8, "success"],
    ["missed missed missed", "missed the SLO at every load from concurrency 4 to 16", 4, "error"],
    ["met", "met the SLO at concurrency 4", 4, "success"],
    ["missed", "missed the SLO at concurrency 4", 4, "error"],
    [
      "met missed missed met missed",
      "met the SLO up to concurrency 4, missed at 8 and 16, met at 32, missed at 64",
      4,
      "warning",
    ],
    ["missed met met", "missed the SLO at concurrency 4, met at 8 and 16", 16, "warning"],
    ["met failed failed", "met the SLO up to concurrency 4, failed at 8 and 16", 4, "warning"],
    [
      "met invalid met",
      "met the SLO up to concurrency 4, has no valid measurement at 8, met at 16",
      4,
      "warning",
    ],
    [
      "invalid missed",
      "has no valid measurement at concurrency 4, missed the SLO at 8",
      4,
      "error",
    ],
    [
      "met failed failed failed failed",
      "met the SLO up to concurrency 4, failed at every load from 8 to 64",
      4,
      "warning",
    ],
    ["met incorrect", "met the SLO up to concurrency 4, failed the output check at 8", 4, "error"],
    ["invalid", "has no valid measurement at concurrency 4", 4, "warning"],
    ["failed", "failed at concurrency 4", 4, "error"],
  ];
  for (const [outcomes, ...expected] of cases) {
    const report = createSweep(outcomes);
    // The order of execution does not matter.
    report.results.reverse();
    const actual = describeAnswers(report)
      .map(({ text, step, severity }) => [text, step.load.concurrency, severity]);
    assert.deepEqual(actual, [expected]);
  }
});

test("a step meets the SLO at the search's share, and never with a null goodput", () => {
  const getStatus = (share, capacity?, overrides = {}) =>
    getSloStatus(
      createStepResult("a", 0, 4, 40, { ...withGoodput(share), ...overrides }),
      { slo: { ttft_ms: 300 }, capacity },
    );
  assert.deepEqual([0.99, 0.9899, null].map((share) => getStatus(share)), [
    "met",
    "missed",
    "missed",
  ]);
  assert.equal(getStatus(1, undefined, { stopped: "hopeless" }), "missed");
  const createCapacity = (
    concurrency,
  ) => [{ engine: "a", share: 0.9, bracket: { high: { concurrency } } }];
  assert.equal(getStatus(0.9, createCapacity(5)), "met");
  assert.equal(getStatus(1, createCapacity(4)), "unsustained");
});

test("each kind of load has its own answer, and a growing queue is not a pass", () => {
  const report = createReport([
    createStepResult("a", 0, 8, 40),
    createStepResult("a", 1, 1, 40, { load: { rate: 5 }, repeats: [{}] }),
    createStepResult("a", 2, 1, 40, { load: { rate: 50 }, repeats: [{}], queue_growth: 0.5 }),
    createStepResult("a", 3, 16, 900),
  ]);
  assert.deepEqual(describeAnswers(report).map(formatAnswer), [
    "a met the SLO up to concurrency 8, missed at 16.",
    "a met the SLO up to 5 req/s, could not sustain the load at 50 req/s.",
  ]);
});

test("a capacity's throughput says if it excludes disconnects", () => {
  const results = searchReport.results
    .map((result) => ({ ...result, requests: { ...result.requests, disconnected: 5 } }));
  const getDetail = (report) => describeAnswers(report)[0].details[0];
  assert.match(getDetail(searchReport), /^Throughput at capacity: .* req\/s, .* tokens\/s\.$/);
  assert.match(getDetail({ ...searchReport, results }), /s, excluding the planned disconnects\.$/);
});

test("a search's answer is its bracket", () => {
  assert.deepEqual(describeAnswers(searchReport).map(formatAnswer), [
    "left met the SLO up to concurrency 16, missed at 64.",
    "right met the SLO up to concurrency 4, missed at 16.",
  ]);
  const bracket = { low: null, high: { concurrency: 4 } };
  const capacity = [{ ...searchReport.capacity[0], engine: "a", load: null, bracket }];
  const [{ text, severity }] = describeAnswers(createSweep("missed missed", { capacity }));
  assert.deepEqual([text, severity], [
    "missed the SLO at concurrency 4, the lowest load tested",
    "error",
  ]);
});

test("without an SLO the answer is the peak throughput of a MEASURED step", () => {
  // Concurrency 8 yields 100 tokens per request at an E2E of 40 + 99 × 12 ms: 651.5 tokens/s.
  assert.deepEqual(
    describeAnswers(createSweep("met met invalid", { slo: null })).map(formatAnswer),
    [
      "a served 651.5 output tokens/s at concurrency 8, has no valid measurement at 16.",
    ],
  );
  const throughput = {
    requests_per_second: 5,
    items_per_second: 40,
    output_tokens_per_second: null,
  };
  const embeddings = createReport([createStepResult("a", 0, 2, 40, { throughput })], { slo: null });
  assert.equal(describeAnswers(embeddings)[0].text, "served 40 items/s at concurrency 2");
  assert.deepEqual(describeAnswers(createReport([])), []);
});

test("the terminal and Markdown give the answer before the steps, and mark the misses", () => {
  const report = createSweep("met met missed missed missed");
  for (const text of [formatReport(report), formatMarkdownReport(report)]) {
    const index = text.indexOf("a met the SLO up to concurrency 8, missed at 16.");
    assert.ok(index > 0 && index < text.indexOf("concurrency 4"), text);
    assert.match(text, /At concurrency 16: 12\.5% of requests met the SLO/);
    const rows = text.split("\n").filter((line) => /concurrency.*MEASURED/.test(line));
    assert.deepEqual(rows.map((row) => row.includes("missed")), [false, false, true, true, true]);
  }
});

test("an engine's name stays text in Markdown and in the terminal", () => {
  const report = createReport([createStepResult("a|*b*\x1b[2J", 0, 4, 40)]);
  assert.match(formatMarkdownReport(report), /\*\*a\\\|\\\*b\\\* \\\[2J met the SLO/);
  assert.ok(!formatReport(report).includes("\x1b[2J"));
});

test("a run that is not MEASURED says so before its answer, which is not a success", () => {
  const report = createSweep("met met", { verdict: { state: "INVALID", reasons: ["cancelled"] } });
  assert.equal(describeAnswers(report)[0].severity, "warning");
  for (const text of [formatReport(report), formatMarkdownReport(report)]) {
    assert.match(text, /The run is INVALID.*met the SLO up to/s);
  }
});

test("a ramp's answer is the load at its first miss, whatever its pooled goodput", () => {
  const load = { stages: [{ rate: { from: 10, to: 90 }, duration_seconds: 60 }] };
  const createRamp = (slo_miss) =>
    createStepResult("a", 0, 1, 40, {
      load,
      queue_growth: 1,
      ramp: { stages: [], intervals: [], slo_miss },
    });
  const miss = {
    at_seconds: 30,
    load: 50,
    onset_load: 48,
    window_requests: 100,
    window_misses: 5,
    later_goodput_share: 1,
  };
  const report = createReport([createRamp(miss), { ...createRamp(null), engine: "b" }]);
  assert.deepEqual(describeAnswers(report).map(formatAnswer), [
    "a first missed the SLO at 50 req/s.",
    "b met the SLO throughout the ramp, up to 90 req/s.",
  ]);
  assert.deepEqual(report.results.map((step) => getSloStatus(step, report)), ["missed", "met"]);
});

test("without an SLO, a peak needs a higher measured load, and queue growth is stated", () => {
  const createRateStep = (rate, tokenRate, queue_growth = 0) =>
    createStepResult("a", 0, 1, 40, {
      load: { rate },
      throughput: { requests_per_second: tokenRate / 100, output_tokens_per_second: tokenRate },
      repeats: [{}],
      queue_growth,
    });
  const getAnswer = (...steps) => describeAnswers(createReport(steps, { slo: null }))[0];
  const rising = getAnswer(createRateStep(2, 200), createRateStep(5, 500));
  assert.equal(rising.text, "served 500 output tokens/s at 5 req/s, the highest load tested");
  assert.equal(rising.details.length, 1);
  const falling = getAnswer(createRateStep(5, 500), createRateStep(9, 400, 0.5));
  assert.equal(falling.text, "peaked at 500 output tokens/s at 5 req/s");
  assert.equal(falling.details[1], "At 9 req/s: requests arrived faster than they completed.");
});

test("a search's severity and cause depend on the step that bounds it", () => {
  const getAnswer = (outcomes, load, concurrency) => {
    const bracket = { low: load, high: { concurrency } };
    const capacity = [{ ...searchReport.capacity[0], engine: "a", load, bracket }];
    return describeAnswers(createSweep(outcomes, { capacity }))[0];
  };
  const load = { concurrency: 4 };
  assert.equal(getAnswer("met missed", load, 8).severity, "success");
  assert.equal(getAnswer("met incorrect", load, 8).severity, "error");
  assert.equal(getAnswer("invalid", null, 4).severity, "warning");
  // A closed loop has no arrival rate.
  assert.match(getAnswer("met met", load, 8).details[1], /but the search's other steps rule out/);
});

test("drift names its load, and a pass with drift is not a success", () => {
  const report = createSweep("met met");
  report.results[1].drift = {
    start: { from_seconds: 6, to_seconds: 16 },
    end: { from_seconds: 50, to_seconds: 60 },
    metrics: [{ metric: "e2e_p50_ms", start: 100, end: 200, drifted: true }],
  };
  const [{ details, severity }] = describeAnswers(report);
  assert.match(details[1], /^Drift at concurrency 8 between 6–16 s and 50–60 s: E2E/);
  assert.equal(severity, "warning");
});

test("a pass with fewer requests than its share needs has a caveat", () => {
  const describeCriterion = (outcome, ok) => {
    const report = createSweep(outcome);
    report.results[0].requests.ok = ok;
    return describeAnswerCriterion(report, describeAnswers(report));
  };
  assert.match(describeCriterion("met", 99), /Too few requests .*: 99, of at least 100\.$/);
  assert.match(describeCriterion("met", 100), /queue growth\.$/);
  assert.match(describeCriterion("missed", 99), /queue growth\.$/);
});

test("the reason for an INVALID step is printed once", () => {
  const reasons = ["a (concurrency 4): the client is overloaded"];
  for (const verdict of [{ state: "INVALID", reasons }, { state: "MEASURED", reasons: [] }]) {
    const report = createSweep("invalid", { verdict });
    for (const text of [formatReport(report), formatMarkdownReport(report)]) {
      assert.equal(text.match(/the client is overloaded/g).length, 1);
    }
  }
});

test("Markdown includes a tested comparison", () => {
  assert.match(
    formatMarkdownReport(searchReport),
    /### right against left, concurrency 4\n[^#]+ 2\.000× \| 1\.800 to 2\.200 \| \*\*worse/,
  );
});
