import { exportPublicKeyPem, generateKeyPem } from "../../lib/signing/keys.ts";
import { signReport } from "../../lib/signing/sign_report.ts";
import { renderReportHtml } from "../../lib/web/report_html.ts";
import { startService } from "../support/service.ts";
import { createMeasurement } from "../support/stored_runs.ts";
import { assert, test } from "../support/test.ts";
import { SIGNING_KEY } from "../web/synthetic_report.ts";
import { openTab } from "./browser.ts";

const [FIRST, SECOND] = [await createMeasurement(), await createMeasurement()];
const FOREIGN_PEM = exportPublicKeyPem(SIGNING_KEY.publicKey);
const FOREIGN_REPORT = JSON.stringify(await signReport(SECOND.report, SIGNING_KEY));

async function openPage(service, hash: string) {
  const tab = await openTab(service.url);
  const { page } = tab;
  await page.goto(`${service.url}/${hash}`);
  const signed = await signReport(FIRST.report, await service.store.getSigningKey());
  return {
    ...tab,
    signed,
    ownReport: JSON.stringify(signed),
    async dropFiles(files: Record<string, string>) {
      const dataTransfer = await page.evaluateHandle((files) => {
        const transfer = new DataTransfer();
        for (const [name, text] of Object.entries(files)) {
          transfer.items.add(new File([text], name));
        }
        return transfer;
      }, files);
      await page.dispatchEvent("h1", "drop", { dataTransfer });
    },
    /** `expected` holds the status of each input, in the order of display. */
    async assertOutcome(severity: string, expected: Record<string, string>) {
      const notice = page.getByRole("status").locator(".notice");
      assert.equal(await notice.getAttribute("class"), `notice ${severity}`);
      const texts = await page.locator(".outcomes .actions > :is(strong, .badge)")
        .allTextContents();
      assert.deepEqual(texts, Object.entries(expected).flat());
    },
  };
}

test("a key or results file applies at once, and does not affect the next report", async () => {
  await using service = await startService();
  await using tab = await openPage(service, "#/verify");
  const { page, dropFiles, assertOutcome, ownReport } = tab;
  const keyField = page.getByRole("textbox", { name: "Public key" });
  tab.expectErrorStatus(422);
  await dropFiles({ "foreign.json": FOREIGN_REPORT });
  await assertOutcome("error", { "foreign.json": "Not verified" });
  await tab.waitForText("signing key is not trusted");
  assert.equal(await page.locator(".tile").count(), 0);

  // `insertText` is a paste that leaves the focus in the field.
  await keyField.focus();
  await page.keyboard.insertText(FOREIGN_PEM);
  await assertOutcome("success", { "foreign.json": "Verified", "the pasted key": "Used" });
  await dropFiles({ "other.jsonl": FIRST.resultsText });
  await tab.waitForText("belongs to another run");
  await dropFiles({ "results.jsonl": SECOND.resultsText });
  await tab.waitForText("results, metrics");
  await tab.waitForText("Median TTFT was");

  await dropFiles({ "own.json": ownReport });
  await assertOutcome("success", { "own.json": "Verified" });
  assert.equal(await keyField.inputValue(), "");

  // A supplied key replaces the service's keys.
  tab.expectErrorStatus(422);
  await keyField.fill(FOREIGN_PEM);
  await assertOutcome("error", { "own.json": "Not verified", "the pasted key": "Not verified" });
  await keyField.fill(await generateKeyPem());
  await assertOutcome("error", { "own.json": "Not checked", "the pasted key": "Not verified" });
  await tab.waitForText("This is a private key. It was not sent");

  // The response for the good report arrives after the one for the edited report.
  const [requested, release, finished] = [1, 2, 3].map(() => Promise.withResolvers<void>());
  await page.route("**/verify", async (route) => {
    const response = await route.fetch();
    requested.resolve();
    await release.promise;
    finished.resolve(route.fulfill({ response }));
  }, { times: 1 });
  await dropFiles({ "slow.json": ownReport });
  await requested.promise;
  tab.expectErrorStatus(422);
  await dropFiles({ "edited.json": ownReport.replace('"ok":1', '"ok":5') });
  await tab.waitForText("differs from the signed one");
  release.resolve();
  await finished.promise;
  // The page receives this response after the delayed one.
  await page.evaluate("fetch('healthz').then((response) => response.text())");
  await assertOutcome("error", { "edited.json": "Not verified" });
});

test("files dropped together are matched, and the heading has the worst result", async () => {
  await using service = await startService();
  await using tab = await openPage(service, "#/");
  const { page, dropFiles, assertOutcome, ownReport } = tab;
  const html = await renderReportHtml(tab.signed);
  await dropFiles({
    "b.jsonl": SECOND.resultsText,
    "a.html": html,
    "signer.pub": FOREIGN_PEM.replaceAll("\n", "\r\n"),
    "b.json": FOREIGN_REPORT,
    "a.txt": FIRST.resultsText,
  });
  await assertOutcome("success", {
    "a.html": "Verified",
    "b.json": "Verified",
    "b.jsonl": "Verified",
    "signer.pub": "Used",
    "a.txt": "Verified",
  });
  await tab.waitForText("Checked against this service's key and a.txt.");
  await tab.waitForText("Checked against signer.pub and b.jsonl.");
  await page.getByRole("button", { name: "Show report" }).last().click();
  await tab.waitForText("Median TTFT was");

  tab.expectErrorStatus(422);
  const editedHtml = html.replace('<script type="module">', "$&void 0;");
  await page.getByLabel("Choose files").setInputFiles(
    [tab.writeFile("good.json", ownReport), tab.writeFile("edited.html", editedHtml)],
  );
  await assertOutcome("error", { "good.json": "Verified", "edited.html": "Not verified" });
  await tab.waitForText("1 of 2 reports verified.");
  await tab.waitForText("matches no known release");

  tab.expectErrorStatus(503);
  await page.route("**/verify", (route) => route.fulfill({ status: 503 }), { times: 1 });
  await dropFiles({ "first.json": ownReport, "second.json": ownReport });
  await assertOutcome("warning", { "first.json": "Not checked", "second.json": "Verified" });

  await tab.clickButton("Clear");
  await dropFiles({ "results.jsonl": FIRST.resultsText });
  await assertOutcome("warning", { "results.jsonl": "Not checked" });
});
