// Converts between a field's text and its value. No error message quotes text that may be secret.
import { formatLoadList, LOAD_LIST_SYNTAX, parseLoadList } from "../../../../load/load_list.ts";
import {
  COLUMN_SYNTAX,
  formatColumnMapping,
  parseColumnMapping,
} from "../../../../schema/column_mapping.ts";
import { parseNumber, parseRange, ValueSyntaxError } from "../../../../schema/value_syntax.ts";
import { getErrorMessage } from "../../../../util/error.ts";
import { isJsonEqual, isObject } from "../../../../util/json.ts";
import { parseStrictJson } from "../../../../util/strict_json.ts";
import { splitWeightList } from "../../../../util/weight_list.ts";
import type { FieldKind } from "../../ui/field_table.ts";

interface Codec {
  parse(text: string): unknown;
  /** `formatFieldValue` discards the result if it does not parse to `value`. */
  format?(value: never): string;
}

function throwSyntaxError(message: string): never {
  throw new ValueSyntaxError(message);
}

export function parseJsonText(text: string): unknown {
  try {
    return parseStrictJson(text, "");
  } catch (error) {
    throwSyntaxError(getErrorMessage(error).trim());
  }
}

function toUniqueObject(entries: [string, unknown][]): object {
  const object = Object.fromEntries(entries);
  return Object.keys(object).length < entries.length ? throwSyntaxError("repeats a name") : object;
}

/** Splits at each comma that precedes `NAME=`. */
export function splitPairs(text: string): string[] {
  return text.split(/,\s*(?=[\w./:-]+=[^=])/);
}

function parsePairs(text: string): object {
  return toUniqueObject(
    splitPairs(text).map((pair) => {
      const [, name, value] = /^([^=\s]+)\s*=\s*(.*)$/.exec(pair) ??
        throwSyntaxError("must be NAME=VALUE pairs, separated by commas");
      return [name, value.trim()];
    }),
  );
}

function formatPairs(object: object): string {
  return Object.entries(object).map(([name, value]) => `${name}=${value}`).join(", ");
}

/** A URL may contain a comma, but no space. */
export function splitUrlList(text: string): string[] {
  return text.split(/,?\s+/);
}

const CODECS: Record<FieldKind, Codec> = {
  number: { parse: parseNumber },
  numbers: { parse: (text) => text.split(/\s*,\s*|\s+/).map(parseNumber) },
  range: {
    parse: parseRange,
    format: (range: unknown) => isObject(range) ? `${range.min}-${range.max}` : String(range),
  },
  loads: {
    parse: (text) => parseLoadList(text) ?? throwSyntaxError(`must be ${LOAD_LIST_SYNTAX}`),
    format: (values) => formatLoadList(values).replaceAll(",", ", "),
  },
  text: { parse: (text) => text },
  urls: {
    parse: (text) => /\s/.test(text) ? splitUrlList(text) : text,
    format: (urls) => [urls].flat().join(", "),
  },
  literal: { parse: (text) => /^(true|false|null)$/.test(text) ? JSON.parse(text) : text },
  json: { parse: parseJsonText, format: (value) => JSON.stringify(value) },
  pairs: { parse: parsePairs, format: formatPairs },
  weights: {
    parse: (text) =>
      toUniqueObject(splitWeightList(text).map(([name, weight]) => [name, parseNumber(weight)])),
    format: formatPairs,
  },
  columns: {
    parse: (text) => parseColumnMapping(text) ?? throwSyntaxError(`must be ${COLUMN_SYNTAX}`),
    format: formatColumnMapping,
  },
  size: { parse: (text) => text.replace(/\s*[xX×]\s*/, "x") },
};

/** Throws a `ValueSyntaxError`. Every kind but `text` also accepts JSON that is not a number. */
export function parseFieldText(kind: FieldKind, text: string): unknown {
  return kind !== "text" && /^["[{]/.test(text) ? parseJsonText(text) : CODECS[kind].parse(text);
}

/** Uses JSON for a value that has no text in the notation of `kind`. */
export function formatFieldValue(kind: FieldKind, value: unknown): string {
  try {
    const text = (CODECS[kind].format ?? String)(value as never);
    if (isJsonEqual(parseFieldText(kind, text), value)) return text;
  } catch {
    // `value` has another type than the field.
  }
  return JSON.stringify(value);
}
