import { createHash } from "node:crypto";
import { computeMetrics } from "../../lib/analysis/metrics.ts";
import { SampleAccumulator } from "../../lib/analysis/sample_accumulator.ts";
import { renderReportHtml } from "../../lib/web/report_html.ts";
import { assert, test } from "../support/test.ts";
import { createStepResult, createSyntheticReport, SIGNING_KEY } from "../web/synthetic_report.ts";
import { MARKUP, openTab } from "./browser.ts";

const signed = await createSyntheticReport();
const html = await renderReportHtml(signed);

test("a report file displays its verdict, metrics, charts and key fingerprint", async () => {
  await using tab = await openTab();
  const { page, waitForText } = tab;
  await tab.openFile(html);
  await waitForText("All 8,000 requests succeeded.");
  await waitForText("left met the SLO up to concurrency 16, missed at 64.");
  await waitForText("Median TTFT was 120 ms");
  await waitForText("SLO 300 ms");
  await waitForText("1.800 to 2.200×");
  await waitForText(
    createHash("sha256").update(SIGNING_KEY.publicKey.x, "base64url").digest("hex"),
  );
  await waitForText("Which model, weights, build or hardware the server used.");
  assert.deepEqual(await page.locator("h2").allTextContents(), [
    "Comparison",
    "Latency vs. throughput",
    "Step details",
    "Latency",
    "Timeline",
    "By turn",
    "Failures",
    "Configuration",
    "Bindings",
    "Signature",
  ]);
  assert.equal(await page.locator("figure canvas").count(), 4 + 3 + 6 + 2);
  assert.equal(await page.getByText("Simulated").count(), 0);

  await page.getByLabel("Load shown").selectOption("concurrency 64");
  await waitForText("Median TTFT was 900 ms");

  const download = page.waitForEvent("download");
  await page.getByRole("button", { name: "report.json" }).click();
  assert.deepEqual(JSON.parse(Deno.readTextFileSync(await (await download).path())), signed);
});

test("a chart supports the keyboard, a 320 px viewport and theme changes", async () => {
  await using tab = await openTab(undefined, { viewport: { width: 320, height: 700 } });
  await tab.openFile(html);
  const figure = tab.page.getByRole("region", { name: "Latency", exact: true }).locator("figure")
    .first();
  await figure.locator("canvas").waitFor();
  await figure.getByRole("img").press("End");
  // In a synthetic step, p100 is 1.875 times the median of 120 ms.
  await tab.waitForText("225 ms at p100");
  await tab.page.locator("details").evaluateAll((elements) =>
    elements.forEach((element) => element.open = true)
  );
  await tab.assertNoOverflow();

  const pixelsExpression = "document.querySelector('canvas').toDataURL()";
  const lightPixels = await tab.page.evaluate(pixelsExpression);
  await tab.page.emulateMedia({ colorScheme: "dark" });
  while (await tab.page.evaluate(pixelsExpression) === lightPixels) {
    await tab.page.waitForTimeout(10);
  }
});

test("markup from a user or an engine is rendered as text in a failed, simulated run", async () => {
  const failures = [{ outcome: "http_error", count: 7, messages: [{ message: MARKUP, count: 7 }] }];
  await using tab = await openTab();
  await tab.openFile(
    await renderReportHtml(
      await createSyntheticReport({
        model: MARKUP,
        simulated: true,
        verdict: { state: "FAILED", reasons: [`request ${MARKUP} failed`] },
        notes: [MARKUP],
        results: [
          createStepResult("left", 0, 1, 40, { state: "FAILED", reasons: [MARKUP], failures }),
        ],
      }),
    ),
  );
  assert.equal(await tab.page.locator("h1").textContent(), MARKUP);
  await tab.waitForText(`request ${MARKUP} failed`);
  await tab.waitForText(`7 × ${MARKUP}`);
  await tab.waitForText("Failed: do not rely on this run.");
  await tab.waitForText("do not represent a real model or GPU");
  assert.equal(await tab.page.locator("#injected, main img").count(), 0);
});

