// The inverse of `buildRequest` for the manifest.
import type { Load } from "../../../../schema/manifest.ts";
import { ValueSyntaxError } from "../../../../schema/value_syntax.ts";
import { isObject, type JsonObject, toCanonicalJson } from "../../../../util/json.ts";
import { FIELDS } from "../../ui/field_table.ts";
import { buildManifest } from "./build_request.ts";
import { formatFieldValue, parseJsonText } from "./field_codecs.ts";
import {
  ENGINE_COUNT_KEY,
  type FormValues,
  getWithheldKey,
  listEngineNames,
  listFields,
  moveEngines,
} from "./form_values.ts";

function getPath(root: unknown, keys: string[]): unknown {
  return keys.reduce((parent, key) => isObject(parent) ? parent[key] : undefined, root);
}

/** Removes what has no effect: the schema's defaults, and an empty `slo` or `client`. */
function normalizeManifest(manifest: JsonObject): JsonObject {
  const copy = structuredClone(manifest);
  for (const { path, schemaDefault } of FIELDS) {
    const keys = path.split(".");
    if (schemaDefault === undefined || getPath(copy, keys) !== schemaDefault) continue;
    delete (getPath(copy, keys.slice(0, -1)) as JsonObject)[keys.at(-1)!];
  }
  for (const key of ["slo", "client"]) if (toCanonicalJson(copy[key]) === "{}") delete copy[key];
  return copy;
}

/** Returns the load fields if their Cartesian product is `load`, or else the JSON field. */
function importLoad(load: unknown, otherValues: FormValues): FormValues {
  if (load === undefined) return {};
  const steps = (Array.isArray(load) ? load : []).map((step: Load | null) => ({
    ...step,
    ...step?.stages?.[0],
  })) as JsonObject[];
  const values: FormValues = {};
  for (const { path, kind } of FIELDS.filter(({ path }) => path.startsWith("load."))) {
    const items = steps.map((step) => step[path.slice("load.".length)] ?? []).flat();
    const distinct = [...new Map(items.map((item) => [toCanonicalJson(item), item])).values()];
    if (distinct.length === 0) continue;
    values[path] = formatFieldValue(kind, kind === "loads" ? distinct : distinct[0]);
  }
  const product = buildManifest({ ...otherValues, ...values }).load;
  return toCanonicalJson(product) === toCanonicalJson(load)
    ? values
    : { load: JSON.stringify(load) };
}

function importFields(manifest: JsonObject): FormValues {
  const names = Object.keys(isObject(manifest.engines) ? manifest.engines : {});
  const values: FormValues = {
    ...Object.fromEntries(names.map((name, index) => [`engines.${index}.name`, name])),
    ...names.length > 1 && { [ENGINE_COUNT_KEY]: String(names.length) },
    ...!getPath(manifest, ["workload", "synthetic"]) && { source: "trace" },
  };
  for (const { key, path, kind, target, engineIndex, checkedText } of listFields(values)) {
    const keys = path.split(".");
    if (target || keys[0] === "load") continue;
    if (engineIndex !== undefined) keys.splice(1, 0, names[engineIndex]);
    const value = getPath(manifest, keys);
    if (value === undefined) continue;
    values[key] = checkedText === "{}" && isObject(value) ? "{}" : formatFieldValue(kind, value);
  }
  return { ...values, ...importLoad(manifest.load, values) };
}

/** The values that are not part of a manifest. An engine's credentials follow its name. */
function selectRequestValues(values: FormValues, newNames: string[]): FormValues {
  const keys = listFields(values).filter(({ target }) => target === "request")
    .flatMap(({ key }) => [key, getWithheldKey(key)]);
  const names = listEngineNames(values);
  const entries = Object.entries(values).filter(([key]) => keys.includes(key));
  return moveEngines(Object.fromEntries(entries), (index) => {
    const isRenamed = names.length === newNames.length && !names.includes(newNames[index]);
    return isRenamed && !newNames.includes(names[index]) ? index : newNames.indexOf(names[index]);
  });
}

/**
 * Replaces the manifest in `values`. Unless the fields reproduce `text` exactly, it is also kept as
 * the value `manifest`, which overrides them.
 */
export function importManifest(values: FormValues, text: string): FormValues {
  const { [getWithheldKey("manifest")]: _marker, ...otherValues } = values;
  let parsed: unknown;
  try {
    parsed = parseJsonText(text);
  } catch (error) {
    if (!(error instanceof ValueSyntaxError)) throw error;
  }
  if (!isObject(parsed)) return { ...otherValues, manifest: text };
  const manifest = normalizeManifest(parsed);
  const fieldValues = importFields(manifest);
  const isReproduced = toCanonicalJson(buildManifest(fieldValues)) === toCanonicalJson(manifest);
  return {
    ...selectRequestValues(values, listEngineNames(fieldValues)),
    ...fieldValues,
    ...!isReproduced && { manifest: text },
  };
}
