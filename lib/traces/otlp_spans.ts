// Converts the spans of OTLP's JSON encoding to objects with flat attributes.
import { isObject, type JsonObject } from "../util/json.ts";
import { parseLabel, rejectRow } from "./fields.ts";
import { parseArray } from "./session_tree.ts";

/** Protobuf's JSON mapping omits an empty repeated field. */
function parseObjects(value: unknown, name: string): JsonObject[] {
  const list = parseArray(value ?? [], name);
  return list.every(isObject) ? list : rejectRow(`each of ${name} must be an object`);
}

function decodeKeyValues(list: unknown, name: string): JsonObject {
  return Object.fromEntries(
    parseObjects(list, name).map(({ key, value }) => [key, decodeAnyValue(value)]),
  );
}

function decodeAnyValue(value: unknown): unknown {
  if (value == null) return null;
  if (!isObject(value)) rejectRow("an attribute's value must be an object, such as {stringValue}");
  const { arrayValue, kvlistValue, intValue } = value;
  if (isObject(arrayValue)) return parseObjects(arrayValue.values, "values").map(decodeAnyValue);
  if (isObject(kvlistValue)) return decodeKeyValues(kvlistValue.values, "values");
  // A 64-bit integer is a decimal string or a number.
  if (typeof intValue === "string" && /^-?\d{1,15}$/.test(intValue)) return Number(intValue);
  return intValue ?? value.stringValue ?? value.doubleValue ?? value.boolValue ??
    value.bytesValue ?? null;
}

/** Parses a time in Unix nanoseconds to microseconds. 0 is OTLP's value for an unset time. */
export function parseUnixNanoseconds(span: JsonObject, name: string): number {
  const digits = parseLabel(span[name], name) ?? "";
  if (/^[1-9]\d{17,18}$/.test(digits)) return Number(digits.slice(0, -3));
  rejectRow(`${name} must be a Unix time in nanoseconds`);
}

/** Returns the spans of one export request, with the id fields of a `spans` record. */
export function listOtlpSpans(record: JsonObject): JsonObject[] {
  return parseObjects(record.resourceSpans, "resourceSpans")
    .flatMap((resource) =>
      parseObjects(resource.scopeSpans ?? resource.instrumentationLibrarySpans, "scopeSpans")
    )
    .flatMap((scope) => parseObjects(scope.spans, "spans"))
    .map((span) => ({
      ...span,
      trace_id: span.traceId,
      span_id: span.spanId,
      attributes: decodeKeyValues(span.attributes, "attributes"),
    }));
}
