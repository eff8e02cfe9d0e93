import { visit } from "jsonc-parser";
import { createInputError, RunbindError } from "./error.ts";
import { createRawNumber, formatPythonFloat, isObject, type JsonObject } from "./json.ts";

export const MAX_JSON_DEPTH = 64;

const DATA_DESCRIPTOR = { enumerable: true, writable: true, configurable: true };

export interface StrictJsonOptions {
  /** Parses a literal with a fraction or an exponent as a `RawNumber` in Python's notation. */
  markFloats?: boolean;
  /** The key of a top-level object member to return as unparsed source text. */
  keepAsText?: string;
}

/** Decodes UTF-8, dropping a byte-order mark. `label` names the document in errors. */
export function decodeUtf8(bytes: Uint8Array, label: string): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw createInputError("not_utf8", `${label} is not UTF-8 text; save it as UTF-8`);
  }
}

/**
 * Parses a document that will be hashed. Unlike `JSON.parse`, it rejects duplicate keys, numeric
 * overflow and deep nesting, and its errors give a position without quoting the content.
 */
export function parseStrictJson(
  text: string,
  label: string,
  options: StrictJsonOptions = {},
): unknown {
  const root: unknown[] = [];
  const stack: object[] = [root];
  let key = "";
  let textStart = -1;

  const throwParseError = (cause: string, line: number, column: number): never => {
    const position = `line ${line + 1}, column ${column + 1}`;
    throw createInputError("invalid_json", `${label} ${cause} at ${position}`);
  };
  const addValue = (value: unknown): void => {
    const parent = stack.at(-1)!;
    if (Array.isArray(parent)) parent.push(value);
    else if (key !== "__proto__") (parent as JsonObject)[key] = value;
    // Assigning `__proto__` would set the prototype.
    else Object.defineProperty(parent, key, { ...DATA_DESCRIPTOR, value });
  };
  const beginContainer = (value: object): void => {
    addValue(value);
    if (stack.push(value) <= MAX_JSON_DEPTH + 1) return;
    const message = `${label} is nested more than ${MAX_JSON_DEPTH} levels deep`;
    throw new RunbindError("too_large", "too_deep", message);
  };

  visit(text, {
    onObjectBegin(offset) {
      if (stack.length === 2 && isObject(stack[1]) && key === options.keepAsText) {
        textStart = offset;
      }
      beginContainer({});
    },
    onObjectEnd(offset) {
      stack.pop();
      if (stack.length !== 2 || textStart < 0) return;
      key = options.keepAsText!;
      addValue(text.slice(textStart, offset + 1));
      textStart = -1;
    },
    onArrayBegin: () => beginContainer([]),
    onArrayEnd: () => void stack.pop(),
    onObjectProperty(name, _offset, _length, line, column) {
      if (Object.hasOwn(stack.at(-1)!, name)) throwParseError("has a duplicate key", line, column);
      key = name;
    },
    onLiteralValue(value, offset, length, line, column) {
      if (typeof value !== "number") return addValue(value);
      if (!Number.isFinite(value)) throwParseError("has a number that is not finite", line, column);
      const isFloat = options.markFloats && /[.eE]/.test(text.slice(offset, offset + length));
      addValue(isFloat ? createRawNumber(formatPythonFloat(value)) : value);
    },
    onError: (_code, _offset, _length, line, column) =>
      throwParseError("is not valid JSON", line, column),
  }, { disallowComments: true });
  return root[0];
}
