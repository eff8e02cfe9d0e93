// Uploads, selects and deletes stored traces, and displays the statistics of the selected one.
import { COLUMN_ROLES } from "../../../../schema/column_mapping.ts";
import { formatCountWithNoun } from "../../../../util/format.ts";
import * as ui from "../../ui/components.ts";
import { type Child, createElement as h, setChildren } from "../../ui/dom.ts";
import { FIELD_GROUPS } from "../../ui/field_table.ts";
import { formatTimestamp } from "../../ui/format.ts";
import { fetchJson, sendRequest } from "../api_client.ts";
import { createActionButton, createDropZone, renderErrorNotice } from "../controls.ts";
import { formatUrl } from "../router.ts";
import { createAudioUpload } from "./audio_upload.ts";
import { formatFieldValue } from "./field_codecs.ts";
import type { FieldView } from "./field_view.ts";
import { createFormContext, type FormStore, type FormValues, getText } from "./form_values.ts";
import { renderTraceStatistics, type Trace } from "./trace_statistics.ts";

const TRACE_KEY = "workload.trace_sha256";
const READ_OPTIONS = FIELD_GROUPS.readOptions.map((field) => ({
  ...field,
  name: field.path.slice("workload.".length),
}));

interface Upload {
  file: File;
  controller: AbortController;
  /** Contains the read options that were sent. */
  values: FormValues;
  /** Set once the upload has succeeded. */
  sha256?: string;
}

async function fetchTraces(): Promise<Trace[]> {
  const traces: Trace[] = [];
  let cursor: string | undefined;
  do {
    const path = formatUrl("v1/traces", { limit: "200", cursor });
    const page = await fetchJson<{ traces: Trace[]; next: string | null }>(path);
    traces.push(...page.traces);
    cursor = page.next ?? undefined;
  } while (cursor);
  return traces;
}

function describeTrace({ name, format, requests, created_at }: Trace): string {
  const details = [format, formatCountWithNoun(requests, "request"), formatTimestamp(created_at)];
  return name ? `${name} (${details.join(", ")})` : details.join(", ");
}

/** The read options of `trace` as form values; all blank without a trace. */
function getReadValues(trace?: Trace): FormValues {
  // Every role is explicit, so that the run reads the fields that the statistics describe.
  const roles = COLUMN_ROLES.map((role) => [role, trace?.columns?.[role] ?? ""]);
  const options: Record<string, unknown> = { ...trace?.read_options };
  const { columns = trace?.columns && Object.fromEntries(roles) } = options;
  return Object.fromEntries(READ_OPTIONS.map(({ path, name, kind }) => {
    const value = name === "columns" ? columns : options[name];
    if (value === undefined) return [path, ""];
    return [path, typeof value === "string" ? value : formatFieldValue(kind, value)];
  }));
}

function buildReadQuery(values: FormValues): Record<string, string> {
  return Object.fromEntries(READ_OPTIONS.map(({ name, path }) => [name, getText(values, path)]));
}

function hasEqualReadOptions(a: FormValues, b: FormValues): boolean {
  return READ_OPTIONS.every(({ path }) => getText(a, path) === getText(b, path));
}

