import { createHash } from "node:crypto";
import { OutputDirectory } from "../../lib/cli/output_directory.ts";
import { OUTCOMES } from "../../lib/schema/request_record.ts";
import { MAX_JSON_TOKENS } from "../../lib/service/body_parsers.ts";
import { LIMITS } from "../../lib/service/limits.ts";
import {
  limitReportSize,
  MAX_VERIFY_BODY,
  measureVerifyBody,
} from "../../lib/reports/report_size.ts";
import { verifyDocument } from "../../lib/reports/verify_document.ts";
import { signReport } from "../../lib/signing/sign_report.ts";
import { runChecked, startEngine } from "../output_check/support.ts";
import { createWorkspace } from "../support/cli.ts";
import { startMockEngine } from "../support/mock_engine.ts";
import { runPipeline } from "../support/pipeline.ts";
import { startService } from "../support/service.ts";
import { assert, test } from "../support/test.ts";
import { SIGNING_KEY } from "../web/synthetic_report.ts";

const MIB = 1024 * 1024;

const engine = await startMockEngine();
const { report, result, text } = await runPipeline(engine.url, {
  workload: { requests: 32, synthetic: { input_tokens: 8, output_tokens: 2, turns: 32 } },
  repeats: 2,
}).finally(engine.close);

test("64 steps of 16 engines with every list at its maximum fit the REST body limit", async () => {
  await using checkedEngine = startEngine();
  const { result: { output_check, cost } } = await runChecked(checkedEngine.url, {
    check_output: { probes: 1 },
    load: [{ concurrency: 1 }],
    workload: { requests: 2 },
    engines: { a: { endpoint: checkedEngine.url, price_per_hour: 1, gpus: 1 } },
  });
  const repeatItem = (count, item) => Array(count).fill(item);
  const series = repeatItem(120, 12345.678);
  const { ttft_ms, itl_ms, tpot_ms, e2e_ms } = result;
  const largestResult = {
    ...result,
    output_check,
    cost,
    energy: {
      windows: repeatItem(100, { from_ms: 1234.567, to_ms: 123456.789, joules: 12345.678 }),
    },
    ramp: {
      stages: repeatItem(64, result.by_turn[0]),
      intervals: repeatItem(64, result.by_turn[0]),
    },
    by_model: repeatItem(256, { ttft_ms, itl_ms, tpot_ms, e2e_ms }),
    repeats: repeatItem(100, result.repeats[0]),
    salts: repeatItem(100, result.salts[0]),
    timeline: { means: repeatItem(5, series), percentiles: repeatItem(3 * 4, series) },
    server: { samples: repeatItem(240, { at_seconds: 1234.567, queue: 100, kv_usage: 0.123456 }) },
    failures: OUTCOMES.map(() => repeatItem(3, { message: "x".repeat(500), count: 1000 })),
  };
  assert.equal(result.by_turn.length, 32);
  const difference = {
    metric: "output_tokens_per_second",
    baseline: 1234.567891,
    value: 1234.567891,
    ratio: 1.234567,
    interval: { low: 1.234567, high: 1.234567 },
    finding: "indistinguishable",
  };
  // One step stands for 1,024, with that share of each limit.
  const stepCount = 64 * 16;
  const limited = limitReportSize({
    notes: [],
    comparisons: repeatItem(12, difference),
    results: [largestResult],
  }, {
    byteCount: MAX_VERIFY_BODY.byteCount / stepCount,
    tokenCount: MAX_VERIFY_BODY.tokenCount / stepCount,
  });
  const readable = JSON.stringify({ ...limited, notes: [] });
  // The page sends the readable copy as a JSON string. The payload is a second copy, in base64.
  const bytes = stepCount * (JSON.stringify(readable).length + readable.length * 4 / 3);
  const tokenCount = stepCount * JSON.stringify(readable).match(/[,[{\\]/g).length;
  assert.ok(bytes < MAX_VERIFY_BODY.byteCount, `${bytes} bytes`);
  assert.ok(tokenCount < MAX_VERIFY_BODY.tokenCount, `${tokenCount} tokens`);
  assert.ok(MAX_VERIFY_BODY.byteCount < LIMITS.report_body_bytes);
  assert.ok(MAX_VERIFY_BODY.tokenCount < MAX_JSON_TOKENS);
});

test("a report omits only the details that it must, says so, and still verifies", async () => {
  const size = measureVerifyBody(report);
  assert.equal(limitReportSize(report, size), report);
  const limited = limitReportSize(report, { ...size, tokenCount: size.tokenCount - 1 });
  assert.deepEqual([limited.results[0].timeline.percentiles, limited.results[0].tail], [
    undefined,
    result.tail,
  ]);
  assert.match(limited.notes.at(-1), /omit timeline\.percentiles;/);
  const smallest = limitReportSize(report, { ...size, byteCount: 0 });
  assert.equal(smallest.results[0].tail, undefined);
  const signed = JSON.stringify(await signReport(smallest, SIGNING_KEY));
  const { checks } = await verifyDocument(signed, [SIGNING_KEY.publicKey], {
    bytes: new TextEncoder().encode(text),
  });
  assert.ok(checks.includes("metrics"));
});

test("a report above 64 MiB verifies on the command line and by REST", async () => {
  using workspace = createWorkspace();
  using output = new OutputDirectory(workspace.path("run"), []);
  output.writeResults(text);
  await output.publishReport(
    await signReport({ ...report, notes: ["x".repeat(28 * MIB)] }, SIGNING_KEY),
  );
  const key = SIGNING_KEY.publicKey.x;
  const { json } = await workspace.run(["verify", "run/report.json", `--key=${key}`, "--json"]);
  assert.equal(json.verified, true);

  await using api = await startService();
  const html = workspace.read("run/report.html");
  assert.ok(html.length > 64 * MIB);
  assert.equal((await api.post("/v1/verify", { report: html, key })).json.verified, true);
});

test("a result line above the 16 MiB limit for a trace's lines verifies", async () => {
  const results = text.replace("{", `{"padding":"${"x".repeat(17 * MIB)}",`);
  const results_sha256 = createHash("sha256").update(results).digest("hex");
  const signed = await signReport({ ...report, results_sha256 }, SIGNING_KEY);
  const { checks } = await verifyDocument(JSON.stringify(signed), [SIGNING_KEY.publicKey], {
    bytes: new TextEncoder().encode(results),
  });
  assert.ok(checks.includes("metrics"));
});
