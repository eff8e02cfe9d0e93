import { expandLoadLists, type LoadLists } from "../../../../load/load_list.ts";
import { ValueSyntaxError } from "../../../../schema/value_syntax.ts";
import { RunbindError } from "../../../../util/error.ts";
import type { JsonObject } from "../../../../util/json.ts";
import { parseFieldText, parseJsonText } from "./field_codecs.ts";
import {
  createFormContext,
  type FormValues,
  getText,
  getWithheldKey,
  isApplicable,
  listEngineNames,
  listFields,
} from "./form_values.ts";

/** The body of `POST /v1/runs`. */
export interface RunRequestBody extends JsonObject {
  /** A text is sent unchanged, because the notation of a number can affect a digest. */
  manifest: JsonObject | string;
  api_keys?: Record<string, string>;
  headers?: Record<string, Record<string, string>>;
  secrets?: Record<string, Record<string, string>>;
}

/** A complete sentence about the field `key`. */
export interface FieldProblem {
  key: string;
  message: string;
}

/** Defines own properties, because an engine may be named `constructor` or `__proto__`. */
function setPath(root: JsonObject, [key, ...otherKeys]: string[], value: unknown): void {
  const child = otherKeys.length > 0 ? Object.hasOwn(root, key) ? Object(root[key]) : {} : value;
  const attributes = { enumerable: true, writable: true, configurable: true };
  Object.defineProperty(root, key, { value: child, ...attributes });
  if (otherKeys.length > 0) setPath(child, otherKeys, value);
}

/** Converts the form's values to a request. A text with invalid syntax is kept as a string. */
export function buildRequest(values: FormValues) {
  const context = createFormContext(values);
  const names = listEngineNames(values);
  const manifest: JsonObject = { schema: "runbind.benchmark/v1", subject: {}, workload: {} };
  const body: RunRequestBody = { manifest: getText(values, "manifest") || manifest };
  const problems: FieldProblem[] = [];
  const addProblem = (key: string, predicate: string) =>
    problems.push({ key, message: `This field ${predicate}.` });
  const parseOrKeep = (key: string, text: string, parse: (text: string) => unknown): unknown => {
    try {
      return parse(text);
    } catch (error) {
      if (!(error instanceof ValueSyntaxError)) throw error;
      addProblem(key, error.message);
      return text;
    }
  };

  const loadLists: JsonObject = {};
  const hasManifestText = body.manifest !== manifest;
  for (const field of listFields(values).filter((field) => isApplicable(field, context))) {
    const { key, path, kind, target, engineIndex } = field;
    if (hasManifestText && !target) continue;
    // An engine reports a missing credential, but any other omission would change the workload.
    if (values[getWithheldKey(key)] && field.control !== "password") {
      addProblem(key, "must be entered again, or be left empty explicitly");
    }
    const text = (field.isVerbatim ? values[key] : getText(values, key)) ||
      field.getFallback?.(context);
    if (!text && path === "engines.endpoints") addProblem(key, "is required");
    if (!text || target === "form") continue;
    const value = parseOrKeep(key, text, (text) => parseFieldText(kind, text));
    const [group, ...keys] = path.split(".");
    if (engineIndex !== undefined) {
      const name = names[engineIndex];
      if (target) setPath(body, [keys[0], name], value);
      else setPath(manifest, [group, name, ...keys], value);
    } else if (group === "load" && keys.length > 0) {
      loadLists[keys[0]] = kind === "loads" ? [value].flat() : value;
    } else setPath(target ? body : manifest, [group, ...keys], value);
  }
  if (hasManifestText) {
    parseOrKeep("manifest", body.manifest as string, parseJsonText);
    return { body, manifest, problems };
  }

  const { workload, engines = {} } = manifest as Record<string, JsonObject>;
  delete manifest.engines;
  if (Object.keys(loadLists).length > 0) {
    const hasInvalidList = problems.some(({ key }) => key.startsWith("load."));
    try {
      manifest.load = hasInvalidList
        ? [loadLists]
        : expandLoadLists(loadLists as LoadLists, workload.duration_seconds as number);
    } catch (error) {
      if (!(error instanceof RunbindError)) throw error;
      const rampKey = ["load.speedup", "load.concurrency"].find((key) => /\.\./.test(values[key]));
      const key = error.advice[0]?.field ?? rampKey ?? "load.rate";
      problems.push({ key, message: `${error.message.replace(/^the/, "The")}.` });
      manifest.load = [loadLists];
    }
  }
  for (const [index, name] of names.entries()) {
    setPath(manifest, ["engines", name], Object.hasOwn(engines, name) ? engines[name] : {});
    if (names.indexOf(name) < index) {
      addProblem(`engines.${index}.name`, "is the name of two engines");
    }
  }
  if (context.usesTrace && !workload.trace_sha256) {
    addProblem("workload.trace_sha256", "is required: select or upload a trace");
  }
  return { body, manifest, problems };
}

/** Builds only the manifest. It skips the tokenizer, which is too large to parse on each keystroke. */
export function buildManifest(values: FormValues): JsonObject {
  return buildRequest({ ...values, tokenizer: "" }).manifest;
}
