import { renderReportHtml } from "../../lib/web/report_html.ts";
import { signReport } from "../../lib/signing/sign_report.ts";
import { startMockEngine } from "../support/mock_engine.ts";
import { runPipeline } from "../support/pipeline.ts";
import { assert, test } from "../support/test.ts";
import { SIGNING_KEY } from "../web/synthetic_report.ts";
import { openTab } from "./browser.ts";

test("a report shows a ramp's stages, its intervals and its charts", async () => {
  await using engine = await startMockEngine();
  const stages = [
    { duration_seconds: 0.3, rate: { from: 0, to: 60 } },
    { duration_seconds: 0.2, rate: 10 },
  ];
  const { report } = await runPipeline(engine.url, {
    workload: { requests: undefined },
    load: [{ stages, arrival: "constant" }],
  });
  const [step] = report.results;
  const miss = { at_seconds: 0.2, load: 40, onset_load: 30, window_requests: 5, window_misses: 5 };
  step.ramp.slo_miss = { ...miss, later_goodput_share: null };
  Object.assign(step, { state: "MEASURED", goodput: { ...step.goodput, share: 0.5 } });
  await using tab = await openTab(undefined, { viewport: { width: 390, height: 800 } });
  await tab.openFile(await renderReportHtml(await signReport(report, SIGNING_KEY)));
  const section = tab.page.locator("section", { has: tab.page.locator("> h2:text-is('Ramp')") });
  // Two stages, then the ten parts of the first and the whole second.
  assert.equal(await section.locator("tbody tr").count(), 2 + 11);
  await section.getByText("0..60", { exact: true }).waitFor();
  await section.locator("figure canvas").first().waitFor();
  // Only color tells the miss markers of several engines apart.
  const [markerColor, lineColor] = await section.locator(".legend").first().evaluate((legend) => [
    getComputedStyle(legend.querySelector(".marker"), "::before").borderLeftColor,
    getComputedStyle(legend.querySelector(".swatch i")).color,
  ]);
  assert.equal(markerColor, lineColor);
  await tab.assertNoOverflow();
});
