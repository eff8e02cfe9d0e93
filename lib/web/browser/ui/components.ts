import { type Child, createElement as h } from "./dom.ts";
import type { Severity } from "./severity.ts";

export { type Column, createTable, renderTable, type Table, type TableOptions } from "./table.ts";

export type { Severity };

const STATE_SEVERITIES: Record<string, Severity> = {
  INVALID: "warning",
  BLOCKED: "warning",
  FAILED: "error",
  failed: "error",
  interrupted: "warning",
};

/** The severity of a verdict or of a run's state. MEASURED is neutral: it does not mean passed. */
export function getSeverity(state: string): Severity {
  return Object.hasOwn(STATE_SEVERITIES, state) ? STATE_SEVERITIES[state] : "info";
}

export function renderBadge(text: string, severity: Severity = getSeverity(text)): HTMLElement {
  return h(`span.badge.${severity}`, text);
}

export function renderNotice(severity: Severity, title: Child, ...body: Child[]): HTMLElement {
  const role = severity === "error" ? "alert" : undefined;
  return h(`div.notice.${severity}`, { role }, h("strong", title), ...body);
}

export function renderHeading(title: string, subtitle?: Child, actions?: Child): HTMLElement {
  const text = h("div", h("h1", title), subtitle && h("p.meta", subtitle));
  return h("header.title", text, actions && h("div.actions", actions));
}

export function renderSection(title: string, description: Child, ...body: Child[]): HTMLElement {
  const header = [h("h2", title), description && h("p.description", description)];
  return h("section", { "aria-label": title }, header, body);
}

export function renderList(items: Child[]): Child {
  return items.length > 0 && h("ul", items.map((item) => h("li", item)));
}

export function renderDetails(title: Child, ...body: Child[]): HTMLDetailsElement {
  return h("details", h("summary", title), ...body);
}

/** Renders a description list, omitting rows that have no value. */
export function renderProperties(values: Record<string, Child>): HTMLElement {
  const definedRows = Object.entries(values).filter(([, value]) => value);
  return h("dl.properties", definedRows.map(([name, value]) => [h("dt", name), h("dd", value)]));
}

export function renderTile(label: string, value: string, unit?: string, note?: Child): HTMLElement {
  const valueElement = h("div.value", value, unit && /\d/.test(value) && h("small", ` ${unit}`));
  return h("div.tile", h("div.label", label), valueElement, note && h("div.note", note));
}

export const SERIES_COLOR_COUNT = 8;

/** Renders a series label with its color. Beyond SERIES_COLOR_COUNT, colors repeat as outlines. */
export function renderSwatch(label: string, colorIndex: number): HTMLElement {
  const marker = h(colorIndex < SERIES_COLOR_COUNT ? "i" : "i.hollow");
  marker.style.color = `var(--series-${colorIndex % SERIES_COLOR_COUNT})`;
  return h("span.swatch", marker, label);
}
