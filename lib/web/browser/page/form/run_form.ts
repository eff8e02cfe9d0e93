// Lays out the fields, and keeps them in step with the store.
import { type Child, createElement as h, setChildren } from "../../ui/dom.ts";
import { FIELD_GROUPS, type FieldDefinition } from "../../ui/field_table.ts";
import { buildManifest } from "./build_request.ts";
import { createFieldView, type FieldBinding, type FieldView } from "./field_view.ts";
import {
  addEngine,
  createFieldInstance,
  createFormContext,
  type FormStore,
  getText,
  getWithheldKey,
  listEngineNames,
  MAX_ENGINES,
  removeEngine,
} from "./form_values.ts";
import { importManifest } from "./import_manifest.ts";
import { createTracePicker } from "./trace_picker.ts";

export interface RunForm {
  sections: Child;
  /** By field key. */
  views: Map<string, FieldView>;
  /** By engine index, the element that shows the result of the engine's check. */
  engineStatuses: HTMLElement[];
  engineActions: HTMLElement;
  uploadTrace(file: File): void;
}

/** The editor keeps the user's formatting until another field changes the manifest. */
function createEditorBinding(store: FormStore): FieldBinding {
  let edited = { text: "", values: {} };
  return {
    getText: () =>
      edited.values === store.values ? edited.text : store.values.manifest ||
        JSON.stringify(buildManifest(store.values), null, 2),
    setText(text, isKeystroke) {
      const values = importManifest(store.values, text);
      edited = { text, values };
      store.replace(values, isKeystroke);
    },
  };
}

function renderCard(legend: string, ...body: Child[]): HTMLElement {
  return h("fieldset.card", h("legend", legend), body);
}

export async function createRunForm(
  store: FormStore,
  signal: AbortSignal,
): Promise<RunForm> {
  const views = new Map<string, FieldView>();
  const engineStatuses: HTMLElement[] = [];
  const createView = (definition: FieldDefinition, engineIndex?: number): FieldView => {
    const field = createFieldInstance(definition, engineIndex);
    const binding = field.key === "manifest" ? createEditorBinding(store) : undefined;
    views.set(field.key, createFieldView(field, store, binding));
    return views.get(field.key)!;
  };
  const renderRow = (fields: FieldDefinition[], engineIndex?: number): HTMLElement =>
    h("div.row", fields.map((field) => createView(field, engineIndex).element));

  /** A group starts open if one of its fields is set, so that a link hides no setting. */
  const renderGroup = (title: string, fields: FieldDefinition[], engineIndex?: number) => {
    const open = fields.map((field) => createFieldInstance(field, engineIndex).key)
      .some((key) => getText(store.values, key) || store.values[getWithheldKey(key)]);
    return h("details", { open }, h("summary", title), renderRow(fields, engineIndex));
  };

  const renderEngine = (index: number, count: number): HTMLElement => {
    const onRemove = (): void => {
      store.replace(removeEngine(store.values, index));
      addButton.focus();
    };
    const row = renderRow(FIELD_GROUPS.engine, index);
    if (count > 1) row.append(h("button", { type: "button", click: onRemove }, "Remove"));
    return h(
      "div.engine",
      { role: "group", "aria-label": `Engine ${index + 1}` },
      row,
      engineStatuses[index] = h("p.engine-status", { role: "status" }),
      renderGroup("Settings of this engine", FIELD_GROUPS.engineSettings, index),
    );
  };
  const engineList = h("div");
  const onAdd = (): void => {
    store.replace(addEngine(store.values));
    engineList.lastElementChild!.querySelector("input")!.focus();
  };
  const addButton = h("button", { type: "button", click: onAdd }, "Add an engine");
  const engineActions = h("div.actions", addButton);

  const readOptions = renderGroup("Read options", FIELD_GROUPS.readOptions);
  const picker = await createTracePicker(store, signal, createView(FIELD_GROUPS.trace[0]), () => {
    readOptions.open = true;
  });
  const traceSection = h(
    "div",
    picker.element,
    renderRow(FIELD_GROUPS.traceLimits),
    readOptions,
    renderGroup("Sampling", FIELD_GROUPS.sample),
  );
  const discardText = (): void => {
    store.update({ manifest: "" });
    views.get("manifest")!.control.focus();
  };
  const editorNotice = h(
    "p.field-note",
    "The other fields cannot represent this text, so they are disabled and the text is sent as it is. ",
    h("button.small", { type: "button", click: discardText }, "Use the fields"),
  );
  const editor = renderGroup("Manifest editor", FIELD_GROUPS.editor);
  editor.append(editorNotice);
  const sections = [
    renderCard(
      "Engines",
      renderRow(FIELD_GROUPS.model),
      engineList,
      engineActions,
    ),
    renderCard("Workload", renderRow(FIELD_GROUPS.workload), traceSection),
    renderCard(
      "Load",
      renderRow([...FIELD_GROUPS.load, ...FIELD_GROUPS.repeats]),
      renderGroup("Arrivals and stages", FIELD_GROUPS.loadSettings),
    ),
    renderCard("Latency SLO (optional)", renderRow(FIELD_GROUPS.slo)),
    renderCard("History (optional)", renderRow(FIELD_GROUPS.metadata)),
    h(
      "div.card.groups",
      renderGroup("Prompts and request fields", FIELD_GROUPS.requests),
      renderGroup("Agents", FIELD_GROUPS.agents),
      renderGroup("Limits and output check", FIELD_GROUPS.checks),
      renderGroup("Client", FIELD_GROUPS.client),
      renderGroup("Model identity", FIELD_GROUPS.subject),
      editor,
    ),
  ];

  const refresh = (): void => {
    const context = createFormContext(store.values);
    const { length } = listEngineNames(store.values);
    if (length !== engineList.childElementCount) {
      for (const key of views.keys()) if (key.startsWith("engines.")) views.delete(key);
      engineStatuses.length = 0;
      setChildren(engineList, Array.from({ length }, (_, index) => renderEngine(index, length)));
    }
    for (const view of views.values()) view.refresh(context);
    const hasManifestText = context.getText("manifest") !== "";
    editorNotice.hidden = !hasManifestText;
    for (const button of engineList.querySelectorAll<HTMLButtonElement>(".row > button")) {
      button.disabled = hasManifestText;
    }
    addButton.disabled = hasManifestText || length === MAX_ENGINES;
    traceSection.hidden = !context.usesTrace;
    traceSection.inert = hasManifestText;
  };
  store.subscribe(refresh);
  refresh();
  return { sections, views, engineStatuses, engineActions, uploadTrace: picker.uploadFile };
}
