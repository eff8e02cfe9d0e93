import { renderCompareView } from "./page/compare_view.ts";
import { handleFileDrop, renderErrorNotice } from "./page/controls.ts";
import { renderNewRunView } from "./page/new_run_view.ts";
import { renderApiReferenceView } from "./page/api_reference_view.ts";
import { createUrlState, parseRoute, type View } from "./page/router.ts";
import { renderRunView } from "./page/run_view.ts";
import { renderRunListView } from "./page/run_list_view.ts";
import { getListUrl } from "./page/run_links.ts";
import { renderTrendView } from "./page/trend_view.ts";
import { openVerifyView, renderVerifyView } from "./page/verify_view.ts";
import {
  getHistoryEntryId,
  restoreViewportState,
  saveViewportState,
} from "./page/viewport_state.ts";
import { type Child, createElement as h, setChildren } from "./ui/dom.ts";
import { mountLayout } from "./ui/layout.ts";
import * as ui from "./ui/components.ts";

const VIEWS = new Map<string, View>([
  ["", renderRunListView],
  ["runs", renderRunView],
  ["compare", renderCompareView],
  ["trend", renderTrendView],
  ["new", renderNewRunView],
  ["verify", renderVerifyView],
  ["api", renderApiReferenceView],
]);

const navLinks = Object.entries({
  "": "Runs",
  trend: "Trend",
  new: "New run",
  verify: "Verify",
  api: "API",
})
  .map(([name, label]) => h("a", { href: `#/${name}` }, label));
const main = mountLayout(h("nav", navLinks));
let viewController = new AbortController();
/** Returns the key of the rendered view's viewport state; undefined while a view is loading. */
let getViewportKey: (() => string) | undefined;

function saveViewport(): void {
  if (getViewportKey) saveViewportState(getViewportKey());
}

function renderLoadError(error: unknown): Child {
  return [
    ui.renderHeading("Error", null, [
      h("button", { click: renderRoute }, "Retry"),
      h("a.button", { href: "#/" }, "All runs"),
    ]),
    renderErrorNotice("Failed to load the page", error),
  ];
}

async function renderRoute(): Promise<void> {
  saveViewport();
  getViewportKey = undefined;
  viewController.abort();
  const { signal } = viewController = new AbortController();
  const { name, argument } = parseRoute(location.hash);
  const entryId = getHistoryEntryId();
  navLinks[0].href = name === "" ? "#/" : getListUrl();
  const activeLink = navLinks.find(({ hash }) => hash === `#/${name}`) ?? navLinks[0];
  for (const link of navLinks) link.ariaCurrent = link === activeLink ? "page" : null;
  setChildren(main, h("div.loading", h("p.empty", "Loading…")));

  let content: Child;
  try {
    if (!VIEWS.has(name)) throw new Error("page not found");
    content = await VIEWS.get(name)!(argument, signal, createUrlState(signal));
  } catch (error) {
    content = renderLoadError(error);
  }
  if (signal.aborted) return;
  setChildren(main, content).focus({ preventScroll: true });
  document.title = `${main.querySelector("h1")?.textContent} · runbind`;
  // The list is also restored when it is opened through the navigation bar.
  getViewportKey = name === "" ? getListUrl : () => entryId;
  restoreViewportState(getViewportKey());
}

// By default a browser navigates to a dropped file.
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => handleFileDrop(event, openVerifyView));
addEventListener("pagehide", saveViewport);
addEventListener("hashchange", renderRoute);
renderRoute();
