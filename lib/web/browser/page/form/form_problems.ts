// Displays errors, advice and the results of an engine check at the fields that they concern.
import type { EngineCheck } from "../../../../schema/engine_check.ts";
import type { Advice } from "../../../../util/advice.ts";
import type { RunbindError } from "../../../../util/error.ts";
import { formatCount } from "../../../../util/format.ts";
import { parseJsonOrKeep } from "../../../../util/json.ts";
import { formatMessage } from "../../ui/advice.ts";
import * as ui from "../../ui/components.ts";
import { type Child, createElement as h, setChildren } from "../../ui/dom.ts";
import { formatSentence } from "../../ui/format.ts";
import { buildManifest, type FieldProblem } from "./build_request.ts";
import { formatFieldValue } from "./field_codecs.ts";
import type { FieldView } from "./field_view.ts";
import {
  createFormContext,
  type FormStore,
  type FormValues,
  getEngineKey,
  getText,
  listEngineNames,
} from "./form_values.ts";
import type { RunForm } from "./run_form.ts";

export const MODEL_KEY = "subject.model_id";
export const BLANK_MODEL_MESSAGE = 'This field is required. "Check engines" can fill it in.';
const KEYS_BY_ERROR_CODE: Record<string, string> = {
  trace_not_found: "workload.trace_sha256",
  run_not_found: "rerun_of",
};
const LOAD_KEYS = ["load", "load.rate", "load.speedup", "load.concurrency"];

function hasPrefix(path: string, prefix: string): boolean {
  return `${path}.`.startsWith(`${prefix}.`);
}

/** Converts a path in the request body or the manifest to the key of a field or of its parent. */
function toFieldKey(path: string, values: FormValues): string {
  const [group] = path.split(".");
  const names = listEngineNames(values);
  // A name may contain dots.
  const [name] = names.filter((name) => hasPrefix(path, `${group}.${name}`))
    .sort((a, b) => b.length - a.length);
  if (name && /^(engines|endpoints|api_keys|headers|secrets)$/.test(group)) {
    const defaultSuffix = createFormContext(values).isDeclared ? "endpoints" : "name";
    const suffix = group === "engines"
      ? path.slice(`engines.${name}.`.length) || defaultSuffix
      : group;
    return `engines.${names.indexOf(name)}.${suffix}`;
  }
  if (group !== "load") return path;
  const key = path.replace(/\.\d+|\.stages|\.(from|to)$/g, "");
  const usedKey = LOAD_KEYS.find((key) => getText(values, key)) ?? "load.concurrency";
  return key === "load" || usedKey === "load" ? usedKey : key;
}

/** The key of the field that `advice` concerns for the engine at `engineIndex`. */
function getAdviceKey({ field, engine }: Advice, engineIndex: number, values: FormValues): string {
  const prefix = `engines.${engineIndex}.`;
  if (field === MODEL_KEY && getText(values, `${prefix}model`)) return `${prefix}model`;
  if (field === MODEL_KEY && getText(values, "workload.model_mix")) return "workload.model_mix";
  if (engine) return field.replace("workload.", prefix);
  const inputs = { api_key: "api_keys", headers: "headers", "secrets.NAME": "secrets" };
  if (Object.hasOwn(inputs, field)) return prefix + inputs[field as keyof typeof inputs];
  return getEngineKey(toFieldKey(field, values), engineIndex);
}

