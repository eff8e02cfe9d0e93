import { computeSha256Hex } from "../declared/support.ts";
import { startEngine, startService } from "../support/service.ts";
import { assert, test } from "../support/test.ts";
import { createQuery, openForm } from "./form_support.ts";

test("the form estimates a search, reads a dropped tokenizer, and runs a pasted declaration", async () => {
  await using vllm = startEngine();
  await using sglang = startEngine();
  await using service = await startService();
  const search = { "search": "{}", "slo.ttft_ms": "100", "workload.duration_seconds": "20" };
  await using form = await openForm(
    service,
    createQuery(vllm, { ...search, "workload.requests": "", "load.rate": "2" }),
  );
  const { page, getField, clickButton } = form;
  await clickButton("Preflight");
  await form.waitForText(/^20 s for the first stepup to .* if the capacity is/);

  await page.getByText("Prompts and request fields").click();
  const dataTransfer = await page.evaluateHandle(() => {
    const transfer = new DataTransfer();
    transfer.items.add(new File(["{}"], "tokenizer.json"));
    return transfer;
  });
  await getField("Tokenizer files").dispatchEvent("drop", { dataTransfer });
  await form.waitForText("A tokenizer is selected.");

  const prompt = "Two\nlines\n";
  const urls = { vllm: vllm.url, sglang: sglang.url };
  const declaration = JSON.parse(
    Deno.readTextFileSync(new URL("../../examples/declared/comparison.json", import.meta.url)),
  );
  Object.assign(declaration.workload, { runs: 2, prompt_sha256: computeSha256Hex(prompt) });
  for (const [name, url] of Object.entries(urls)) {
    declaration.engines[name].endpoint_sha256 = computeSha256Hex(url);
  }
  await page.getByText("Manifest editor").click();
  await form.fillFields({ "Manifest JSON": JSON.stringify(declaration) });
  assert.deepEqual(
    await page.locator("legend:visible").allTextContents(),
    ["Engines", "History (optional)"],
  );
  await clickButton("Start run");
  await form.waitForProblem("Declared URL", "is required");
  const urlFields = page.getByLabel("Declared URL");
  await urlFields.first().fill(vllm.url);
  await form.fillFields({ "Declared URL": sglang.url, "Declared prompt": prompt });
  await clickButton("Start run");
  await form.waitForReport();
  assert.equal(JSON.parse(sglang.getPostRequests().at(-1).body).prompt, prompt);

  await page.getByRole("link", { name: "Run again" }).click();
  await form.waitForText("Not saved; enter it again.");
  assert.deepEqual(
    await urlFields.evaluateAll((fields) => fields.map(({ value }) => value)),
    Object.values(urls),
  );
});
