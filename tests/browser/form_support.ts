import { Buffer } from "node:buffer";
import { openTab } from "./browser.ts";

export async function openForm(service, query = {}) {
  const tab = await openTab(service.url);
  const { page } = tab;
  const getField = (label) => page.getByLabel(label, { exact: true }).last();
  await page.goto(`${service.url}/#/new?${new URLSearchParams(query)}`);
  return {
    ...tab,
    getField,
    async fillFields(values) {
      for (const [label, value] of Object.entries(values)) await getField(label).fill(value);
    },
    async waitForProblem(label, text) {
      const id = await getField(label).getAttribute("id");
      await page.locator(`[id="${id}-problem"]`).filter({ hasText: text }).waitFor();
    },
    uploadTrace: (name, content) =>
      page.getByLabel("Upload a trace").setInputFiles({
        name,
        mimeType: "text/plain",
        buffer: Buffer.from(content),
      }),
    /** Waits until the page has opened a run that completes, and returns the run's report. */
    async waitForReport() {
      await page.waitForURL(/#\/runs\//);
      const id = page.url().split("/").at(-1);
      await service.waitForState(id, "completed");
      return (await service.get(`/v1/runs/${id}/report`)).json.report;
    },
  };
}

export function createQuery(engine, otherValues = {}) {
  return {
    "subject.model_id": "m",
    "engines.0.endpoint": engine.url,
    "workload.requests": "4",
    ...otherValues,
  };
}
