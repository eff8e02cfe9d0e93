// `deno task viewer`: bundles the web page and the report viewer into generated/, and adds the
// viewer's digest to released_viewers.json. With `--check` it only compares those files.
import { createHash } from "node:crypto";
import { stop } from "esbuild";
import RELEASED_VIEWERS from "../lib/reports/released_viewers.json" with { type: "json" };
import { hashViewer } from "../lib/reports/viewers.ts";
import { VERSION } from "../lib/util/version.ts";
import { createContentSecurityPolicy } from "../lib/web/content_security_policy.ts";
import { createBundle } from "./bundle.ts";

function formatHashSource(text: string): string {
  return `'sha256-${createHash("sha256").update(text).digest("base64")}'`;
}

const [pageScript, pageStyle, script, style] = await Promise.all(
  ["page_main.ts", "page.css", "report_main.ts", "report.css"].map(createBundle),
).finally(stop);
const policy = createContentSecurityPolicy({
  "script-src": formatHashSource(script),
  "style-src": formatHashSource(style),
});
const viewer = { policy, script, style };
const releasedViewers: Record<string, string> = { ...RELEASED_VIEWERS };
releasedViewers[await hashViewer(viewer)] ??= VERSION;

// JSON modules load on every supported runtime and from a URL; text imports fail on Deno 2.5.
const outputs = {
  "generated/page.json": { script: pageScript, style: pageStyle },
  "generated/viewer.json": viewer,
  "lib/reports/released_viewers.json": releasedViewers,
};
for (const [path, value] of Object.entries(outputs)) {
  const url = new URL(`../${path}`, import.meta.url);
  const text = `${JSON.stringify(value, null, 2)}\n`;
  if (!Deno.args.includes("--check")) await Deno.writeTextFile(url, text);
  else if (text !== await Deno.readTextFile(url)) {
    console.error(`${path} is out of date: run \`deno task viewer\` and commit the result`);
    Deno.exitCode = 1;
  }
}
