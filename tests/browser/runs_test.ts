import { startService } from "../support/service.ts";
import { addFailedRun, addMeasuredRun, createMeasurement } from "../support/stored_runs.ts";
import { assert, test } from "../support/test.ts";
import { MARKUP, openTab } from "./browser.ts";

const POLL_INTERVAL_MS = 2000;
const MEASUREMENT = await createMeasurement();

function getQuery(page) {
  return new URLSearchParams(new URL(page.url()).hash.split("?")[1]);
}

async function waitForRowCount(page, count: number) {
  await page.locator(`.run-table:not([hidden]) tbody:has(tr:nth-child(${count}):last-child)`)
    .waitFor();
}

test("the list filters, pages and deletes, and keeps its state when runs are added", async () => {
  await using service = await startService();
  const { store } = service;
  const ids = Array.from(
    { length: 60 },
    (_, index) =>
      addFailedRun(store, { name: `run ${index}`, labels: { gpu: index % 20 ? "a100" : "h100" } }),
  );
  await addMeasuredRun(store, MEASUREMENT, { name: "nightly" });
  await using tab = await openTab(service.url);
  const { page, waitForText, clickButton } = tab;
  await page.clock.install();
  await page.goto(service.url);
  const { summary } = (await service.get("/v1/runs")).json.runs[0];
  const rowText = await page.locator("tbody tr").first().textContent();
  const endpoint = MEASUREMENT.report.engines.a.endpoint;
  for (
    const text of ["nightly", endpoint, summary.workload, "concurrency 1", summary.headline.text]
  ) {
    assert.ok(rowText.includes(text), `${text} is not in ${rowText}`);
  }

  await page.getByLabel("Search").fill(endpoint);
  await waitForRowCount(page, 1);
  await clickButton("Clear filters");
  await page.getByLabel("Filter by label").fill("gpu=h100");
  await page.keyboard.press("Enter");
  await page.getByLabel("State").selectOption("failed");
  assert.equal(String(getQuery(page)), "label=gpu%3Dh100&state=failed");
  await page.reload();
  await waitForText("3 matching runs");
  await page.getByLabel("Verdict").selectOption("MEASURED");
  await waitForText("No matching runs");
  await clickButton("Clear filters");
  await clickButton("Older runs");
  await waitForRowCount(page, 11);
  await page.reload();
  await waitForText("61 runs, page 2");
  await clickButton("Newer runs");
  await waitForRowCount(page, 50);

  const checkbox = page.getByLabel(`Select ${ids[25]}`);
  const assertPositionKept = async (expectedY: number) => {
    await page.evaluate(
      "new Promise(requestAnimationFrame).then(() => new Promise(requestAnimationFrame))",
    );
    const { y } = await checkbox.boundingBox();
    assert.ok(Math.abs(y - expectedY) <= 2, `the row moved from ${expectedY} to ${y}`);
    assert.ok(await checkbox.isChecked());
  };
  await checkbox.check();
  const { y } = await checkbox.boundingBox();
  addFailedRun(store, { name: "from the command line" });
  await page.clock.fastForward(POLL_INTERVAL_MS);
  // The last row stays, although it is no longer among the newest 50.
  await waitForRowCount(page, 51);
  await assertPositionKept(y);
  assert.ok(await checkbox.evaluate((input) => input.matches(":focus")));

  for (const returnToList of [() => page.goBack(), () => page.locator("nav a").first().click()]) {
    await page.getByRole("link", { name: "run 25" }).click();
    await waitForText("Failed. The disk is full.");
    addFailedRun(store);
    await returnToList();
    await assertPositionKept(y);
    assert.match(await page.locator(":focus").textContent(), /^run 25/);
  }

  await page.getByLabel(`Select ${ids[26]}`).check();
  await waitForText("run 25 is not MEASURED");
  page.once("dialog", (dialog) => dialog.accept());
  await clickButton("Delete");
  await waitForText("62 runs");
  assert.equal((await service.get(`/v1/runs/${ids[26]}`)).status, 404);
  assert.deepEqual(getQuery(page).getAll("selected"), []);
});

test("a run is renamed, labelled, downloaded under its name, and deleted", async () => {
  await using service = await startService();
  const id = await addMeasuredRun(service.store, MEASUREMENT, { labels: { draft: "yes" } });
  await using tab = await openTab(service.url);
  const { page, waitForText, clickButton } = tab;
  await page.goto(`${service.url}/#/runs/${id}`);
  await clickButton("Edit");
  await page.getByLabel("Name").fill("FP8 trial");
  await page.getByLabel("Labels").fill("gpu");
  await clickButton("Save");
  await waitForText('"gpu" must be KEY=VALUE');
  await page.getByLabel("Labels").fill(`gpu = H100, os=linux\nnote=${MARKUP}\n`);
  await clickButton("Save");
  await page.getByRole("heading", { name: "FP8 trial" }).waitFor();
  const { name, labels } = (await service.get(`/v1/runs/${id}`)).json;
  assert.deepEqual([name, labels], ["FP8 trial", { gpu: "H100", os: "linux", note: MARKUP }]);
  assert.equal(
    await page.getByRole("link", { name: "Run again" }).getAttribute("href"),
    `#/new?from=${id}`,
  );

  const download = page.waitForEvent("download");
  await clickButton("results.jsonl");
  assert.match((await download).suggestedFilename(), /^FP8-trial-\d{8}-\d{6}-results\.jsonl$/);
  const [csv] = await Promise.all([page.waitForEvent("download"), tab.clickButton("steps.csv")]);
  assert.match(csv.suggestedFilename(), /^FP8-trial-\d{8}-\d{6}-steps\.csv$/);
  assert.match(Deno.readTextFileSync(await csv.path()), /^engine,step,concurrency,/);
  await page.getByRole("link", { name: MARKUP }).click();
  await waitForText("1 matching run");
  assert.equal(await page.locator("#injected").count(), 0);
  await page.getByLabel(`Select ${id}`).check();
  await page.getByRole("link", { name: "FP8 trial" }).click();
  await waitForText("Signature matches key");
  page.once("dialog", (dialog) => dialog.accept());
  await clickButton("Delete");
  await waitForText("No matching runs");
  assert.deepEqual(getQuery(page).getAll("selected"), []);
});

