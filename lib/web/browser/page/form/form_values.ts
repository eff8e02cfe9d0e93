// The form's only state: the text of each field, by key. A key is the field's path, with the
// engine's index after `engines`.
import type { FieldDefinition, FormContext } from "../../ui/field_table.ts";
import { FIELDS, NON_GENERATIVE_APIS } from "../../ui/field_table.ts";

export type FormValues = Record<string, string>;

export interface FieldInstance extends FieldDefinition {
  key: string;
  engineIndex?: number;
}

export const MAX_ENGINES = 16;
export const ENGINE_COUNT_KEY = "engine_count";

/** The key of the marker for a field whose text was omitted from the URL. */
export function getWithheldKey(key: string): string {
  return `${key}.withheld`;
}

export function getText(values: FormValues, key: string): string {
  return values[key]?.trim() ?? "";
}

export function getEngineKey(path: string, engineIndex: number): string {
  return path.replace(/^engines\./, `engines.${engineIndex}.`);
}

export function listEngineNames(values: FormValues): string[] {
  const length = Math.min(Math.max(parseInt(values[ENGINE_COUNT_KEY]) || 1, 1), MAX_ENGINES);
  return Array.from(
    { length },
    (_, index) => getText(values, `engines.${index}.name`) || String.fromCharCode(97 + index),
  );
}

export function createFieldInstance(field: FieldDefinition, engineIndex?: number): FieldInstance {
  return { ...field, engineIndex, key: getEngineKey(field.path, engineIndex ?? 0) };
}

export function listFields(values: FormValues): FieldInstance[] {
  const names = listEngineNames(values);
  return FIELDS.flatMap((field) =>
    field.path.startsWith("engines.")
      ? names.map((_, index) => createFieldInstance(field, index))
      : createFieldInstance(field)
  );
}

export function createFormContext(values: FormValues): FormContext {
  const api = values["engines.0.api"] || values["workload.api"] || "chat";
  return {
    api,
    isGenerative: !Object.hasOwn(NON_GENERATIVE_APIS, api),
    usesTrace: values.source === "trace" || api === "transcription",
    isDeclared: /"schema"\s*:\s*"szl\./.test(values.manifest ?? ""),
    getText: (key) => getText(values, key),
  };
}

export function isApplicable({ appliesTo }: FieldDefinition, context: FormContext): boolean {
  return appliesTo?.(context) ?? true;
}

export function addEngine(values: FormValues): FormValues {
  const names = listEngineNames(values);
  const unusedName = [..."abcdefghijklmnop"].find((letter) => !names.includes(letter))!;
  const nameKey = `engines.${names.length}.name`;
  return { ...values, [ENGINE_COUNT_KEY]: String(names.length + 1), [nameKey]: unusedName };
}

/** Moves the fields of each engine to the index that `getIndex` returns, or drops them for -1. */
export function moveEngines(values: FormValues, getIndex: (index: number) => number): FormValues {
  return Object.fromEntries(
    Object.entries(values).flatMap(([key, text]) => {
      const [, index, path] = /^engines\.(\d+)\.(.*)$/.exec(key) ?? [];
      if (!path) return [[key, text]];
      const newIndex = getIndex(Number(index));
      return newIndex < 0 ? [] : [[`engines.${newIndex}.${path}`, text]];
    }),
  );
}

export function removeEngine(values: FormValues, removedIndex: number): FormValues {
  const names = listEngineNames(values);
  // A default name depends on the index.
  const nameValues = Object.fromEntries(
    names.map((name, index) => [`engines.${index}.name`, name]),
  );
  return moveEngines(
    { ...values, ...nameValues, [ENGINE_COUNT_KEY]: String(names.length - 1) },
    (index) => index === removedIndex ? -1 : index - Number(index > removedIndex),
  );
}

export interface FormChange {
  previous: FormValues;
  /** One character was typed or deleted, so the text may be incomplete. */
  isKeystroke: boolean;
}

/** Holds the values, which are replaced and never mutated, and notifies the views of a change. */
export class FormStore {
  readonly #listeners: ((change: FormChange) => void)[] = [];

  constructor(public values: FormValues) {}

  subscribe(listener: (change: FormChange) => void): void {
    this.#listeners.push(listener);
  }

  replace(values: FormValues, isKeystroke = false): void {
    const previous = this.values;
    this.values = values;
    for (const listener of this.#listeners) listener({ previous, isKeystroke });
  }

  /** Sets the text of some fields, and clears their `withheld` markers. */
  update(changes: FormValues, isKeystroke = false): void {
    const values = { ...this.values, ...changes };
    for (const key of Object.keys(changes)) delete values[getWithheldKey(key)];
    this.replace(values, isKeystroke);
  }
}
