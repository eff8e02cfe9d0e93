// Readers for the fields of a response, in which an engine may send any type.
import { isObject, type JsonObject } from "../util/json.ts";

export function getString(value: unknown): string {
  return typeof value === "string" ? value : "";
}

export function getObject(value: unknown): JsonObject {
  return isObject(value) ? value : {};
}

/** The objects in `value`, if it is a list. */
export function listObjects(value: unknown): JsonObject[] {
  return Array.isArray(value) ? value.filter(isObject) : [];
}

export function parseTokenCount(value: unknown): number | null {
  return Number.isSafeInteger(value) && value as number >= 0 ? value as number : null;
}
