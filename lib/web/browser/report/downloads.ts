import { toCsv } from "../../../reports/exporters.ts";
import { formatDownloadName, type RunIdentity } from "../../../reports/file_names.ts";
import type { Report } from "../../../schema/report.ts";
import { createElement as h } from "../ui/dom.ts";

/** Renders a button that saves the result of `createText` as `suffix`, prefixed by the run's name. */
export function renderDownloadButton(
  run: RunIdentity,
  suffix: string,
  createText: () => string,
): HTMLElement {
  const saveFile = (): void => {
    const href = URL.createObjectURL(new Blob([createText()]));
    h("a", { href, download: formatDownloadName(run, suffix) }).click();
    URL.revokeObjectURL(href);
  };
  return h("button", { type: "button", click: saveFile }, suffix);
}

/** The file has the same bytes as the output of `runbind export`. */
export function renderCsvButton(report: Report, run: RunIdentity): HTMLElement {
  return renderDownloadButton(run, "steps.csv", () => toCsv(report));
}
