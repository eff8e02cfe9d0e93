import { parse as parseCsv } from "csv-parse/sync";
import { compareOutputChecks } from "../../lib/analysis/output_check_notes.ts";
import { formatMarkdownReport } from "../../lib/cli/report_markdown.ts";
import { formatReport } from "../../lib/cli/report_text.ts";
import { toCsv } from "../../lib/reports/exporters.ts";
import { verifyResults } from "../../lib/reports/verify_report.ts";
import { assert, test } from "../support/test.ts";
import { runChecked, startEngine } from "./support.ts";

const verifyRun = ({ report, text }) =>
  verifyResults(report, { bytes: new TextEncoder().encode(text) });
const listStates = ({ kinds }) => Object.values(kinds).map(({ state }) => state);
const SHORT_STREAMS = { stream: true, synthetic: { input_tokens: 60, output_tokens: 16 } };

test("a sound engine passes, and its probes are bound, verified and in no metric", async () => {
  await using engine = startEngine();
  const run = await runChecked(engine.url, {
    check_output: { probes: 20 },
    repeats: 2,
    client: { threads: 2 },
  });
  const { result, check, probes, prepared: { summary }, report } = run;
  assert.deepEqual([check.state, ...listStates(check)], Array(4).fill("passed"));
  assert.deepEqual([result.requests.ok, result.e2e_ms.count], [256, 256]);
  assert.equal(result.tokens.output, 256 * 128);
  assert.equal(result.sent_sha256, result.binding.requests_sha256);
  // 16 control probes and 40 of each kind when idle, and 20 of each kind under load.
  assert.deepEqual(summary.probes.map(({ requests }) => requests), [136, 60]);
  assert.equal(probes.filter(({ step }) => step === null).length, 136);
  assert.deepEqual(new Set(probes.map(({ repeat }) => repeat)), new Set([0, 1]));
  const { idle, loaded } = check.binding;
  assert.deepEqual(
    [idle.sent_sha256, loaded.planned_sha256],
    summary.probes.map(({ planned_sha256 }) => planned_sha256),
  );
  assert.ok(report.notes.some((note) => /probes added \d+% to the input tokens/.test(note)));
  await verifyRun(run);
  check.kinds.json.loaded.passed--;
  await assert.rejects(verifyRun(run), { code: "metrics_mismatch" });
});

for (
  const [fault, kind, probeResult] of [
    ["truncate", "code", "missing_code"],
    ["loop", "code", "loop"],
    ["tool-call", "tool_call", "invalid_format"],
    ["characters", "json", "broken_characters"],
  ]
) {
  test(`the ${fault} fault under load makes the step FAILED`, async () => {
    await using engine = startEngine({ fault: [fault], fault_rate: 1 });
    const engines = { a: { endpoint: engine.url, price_per_hour: 1 } };
    const run = await runChecked(engine.url, { check_output: { probes: 12 }, engines });
    const { idle, loaded, state } = run.check.kinds[kind];
    assert.deepEqual([state, idle.pass_rate, run.result.state], ["failed", 1, "FAILED"]);
    assert.equal(loaded[probeResult], loaded.checked - loaded.passed);
    assert.match(run.report.verdict.reasons[0], /output check: .* probes passed/);
    assert.equal(run.result.requests.failed, 0);
    assert.equal(run.result.cost.per_million_output_tokens, null);
    await verifyRun(run);
  });
}

for (
  const [api, transport] of [["chat", "socket"], ["responses", "socket"], ["messages", "fetch"]]
) {
  test(`${api} probes pass, streamed or not, and a swapped reply is found`, async () => {
    await using engine = startEngine({ fault: ["swap"], fault_rate: 1, itl_ms: 1 });
    for (const stream of [true, false]) {
      const { check, probes } = await runChecked(engine.url, {
        check_output: { probes: 2 },
        client: { transport },
        load: [{ concurrency: stream ? 8 : 1 }],
        workload: { ...SHORT_STREAMS, api, stream, requests: stream ? 160 : 1 },
      });
      assert.deepEqual(Object.values(check.kinds).map(({ idle }) => idle.passed), [4, 4, 4]);
      if (!stream) continue;
      assert.equal(check.state, "failed");
      assert.ok(
        probes.some(({ probe, result }) => probe === "workload" && result === "foreign_code"),
      );
    }
  });
}

test("completions have only code probes, which follow an open loop and a ramp", async () => {
  await using engine = startEngine();
  for (
    const load of [{ rate: 100 }, {
      stages: [{ concurrency: { from: 1, to: 8 }, duration_seconds: 0.6 }],
    }]
  ) {
    const { check } = await runChecked(engine.url, {
      load: [load],
      check_output: { probes: 4 },
      workload: {
        api: "completions",
        requests: undefined,
        ...load.rate && { duration_seconds: 0.6 },
      },
    });
    assert.deepEqual(listStates(check), ["inconclusive", "untested", "untested"]);
    assert.equal(check.kinds.code.loaded.passed, 4);
    assert.equal(check.binding.loaded.sent_sha256, check.binding.loaded.planned_sha256);
  }
});

test("a small context fails the step, and an incapable model is untested; both are exported", async () => {
  await using small = startEngine({ context_window: 100 });
  await using incapable = startEngine({ wrong_answer_rate: 1 });
  const run = await runChecked(small.url, {
    engines: { small: { endpoint: small.url }, incapable: { endpoint: incapable.url } },
    check_output: { probes: 8 },
    workload: { requests: 16 },
  });
  const { report, report: { results: [first, second] } } = run;
  assert.deepEqual([first.state, first.output_check.truncated_at_tokens], ["FAILED", 200]);
  assert.equal(second.output_check.state, "untested");
  assert.notEqual(second.state, "FAILED");
  assert.equal(second.output_check.added_load.requests, 0);
  assert.ok(report.notes.some((note) => /incapable passes significantly fewer JSON/.test(note)));
  const rows = parseCsv(toCsv(report), { columns: true });
  assert.deepEqual(rows.map((row) => row.output_check_state), ["failed", "untested"]);
  assert.deepEqual(rows.map((row) => row.output_check_json_idle_pass_rate), ["1", "0"]);
  for (const text of [formatReport(report), formatMarkdownReport(report)]) {
    assert.match(text, /the context is truncated/);
    assert.match(text, /incapable .*untested \(idle 0\/16\)/);
  }
  const { output_checks, checkNotes } = compareOutputChecks([report, { results: [] }]);
  assert.equal(output_checks[1].engine, "incapable (report 1)");
  assert.match(checkNotes[0], /report 2 has no output check/);
  await verifyRun(run);
});
