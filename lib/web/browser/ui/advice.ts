import { type Advice, appendAdvice, type FieldFormatter } from "../../../util/advice.ts";
import { toErrorData } from "../../../util/error.ts";
import { type Child, createElement as h } from "./dom.ts";
import { FIELDS } from "./field_table.ts";
import { formatSentence } from "./format.ts";

/** The label of each form field, by the `field` of an `Advice`. */
export const FIELD_LABELS: Record<string, string> = {
  ...Object.fromEntries(FIELDS.map(({ path, label }) => [path, label])),
  "api_key": "API key",
  "headers": "Headers",
  "secrets.NAME": "Secrets",
  "trusted_key": "Public key",
  "results": "results.jsonl",
};

/** Describes settings outside the manifest that have no form field. */
const SERVICE_SETTINGS: Record<string, string> = {
  allowed_targets: "the allowed targets",
  ca_certificate: "the service's CA certificate",
};

const MANIFEST_FIELD = /^(subject|workload|load|search|slo|engines|client)\b/;

/** Names a field by its form label, or by its manifest path if the form lacks the field. */
const formatFormField: FieldFormatter = (field, value, engine) => {
  const suffix = value === undefined ? "" : ` to ${JSON.stringify(value)}`;
  const settings = `in the settings of ${engine === undefined ? "the engine" : engine}`;
  if (field === "workload.max_tokens_field") return `"Limit field"${suffix} ${settings}`;
  const isRemoval = value === null || field === "workload.ignore_eos" && value === false;
  if (isRemoval) {
    return `"${field.replace(/^workload\.(extra\.)?/, "")}": null in "Extra fields" ${settings}`;
  }
  if (Object.hasOwn(FIELD_LABELS, field)) {
    return `"${FIELD_LABELS[field]}"${suffix}`;
  }
  if (Object.hasOwn(SERVICE_SETTINGS, field)) return SERVICE_SETTINGS[field];
  return MANIFEST_FIELD.test(field) ? `the manifest's ${field}${suffix}` : undefined;
};

/** Formats advice as a sentence, or returns "" if none of it applies to the page. */
export function formatAdvice(advice: Advice[] = []): string {
  const alternatives = appendAdvice("", advice, formatFormField).replace(/^; /, "");
  return alternatives && formatSentence(alternatives);
}

/** Formats a message and its advice, replacing the advice that the API has appended by path. */
export function formatMessage({ message, advice }: { message: string; advice?: Advice[] }): string {
  const apiSuffix = appendAdvice("", advice);
  const cause = apiSuffix && message.endsWith(apiSuffix)
    ? message.slice(0, -apiSuffix.length)
    : message;
  return formatSentence(appendAdvice(cause, advice, formatFormField));
}

export function renderAdvice(advice?: Advice[]): Child {
  const text = formatAdvice(advice);
  return text && h("p", h("strong", "Advice: "), text);
}

export function formatError(error: unknown): string {
  return formatMessage(toErrorData(error));
}
