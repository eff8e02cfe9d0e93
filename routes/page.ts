import { Hono } from "hono";
import { loadPageAsset, PAGE_HEADERS } from "../lib/web/page_assets.ts";

/** Serves the web page. The assets contain no data, so they require no token. */
export function createPageRoutes(): Hono {
  return new Hono().on("GET", ["/", "/assets/:name"], async (context) => {
    const asset = await loadPageAsset(context.req.param("name") ?? "index.html");
    if (!asset) return context.notFound();
    return context.body(asset.text, 200, { ...PAGE_HEADERS, "Content-Type": asset.type });
  });
}
