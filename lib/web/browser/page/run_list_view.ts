// The query of this view holds the filters, the page and the selection.
import { MAX_PAGE_SIZE, type RunPage } from "../../../schema/api.ts";
import type { Run } from "../../../schema/run.ts";
import { formatCountWithNoun } from "../../../util/format.ts";
import { type Child, createElement as h, setChildren } from "../ui/dom.ts";
import * as ui from "../ui/components.ts";
import { fetchJson } from "./api_client.ts";
import { createActionButton, renderErrorNotice, startRun } from "./controls.ts";
import { createSignalSequence, isTransientError, startPolling } from "./polling.ts";
import { formatUrl, type UrlState } from "./router.ts";
import { listLabels } from "./run_badges.ts";
import { createRunFilters, STATUS_FILTERS } from "./run_filters.ts";
import { saveListUrl } from "./run_links.ts";
import { createSelectionBar } from "./run_selection.ts";
import { createRunTable } from "./run_table.ts";

const PAGE_SIZE = 50;

function renderEmptyState(isFiltered: boolean): HTMLElement {
  const demoHint = "The demo benchmarks two simulated engines in a few seconds, and needs no GPU.";
  return isFiltered
    ? h("div.empty.large", h("h2", "No matching runs"), h("p", "Change or clear the filters."))
    : h("div.empty.large", h("h2", "No runs yet"), h("p", demoHint));
}

export async function renderRunListView(
  _argument: string,
  signal: AbortSignal,
  url: UrlState,
): Promise<Child> {
  const selectedIds = new Set(url.query.getAll("selected"));
  /** The cursor of each page after the first, up to the displayed one. */
  let cursors = url.query.getAll("cursor");
  let pageSize = Number(url.query.get("limit")) || PAGE_SIZE;
  let page: RunPage | undefined;
  const createLoadSignal = createSignalSequence(signal);
  const [status, loadStatus, emptyState] = [h("div"), h("div"), h("div")];
  const [countText, trendLink] = [h("span.footnote"), h("a.button", "Chart these runs")];

  const saveState = (): void => {
    const query = filters.getQuery();
    trendLink.href = formatUrl("#/trend", query);
    for (const cursor of cursors) query.append("cursor", cursor);
    if (pageSize !== PAGE_SIZE) query.set("limit", String(pageSize));
    for (const id of selectedIds) query.append("selected", id);
    url.replaceQuery(query);
    if (!signal.aborted) saveListUrl(query);
  };
  const showPage = (): void => {
    const isFiltered = filters.getQuery().size > 0;
    const runs = page?.runs ?? [];
    table.update(runs);
    selectionBar.update(runs);
    filters.suggestLabels(runs.flatMap(listLabels));
    table.element.hidden = pager.hidden = runs.length === 0;
    filters.element.hidden = page?.total === 0 && !isFiltered;
    setChildren(emptyState, page?.total === 0 && renderEmptyState(isFiltered));
    newerButton.hidden = cursors.length === 0;
    olderButton.hidden = !page?.next;
    const total = formatCountWithNoun(page?.total ?? 0, isFiltered ? "matching run" : "run");
    setChildren(countText, total, cursors.length > 0 && `, page ${cursors.length + 1}`);
    saveState();
  };

  const fetchPage = async (loadSignal: AbortSignal): Promise<RunPage> => {
    const query = filters.getQuery();
    query.set("limit", String(pageSize));
    if (cursors.length > 0) query.set("cursor", cursors.at(-1)!);
    const result = await fetchJson<RunPage>(formatUrl("v1/runs", query), { signal: loadSignal });
    loadSignal.throwIfAborted();
    if (result.runs.length > 0 || cursors.length === 0) return result;
    // Every run of this page was deleted.
    cursors.pop();
    return fetchPage(loadSignal);
  };
  /** With `isRefresh`, the displayed rows stay if the service is unavailable or has new runs. */
  const loadPage = async (loadSignal: AbortSignal, isRefresh = false): Promise<void> => {
    try {
      let result = await fetchPage(loadSignal);
      const addedCount = isRefresh && page ? result.total - page.total : 0;
      if (addedCount > 0 && result.next && cursors.length === 0) {
        pageSize = Math.min(MAX_PAGE_SIZE, pageSize + addedCount);
        result = await fetchPage(loadSignal);
      }
      page = result;
      setChildren(loadStatus);
    } catch (error) {
      if (loadSignal.aborted) return;
      const isStale = isRefresh && isTransientError(error) && page !== undefined;
      if (!isStale) page = undefined;
      const notice = isStale
        ? ui.renderNotice("warning", "Connection to the service lost.", " Reconnecting…")
        : renderErrorNotice("Failed to list the runs", error);
      if (!notice.isEqualNode(loadStatus.firstChild)) setChildren(loadStatus, notice);
    }
    showPage();
  };

  let pendingLoad: Promise<void> | undefined;
  const startLoad = (isRefresh = false): Promise<void> => {
    const load = pendingLoad = loadPage(createLoadSignal(), isRefresh).finally(() => {
      if (pendingLoad === load) pendingLoad = undefined;
    });
    return load;
  };
  const openPage = (pageCursors: string[]): Promise<void> => {
    [cursors, pageSize] = [pageCursors, PAGE_SIZE];
    saveState();
    return startLoad();
  };
  const createPagerButton = (label: string, getCursors: () => string[]): HTMLElement =>
    createActionButton(label, status, () => openPage(getCursors()).then(() => scrollTo(0, 0)));

  const filters = createRunFilters(url.query, STATUS_FILTERS, () => openPage([]));
  const table = createRunTable({
    selection: { keys: selectedIds, getLabel: ({ id }: Run) => `Select ${id}`, onChange: showPage },
  });
  const selectionBar = createSelectionBar(selectedIds, showPage, () => startLoad());
  const newerButton = createPagerButton("Newer runs", () => cursors.slice(0, -1));
  const olderButton = createPagerButton("Older runs", () => [...cursors, page!.next!]);
  const pager = h("div.actions.footer", countText, newerButton, olderButton);

  await startLoad();
  startPolling(signal, () => pendingLoad ?? startLoad(true));
  const actions = [
    trendLink,
    createActionButton("Run the demo", status, () => startRun("v1/demo")),
    h("a.button.primary", { href: "#/new" }, "New run"),
  ];
  return [
    ui.renderHeading("Runs", null, actions),
    status,
    filters.element,
    loadStatus,
    emptyState,
    table.element,
    pager,
    selectionBar.element,
  ];
}
