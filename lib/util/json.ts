/** A numeric literal that `JSON.stringify` and `toCanonicalJson` write verbatim. */
export interface RawNumber {
  readonly rawJSON: string;
}

export type JsonObject = Record<string, unknown>;

const jsonWithRaw = JSON as unknown as {
  rawJSON(text: string): RawNumber;
  isRawJSON(value: unknown): value is RawNumber;
};

export const createRawNumber: (text: string) => RawNumber = jsonWithRaw.rawJSON;
export const isRawNumber: (value: unknown) => value is RawNumber = jsonWithRaw.isRawJSON;

export function isObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value) &&
    !isRawNumber(value);
}

/** RFC 8785 JSON, except that a `RawNumber` is verbatim, which preserves Python's `30.0`. */
export function toCanonicalJson(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(toCanonicalJson).join(",")}]`;
  if (!isObject(value)) return JSON.stringify(value) ?? "null";
  const members = Object.keys(value).filter((key) => value[key] !== undefined).sort()
    .map((key) => `${JSON.stringify(key)}:${toCanonicalJson(value[key])}`);
  return `{${members.join(",")}}`;
}

/** Whether two parsed JSON values are equal, without serializing either. */
export function isJsonEqual(a: unknown, b: unknown): boolean {
  if (Array.isArray(a) && Array.isArray(b)) {
    return a.length === b.length && a.every((item, index) => isJsonEqual(item, b[index]));
  }
  if (!isObject(a) || !isObject(b)) return a === b;
  const keys = Object.keys(a);
  return keys.length === Object.keys(b).length &&
    keys.every((key) => Object.hasOwn(b, key) && isJsonEqual(a[key], b[key]));
}

/** `JSON.parse`, except that a number beyond 2^53 becomes a `RawNumber`. */
export function parseLosslessJson(text: string): unknown {
  // A reviver makes parsing several times slower, and only very long numbers need one.
  if (!/\d{16}|\d[eE]\+?\d{3}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_key, value, context?: { source?: string }) => {
    const isUnsafe = typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER;
    return isUnsafe ? createRawNumber(context!.source!) : value;
  });
}

/** The value of JSON text, or `text` itself if it is not JSON. */
export function parseJsonOrKeep(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

/** Formats a finite double like Python's `repr`: `30.0`, `1e-05`, `1e+16`. */
export function formatPythonFloat(value: number): string {
  if (Object.is(value, -0)) return "-0.0";
  const [digits, exponent] = value.toExponential().split("e");
  if (Number(exponent) < -4 || Number(exponent) >= 16) {
    return `${digits}e${exponent[0]}${exponent.slice(1).padStart(2, "0")}`;
  }
  return Number.isInteger(value) ? `${value}.0` : String(value);
}
