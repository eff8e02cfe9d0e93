import { startMockEngine } from "../support/mock_engine.ts";
import { createSmallTrace, startEngine, startService } from "../support/service.ts";
import { assert, test } from "../support/test.ts";
import { MARKUP, openTab } from "./browser.ts";

const TOKEN = "a-token-for-tests";

async function fillForm({ page }, values: Record<string, string>) {
  for (const [label, value] of Object.entries(values)) {
    await page.getByLabel(label, { exact: true }).last().fill(value);
  }
}

/** Returns the validation error that a field's `aria-describedby` refers to. */
function getFieldError({ page }, label: string) {
  return page.getByLabel(label, { exact: true }).last().evaluate((field) =>
    field.ownerDocument.getElementById(field.getAttribute("aria-describedby").split(" ")[0])
      .textContent
  );
}

async function dropFile({ page }, name: string, text: string) {
  const dataTransfer = await page.evaluateHandle(([name, text]) => {
    const transfer = new DataTransfer();
    transfer.items.add(new File([text], name));
    return transfer;
  }, [name, text]);
  await page.dispatchEvent("h1", "drop", { dataTransfer });
}

test("the demo runs after the token is entered, and its report can be downloaded", async () => {
  await using service = await startService({ env: { RUNBIND_TOKEN: TOKEN } });
  await using tab = await openTab(service.url);
  const { page, waitForText, clickButton } = tab;
  await page.goto(service.url);
  tab.expectErrorStatus(401);
  await page.getByLabel("Bearer token").fill("wrong");
  await page.keyboard.press("Enter");
  await waitForText("Invalid token.");
  await page.getByLabel("Bearer token").fill(TOKEN);
  await page.keyboard.press("Enter");
  await waitForText("No runs yet");

  await clickButton("Run the demo");
  await waitForText(/^Step \d+ of \d+: measuring /);
  await page.locator("canvas").first().waitFor();
  await waitForText("Signature matches key");
  await waitForText("do not represent a real model or GPU");

  const download = page.waitForEvent("download");
  await clickButton("report.html");
  const downloadedHtml = Deno.readTextFileSync(await (await download).path());
  page.once("dialog", (dialog) => dialog.accept());
  await clickButton("Delete");
  await waitForText("No runs yet");
  await tab.openFile(downloadedHtml);
  await waitForText((await service.get("/v1/keys")).json.keys[0].kid);
});

