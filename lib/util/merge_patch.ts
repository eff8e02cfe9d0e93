import { isObject } from "./json.ts";

/** RFC 7396: objects merge, null removes a member, and any other value replaces the target. */
export function applyMergePatch(target: unknown, patch: unknown): unknown {
  if (!isObject(patch)) return patch === undefined ? target : patch;
  const members = new Map(Object.entries(isObject(target) ? target : {}));
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) members.delete(key);
    else if (value !== undefined) members.set(key, applyMergePatch(members.get(key), value));
  }
  return Object.fromEntries(members);
}
