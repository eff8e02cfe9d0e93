import { createHash } from "node:crypto";
import { parseReportHtml } from "../../lib/reports/embedded_report.ts";
import { renderReportHtml } from "../../lib/web/report_html.ts";
import { assert, test } from "../support/test.ts";
import { createSyntheticReport } from "./synthetic_report.ts";

const signed = await createSyntheticReport({ model: "</script><!-- <b>" });
const html = await renderReportHtml(signed);
const extractBetween = (start: string, end: string) => html.split(start)[1].split(end)[0];

test("parseReportHtml returns the embedded signed report", () => {
  assert.deepEqual(JSON.parse(parseReportHtml(html).json), signed);
});

test("the policy allows only the embedded script and style", () => {
  const hashSource = (text: string) =>
    `'sha256-${createHash("sha256").update(text).digest("base64")}'`;
  assert.deepEqual(extractBetween('Policy" content="', '"').split("; ").sort(), [
    "base-uri 'none'",
    "default-src 'none'",
    "form-action 'none'",
    "img-src data:",
    "require-trusted-types-for 'script'",
    `script-src ${hashSource(extractBetween('<script type="module">', "</script>"))}`,
    `style-src ${hashSource(extractBetween("<style>", "</style>"))}`,
  ]);
});