test("runs are compared, and a mismatch names the runs, the fields and both values", async () => {
  await using service = await startService();
  // The mock engine sends its tokens in one burst, and a gate is inconclusive without TPOT.
  const results = MEASUREMENT.report.results.map((result) => ({
    ...result,
    tpot_ms: result.ttft_ms,
  }));
  const gated = { report: { ...MEASUREMENT.report, results } };
  const synthetic = { input_tokens: 32, output_tokens: 2 };
  const longer = await createMeasurement({ workload: { synthetic } });
  const ids = [];
  for (
    const [name, measurement] of Object.entries({ old: gated, new: gated, longer })
  ) {
    ids.push(await addMeasuredRun(service.store, measurement, { name }));
  }
  await using tab = await openTab(service.url, { viewport: { width: 390, height: 800 } });
  const { page, waitForText, clickButton } = tab;
  await page.goto(service.url);
  for (const id of ids.slice(0, 2)) await page.getByLabel(`Select ${id}`).press("Space");
  await tab.assertNoOverflow();
  await clickButton("Compare");
  await waitForText("Median TTFT");
  await waitForText("engines are not ranked");
  await page.getByLabel("Maximum regression (%)").fill("500");
  await clickButton("Check");
  await page.reload();
  await waitForText("no regression beyond 500%");

  await page.goBack();
  await page.getByLabel(`Select ${ids[2]}`).check();
  tab.expectErrorStatus(400);
  await clickButton("Compare");
  await waitForText("These runs cannot be compared.");
  assert.deepEqual(await page.locator(".differences :is(th, td)").allTextContents(), [
    ...["Field", "old (baseline)", "longer (report 3)"],
    ...["workload.synthetic.input_tokens", "8", "32"],
  ]);
  await tab.assertNoOverflow();
});

test("the trend marks a change, keeps its filters in the URL, and links each point", async () => {
  await using service = await startService();
  const [result] = MEASUREMENT.report.results;
  const ids = [];
  for (const [index, p50] of [100, 101, 99, 100, 102, 100, 150, 151, 149, 150, 900].entries()) {
    const results = [{ ...result, ttft_ms: { ...result.ttft_ms, p50 } }];
    const fields = { name: `night ${index}`, labels: { suite: p50 < 900 ? "nightly" : "other" } };
    ids.push(
      await addMeasuredRun(service.store, { report: { ...MEASUREMENT.report, results } }, fields),
    );
  }
  await using tab = await openTab(service.url);
  const { page, waitForText } = tab;
  await page.goto(`${service.url}/#/runs?label=suite%3Dnightly`);
  await page.getByRole("link", { name: "Chart these runs" }).click();
  await page.getByLabel("Metric").selectOption("ttft_p50_ms");
  await page.reload();
  await waitForText("Latest 150 ms. 10 runs, 1 change detected.");
  await waitForText("Change for the worse");
  assert.match(
    await page.getByRole("group", { name: "Changes" }).textContent(),
    /night 6.*50% worse.*100 ms.*150 ms/,
  );

  const { width, height } = await page.locator(".u-over").boundingBox();
  await page.locator(".u-over").click({ position: { x: width * 0.35, y: height / 2 } });
  await page.getByRole("heading", { name: "night 3" }).waitFor();
  await page.goBack();
  await page.locator(".u-over").waitFor();
  await page.locator(".plot").press("End");
  await page.keyboard.press("Enter");
  await page.waitForURL(`**/runs/${ids[9]}`);

  await page.goto(`${service.url}/#/trend?label=suite%3Dother`);
  await waitForText("1 run, too few to detect a change.");
});

test("the API reference shows each route's curl command, body and token header", async () => {
  await using service = await startService();
  await using tab = await openTab(service.url, {
    permissions: ["clipboard-read", "clipboard-write"],
  });
  const { page } = tab;
  await page.goto(`${service.url}/#/api`);
  await page.locator("summary", { hasText: "POST/v1/preflight" }).click();
  await page.waitForURL("**/api?open=preflight");
  await page.reload();
  await page.getByRole("button", { name: "Copy" }).first().click();
  await tab.waitForText("Copied");
  const command = await page.evaluate("navigator.clipboard.readText()");
  assert.ok(command.startsWith(`curl "${service.url}/v1/preflight"`), command);
  assert.ok(command.includes('-H "Authorization: Bearer $RUNBIND_TOKEN"'), command);
  const body = await page.getByLabel("Example body").textContent();
  assert.equal((await service.post("/v1/preflight", body)).status, 200);
});
