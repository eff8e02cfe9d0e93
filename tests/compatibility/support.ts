import { readFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { ROOT } from "../support/cli.ts";
import { assert } from "../support/test.ts";

export const FIXTURE_DIRECTORY = join(ROOT, "tests/fixtures/release_0.1.0");
export const getFixturePath = (name) => join(FIXTURE_DIRECTORY, name);

export function readFixture(name) {
  const bytes = readFileSync(getFixturePath(name));
  return (name.endsWith(".gz") ? gunzipSync(bytes) : bytes).toString();
}

export const readJsonFixture = (name) => JSON.parse(readFixture(name));

/** Asserts that `actual` has every value of `expected`. Objects may have additional properties. */
export function assertSuperset(actual, expected) {
  const projectShape = (value, shape) => {
    if (!value || !shape || typeof shape !== "object") return value;
    if (Array.isArray(value)) return value.map((item, index) => projectShape(item, shape[index]));
    return Object.fromEntries(
      Object.keys(shape).map((key) => [key, projectShape(value[key], shape[key])]),
    );
  };
  assert.deepEqual(projectShape(actual, expected), expected);
}
