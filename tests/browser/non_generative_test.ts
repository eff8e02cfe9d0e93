import { createWav, startBodyServer } from "../support/audio.ts";
import { sleep, startMockEngine } from "../support/mock_engine.ts";
import { startService } from "../support/service.ts";
import { assert, test } from "../support/test.ts";
import { openTab } from "./browser.ts";

test("the form runs embeddings and transcription, whose reports omit token latencies", async () => {
  const data = Array(3).fill({ embedding: [1] });
  await using engine = startBodyServer(() => ({ data, text: "a tone" }));
  await using service = await startService();
  await using tab = await openTab(service.url);
  const { page, waitForText } = tab;
  const getField = (label) => page.getByLabel(label, { exact: true }).first();
  for (
    const [api, expectedText] of [["embeddings", "items/s"], ["transcription", "Real-time factor"]]
  ) {
    await page.goto(`${service.url}/#/new`);
    await getField("API").selectOption(api);
    const values = {
      "Model": "m",
      "Base URL": engine.url,
      "Requests": "20",
      "Concurrency": "1, 2",
    };
    for (const [label, value] of Object.entries(values)) await getField(label).fill(value);
    if (api === "embeddings") await getField("Batch size").fill("3");
    else {
      const file = { name: "tone.wav", mimeType: "audio/wav", buffer: createWav(1) };
      await page.getByLabel("Upload audio files").setInputFiles(file);
      await waitForText("no timestamps");
    }
    await page.locator("button[type=submit]").click();
    await waitForText("Signature matches key");
    await waitForText(expectedText);
    const text = await page.locator("article.report").textContent();
    assert.deepEqual(text.match(/.{0,40}(TTFT|TPOT|ITL|[Tt]okens\/s).{0,20}/g), null);
  }
});

test("the live view of an embeddings run has no token charts", async () => {
  await using engine = await startMockEngine(async (reply) => {
    await sleep(50);
    reply.respond(200, { data: [{ embedding: [1] }] });
  });
  await using service = await startService();
  await using tab = await openTab(service.url);
  const { page } = tab;
  await page.goto(`${service.url}/#/new`);
  const getField = (label) => page.getByLabel(label, { exact: true }).first();
  await getField("API").selectOption("embeddings");
  const values = { "Model": "m", "Base URL": engine.url, "Requests": "1000", "Concurrency": "1" };
  for (const [label, value] of Object.entries(values)) await getField(label).fill(value);
  await page.locator("button[type=submit]").click();
  await tab.waitForText("Succeeded");
  for (const title of ["Cumulative output rate", "Cumulative mean time to first token"]) {
    await page.getByText(title).first().waitFor({ state: "hidden" });
  }
  assert(await page.getByText("Requests in flight").first().isVisible());
});
