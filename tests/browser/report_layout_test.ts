import { toCsv } from "../../lib/reports/exporters.ts";
import { renderReportHtml } from "../../lib/web/report_html.ts";
import { assert, test } from "../support/test.ts";
import { createStepResult, createSyntheticReport } from "../web/synthetic_report.ts";
import { openTab } from "./browser.ts";

/** A4 within margins of 12 mm, in CSS pixels. */
const PRINTABLE_WIDTH = (210 - 2 * 12) / 25.4 * 96;
const LONG_NAME = "inference-gateway.us-east-1.example.internal:8000";

const { report: { comparisons, engines } } = await createSyntheticReport();
const signed = await createSyntheticReport({
  capacity: undefined,
  engines: { left: engines.left, [LONG_NAME]: engines.right },
  comparisons: [{ ...comparisons[0], engine: LONG_NAME, load: { concurrency: 8 } }],
  results: [4, 8, 16, 32].flatMap((concurrency, index) => [
    createStepResult("left", index, concurrency, [40, 120, 500, 900][index]),
    createStepResult(LONG_NAME, index, concurrency, [60, 400, 800, 1600][index]),
  ]),
});
const html = await renderReportHtml(signed);

/** Runs in the page. Lists the cells and charts that extend beyond their frame or `main`. */
function findClippedElements(): string[] {
  const main = document.querySelector("main").getBoundingClientRect();
  return [...document.querySelectorAll("td, th, canvas")].filter((element) => {
    if (!element.checkVisibility()) return false;
    const { left, right } = element.getBoundingClientRect();
    const frame = element.closest(".table, .plot").getBoundingClientRect();
    return left < Math.max(frame.left, main.left) - 1 ||
      right > Math.min(frame.right, main.right) + 1;
  }).map((element) => element.outerHTML);
}

test("a sweep leads with its answer, and shows each load with its result at any width", async () => {
  await using tab = await openTab();
  const { page } = tab;
  await tab.openFile(html);
  assert.equal(await page.getByLabel("Load shown").inputValue(), "concurrency 8");
  await page.locator("details").evaluateAll((all) => all.forEach((details) => details.open = true));
  const rows = page.getByRole("group", { name: "Steps", exact: true }).locator("tbody tr");
  const [met, missed] = ["Met SLO", "Missed SLO"];
  assert.deepEqual(await rows.locator(".badge").allTextContents(), [
    met,
    met,
    missed,
    missed,
    met,
    missed,
    missed,
    missed,
  ]);
  const backgrounds = await rows.evaluateAll((all) =>
    all.map((row) => getComputedStyle(row).backgroundColor)
  );
  assert.notEqual(backgrounds[1], backgrounds[2]);

  for (const width of [1280, 390, 768, 320]) {
    await page.setViewportSize({ width, height: 800 });
    await page.evaluate(
      "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))",
    );
    await tab.assertNoOverflow();
    assert.deepEqual(await page.evaluate(findClippedElements), [], `at ${width} px`);
    const answer = await page.getByText("met the SLO up to concurrency 8, missed at 16.")
      .boundingBox();
    assert.ok(answer.y + answer.height < 450, `the answer ends at ${answer.y + answer.height} px`);
    const [load, goodput] = await Promise.all(
      ["concurrency 16", "40%"].map((name) =>
        rows.nth(2).getByRole("cell", { name, exact: true }).boundingBox()
      ),
    );
    assert.ok(Math.abs(goodput.y - load.y) < 60 && goodput.x + goodput.width <= width);
    if (width === 1280) assert.equal(goodput.y, load.y);
  }
  const [comparison, steps] = await Promise.all(
    ["Comparison", "Latency vs. throughput"].map((name) =>
      page.getByRole("region", { name, exact: true }).boundingBox()
    ),
  );
  assert.ok(comparison.y + comparison.height <= steps.y);
});

test("printing lays out every chart and table within A4, in light colors", async () => {
  await using tab = await openTab(undefined, { colorScheme: "dark" });
  const { page } = tab;
  await tab.openFile(html);
  const figureCount = await page.locator("figure").count();
  // This listener runs after the viewer's own, so it sees the layout that is printed.
  await page.evaluate(`addEventListener("beforeprint", async () => {
    await null;
    globalThis.printed = {
      clipped: (${findClippedElements})(),
      width: document.querySelector("main").offsetWidth,
      chartCount: document.querySelectorAll("canvas").length,
      scheme: getComputedStyle(document.documentElement).colorScheme,
      hasPercentiles: document.querySelector("[aria-label='Latency percentiles']").checkVisibility(),
    };
  })`);
  for (const width of [1920, 390]) {
    await page.setViewportSize({ width, height: 800 });
    await page.evaluate("globalThis.printed = null");
    await page.pdf({ format: "A4", pageRanges: "1" });
    assert.deepEqual(await page.evaluate("printed"), {
      clipped: [],
      width: Math.round(PRINTABLE_WIDTH),
      chartCount: figureCount,
      scheme: "light",
      hasPercentiles: true,
    });
    await tab.assertNoOverflow();
    assert.deepEqual(await page.evaluate(findClippedElements), []);
    assert.equal(await page.locator("details[open]").count(), 0);
  }
});

test("a report file downloads the CSV of `runbind export`, named after the run", async () => {
  await using tab = await openTab();
  await tab.openFile(html);
  const [download] = await Promise.all([
    tab.page.waitForEvent("download"),
    tab.clickButton("steps.csv"),
  ]);
  assert.equal(download.suggestedFilename(), "model-20260304-100000-steps.csv");
  assert.equal(Deno.readTextFileSync(await download.path()), toCsv(signed.report));
});

test("a report of runbind 0.1.0 renders with its answer", async () => {
  await using tab = await openTab();
  const answers = {
    slo: "met the SLO up to concurrency 2, missed at 4.",
    search: "met the SLO up to concurrency 2, missed at 3.",
    failures: "failed at concurrency 3.",
    declared: "sglang missed the SLO at concurrency 1.",
    sessions: "output tokens/s at concurrency 2.",
  };
  for (const [name, answer] of Object.entries(answers)) {
    const url = new URL(`../fixtures/release_0.1.0/reports/${name}/report.json`, import.meta.url);
    await tab.openFile(await renderReportHtml(JSON.parse(Deno.readTextFileSync(url))));
    const text = await tab.page.getByRole("group", { name: "Result" }).textContent();
    assert.ok(text.includes(answer), text);
    await tab.page.locator("canvas").first().waitFor();
  }
});
