/**
 * What a user can change to resolve an error or a verdict. It names a setting by its field, and each
 * interface renders that as its own flag, JSON path or form label.
 */
export interface Advice {
  /** The change to make to `field`. */
  action: "set" | "check" | "increase" | "decrease" | "remove";
  /**
   * A dotted manifest path, such as `workload.max_input_tokens`, `load.rate` or `engines.endpoint`
   * (without an index or an engine's name), or an input beside the manifest, such as `api_key`,
   * `tokenizer`, `trusted_key` or `fleet.url`.
   */
  field: string;
  /** The value to set. */
  value?: string | number | boolean | null;
  /** Restricts a `workload` field to this engine, where its path is `engines.ENGINE.…`. */
  engine?: string;
  /** The change is necessary together with the other required ones, instead of an alternative. */
  required?: true;
  /** Completes the sentence, as in "to skip the longer rows". It names no flag. */
  purpose?: string;
}

/** Returns an interface's name for `field`, with `value`; undefined if it has no such field. */
export type FieldFormatter = (
  field: string,
  value: Advice["value"],
  engine?: string,
) => string | undefined;

/** The inputs beside a manifest that have another name in a request body. */
const REQUEST_FIELDS: Record<string, string> = { api_key: "api_keys", trusted_key: "key" };

/** Formats a field by its path, as the REST API names it. */
export const formatFieldPath: FieldFormatter = (field, value, engine) => {
  const path = engine === undefined
    ? REQUEST_FIELDS[field] ?? field
    : field.replace(/^workload/, `engines.${engine}`);
  return value === undefined ? path : `${path} to ${JSON.stringify(value)}`;
};

/** Appends the advice to `message`: the required changes, then the alternatives. */
export function appendAdvice(
  message: string,
  advice: readonly Advice[] = [],
  formatField: FieldFormatter = formatFieldPath,
): string {
  const formatChanges = (isRequired: boolean): string =>
    advice.flatMap(({ action, field, value, engine, purpose, required = false }) => {
      const name = required === isRequired ? formatField(field, value, engine) : undefined;
      return name === undefined ? [] : [[action, name, purpose].filter(Boolean).join(" ")];
    }).join(isRequired ? ", and " : ", or ");
  return [message, ...[true, false].map(formatChanges).filter(Boolean)].join("; ");
}
