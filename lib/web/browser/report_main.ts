import { decodeSignedReport, renderNotVerifiedNotice } from "./report/signature.ts";
import { renderDownloadButton } from "./report/downloads.ts";
import { renderReport } from "./report/report_view.ts";
import { createElement as h, setChildren } from "./ui/dom.ts";
import { mountLayout } from "./ui/layout.ts";
import * as ui from "./ui/components.ts";

async function renderEmbeddedReport(main: HTMLElement): Promise<void> {
  const text = document.getElementById("signed-report")?.textContent ?? "";
  try {
    const decoded = await decodeSignedReport(JSON.parse(text));
    const jsonButton = renderDownloadButton(decoded.report, "report.json", () => text);
    setChildren(main, renderReport(decoded, jsonButton));
    document.title = `${decoded.report.model} · runbind report`;
  } catch (error) {
    setChildren(main, ui.renderHeading("Benchmark report"), renderNotVerifiedNotice(error));
    document.title = "Not verified · runbind report";
  }
}

renderEmbeddedReport(mountLayout(h("span.muted", "Benchmark report")));
