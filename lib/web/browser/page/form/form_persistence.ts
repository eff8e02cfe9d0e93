// Loads the form's values, and saves them in the URL. Keystrokes are saved when their field loses
// the focus: the browser's history would otherwise record the unrecognizable prefixes of a secret.
import type { RunTemplate } from "../../../../schema/api.ts";
import { isObject } from "../../../../util/json.ts";
import { fetchJson } from "../api_client.ts";
import type { UrlState } from "../router.ts";
import { formatFieldValue } from "./field_codecs.ts";
import { buildFormQuery, parseFormQuery } from "./form_url.ts";
import {
  type FormStore,
  type FormValues,
  getWithheldKey,
  listEngineNames,
  listFields,
} from "./form_values.ts";
import { importManifest } from "./import_manifest.ts";

const STORAGE_KEY = "runbind-form";

/**
 * The values of the last form, with its secrets. They are restored only for the same query or an
 * empty one, so that a link cannot send a secret to another engine.
 */
let lastForm: { query: string; values: FormValues } | undefined;

async function fetchRunValues(id: string): Promise<FormValues> {
  const path = `v1/runs/${encodeURIComponent(id)}/request`;
  const { request: { manifest, ...inputs }, missing } = await fetchJson<RunTemplate>(path);
  const text = typeof manifest === "string" ? manifest : JSON.stringify(manifest, null, 2);
  const values = importManifest({}, text);
  for (const { key, path, kind, target, engineIndex } of listFields(values)) {
    if (target !== "request") continue;
    const name = path.split(".").at(-1)!;
    const input = inputs[name as keyof typeof inputs];
    const isEngineInput = engineIndex !== undefined && isObject(input);
    const value = isEngineInput ? input[listEngineNames(values)[engineIndex]] : input;
    if (Object.keys(value ?? {}).length > 0) values[key] = formatFieldValue(kind, value);
    if (missing.includes(name as typeof missing[number])) values[getWithheldKey(key)] = "1";
  }
  return { ...values, rerun_of: id };
}

export async function loadFormValues({ query }: UrlState): Promise<FormValues> {
  const [savedQuery, unsavedQuery] = JSON.parse(sessionStorage.getItem(STORAGE_KEY) ?? "[]");
  sessionStorage.removeItem(STORAGE_KEY);
  if (query.has("from")) return await fetchRunValues(query.get("from")!);
  if (lastForm && [lastForm.query, ""].includes(String(query))) return lastForm.values;
  const values = parseFormQuery(
    savedQuery === String(query) ? new URLSearchParams(unsavedQuery) : query,
  );
  // The fields must show the engines of the text that overrides them, which receive the API keys.
  return values.manifest ? importManifest(values, values.manifest) : values;
}

export function saveFormOnChange(
  store: FormStore,
  form: HTMLElement,
  url: UrlState,
  signal: AbortSignal,
): void {
  let savedQuery = "";
  const saveInUrl = (): void => {
    if (signal.aborted) return;
    const query = buildFormQuery(store.values);
    url.replaceQuery(query);
    savedQuery = String(query);
    lastForm = { query: savedQuery, values: store.values };
  };
  saveInUrl();
  store.subscribe(({ isKeystroke }) => {
    if (isKeystroke) lastForm = { query: savedQuery, values: store.values };
    else saveInUrl();
  });
  form.addEventListener("focusout", saveInUrl);
  form.addEventListener("submit", saveInUrl);
  // A reload keeps the URL from before the latest keystrokes.
  addEventListener("pagehide", () => {
    const query = String(buildFormQuery(store.values));
    if (query === savedQuery) return;
    sessionStorage.setItem(STORAGE_KEY, JSON.stringify([savedQuery, query]));
  }, { signal });
}
