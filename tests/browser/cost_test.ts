import { computeCost } from "../../lib/analysis/cost.ts";
import { renderReportHtml } from "../../lib/web/report_html.ts";
import { assert, test } from "../support/test.ts";
import { createStepResult, createSyntheticReport } from "../web/synthetic_report.ts";
import { openTab } from "./browser.ts";

test("a report shows the declarations, the cheapest engine and the Pareto chart", async () => {
  const engines = { left: { gpus: 2, price_per_hour: 9 }, right: { gpus: 1, price_per_hour: 3 } };
  const results = Object.entries(engines).map(([engine, deployment]) => {
    const step = createStepResult(engine, 0, 4, 48);
    return { ...step, cost: computeCost(step, deployment) };
  });
  const manifest = { subject: { model_id: "org/model" }, engines };
  await using tab = await openTab(undefined, { viewport: { width: 320, height: 800 } });
  await tab.openFile(await renderReportHtml(await createSyntheticReport({ manifest, results })));
  await tab.waitForText("right is cheapest within the SLO, by declared price");
  await tab.waitForText("Declared for left: 2 GPUs, 9 per hour for the deployment.");
  const chart = tab.page.getByRole("img", { name: /^Pareto frontier/ });
  assert.equal(await chart.locator("canvas").count(), 1);
  await tab.assertNoOverflow();
});
