import { renderReportHtml } from "../../lib/web/report_html.ts";
import { computeRecordMetrics, simulateTail } from "../analysis/tail_model.ts";
import { assert, test } from "../support/test.ts";
import { createSyntheticReport } from "../web/synthetic_report.ts";
import { MARKUP, openTab } from "./browser.ts";

test("a report shows each engine's tail, with server ids as text, and percentile timelines", async () => {
  const { report } = await createSyntheticReport();
  const results = ["long_prompts", "cache_misses"].map((scenario, index) => {
    const records = simulateTail(scenario, 1, { requestCount: 200, reportsCache: true })
      .map((record) => ({ ...record, server_request_id: MARKUP }));
    const { tail, timeline } = computeRecordMetrics(records);
    return { ...report.results[index], tail, timeline };
  });
  await using tab = await openTab();
  await tab.openFile(await renderReportHtml(await createSyntheticReport({ results })));
  for (const text of ["have longer prompts", "have fewer cached tokens", MARKUP]) {
    await tab.waitForText(text);
  }
  const listCaptions = (section) =>
    tab.page.locator(`section[aria-label="${section}"] figcaption`).allTextContents();
  assert.deepEqual(await listCaptions("Tail latency"), [
    "p50 TTFT by uncached prompt length",
    "p99 TTFT by uncached prompt length",
  ]);
  assert.deepEqual(
    (await listCaptions("Timeline")).filter((caption) => caption.startsWith("ITL")),
    ["ITL p50", "ITL p99", "ITL max"],
  );
});
