// The filter controls of the run list and the trend view. Their names are those of the REST API.
import { VerdictState } from "../../../schema/report.ts";
import { RUN_STATES } from "../../../schema/run.ts";
import { createElement as h, setChildren } from "../ui/dom.ts";

const SEARCH_DELAY_MS = 150;
/** These have no control of their own, and are displayed as removable chips. */
const CHIP_FILTERS = ["label", "workload", "model", "engine", "before"];
const AGE_OPTIONS = { "24h": "Last 24 hours", "7d": "Last 7 days", "30d": "Last 30 days" };

export interface SelectFilter {
  name: string;
  label: string;
  /** The text of each option, by value. The empty value removes the parameter. */
  options: Record<string, string>;
}

export interface RunFilters {
  element: HTMLElement;
  getQuery(): URLSearchParams;
  setFilter(name: string, value: string): void;
  /** Sets the `KEY=VALUE` texts that the label field suggests. */
  suggestLabels(labels: string[]): void;
}

function createStatusFilter(name: string, label: string, values: readonly string[]): SelectFilter {
  const options = Object.fromEntries(values.map((value) => [value, value]));
  return { name, label, options: { "": `Any ${name}`, ...options } };
}

export const STATUS_FILTERS = [
  createStatusFilter("state", "State", RUN_STATES),
  createStatusFilter("verdict", "Verdict", VerdictState.options),
];

/** `initialQuery` may hold other parameters, which are ignored. */
export function createRunFilters(
  initialQuery: URLSearchParams,
  viewFilters: SelectFilter[],
  onChange: () => void,
): RunFilters {
  const selectFilters = [
    ...viewFilters,
    { name: "since", label: "Created", options: { "": "Any time", ...AGE_OPTIONS } },
  ];
  const names = ["search", ...CHIP_FILTERS, ...selectFilters.map(({ name }) => name)];
  let query = new URLSearchParams(
    [...initialQuery].filter(([name, value]) => value && names.includes(name)),
  );
  let searchTimer: ReturnType<typeof setTimeout> | undefined;
  const [chips, suggestions] = [h("div.chips"), h("datalist", { id: "label-suggestions" })];

  const applyChange = (): void => {
    clearTimeout(searchTimer);
    showChips();
    onChange();
  };
  const setParameter = (name: string, value: string): void =>
    value ? query.set(name, value) : query.delete(name);
  const setFilter = (name: string, value: string): void => {
    setParameter(name, value);
    applyChange();
  };

  const search = h("input", {
    id: "filter-search",
    type: "search",
    "aria-label": "Search",
    placeholder: "Search name, model, URL or id",
    value: query.get("search") ?? "",
    input: () => {
      setParameter("search", search.value.trim());
      clearTimeout(searchTimer);
      searchTimer = setTimeout(applyChange, SEARCH_DELAY_MS);
    },
  });
  const labelField = h("input", {
    id: "filter-label",
    "aria-label": "Filter by label",
    placeholder: "Label: key=value",
    list: suggestions.id,
    autocomplete: "off",
    change: () => {
      const label = labelField.value.trim().replace(/\s*=\s*/, "=");
      labelField.value = "";
      if (!label || query.has("label", label)) return;
      query.append("label", label);
      applyChange();
    },
  });
  const selects = selectFilters.map(({ name, label, options }) => {
    const selected = query.get(name) ?? "";
    // A link may hold a value that is not an option, such as a date.
    const entries = Object.entries({ ...options, [selected]: options[selected] ?? selected });
    const select = h(
      "select",
      { id: `filter-${name}`, "aria-label": label, change: () => setFilter(name, select.value) },
      entries.map(([value, text]) => h("option", { value, selected: value === selected }, text)),
    );
    return select;
  });

  const clearFilters = (): void => {
    query = new URLSearchParams();
    for (const control of [search, ...selects]) control.value = "";
    search.focus();
    applyChange();
  };
  const showChips = (): void => {
    const buttons = [...query].filter(([name]) => CHIP_FILTERS.includes(name)).map(
      ([name, value]) => {
        const text = name === "label" ? value : `${name}: ${value}`;
        const removeFilter = (): void => {
          query.delete(name, value);
          applyChange();
        };
        const attributes = { "aria-label": `Remove the filter ${text}`, click: removeFilter };
        return h("button.chip", attributes, `${text} ×`);
      },
    );
    const clearButton = query.size > 0 &&
      h("button.link", { click: clearFilters }, "Clear filters");
    setChildren(chips, buttons, clearButton);
  };
  showChips();

  return {
    element: h("search", h("div.filters", search, labelField, selects, suggestions), chips),
    getQuery: () => new URLSearchParams(query),
    setFilter,
    suggestLabels(labels) {
      const known = new Set([...suggestions.options].map(({ value }) => value));
      const added = [...new Set(labels)].filter((label) => !known.has(label));
      suggestions.append(...added.map((value) => h("option", { value })));
    },
  };
}
