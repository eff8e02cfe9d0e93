import { embedReport } from "../reports/embedded_report.ts";
import type { SignedReport } from "../schema/report.ts";

/** Returns a standalone HTML document with the signed report and the viewer that renders it. */
export async function renderReportHtml(signed: SignedReport): Promise<string> {
  const viewer = await import("../../generated/viewer.json", { with: { type: "json" } });
  return embedReport({ ...viewer.default, json: JSON.stringify(signed) });
}