test("an edited report fails verification and displays no metrics", async () => {
  const payload = btoa(atob(signed.envelope.payload).replaceAll('"p50":120,', '"p50":12,'));
  const editedHtml = html.replaceAll('"p50":120,', '"p50":12,');
  const edits = [
    [editedHtml, "differs from the signed one"],
    [editedHtml.replace(signed.envelope.payload, payload), "signature does not match"],
    [html.replace(SIGNING_KEY.publicKey.x, "A".repeat(43)), "signature does not match"],
    [html.replace('{"report":', "{"), "JSON"],
  ];
  await using tab = await openTab();
  for (const [edited, cause] of edits) {
    await tab.openFile(edited);
    assert.match(
      await tab.page.getByRole("alert").textContent(),
      RegExp(`^Not verified.*${cause}`),
    );
    assert.equal(await tab.page.locator(".tile, canvas, table").count(), 0);
  }
});

test("without Web Crypto, the payload is rendered and marked as not checked", async () => {
  await using tab = await openTab();
  await tab.page.addInitScript("delete Crypto.prototype.subtle");
  await tab.openFile(html.replaceAll('"p50":120,', '"p50":12,'));
  await tab.waitForText("Signature not checked");
  await tab.waitForText("Median TTFT was 120 ms");
});

test("the Content-Security-Policy blocks a script appended to the file", async () => {
  await using tab = await openTab();
  await tab.openFile(`${html}<script>globalThis.ran = true</script>`);
  assert.equal(await tab.page.evaluate("globalThis.ran"), undefined);
  assert.match(tab.errors.pop(), /Content Security Policy/);
});

test("a step that a search stopped early is labelled as such", async () => {
  const results = [
    createStepResult("left", 0, 16, 120),
    createStepResult("left", 1, 64, 500, { stopped: "hopeless" }),
  ];
  await using tab = await openTab();
  await tab.openFile(await renderReportHtml(await createSyntheticReport({ results })));
  const verdicts = tab.page.getByRole("group", { name: "Steps" }).locator(".badge");
  assert.deepEqual(await verdicts.allTextContents(), ["Met SLO", "Missed, stopped early"]);
});

test("a BLOCKED report displays its reason", async () => {
  const verdict = { state: "BLOCKED", reasons: ["left did not answer"] };
  await using tab = await openTab();
  await tab.openFile(
    await renderReportHtml(await createSyntheticReport({ verdict, results: [], capacity: [] })),
  );
  await tab.waitForText("No request was measured.");
  await tab.waitForText("left did not answer");
});

test("the report of a million requests is under 3 MB and renders every chart", async () => {
  const samples = new SampleAccumulator({ ttft_ms: 300 });
  for (let index = 0; index < 1e6; index++) {
    const ttft_ms = 20 + index % 997 / 7;
    samples.add({
      index,
      turn: index % 100,
      outcome: index % 1000 ? "ok" : "http_error",
      error: index % 1000 ? null : `error ${index}`,
      due_ms: index,
      sent_ms: index + 0.1,
      held_ms: 0,
      ttft_ms,
      first_answer_ms: ttft_ms,
      e2e_ms: ttft_ms + 10,
      lag_ms: 0,
      gaps_ms: [10],
      input_tokens: 512,
      output_tokens: 2,
      cached_tokens: null,
      planned_input_tokens: 512,
      planned_output_tokens: 2,
      request_sha256: "0".repeat(64),
    });
  }
  const [template, metrics] = [createStepResult("left", 0, 1, 40), computeMetrics([samples])];
  const result = {
    ...template,
    ...metrics,
    requests: { ...metrics.requests, planned: 1e6 },
    client: { ...template.client, ...metrics.client },
  };
  const largeHtml = await renderReportHtml(
    await createSyntheticReport({ results: [result], capacity: undefined }),
  );
  assert.ok(largeHtml.length < 3e6, `${largeHtml.length} bytes`);
  await using tab = await openTab();
  await tab.openFile(largeHtml);
  await tab.waitForText("999,000 of 1,000,000 requests succeeded; 1,000 failed.");
  await tab.page.locator("canvas").nth(4 + 6 + 2 - 1).waitFor();
});
