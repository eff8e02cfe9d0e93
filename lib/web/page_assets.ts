import { createContentSecurityPolicy } from "./content_security_policy.ts";

export interface PageAsset {
  type: string;
  text: string;
}

export const PAGE_HEADERS: Record<string, string> = {
  "Content-Security-Policy": createContentSecurityPolicy({
    "script-src": "'self'",
    "style-src": "'self'",
    "connect-src": "'self'",
    "frame-ancestors": "'none'",
  }),
  "X-Content-Type-Options": "nosniff",
  "Referrer-Policy": "same-origin",
  "Cache-Control": "no-cache",
};

// URLs are relative, here and in the script, so that a reverse proxy can add a path prefix.
const INDEX_HTML = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>runbind</title>
<link rel="stylesheet" href="assets/page.css">
<script type="module" src="assets/page.js"></script>
<noscript>This page requires JavaScript. The API is described at openapi.json.</noscript>
</html>
`;

/** Returns index.html, page.js or page.css, or undefined for any other `name`. */
export async function loadPageAsset(name: string): Promise<PageAsset | undefined> {
  const { default: page } = await import("../../generated/page.json", { with: { type: "json" } });
  return new Map([
    ["index.html", { type: "text/html; charset=utf-8", text: INDEX_HTML }],
    ["page.js", { type: "text/javascript; charset=utf-8", text: page.script }],
    ["page.css", { type: "text/css; charset=utf-8", text: page.style }],
  ]).get(name);
}