test("the form displays validation errors at their fields, and copies the request as curl", async () => {
  await using engine = startEngine();
  await using service = await startService();
  await using tab = await openTab(service.url, {
    permissions: ["clipboard-read", "clipboard-write"],
  });
  const { page, waitForText, clickButton } = tab;
  await page.goto(`${service.url}/#/new`);
  await fillForm(tab, { "Base URL": "gpu", "Input tokens": "0.5", "Concurrency": "1, 0" });
  tab.expectErrorStatus(400);
  await clickButton("Preflight");
  await waitForText("See the marked fields.");
  assert.match(await getFieldError(tab, "Model"), /is required/);
  assert.match(await getFieldError(tab, "Base URL"), /http:\/\/ or https:\/\//);
  assert.match(await getFieldError(tab, "Input tokens"), /integer/);
  assert.match(await getFieldError(tab, "Concurrency"), /integer from 1/);

  await fillForm(tab, {
    "Model": "m",
    "Base URL": engine.url,
    "Input tokens": "8",
    "Concurrency": "1, 2",
  });
  await clickButton("Add an engine");
  await fillForm(tab, { "Name": "a", "Base URL": engine.url, "API key": "sk-secret" });
  await clickButton("Preflight");
  await waitForText("is the name of two engines");
  await fillForm(tab, { "Name": "b" });
  await clickButton("Preflight");
  await waitForText("400 requests in 4 steps");
  assert.equal(await page.locator("[aria-invalid]").count(), 0);

  await clickButton("Copy as curl");
  await waitForText("Copied.");
  const command = await page.evaluate("navigator.clipboard.readText()");
  assert.doesNotMatch(command, /sk-secret/);
  const body = command.split("--data-binary ")[1].slice(1, -1);
  assert.equal((await service.post("/v1/preflight", body)).json.requests, 400);
  assert.deepEqual(engine.requests, []);
});

test("a log with unknown fields is read once its columns are mapped", async () => {
  await using engine = startEngine();
  await using service = await startService();
  await using tab = await openTab(service.url);
  await tab.page.goto(`${service.url}/#/new`);
  await tab.page.getByLabel("Request source").selectOption("trace");
  tab.expectErrorStatus(400);
  await dropFile(tab, "log.csv", "ts,n_in,n_out\n1700000000,20,2\n1700000000.1,30,2\n");
  const mapping = "time=ts,input_tokens=n_in,output_tokens=n_out";
  await tab.waitForText(`"Column mapping" to "${mapping}"`);
  await tab.page.getByLabel("Column mapping").fill(mapping);
  await tab.page.getByLabel("Column mapping").blur();
  await tab.waitForText("Input tokens50");
  await fillForm(tab, { "Model": "m", "Base URL": engine.url });
  await tab.clickButton("Start run");
  await tab.waitForText(`olumns of the trace: ${mapping}`);
});

test("an uploaded trace shows statistics, and its run can be monitored and cancelled", async () => {
  await using engine = startEngine();
  await using service = await startService();
  await using tab = await openTab(service.url);
  const { page, waitForText, clickButton } = tab;
  await page.goto(`${service.url}/#/new`);
  await page.getByLabel("Request source").selectOption("trace");
  tab.expectErrorStatus(400);
  await page.getByLabel("Upload a trace").setInputFiles(tab.writeFile("notes.txt", "{not a trace"));
  await waitForText("Failed to upload notes.txt.");
  await clickButton("Start run");
  await waitForText("select or upload a trace");

  await dropFile(tab, "trace.jsonl", createSmallTrace(30));
  await waitForText("Input tokens240");
  await waitForText("Duration0.29 s");
  await page.locator("canvas").nth(2).waitFor();

  engine.hold(11);
  await fillForm(tab, { "Model": "m", "Base URL": engine.url });
  // End the first event stream immediately, as a proxy might.
  await page.route("**/events", (route) => route.fulfill({ body: "" }), { times: 1 });
  await page.keyboard.press("Enter");
  await waitForText("Connection to the service lost");
  await waitForText("measuring engine a at 1× trace speed");
  await clickButton("Cancel run");
  await waitForText("the run was cancelled");
  assert.equal((await service.get("/v1/runs")).json.runs[0].state, "cancelled");
});

test("markup in a model name or an engine error is rendered as text", async () => {
  await using engine = startEngine(({ method }) =>
    method === "POST" ? Response.json({ error: { message: MARKUP } }, { status: 500 }) : undefined
  );
  await using service = await startService();
  const manifest = engine.createManifest({}, { subject: { model_id: MARKUP } });
  const { headers } = await service.post("/v1/runs?wait=true", { manifest });
  await using tab = await openTab(service.url);
  await tab.page.goto(service.url);
  await tab.page.getByRole("link", { name: MARKUP }).click();
  for (const path of [undefined, `${headers.get("location")}/report.html`]) {
    if (path) await tab.page.goto(service.url + path);
    assert.ok(
      (await tab.page.getByRole("region", { name: "Failures" }).textContent()).includes(MARKUP),
    );
    assert.equal(await tab.page.locator("h1").textContent(), MARKUP);
    assert.equal(await tab.page.locator("#injected, main img").count(), 0);
  }
});

test("the API reference lists every route, and every view fits a 320 px viewport", async () => {
  await using service = await startService();
  await using tab = await openTab(service.url, { viewport: { width: 320, height: 700 } });
  const { page, waitForText } = tab;
  await page.goto(`${service.url}/#/api`);
  await page.locator("summary", { hasText: "POST/v1/preflight" }).press("Enter");
  await page.locator("summary", { hasText: "RunRequest" }).press("Enter");
  await waitForText("api_keys");
  const { paths } = (await service.get("/openapi.json")).json;
  assert.equal(
    await page.locator(".operations > details").count(),
    Object.values(paths).flatMap(Object.keys).length,
  );
  await tab.assertNoOverflow();

  tab.expectErrorStatus(404);
  for (
    const [hash, text] of [
      ["new", "Add an engine"],
      ["verify", "Choose files"],
      ["trend", "No matching runs"],
      ["runs/20260101-000000-00000000", "Failed to load the page."],
      ["nowhere", "Page not found."],
      ["", "No runs yet"],
    ]
  ) {
    await page.goto(`${service.url}/#/${hash}`);
    await waitForText(text);
    await tab.assertNoOverflow();
  }
});

test("advice for an unreachable engine names the form's field, not a flag", async () => {
  const engine = await startMockEngine();
  await engine.close();
  await using service = await startService();
  await using tab = await openTab(service.url);
  await tab.page.goto(`${service.url}/#/new`);
  await fillForm(tab, { "Model": "m", "Base URL": engine.url });
  await tab.clickButton("Start run");
  await tab.clickButton("Start anyway");
  await tab.waitForText(/check "Base URL"/i);
  assert.doesNotMatch(await tab.page.locator(".notice").first().textContent(), /--url/);
});
