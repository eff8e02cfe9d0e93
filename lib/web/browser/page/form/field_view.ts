// The control of one field. It displays the store's value, and writes its edits to the store.
import { type Child, createElement as h, setChildren } from "../../ui/dom.ts";
import type { FormContext } from "../../ui/field_table.ts";
import { isWithheld } from "./form_url.ts";
import {
  type FieldInstance,
  type FormStore,
  getText,
  getWithheldKey,
  isApplicable,
  listEngineNames,
} from "./form_values.ts";

type Control = HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement;

export interface FieldView {
  field: FieldInstance;
  element: HTMLElement;
  control: Control;
  problemElement: HTMLElement;
  /** Displays the store's current values. */
  refresh(context: FormContext): void;
}

/** For a view that does not display the field's own text. */
export interface FieldBinding {
  getText(): string;
  setText(text: string, isKeystroke: boolean): void;
}

function createControl({ choices, checkedText, control, kind }: FieldInstance): Control {
  if (checkedText) return h("input", { type: "checkbox" });
  if (choices) {
    return h(
      "select",
      Object.entries(choices).map(([value, text]) => h("option", { value }, text)),
    );
  }
  if (control === "files") return h("input", { type: "file", multiple: true });
  const attributes = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
  if (control === "textarea") return h("textarea", { ...attributes, rows: 3 });
  const inputmode = control === "url" ? "url" : kind === "number" && "decimal";
  return h("input", { ...attributes, inputmode, type: control === "password" && control });
}

/** Returns the `tokenizer` of a request as JSON. Each file's name determines its role. */
async function readTokenizerFiles(files: File[]): Promise<string> {
  const entries = await Promise.all(files.map(async (file) => {
    const role = /template|\.jinja$/.test(file.name)
      ? "template"
      : /config/.test(file.name)
      ? "config"
      : "tokenizer";
    return [role, await file.text()];
  }));
  return files.length > 0 ? JSON.stringify(Object.fromEntries(entries)) : "";
}

function selectOption(select: HTMLSelectElement, value: string): void {
  if (value && ![...select.options].some((option) => option.value === value)) {
    select.append(h("option", { value }, value));
  }
  select.value = value;
  if (select.selectedIndex < 0) select.selectedIndex = 0;
}

function getPlaceholder(field: FieldInstance, context: FormContext, store: FormStore): string {
  const { path, engineIndex, getFallback, placeholder, schemaDefault } = field;
  if (path === "engines.name") return listEngineNames(store.values)[engineIndex!];
  const text = typeof placeholder === "function" ? placeholder(context) : placeholder;
  return getFallback?.(context) || String(text ?? schemaDefault ?? "");
}

export function createFieldView(
  field: FieldInstance,
  store: FormStore,
  binding: FieldBinding = {
    getText: () => store.values[field.key] ?? "",
    setText: (text, isKeystroke) => store.update({ [field.key]: text }, isKeystroke),
  },
): FieldView {
  const { key, label, hint, checkedText, span } = field;
  const control = createControl(field);
  const input = control as HTMLInputElement;
  const id = control.id = `field-${key}`;
  control.setAttribute("aria-describedby", `${id}-problem ${id}-note ${id}-hint`);
  control.addEventListener("input", async (event) => {
    if (input.files) {
      const files = [...input.files];
      const text = await readTokenizerFiles(files);
      if (input.files[0] === files[0]) binding.setText(text, false);
      return;
    }
    const { inputType = "", data } = event as InputEvent;
    const isKeystroke = inputType.startsWith("delete") || data?.length === 1;
    binding.setText(checkedText ? input.checked ? checkedText : "" : control.value, isKeystroke);
  });

  const problemElement = h("p.problem", { id: `${id}-problem` });
  const noteElement = h("p.field-note", { id: `${id}-note` });
  const clearText = (): void => {
    store.update({ [key]: "" });
    if (input.files) input.value = "";
    control.focus();
  };
  const clearButton = h("button.small", { type: "button", click: clearText }, "Leave empty");
  const renderNote = (): Child[] => {
    const text = getText(store.values, key);
    if (store.values[getWithheldKey(key)]) return ["Not saved; enter it again. ", clearButton];
    if (input.files) return text ? ["A tokenizer is selected. ", clearButton] : [];
    if (field.isPrivate || !isWithheld(field, text)) return [];
    return ["This appears to contain a credential, so it is not saved in the page's URL."];
  };
  const element = h(
    "div.field",
    h("label", { for: id }, label),
    control,
    problemElement,
    noteElement,
    h("p.hint", { id: `${id}-hint` }, hint),
  );
  element.classList.toggle("check", Boolean(checkedText));
  if (span) element.classList.add(`span-${span}`);

  const refresh = (context: FormContext): void => {
    const text = binding.getText();
    const isManifestField = field.target !== "request" && key !== "manifest";
    control.disabled = isManifestField && context.getText("manifest") !== "";
    // A declared comparison has another schema, so these fields would misrepresent it.
    const isOtherSchema = context.isDeclared && isManifestField && field.path !== "engines.name";
    element.hidden = isOtherSchema || !isApplicable(field, context);
    if (checkedText) input.checked = text === checkedText;
    else if (control instanceof HTMLSelectElement) selectOption(control, text);
    else if (!input.files) {
      // An assignment would move the caret.
      if (control.value !== text) control.value = text;
      control.placeholder = getPlaceholder(field, context, store);
    }
    const note = renderNote();
    if (note[0] !== noteElement.firstChild?.textContent) setChildren(noteElement, note);
  };
  return { field, element, control, problemElement, refresh };
}
