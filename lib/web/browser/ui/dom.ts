/// <reference lib="dom" />

export type Child = Node | string | false | null | undefined | Child[];

type Attributes = Record<string, string | number | boolean | undefined | ((event: never) => void)>;

function flattenChildren(children: Child[]): (Node | string)[] {
  return children.flatMap((child) =>
    Array.isArray(child) ? flattenChildren(child) : child ? [child] : []
  );
}

/**
 * Creates an element from a tag name with optional classes, such as `p.muted`. A string child
 * becomes a text node, never markup. A function attribute becomes the listener for the event of
 * that name. Callers import it under the conventional hyperscript name `h`.
 */
export function createElement<Tag extends keyof HTMLElementTagNameMap>(
  selector: Tag | `${Tag}.${string}`,
  attributesOrChild?: Attributes | Child,
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag as Tag);
  if (classes.length) element.className = classes.join(" ");
  if (attributesOrChild?.constructor !== Object) children.unshift(attributesOrChild as Child);
  else {
    for (const [name, value] of Object.entries(attributesOrChild)) {
      if (typeof value === "function") element.addEventListener(name, value);
      else if (value === true) element.setAttribute(name, "");
      else if (value !== false && value !== undefined) element.setAttribute(name, String(value));
    }
  }
  return setChildren(element, ...children);
}

export function setChildren<E extends Element>(element: E, ...children: Child[]): E {
  element.replaceChildren(...flattenChildren(children));
  return element;
}
