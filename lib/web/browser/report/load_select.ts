import { type Child, createElement as h, setChildren } from "../ui/dom.ts";
import type { SeriesGroup } from "./series.ts";

/** Renders `renderGroup` for one of `groups`, below a selector that is sticky within the result. */
export function renderLoadSelect(
  label: string,
  groups: SeriesGroup[],
  initialGroup: SeriesGroup,
  renderGroup: (group: SeriesGroup) => Child,
): HTMLElement {
  const content = h("div", renderGroup(initialGroup));
  const select = h(
    "select",
    { change: () => setChildren(content, renderGroup(groups[select.selectedIndex])) },
    groups.map((group) => h("option", { selected: group === initialGroup }, group.label)),
  );
  return h("div", groups.length > 1 && h("label.load-select", label, select), content);
}
