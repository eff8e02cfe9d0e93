import { startMockEngine } from "../support/mock_engine.ts";
import { startService } from "../support/service.ts";
import { assert, test } from "../support/test.ts";
import { openTab } from "./browser.ts";

test("the form runs synthetic agents in steady state, and the report shows their sessions", async () => {
  await using engine = await startMockEngine();
  await using service = await startService();
  await using tab = await openTab(service.url);
  const { page } = tab;
  await page.goto(`${service.url}/#/new`);
  await page.locator("summary", { hasText: "Agents" }).click();
  const values = {
    "Model": "mock",
    "Base URL": engine.url,
    "Duration (s)": "1",
    "Input tokens": "32",
    "Output tokens": "4",
    "Turns per session": "3",
    "Think or tool time (ms)": "50",
    "Sub-agents per turn": "2",
    "Turns per sub-agent": "2",
    "Session id header": "X-Session-ID",
    "Concurrency": "2",
  };
  for (const [label, value] of Object.entries(values)) {
    await page.getByLabel(label, { exact: true }).last().fill(value);
  }
  await page.getByLabel("Steady state").check();
  await page.locator("button[type=submit]").last().click();
  await page.getByRole("group", { name: "Parent and child requests" }).getByText("Child").waitFor();
  assert.match(engine.posts.at(-1).headers["x-session-id"], /^[0-9a-f]{32}$/);
  await tab.assertNoOverflow();
});