export function createProblemDisplay(store: FormStore, { views, engineStatuses }: RunForm) {
  /** The innermost visible field that contains `key`; the editor if that overrides the field. */
  const findView = (key: string): FieldView | undefined => {
    const [view] = [...views.values()]
      .filter(({ field, element }) => !element.hidden && hasPrefix(key, field.key))
      .sort((a, b) => b.field.key.length - a.field.key.length);
    return store.values.manifest && (view?.control.disabled ?? true) ? views.get("manifest") : view;
  };
  const showAtView = ({ control, problemElement }: FieldView, ...content: Child[]): void => {
    const line = h("span", content);
    if (problemElement.textContent.includes(line.textContent)) return;
    problemElement.append(line);
    control.ariaInvalid = "true";
    control.closest("details")?.setAttribute("open", "");
  };
  const clearView = ({ control, problemElement }: FieldView): void => {
    setChildren(problemElement);
    control.ariaInvalid = null;
  };
  const renderButton = (label: string, changes: FormValues): HTMLElement => {
    const click = (): void => {
      store.update(changes);
      views.get(Object.keys(changes)[0])?.control.focus();
    };
    return h("button.small", { type: "button", click }, label);
  };

  /** A button that sets the required advised values, or else the first. */
  const renderApplyButton = (advice: Advice[], engineIndex: number): Child => {
    const required = advice.filter(({ required }) => required);
    const changes: FormValues = {};
    for (const item of required.length > 0 ? required : advice.slice(0, 1)) {
      const key = getAdviceKey(item, engineIndex, store.values);
      const field = findView(key)?.field;
      if (!field || field.key === "manifest" || item.value === undefined) return null;
      // A key below the field names a member of its JSON object.
      const members = parseJsonOrKeep(changes[field.key] ?? (store.values[field.key] || "{}"));
      const value = key === field.key
        ? item.value
        : { ...members as object, [key.slice(field.key.length + 1)]: item.value };
      changes[field.key] = formatFieldValue(field.kind, value);
    }
    return advice.length > 0 && renderButton("Apply", changes);
  };

  const renderModelButtons = (models: string[], engineIndex: number): Child => {
    const key = getAdviceKey({ action: "set", field: MODEL_KEY }, engineIndex, store.values);
    const isEditable = key !== "workload.model_mix" && !store.values.manifest;
    return isEditable && models.map((model) => renderButton(`Use ${model}`, { [key]: model }));
  };

  store.subscribe(({ previous }) => {
    for (const view of views.values()) {
      if (previous[view.field.key] !== store.values[view.field.key]) clearView(view);
    }
    for (const status of engineStatuses) setChildren(status);
  });

  return {
    clear(): void {
      views.forEach(clearView);
      for (const status of engineStatuses) setChildren(status);
    },

    showProblems(problems: FieldProblem[]): void {
      for (const { key, message } of problems) showAtView(findView(key)!, message);
    },

    /** Returns the messages that concern no field. */
    showError(error: RunbindError): string[] {
      const { problems, advice, code } = error;
      if (problems.length === 0) {
        const adviceKey = advice[0] && getAdviceKey(advice[0], 0, store.values);
        const key = KEYS_BY_ERROR_CODE[code] ?? adviceKey;
        const view = key ? findView(key) : undefined;
        if (view) showAtView(view, formatMessage(error), renderApplyButton(advice, 0));
        return view ? [] : [formatMessage(error)];
      }
      return problems.flatMap(({ path, message }) => {
        const key = toFieldKey(path, store.values);
        const view = findView(key);
        if (!view) return `${path} ${message}`;
        const isBlankModel = view.field.key === MODEL_KEY && !getText(store.values, MODEL_KEY);
        const subject = view.field.key === key ? "This field" : path;
        showAtView(view, isBlankModel ? BLANK_MODEL_MESSAGE : `${subject} ${message}. `);
        return [];
      });
    },

    showModelChoice(models: string[]): void {
      const message = models.length > 0
        ? "This field is required, because the engine lists several models. "
        : 'No model is listed at the first engine\'s URL. Check the path of "Base URL", or enter the model.';
      showAtView(findView(MODEL_KEY)!, message, renderModelButtons(models, 0));
    },

    showEngineCheck(name: string, { state, reason, advice, claims }: EngineCheck): void {
      const { values } = store;
      const index = Math.max(0, listEngineNames(values).indexOf(name));
      const { models, context_length, version } = claims;
      if (state === "failed") {
        const key = advice[0] && getAdviceKey(advice[0], index, values);
        const view = (key && findView(key)) || findView(`engines.${index}.endpoint`)!;
        const isModel = advice[0]?.field === MODEL_KEY;
        const buttons = isModel
          ? renderModelButtons(models, index)
          : renderApplyButton(advice, index);
        // Advice to check the marked field would add nothing.
        const message = {
          message: `engine ${reason}`,
          advice: advice.length > 1 || buttons ? advice : [],
        };
        showAtView(view, `${formatMessage(message)} `, buttons);
      }
      const { subject } = buildManifest(values) as { subject: { model_id?: string } };
      const model = getText(values, `engines.${index}.model`) || subject.model_id;
      const isUnlisted = state !== "failed" && models.length > 0 && !models.includes(model ?? "") &&
        !createFormContext(values).getText("workload.model_mix");
      const facts = [
        state === "unchecked" && `no request was sent, because ${reason}`,
        version && `version ${version}`,
        context_length && `context of ${formatCount(context_length)} tokens`,
        models.length > 0 && `models: ${models.join(", ")}`,
      ].filter(Boolean).join("; ");
      const badge = state === "ready"
        ? ui.renderBadge("Ready", "success")
        : state === "failed"
        ? ui.renderBadge("Failed", "error")
        : ui.renderBadge("Not checked", "info");
      setChildren(
        engineStatuses[index],
        badge,
        facts && ` ${formatSentence(facts)}`,
        isUnlisted && model &&
          h("span.field-note", `It does not list ${model}. `, renderModelButtons(models, index)),
      );
    },
  };
}
