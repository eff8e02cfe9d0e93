// A browser lays out the printed page without running observers, so a chart or table that measures
// its container would keep its size on screen. During printing, the `printing` class gives the
// document the paper's width and colors, and each observed element is laid out again.

const layoutCallbacks = new WeakMap<Element, () => void>();
let collapsedDetails: HTMLDetailsElement[] = [];

function updateLayouts(): void {
  for (const element of document.querySelectorAll("[data-measured]")) {
    layoutCallbacks.get(element)?.();
  }
}

/** Calls `updateLayout` when the width of `element` or the theme changes, and around printing. */
export function watchLayout(element: HTMLElement, updateLayout: () => void): void {
  let width = 0;
  element.dataset.measured = "";
  layoutCallbacks.set(element, updateLayout);
  new ResizeObserver(() => {
    if (width !== (width = element.clientWidth)) updateLayout();
  }).observe(element);
}

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", updateLayouts);

addEventListener("beforeprint", () => {
  document.documentElement.classList.add("printing");
  // A reader cannot expand a table on paper. One that is nested deeper prints only if it is open.
  collapsedDetails = [
    ...document.querySelectorAll<HTMLDetailsElement>("section > details:has(> .table)"),
  ]
    .filter((details) => !details.open);
  for (const details of collapsedDetails) details.open = true;
  updateLayouts();
});

addEventListener("afterprint", () => {
  document.documentElement.classList.remove("printing");
  for (const details of collapsedDetails) details.open = false;
  updateLayouts();
});
