import { type Child, createElement as h } from "./dom.ts";

const ICON = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 32 32">
<rect width="32" height="32" rx="7" fill="#2459d6"/>
<path d="M9 23v-5M16 23V14M23 23V9" stroke="#fff" stroke-width="4" stroke-linecap="round"/></svg>`;

/** Adds the favicon and the header to the document, and returns the container for views. */
export function mountLayout(...headerChildren: Child[]): HTMLElement {
  const icon = `data:image/svg+xml,${encodeURIComponent(ICON)}`;
  const brand = h("span.brand", h("img", { src: icon, alt: "" }), "runbind");
  const main = h("main", { tabindex: -1 });
  document.head.append(h("link", { rel: "icon", href: icon }));
  document.body.append(h("header.app-header", h("div", brand, ...headerChildren)), main);
  return main;
}
