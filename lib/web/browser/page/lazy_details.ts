import { type Child, createElement as h, setChildren } from "../ui/dom.ts";

/** Calls `content` when the element is first opened. */
export function renderLazyDetails(
  summary: Child,
  content: () => Child,
  isOpen = false,
): HTMLDetailsElement {
  const body = h("div", isOpen && content());
  const onToggle = () => body.hasChildNodes() || setChildren(body, content());
  return h("details", { open: isOpen, toggle: onToggle }, h("summary", summary), body);
}
