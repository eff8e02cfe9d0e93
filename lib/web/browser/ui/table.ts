import type { Severity } from "./severity.ts";
import { type Child, createElement as h } from "./dom.ts";
import { watchLayout } from "./layout_observer.ts";

/**
 * Cells align right by default. `key` identifies the row and `status` is its badge: in the stacked
 * layout they form the row's heading. `text` aligns left, and `multiline` also takes the full width.
 */
export type Column<Row> = [
  title: string,
  render: (row: Row) => Child,
  kind?: "key" | "status" | "text" | "multiline" | "center",
];

export interface TableOptions<Row> {
  /** Identifies a row across updates and in `selection`. The default is the row's index. */
  getKey?: (row: Row) => string;
  /** Makes the first column a link, which a click anywhere in the row follows. */
  getHref?: (row: Row) => string;
  /** Highlights the row. A cell must also state the cause, since color alone is not accessible. */
  getSeverity?: (row: Row) => Severity | undefined;
  /** Adds a checkbox to each row. */
  selection?: {
    /** The selected keys in the order of selection. The table modifies this set. */
    keys: Set<string>;
    getLabel: (row: Row) => string;
    isSelectable?: (row: Row) => boolean;
    onChange: () => void;
  };
}

export interface Table<Row> {
  element: HTMLElement;
  /** Replaces only the cells that changed, which preserves focus and the scroll position. */
  update(rows: Row[]): void;
}

/** In order of preference. `stacked` wraps each row into labeled values, so it fits any width. */
const LAYOUTS = ["regular", "compact", "wrapped", "stacked"];

function selectLayout(container: HTMLElement, table: HTMLElement): void {
  for (const layout of LAYOUTS) {
    container.dataset.layout = layout;
    if (table.offsetWidth <= container.clientWidth + 1) return;
  }
}

function followRowLink({ target, currentTarget }: MouseEvent): void {
  const isControl = (target as Element).closest("a, button, input, label, summary, .select");
  if (isControl || getSelection()?.toString()) return;
  (currentTarget as Element).querySelector<HTMLElement>("a.row-link")?.click();
}

/** Creates a table that never scrolls horizontally: it changes its layout to fit its container. */
export function createTable<Row>(
  label: string,
  optionalColumns: (Column<Row> | false)[],
  { getKey, getHref, getSeverity, selection }: TableOptions<Row> = {},
): Table<Row> {
  const columns = optionalColumns.filter((column) => column !== false);
  const header = h(
    "tr",
    selection && h("th.select", { scope: "col", "aria-label": "Selected" }),
    columns.map(([title, , kind]) => h("th", { scope: "col", class: kind }, title)),
  );
  const body = h("tbody");
  const table = h("table", h("thead", header), body);
  const element = h("div.table", { role: "group", "aria-label": label }, table);
  let rowElements = new Map<string, HTMLTableRowElement>();

  const renderCells = (row: Row, key: string): HTMLElement[] => {
    const cells = columns.map(([title, render, kind], index) => {
      const content = getHref && index === 0
        ? h("a.row-link", { href: getHref(row) }, render(row))
        : render(row);
      return h("td", { class: kind, "data-label": title }, content);
    });
    if (!selection) return cells;
    const checkbox = h("input", {
      type: "checkbox",
      "aria-label": selection.getLabel(row),
      disabled: selection.isSelectable?.(row) === false,
      change: () => {
        if (!selection.keys.delete(key)) selection.keys.add(key);
        selection.onChange();
      },
    });
    return [h("td.select", checkbox), ...cells];
  };

  const updateRow = (rowElement: HTMLTableRowElement, row: Row, key: string): void => {
    rowElement.className = getSeverity?.(row) ?? "";
    renderCells(row, key).forEach((cell, index) => {
      const previousCell = rowElement.cells[index];
      if (!previousCell) rowElement.append(cell);
      else if (!previousCell.isEqualNode(cell)) previousCell.replaceWith(cell);
    });
    if (selection) rowElement.querySelector("input")!.checked = selection.keys.has(key);
  };

  watchLayout(element, () => selectLayout(element, table));
  return {
    element,
    update(rows) {
      const previousElements = rowElements;
      const keys = rows.map((row, index) => getKey?.(row) ?? String(index));
      rowElements = new Map(keys.map((key) => [
        key,
        previousElements.get(key) ?? h("tr", { click: getHref && followRowLink }),
      ]));
      for (const [key, rowElement] of previousElements) {
        if (!rowElements.has(key)) rowElement.remove();
      }
      let nextElement = body.firstElementChild;
      keys.forEach((key, index) => {
        const rowElement = rowElements.get(key)!;
        updateRow(rowElement, rows[index], key);
        if (rowElement === nextElement) nextElement = rowElement.nextElementSibling;
        else body.insertBefore(rowElement, nextElement);
      });
      // A stacked table is not measured again, since a layout change can move the scroll position.
      if (element.isConnected && element.dataset.layout !== "stacked") selectLayout(element, table);
    },
  };
}

/** Renders a table whose rows do not change. */
export function renderTable<Row>(
  label: string,
  rows: Row[],
  columns: (Column<NoInfer<Row>> | false)[],
  options?: TableOptions<NoInfer<Row>>,
): HTMLElement {
  const table = createTable(label, columns, options);
  table.update(rows);
  return table.element;
}
