// Views render asynchronously, after the browser would have restored the scroll position.

interface ViewportState {
  scrollY: number;
  /** The first visible table row, which keeps its offset if rows are added above it. */
  anchor?: { selector: string; top: number };
  focusSelector?: string;
}

const STORAGE_PREFIX = "runbind-viewport:";

history.scrollRestoration = "manual";

/** Returns a selector that finds the element's counterpart when the view is rendered again. */
function createSelector(element: Element): string | undefined {
  const name = ["id", "href", "aria-label"].find((name) => element.hasAttribute(name));
  return name && `main ${element.localName}[${name}="${CSS.escape(element.getAttribute(name)!)}"]`;
}

/** Stores the scroll position and the focused element for the lifetime of the tab. */
export function saveViewportState(key: string): void {
  const link = scrollY > 0 && [...document.querySelectorAll(".run-table a.row-link")]
    .find((link) => link.getBoundingClientRect().top >= 0);
  const state: ViewportState = {
    scrollY,
    anchor: link
      ? { selector: createSelector(link)!, top: link.getBoundingClientRect().top }
      : undefined,
    focusSelector: createSelector(document.activeElement ?? document.body),
  };
  sessionStorage.setItem(STORAGE_PREFIX + key, JSON.stringify(state));
}

/** Restores the state that was saved under `key`, or scrolls to the top if there is none. */
export function restoreViewportState(key: string): void {
  const json = sessionStorage.getItem(STORAGE_PREFIX + key);
  if (!json) return scrollTo(0, 0);
  const { scrollY, anchor, focusSelector }: ViewportState = JSON.parse(json);
  if (focusSelector) {
    document.querySelector<HTMLElement>(focusSelector)?.focus({ preventScroll: true });
  }
  // Observers run in the order of their creation, so tables have selected their layouts by then.
  const observer = new ResizeObserver(() => {
    observer.disconnect();
    const link = anchor && document.querySelector(anchor.selector);
    if (link) scrollBy(0, link.getBoundingClientRect().top - anchor.top);
    else scrollTo(0, scrollY);
  });
  observer.observe(document.body);
}

/** Returns an id of the current history entry, which is stable across Back, Forward and reload. */
export function getHistoryEntryId(): string {
  if (!history.state?.entryId) history.replaceState({ entryId: `${Math.random()}` }, "");
  return history.state.entryId;
}