/** `onUploadError` is called if an upload fails, which other read options may resolve. */
export async function createTracePicker(
  store: FormStore,
  signal: AbortSignal,
  { element: selectField, control: select }: FieldView,
  onUploadError: () => void,
) {
  let traces = await fetchTraces();
  /** The latest upload, until a stored trace is selected. It is read again if an option changes. */
  let upload: Upload | undefined;
  let renderedState = "";
  const [status, statistics] = [h("div", { "aria-live": "polite" }), h("div")];
  const getSelectedTrace = () => traces.find(({ sha256 }) => sha256 === store.values[TRACE_KEY]);

  const renderOptions = (): void => {
    const options = traces.map((trace) =>
      h("option", { value: trace.sha256 }, describeTrace(trace))
    );
    setChildren(select, h("option", { value: "" }, "None"), options);
  };
  const cancelUpload = (): void => {
    upload?.controller.abort();
    upload = undefined;
    setChildren(status);
  };

  const sendUpload = async (file: File): Promise<void> => {
    cancelUpload();
    const current: Upload = upload = {
      file,
      controller: new AbortController(),
      values: store.values,
    };
    const { values, controller } = current;
    // No run may start with the previous trace during the upload.
    store.update({ source: "trace", [TRACE_KEY]: "" });
    setChildren(status, h("p.muted", `Uploading ${file.name}…`));
    const uploadSignal = AbortSignal.any([signal, controller.signal]);
    try {
      const path = formatUrl("v1/traces", { ...buildReadQuery(values), name: file.name });
      const trace = await fetchJson<Trace>(path, { body: file, signal: uploadSignal });
      if (uploadSignal.aborted) return;
      traces = [trace, ...traces.filter(({ sha256 }) => sha256 !== trace.sha256)];
      renderOptions();
      setChildren(status);
      renderedState = "";
      // An option that was edited during the upload takes precedence.
      const isEdited = !hasEqualReadOptions(values, store.values);
      current.values = getReadValues(trace);
      current.sha256 = trace.sha256;
      store.update({ ...!isEdited && current.values, [TRACE_KEY]: trace.sha256 }, isEdited);
    } catch (error) {
      if (uploadSignal.aborted) return;
      setChildren(status, renderErrorNotice(`Failed to upload ${file.name}`, error));
      onUploadError();
    }
  };
  const uploadFile = (file: File): void => {
    if (store.values.manifest) return;
    // The options of the selected trace do not apply to another file.
    const hasSelection = getSelectedTrace() !== undefined;
    cancelUpload();
    if (hasSelection) store.update(getReadValues());
    sendUpload(file);
  };
  const rereadUpload = (): void => {
    if (upload && !hasEqualReadOptions(upload.values, store.values)) sendUpload(upload.file);
  };

  const deleteButton = createActionButton("Delete trace", status, async () => {
    const trace = getSelectedTrace()!;
    if (!confirm(`Delete ${describeTrace(trace)} from the service?`)) return;
    await sendRequest(`v1/traces/${trace.sha256}`, { method: "DELETE" });
    traces = traces.filter((other) => other !== trace);
    renderOptions();
    if (store.values[TRACE_KEY] !== trace.sha256) return store.update({});
    cancelUpload();
    store.update({ ...getReadValues(), [TRACE_KEY]: "" });
    select.focus();
  }, "danger");

  const rereadButton = createActionButton("Update statistics", status, async () => {
    const { values } = store;
    const path = formatUrl(`v1/traces/${values[TRACE_KEY]}/reread`, buildReadQuery(values));
    const trace = await fetchJson<Trace>(path, { method: "POST", signal });
    traces = traces.map((other) => other.sha256 === trace.sha256 ? trace : other);
    renderOptions();
    renderedState = "";
    const isEdited = store.values[TRACE_KEY] !== trace.sha256 ||
      !hasEqualReadOptions(values, store.values);
    store.update(isEdited ? {} : getReadValues(trace));
  });
  rereadButton.className = "small";

  const renderSelection = (trace: Trace | undefined, isStale: boolean): Child => {
    if (trace) {
      const note = "These statistics were computed with other read options. ";
      return [renderTraceStatistics(trace), isStale && h("p.field-note", note, rereadButton)];
    }
    const advice = " Upload the file, which is then read with the options below.";
    return store.values[TRACE_KEY] &&
      ui.renderNotice("warning", "The service does not have this trace.", advice);
  };
  const audioUpload = createAudioUpload(uploadFile);
  const refresh = (): void => {
    const trace = getSelectedTrace();
    const isStale = !upload && !hasEqualReadOptions(getReadValues(trace), store.values);
    deleteButton.hidden = !trace;
    audioUpload.hidden = createFormContext(store.values).api !== "transcription";
    const state = `${store.values[TRACE_KEY]} ${isStale}`;
    if (state !== renderedState) setChildren(statistics, renderSelection(trace, isStale));
    renderedState = state;
  };

  // This runs after the field's own listener has stored the selection.
  select.addEventListener("input", () => {
    cancelUpload();
    store.update(getReadValues(getSelectedTrace()));
  });
  store.subscribe(({ isKeystroke }) => {
    // The manifest editor and the source field can also make a later choice.
    const sha256 = store.values[TRACE_KEY];
    const isOtherTrace = sha256 && sha256 !== upload?.sha256;
    const { usesTrace } = createFormContext(store.values);
    if (upload && (isOtherTrace || !usesTrace || store.values.manifest)) cancelUpload();
    refresh();
    if (!isKeystroke) queueMicrotask(rereadUpload);
  });
  document.addEventListener("change", rereadUpload, { signal });
  renderOptions();
  refresh();

  const dropZone = createDropZone(
    "Upload a trace",
    "Drop a JSONL, JSON, CSV, text or Parquet file",
    uploadFile,
  );
  const selection = h("div", selectField, h("div.actions", deleteButton));
  const element = h("div", h("div.columns", audioUpload, dropZone, selection), status, statistics);
  return { element, uploadFile };
}
