import { startMockEngine } from "../support/mock_engine.ts";
import { startService } from "../support/service.ts";
import { assert, test } from "../support/test.ts";
import { openTab } from "./browser.ts";

test("the form sends an engine's settings and a mix, and the report lists the models", async () => {
  await using engine = await startMockEngine();
  await using service = await startService();
  await using tab = await openTab(service.url);
  const { page, waitForText, clickButton } = tab;
  await page.goto(`${service.url}/#/new`);
  for (const title of ["Settings of this engine", "Prompts and request", "Limits and output"]) {
    await page.getByText(title).click();
  }
  const values = {
    "Base URL": engine.url,
    "Model mix": "base=1, lora",
    "Token budget": "100000",
    "Input tokens": "8",
    "Output tokens": "2",
    "Headers": '{"api-key": "hunter2"}',
    "Extra fields": '{"temperature"',
  };
  for (const [label, value] of Object.entries(values)) {
    await page.getByLabel(label, { exact: true }).fill(value);
  }
  await clickButton("Preflight");
  await waitForText("This field is not valid JSON");
  await page.getByLabel("Extra fields", { exact: true }).fill('{"temperature": null}');
  await page.getByLabel("Limit field", { exact: true }).selectOption("max_completion_tokens");
  await page.locator("button[type=submit]").click();
  await waitForText("By model");
  await page.getByRole("cell", { name: "lora", exact: true }).waitFor();
  const { body, headers } = engine.posts.at(-1);
  assert.deepEqual(
    [body.temperature, body.max_completion_tokens, headers["api-key"]],
    [undefined, 2, "hunter2"],
  );
});
